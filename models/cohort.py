"""Score normalization: how far a cosine stands above what a stranger would reach at this site.

A voice is a unit embedding followed by one more number, its `steadiness`. The weights below were chosen on
several populations at once, so that one threshold gives each about the same false-accept rate.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .spectra import Floats

MOST_VOICES = 128
USUAL_AGREEMENT = 0.5  # the cosine between two chunks of one voice on an ordinary line
_TEMPERATURE = 0.1  # of the soft maximum over the cohort
_BACKGROUND_VOICES = 4  # how many of a site's voices the whole background is worth
_LEVEL, _STEADINESS, _COHESION = 0.7, 0.3, 0.2
# Typicality rises from 0 to 1 over this range of a pair's mean cosine to the cohort, less the cohort's own.
_TYPICAL_COSINES, _LEAST_MEAN_COSINE = (-0.1, -0.03), 0.04
_TYPICAL_WITHOUT_EDGES = (-0.03, 0.01)  # for weights that have no band edges, so that this must find them too
# And falls back to 0 over this range of the cosine that the pair owes to band edges that the cohort lacks.
_SHARED_EDGES = (0.04, 0.1)


def voice_of(embedding: Floats, steadiness: float) -> Floats:
    return np.append(embedding, np.float32(steadiness))


def steadiness_of(chunks: Floats) -> float:
    """How much better than usual the chunks agree. Clean, even speech lifts impostors' cosines too."""
    count, total = len(chunks), np.atleast_1d(chunks.sum(0))
    excess = (float(total @ total) - count - USUAL_AGREEMENT * count * (count - 1)) / max(
        1, count * (count + 1)
    )
    return max(excess, -0.15)


def cosines(voices: Floats, others: Floats) -> Floats:
    return voices[..., :-1] @ others[..., :-1].T


@dataclass(frozen=True)
class Background:
    """The training voices, and how much each dimension of an embedding counts."""

    embeddings: Floats
    emphasis: Floats
    band_edges: Floats  # [direction, dimension]: how a line with sharp band edges moves any voice

    @cached_property
    def columns(self) -> Floats:
        return np.ascontiguousarray((self.embeddings * self.emphasis).T)


@dataclass(frozen=True)
class Targets:
    """Voiceprints, with all that is known of them before a call."""

    emphasized: Floats
    others: Floats  # [target, site voice]: 1 where that voice is not the target's own
    cohort_sizes: Floats  # how many those are
    offsets: Floats
    lone_offsets: Floats  # at a site with no cohort
    excess: Floats  # the target's part of a pair's mean cosine to the cohort, less the usual one
    cohort_edges: Floats  # [target, direction]: the cohort's mean along the band edges
    edges: Floats  # and the target's, less that


class Normalized(NamedTuple):
    """A call's embedding against each target."""

    scores: Floats
    lone_scores: Floats  # as at a site with no cohort
    typicality: Floats  # how far the cohort speaks for voices and lines like these, from 0 to 1


@dataclass(frozen=True)
class Cohort:
    background: Background
    site: Floats  # distinct enrolled voices
    same_voice: float  # the cosine above which two voiceprints count as one voice

    @classmethod
    def of(cls, background: Background, enrolled: Iterable[Floats]) -> "Cohort":
        """The first distinct voices. Where all are alike, it takes more similarity to be the same one."""
        sample = [voice for voice, _ in zip(enrolled, range(2 * MOST_VOICES), strict=False)]
        voices = np.array(sample, np.float32).reshape(len(sample), len(background.emphasis) + 1)
        alike, count = cosines(voices, voices), len(voices)
        usual = np.quantile(alike[np.triu_indices(count, 1)], 0.75) * count / (count + 8) if count > 1 else 0
        same_voice, kept = float(np.clip(0.45 + 0.7 * usual, 0.55, 0.8)), []
        for index in range(count):
            if len(kept) < MOST_VOICES and not (alike[index, kept] > same_voice).any():
                kept.append(index)
        return cls(background, voices[kept], same_voice)

    def without(self, voice: Floats) -> "Cohort":
        return Cohort(self.background, self.site[self.others(voice) > 0], self.same_voice)

    def others(self, voices: Floats) -> Floats:
        return (cosines(voices, self.site) <= self.same_voice).astype(np.float32)

    def prepare(self, voices: Floats, others: Floats | None = None) -> Targets:
        others = self.others(voices) if others is None else others
        sizes, among = others.sum(1), self.site[:, :-1] @ self._site_columns
        np.fill_diagonal(among, 0)
        cohesion = ((others @ among) * others).sum(1) / (sizes * (sizes - 1) + 4)
        offsets, lone_offsets = self._offsets(voices, others, sizes)
        alike = cosines(self.site, self.site)
        np.fill_diagonal(alike, 0)
        usual = ((others @ alike) * others).sum(1) / np.maximum(1, sizes * (sizes - 1))
        # Half of the pair's mean cosine is the call's, which `_typicality` adds.
        excess = self._mean_cosines(voices, others, sizes) / 2 - np.maximum(usual, _LEAST_MEAN_COSINE)
        emphasized = voices[:, :-1] * self.background.emphasis
        directions = self.background.band_edges.T
        cohort_edges = others @ (self.site[:, :-1] @ directions) / np.maximum(1, sizes)[:, None]
        edges = voices[:, :-1] @ directions - cohort_edges
        offsets += _COHESION * cohesion
        return Targets(emphasized, others, sizes, offsets, lone_offsets, excess, cohort_edges, edges)

    def normalize(self, call: Floats, targets: Targets) -> Normalized:
        raw = targets.emphasized @ call[:-1]
        offsets, lone_offsets = self._offsets(call[None], targets.others, targets.cohort_sizes)
        return Normalized(
            raw - offsets - targets.offsets,
            raw - lone_offsets - targets.lone_offsets,
            self._typicality(call, targets),
        )

    def _typicality(self, call: Floats, targets: Targets) -> Floats:
        directions = self.background.band_edges
        excess = targets.excess + self._mean_cosines(call[None], targets.others, targets.cohort_sizes) / 2
        shared = (targets.edges * (directions @ call[:-1] - targets.cohort_edges)).sum(1)
        voices = np.interp(excess, _TYPICAL_COSINES if len(directions) else _TYPICAL_WITHOUT_EDGES, (0, 1))
        return np.minimum(voices, np.interp(shared, _SHARED_EDGES, (1, 0))).astype(np.float32)

    def _mean_cosines(self, voices: Floats, others: Floats, sizes: Floats) -> Floats:
        return (cosines(voices, self.site) * others).sum(1) / np.maximum(1, sizes)

    @cached_property
    def _site_columns(self) -> Floats:
        return (self.site[:, :-1] * self.background.emphasis).T

    def _offsets(self, voices: Floats, others: Floats, sizes: Floats) -> tuple[Floats, Floats]:
        """Each side's half of the score that the nearest strangers get, with the cohort and without."""
        background, site = (
            np.exp(voices[:, :-1] @ columns / _TEMPERATURE)
            for columns in (self.background.columns, self._site_columns)
        )
        lone = background.mean(1)
        pooled = (_BACKGROUND_VOICES * lone + (site * others).sum(1)) / (_BACKGROUND_VOICES + sizes)

        def offset(mean: Floats) -> Floats:
            level = np.float32(_TEMPERATURE) * np.log(mean, dtype=np.float32)
            return (_LEVEL * level / 2 + _STEADINESS * voices[:, -1]).astype(np.float32)

        return offset(pooled), offset(lone)
