"""Whether a voice's latest speech still supports each voiceprint, by a cumulative sum (CUSUM) of its LLRs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...models.calibration import Calibration
from ...models.spectra import FRAME_RATE, Floats, Mask
from ..profiles import EMBEDDING
from ..systems.embedding import CHUNK
from .accumulator import Statistics
from .tracking import Look


class _Limits(NamedTuple):
    """In the LLR of one chunk."""

    usual: float  # of a caller who is accepted
    allowance: float  # by which a look may fall short of the call's earlier ones
    least: float
    lapse: float  # the CUSUM above which there is no support
    unlike: float  # what a look loses by having no similarity to the rest of the voice


_LIMITS = {"builtin": _Limits(3, 1.2, 0.6, 1.3, 4)}
_PRETRAINED = _Limits(5.5, 2.6, 1, 2.2, 5)
_OWN_WEIGHT = 0.6  # of the call's earlier looks against the usual, where they are better
_RETURN = 1  # the CUSUM goes only so far past the lapse, so that one good look brings the support back


class Support:
    def __init__(
        self, calibration: Calibration, cohort_sizes: Floats, score: Callable[[Sequence[Look]], Floats]
    ) -> None:
        """`score` gives the embedding's scores: [look, target]."""
        self._calibration, self._cohort_sizes, self._score = calibration, cohort_sizes, score
        self._limits = _LIMITS.get(calibration.profile, _PRETRAINED)
        self._columns = np.where(np.array(calibration.systems) == EMBEDDING, 1, np.nan)
        self._voice_start: int | None = None

    def follow(self, statistics: Statistics) -> Mask:
        """[target]. Where the embedding has no say in the LLR, it has none here."""
        if statistics.voice_start != self._voice_start:
            self._voice_start, self._number = statistics.voice_start, -1
            self._cusum, self._sum, self._count = np.zeros((3, len(self._cohort_sizes)))
        looks = [look for look in statistics.looks if look.number > self._number]
        if looks and EMBEDDING in self._calibration.systems:
            for look, scores in zip(looks, self._score(looks), strict=True):
                self._take(look, scores[:, None] * self._columns)
        return self._cusum <= self._limits.lapse

    def _take(self, look: Look, scores: np.ndarray) -> None:
        limits, self._number = self._limits, look.number
        llrs = self._calibration.shares(scores, look.seconds, self._cohort_sizes).sum(-1)
        own = self._sum / np.maximum(self._count, 1)
        expected = np.minimum(own, _OWN_WEIGHT * own + (1 - _OWN_WEIGHT) * limits.usual)
        part = min(1, look.seconds * FRAME_RATE / CHUNK)  # less speech scores lower, and is less alike
        needed = np.maximum(limits.least, expected * part**0.5 - limits.allowance)
        shortfall = needed - llrs + limits.unlike * max(0, part**0.25 - look.similarity)
        before = np.maximum(self._cusum, limits.lapse) if look.after_lapse else self._cusum
        self._cusum = np.minimum(np.maximum(before + shortfall, 0), limits.lapse + _RETURN)
        if part == 1:
            supported = self._cusum <= limits.lapse
            self._sum += llrs * supported
            self._count += supported
