"""The threshold that impostors reach at the reference rate, from the trials among a few voices."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from .calibration import REFERENCE_RATE

_Z = NormalDist().inv_cdf(1 - REFERENCE_RATE)
_Z_PER_FOLD = REFERENCE_RATE / NormalDist().pdf(_Z)  # how far _Z moves when the rate changes by a factor of e
# Higher quantiles would be swayed by one person who is enrolled twice.
_LEVELS = np.array([0.7, 0.8, 0.87, 0.92, 0.95, 0.97, 0.98])
_PRIOR_PAIRS = 60  # how many pairs of voices the calibration's own spread is worth
# The margin, in spreads, is for the error that each voice brings, and for that of each pair.
_VOICE_MARGIN, _PAIR_MARGIN = 0.55, 1.5


def extrapolate(trials: Sequence[np.ndarray], tail: float) -> tuple[float, float]:
    """The threshold and its confidence margin, from each voice's peak LLRs against the others.

    Too few pairs reach it, so it is read off a normal tail. Each voice weighs the same, however often it has
    called, and only their number narrows the margin. `tail` is the calibration's.
    """
    peaks = np.concatenate(trials)
    weights = np.concatenate([np.full(len(each), 1 / len(each)) for each in trials])
    pairs = len(trials) * (len(trials) - 1) / 2
    quantiles = np.quantile(peaks, _LEVELS, weights=weights, method="inverted_cdf")
    # Among few pairs, the highest is not far out.
    expected = np.array([NormalDist().inv_cdf(level) for level in (_LEVELS * pairs + 0.5) / (pairs + 1)])
    measured = np.polyfit(expected, quantiles, 1)[0] if pairs > 1 else 0
    spread = (pairs * measured + _PRIOR_PAIRS * tail / _Z_PER_FOLD) / (pairs + _PRIOR_PAIRS)
    margin = spread * (_VOICE_MARGIN / (len(trials) - 1) ** 0.5 + _PAIR_MARGIN / pairs)
    return quantiles.mean() + spread * (_Z - expected.mean()), margin
