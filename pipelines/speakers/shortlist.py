"""Which enrolled speakers a call is scored against in full: all of them, unless they are very many."""

import math
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ...models.cohort import cosines
from ...models.spectra import Floats
from ..decision.evidence import Score
from .accumulator import Accumulator, Statistics
from .gallery import Detail, Gallery
from .scoring import Scorer, ranked
from .support import Support

_LIKELIEST = 3  # of the ordinary speakers, and as many of the watchlisted
# Everyone is searched only when the voice has moved this far. In between, only the nearest so many are.
_MOVED_COSINE, _NEIGHBOURS = 0.9, 256
_RESEMBLANCES = 16  # pairs of a claim and a listed speaker that are remembered
_HEAD_START = 0.04  # of cosine, for those on the list: to swap one is to load and score another's models

# The speakers' scores, once there is enough speech, and each system's share of the claim's.
Scores = tuple[tuple[Score, ...] | None, tuple[tuple[str, float], ...]]


class Shortlist:
    ids: list[str]
    unreadable: tuple[str, ...]

    def __init__(self, gallery: Gallery, accumulator: Accumulator, limit: int) -> None:
        self._accumulator, self._limit = accumulator, limit
        # Fixed for the call, so that an enrollment elsewhere moves no verdict.
        self.thresholds = gallery.thresholds
        self._details: dict[Hashable, Detail] = {}
        self._likeliest: list[str] = []
        self.set_gallery(gallery)

    def set_gallery(self, gallery: Gallery) -> None:
        self._gallery = gallery
        self._everyone = len(gallery.ids) <= self._limit
        remaining = [speaker for speaker in self._likeliest if speaker in gallery.index]
        self._likeliest = gallery.ids if self._everyone else remaining
        self._vector: Floats | None = None
        self._searched: Floats | None = None
        self._wanted: list[str] | None = None
        self._resemblance = lru_cache(_RESEMBLANCES)(gallery.resemblance)

    def choose(self, claim: str | None, vector: Floats | None) -> bool:
        """Whether the list has changed. Speakers whose models could not be read are tried again."""
        gallery = self._gallery
        if not self._everyone and vector is not None and vector is not self._vector:
            self._vector, self._likeliest = vector, self._nearest(vector)
        wanted = self._likeliest
        if claim is not None and claim in gallery.index and claim not in wanted:
            wanted = [*wanted, claim]
        if wanted == self._wanted:
            return False
        keys = {speaker: (speaker, gallery.registry.voiceprint_id(speaker)) for speaker in wanted}
        self._details = {
            key: detail
            for speaker, key in keys.items()
            if (detail := self._details.get(key) or gallery.detail(speaker))
        }
        self.ids = self._wanted = [speaker for speaker, key in keys.items() if key in self._details]
        self.unreadable = tuple(speaker for speaker, key in keys.items() if key not in self._details)
        rows = [gallery.index[speaker] for speaker in self.ids]
        vectors, cohort = gallery.vectors[rows], self.thresholds.cohort
        enrolled = np.reshape([gallery.summary(speaker).enrolled for speaker in self.ids], vectors.shape)
        narrowband = [detail.narrowband for detail in self._details.values()]
        targets = cohort.prepare(vectors, cohort.others(enrolled), narrowband)
        shifts = self.thresholds.shifts(enrolled)
        self._scorer = scorer = Scorer(cohort, targets, list(gallery.engine.systems), shifts)
        self._support = Support(gallery.engine.calibration, targets.cohort_sizes, scorer.score_looks)
        self._accumulator.set_targets({key: detail.models for key, detail in self._details.items()})
        self._scored: tuple[object, Scores] | None = None
        return True

    def scores(self, statistics: Statistics, claim: str | None) -> Scores:
        """They are worked out again only when their inputs have changed, which they do not in silence."""
        heard = (
            statistics.voice_start,
            statistics.voice_seconds,
            statistics.embedding_seconds,
            statistics.look,
        )
        inputs = claim, heard, statistics.scores.tobytes()
        if self._scored is None or self._scored[0] != inputs:
            self._scored = inputs, self._score(statistics, claim)
        return self._scored[1]

    def score_alone(
        self, claim: str | None, statistics: Statistics, embedding: Floats, seconds: float
    ) -> Score | None:
        """The claim's score on a part of the call, by its embedding and nothing else."""
        part = replace(
            statistics,
            embedding=embedding,
            embedding_seconds=seconds,
            voice_seconds=seconds,
            scores=statistics.scores * np.nan,
        )
        return next((score for score in self._score(part, claim)[0] or () if score.speaker == claim), None)

    def _score(self, statistics: Statistics, claim: str | None) -> Scores:
        calibration, registry = self._gallery.engine.calibration, self._gallery.registry
        if statistics.embedding is None:
            return None, ()
        scored = self._scorer.score(statistics, calibration.systems)
        if self.ids and np.isnan(scored.scores).all():
            return None, ()
        shares, thresholds = scored.shares(calibration), scored.thresholds(calibration)
        claimed, llrs = self.ids.index(claim) if claim in self.ids else None, shares.sum(1)
        scores = []
        margins = scored.margins(calibration, llrs - thresholds)
        supported = self._support.follow(statistics)
        for at in ranked(llrs, claimed):
            speaker, frame_llr = self.ids[at], statistics.scores.item(at, 0)
            listed = claimed is not None and speaker in registry.watchlist and llrs[at] > 0
            scores.append(
                Score(
                    speaker,
                    registry.voiceprint_id(speaker),
                    *(values.item(at) for values in (llrs, thresholds, margins, scored.lowered)),
                    supported=supported.item(at),
                    frame_llr=None if math.isnan(frame_llr) else frame_llr,
                    claim_llr=self._resemblance(claim, speaker) if listed and claim else None,
                )
            )
        systems = () if claimed is None else zip(calibration.systems, shares[claimed].tolist(), strict=True)
        return tuple(scores), tuple(systems)

    def _nearest(self, vector: Floats) -> list[str]:
        gallery = self._gallery
        if self._searched is None or cosines(vector, self._searched) < _MOVED_COSINE:
            self._searched, self._neighbours = vector, gallery.nearest_rows(vector, _NEIGHBOURS)
        listed = np.isin(self._neighbours, [gallery.index[speaker] for speaker in self._likeliest])
        rows = gallery.nearest_rows(vector, _LIKELIEST, self._neighbours, listed * np.float32(_HEAD_START))
        return [gallery.ids[row] for row in rows]
