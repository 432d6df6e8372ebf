"""Score normalization: how far a cosine stands above what a stranger would reach at this site.

A voice is a unit embedding followed by one more number, its `steadiness`. The weights below were chosen on
several populations at once, so that one threshold gives each about the same false-accept rate.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from .spectra import Floats

MOST_VOICES, SAMPLED_VOICES = 128, 256
USUAL_AGREEMENT = 0.5  # the cosine between two chunks of one voice on an ordinary line
_TEMPERATURE = 0.1  # of the soft maximum over the cohort
_BACKGROUND_VOICES = 4  # how many of a site's voices the whole background is worth
_LEVEL, _STEADINESS, _COHESION = 0.7, 0.3, 0.2
_LEAST_COSINE = 0.034  # among a cohort's voices, as typicality takes it
# Sharp band edges move all voices one way, so a cohort that speaks for such a line is at least this alike.
_LEAST_NARROWBAND_COSINE = 0.12
# Typicality falls to 0 over this range of the cosine that the pair owes to band edges that the cohort lacks.
_SHARED_EDGES = (0.09, 0.115)
_UNMOVED_COSINE = 0.92  # a voice that sharp band edges move less than this had them already
_MIDDLE = (0.3, 0.7)  # the quantiles that stand for the cohort's majority


def voice_of(embedding: Floats, steadiness: float) -> Floats:
    return np.append(embedding, np.float32(steadiness))


def pooled(voices: Sequence[Floats], weights: Sequence[float]) -> Floats:
    mean = np.average(voices, 0, weights).astype(np.float32)
    mean[:-1] /= np.linalg.norm(mean[:-1])
    return mean


def steadiness_of(chunks: Floats) -> float:
    """How much better than usual the chunks agree. Clean, even speech lifts impostors' cosines too."""
    count, total = len(chunks), np.atleast_1d(chunks.sum(0))
    excess = (float(total @ total) - count - USUAL_AGREEMENT * count * (count - 1)) / max(
        1, count * (count + 1)
    )
    return max(excess, -0.15)


def cosines(voices: Floats, others: Floats) -> Floats:
    return voices[..., :-1] @ others[..., :-1].T


def distinct(voices: Floats) -> tuple[np.ndarray, float]:
    """The first rows that repeat no earlier voice, and the cosine above which two are one.

    Where all are alike, it takes more similarity to be the same one.
    """
    alike, count = cosines(voices, voices), len(voices)
    usual = 0.0
    if count > 1:  # taken voice by voice, so that one person under many ids does not pass for a population
        each = np.quantile(alike[~np.eye(count, dtype=bool)].reshape(count, -1), 0.75, 1)
        usual = np.quantile(each, 0.35) * count / (count + 8)
    same_voice = float(np.clip(0.45 + 0.7 * usual, 0.55, 0.8))
    return np.flatnonzero(~np.tril(alike > same_voice, -1).any(1))[:MOST_VOICES], same_voice


def _majority(values: Floats, among: Floats) -> Floats:
    """The trimmed mean over the last axis, where `among` is 1. A minority in the cohort hardly moves it."""
    sizes, ranks = among.sum(-1, keepdims=True), np.arange(among.shape[-1], dtype=np.float32)
    low, high = (np.clip(level * sizes - ranks, 0, 1) for level in _MIDDLE)
    ordered = np.sort(np.where(among > 0, values, np.float32(1e3)), -1)
    return (ordered * (high - low)).sum(-1) / np.maximum((high - low).sum(-1), np.float32(1e-6))


class Narrowband(NamedTuple):
    """A voiceprint as it sounds through sharp band edges."""

    voice: Floats
    enrolled: Floats  # the same, of the enrolled speech alone
    unfiltered: Floats  # the enrolled speech as it was recorded


@dataclass(frozen=True)
class Background:
    """The training voices, and how much each dimension of an embedding counts."""

    embeddings: Floats
    emphasis: Floats
    band_edges: Floats  # [direction, dimension]: how a line with sharp band edges moves any voice
    # Typicality rises from 0 to 1 over this range of a pair's cosine to the cohort, less the cohort's own.
    typical_cosines: tuple[float, float]

    @cached_property
    def columns(self) -> Floats:
        return np.ascontiguousarray((self.embeddings * self.emphasis).T)

    @cached_property
    def population_weights(self) -> Floats:
        """To tell populations apart: dimensions that vary much count less, and gender not at all."""
        deviations = self.embeddings.std(0) + np.float32(1e-4)
        weights = 1 / deviations
        weights[0] = 0
        return weights * (deviations**2).sum() / (weights * deviations**2).sum()


@dataclass(frozen=True)
class Targets:
    """Voiceprints, with all that is known of them before a call."""

    emphasized: Floats
    others: Floats  # [target, site voice]: 1 where that voice is not the target's own
    cohort_sizes: Floats  # how many those are
    offsets: Floats
    lone_offsets: Floats  # at a site with no cohort
    excess: Floats  # the target's part of a pair's cosine to the cohort, less the usual one
    cohort_edges: Floats  # [target, direction]: the cohort's mean along the band edges
    edges: Floats  # and the target's, less that
    narrowband: "_NarrowbandTargets | None" = None


class _NarrowbandTargets(NamedTuple):
    """A call meets these in place of the targets where its cosine to `shifts` is above `midway`."""

    targets: Targets
    shifts: Floats
    midway: Floats


class Normalized(NamedTuple):
    """A call's embeddings against each target: [..., target]."""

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
        sample = list(islice(enrolled, SAMPLED_VOICES))
        voices = np.array(sample, np.float32).reshape(len(sample), len(background.emphasis) + 1)
        kept, same_voice = distinct(voices)
        return cls(background, voices[kept], same_voice)

    def without(self, voice: Floats) -> "Cohort":
        return Cohort(self.background, self.site[self.others(voice) > 0], self.same_voice)

    def others(self, voices: Floats) -> Floats:
        return (cosines(voices, self.site) <= self.same_voice).astype(np.float32)

    def prepare(
        self, voices: Floats, others: Floats | None = None, narrowband: Sequence[Narrowband] = ()
    ) -> Targets:
        others = self.others(voices) if others is None else others
        targets = self._prepare(voices, others, _LEAST_COSINE)
        if not narrowband:
            return targets
        directions = self.background.band_edges
        present, after, before = np.swapaxes(narrowband, 0, 1)
        after, before = after[:, :-1], before[:, :-1]
        shifts = (after - before) @ directions.T @ directions
        midway = (shifts * (after + before)).sum(1) / 2
        unmoved = (after * before).sum(1) > _UNMOVED_COSINE
        midway[unmoved], present[unmoved] = -np.inf, voices[unmoved]
        narrow = self._prepare(present, others, _LEAST_NARROWBAND_COSINE)
        return replace(targets, narrowband=_NarrowbandTargets(narrow, shifts, midway))

    def _prepare(self, voices: Floats, others: Floats, least_cosine: float) -> Targets:
        sizes, among = others.sum(1), self.site[:, :-1] @ self._site_columns
        np.fill_diagonal(among, 0)
        cohesion = ((others @ among) * others).sum(1) / (sizes * (sizes - 1) + 4)
        offsets, lone_offsets = self._offsets(voices, (self._nearness(voices) * others).sum(1), sizes)
        usual = np.maximum(_majority(self._usual_cosines, others), least_cosine)
        # Half of the pair's cosine to the cohort is the call's, which `_typicality` adds.
        excess = _majority(self._weighted_cosines(voices), others) / np.float32(2) - usual
        emphasized = voices[:, :-1] * self.background.emphasis
        directions = self.background.band_edges
        cohort_edges = others @ (self.site[:, :-1] @ directions.T) / np.maximum(1, sizes)[:, None]
        edges = voices[:, :-1] @ directions.T - cohort_edges
        offsets += _COHESION * cohesion
        return Targets(emphasized, others, sizes, offsets, lone_offsets, excess, cohort_edges, edges)

    def normalize(self, call: Floats, targets: Targets) -> Normalized:
        """`call` is one voice, or several rows. Each meets a target on the line more like its own."""
        normalized, narrow = self._normalize(call, targets), targets.narrowband
        if narrow is None or not (is_narrow := call[..., :-1] @ narrow.shifts.T > narrow.midway).any():
            return normalized
        return Normalized(*np.where(is_narrow, self._normalize(call, narrow.targets), normalized))

    def _normalize(self, call: Floats, targets: Targets) -> Normalized:
        raw = call[..., :-1] @ targets.emphasized.T
        nearness = self._nearness(call) @ targets.others.T
        offsets, lone_offsets = self._offsets(call[..., None, :], nearness, targets.cohort_sizes)
        return Normalized(
            raw - offsets - targets.offsets,
            raw - lone_offsets - targets.lone_offsets,
            self._typicality(call, targets),
        )

    def _typicality(self, call: Floats, targets: Targets) -> Floats:
        directions = self.background.band_edges
        excess = targets.excess + _majority(self._weighted_cosines(call)[..., None, :], targets.others) / 2
        shared = (targets.edges * (call[..., None, :-1] @ directions.T - targets.cohort_edges)).sum(-1)
        voices = np.interp(excess, self.background.typical_cosines, (0, 1))
        return np.minimum(voices, np.interp(shared, _SHARED_EDGES, (1, 0))).astype(np.float32)

    @cached_property
    def _site_columns(self) -> Floats:
        return (self.site[:, :-1] * self.background.emphasis).T

    @cached_property
    def _usual_cosines(self) -> Floats:
        return _majority(self._weighted_cosines(self.site), 1 - np.eye(len(self.site), dtype=np.float32))

    def _weighted_cosines(self, voices: Floats) -> Floats:
        return np.dot(voices[..., :-1] * self.background.population_weights, self.site[:, :-1].T)

    def _nearness(self, voices: Floats) -> Floats:
        """[..., site voice]: the terms of the soft maximum."""
        return np.exp(voices[..., :-1] @ self._site_columns / _TEMPERATURE, dtype=np.float32)

    def _offsets(self, voices: Floats, nearness: Floats, sizes: Floats) -> tuple[Floats, Floats]:
        """Each side's half of the score that the nearest strangers get, with the cohort and without."""
        background = voices[..., :-1].reshape(-1, voices.shape[-1] - 1) @ self.background.columns
        lone = np.exp(background / _TEMPERATURE).mean(1).reshape(voices.shape[:-1])
        pooled = (_BACKGROUND_VOICES * lone + nearness) / (_BACKGROUND_VOICES + sizes)

        def offset(mean: Floats) -> Floats:
            level = np.float32(_TEMPERATURE) * np.log(mean, dtype=np.float32)
            return (_LEVEL * level / 2 + _STEADINESS * voices[..., -1]).astype(np.float32)

        return offset(pooled), offset(lone)
