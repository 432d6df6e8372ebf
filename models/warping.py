"""The acoustic features of Baker et al. (2004): 12 cepstra of 300-3200 Hz and their deltas, warped."""

from statistics import NormalDist

import numpy as np
from numba import njit

from . import features
from .spectra import BAND_LIMIT_HZ, MELS, Floats, Mask

DIMENSIONS = 2 * features.CEPSTRAL
WINDOW_FRAMES = 300

_CENTRES, _WANTED = (
    np.linspace(np.log1p(low_hz / 700), np.log1p(high_hz / 700), MELS + 2)[1:-1]
    for low_hz, high_hz in ((100, BAND_LIMIT_HZ), (300, 3200))
)
# Reads the front end's filterbank at bands that span 300-3200 Hz, which saves a second set of spectra.
_NARROW = np.array([np.interp(_WANTED, _CENTRES, band) for band in np.eye(MELS)], np.float32)
_QUANTILES = np.array([NormalDist().inv_cdf((step + 0.5) / 3000) for step in range(3000)], np.float32)


class WarpedCepstra:
    """One stream. A frame is warped among the last three seconds of speech, which adds no delay."""

    def __init__(self) -> None:
        self._mels, self._speech = np.empty((0, MELS), np.float32), np.empty(0, bool)
        self._recent = np.empty((0, DIMENSIONS), np.float32)

    def feed(self, mels: Floats, speech: Mask) -> Floats:
        """The features of the speech frames, a few frames behind."""
        mels, speech = np.concatenate([self._mels, mels]), np.concatenate([self._speech, speech])
        self._mels, self._speech = mels[-2 * features.CONTEXT :], speech[-2 * features.CONTEXT :]
        parameters = features.parameters(mels @ _NARROW)[speech[features.CONTEXT : -features.CONTEXT]]
        new = parameters[:, features.SPECTRAL : features.SPECTRAL + DIMENSIONS]
        self._recent = np.concatenate([self._recent, new])[-WINDOW_FRAMES:]
        return warp(new, self._recent)


def warp(frames: Floats, window: Floats) -> Floats:
    """Each value becomes the standard normal quantile of its rank in the window, which includes it."""
    below = _ranks(np.ascontiguousarray(frames), np.ascontiguousarray(window.T))
    return _QUANTILES[((below + 0.5) * len(_QUANTILES) / max(1, len(window))).astype(int)]


@njit(cache=True)
def _ranks(frames: Floats, columns: Floats) -> np.ndarray:
    below = np.zeros(frames.shape, np.int32)
    for t in range(len(frames)):
        for d in range(len(columns)):
            count, value = 0, frames[t, d]
            for other in range(columns.shape[1]):
                count += columns[d, other] < value
            below[t, d] = count
    return below
