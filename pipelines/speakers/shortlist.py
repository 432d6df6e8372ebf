"""Which enrolled speakers a call is scored against in full: all of them, unless they are very many."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ...models.cohort import cosines
from ...models.spectra import Floats
from .accumulator import Evidence
from .gallery import Gallery
from .scoring import Scorer

_LIKELIEST = 3  # of the ordinary speakers, and as many of the watchlisted
# Everyone is searched only when the voice has moved this far. In between, only the nearest so many are.
_MOVED_COSINE, _NEIGHBOURS = 0.9, 256
_HEAD_START = 0.04  # of cosine, for those on the list: to swap one is to load and score another's models


class Shortlist:
    ids: list[str]
    watched: np.ndarray
    scorer: Scorer

    def __init__(self, gallery: Gallery, evidence: Evidence, limit: int) -> None:
        self._evidence, self._limit = evidence, limit
        self._cohort = gallery.cohort  # fixed for the call, so that an enrollment elsewhere moves no verdict
        self._models: dict[Hashable, Sequence[Any]] = {}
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
        keys = {speaker: (speaker, gallery.summary(speaker)) for speaker in wanted}
        self._models = {
            key: models
            for speaker, key in keys.items()
            if (models := self._models.get(key) or gallery.models(speaker))
        }
        self.ids = self._wanted = [speaker for speaker, key in keys.items() if key in self._models]
        rows = [gallery.index[speaker] for speaker in self.ids]
        self.watched = gallery.watched[rows]
        self.scorer = Scorer(
            self._cohort, self._cohort.prepare(gallery.vectors[rows]), list(gallery.engine.systems)
        )
        self._evidence.follow(self._models)
        return True

    def _nearest(self, vector: Floats) -> list[str]:
        gallery = self._gallery
        if self._searched is None or cosines(vector, self._searched) < _MOVED_COSINE:
            self._searched, self._neighbours = vector, gallery.nearest_rows(vector, _NEIGHBOURS)
        listed = np.isin(self._neighbours, [gallery.index[speaker] for speaker in self._likeliest])
        rows = gallery.nearest_rows(vector, _LIKELIEST, self._neighbours, listed * np.float32(_HEAD_START))
        return [gallery.ids[row] for row in rows]
