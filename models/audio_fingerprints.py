"""Audio fingerprints, by which a recording is known again through another line and at another speed.

A frame is 64 bits for each 20 ms: where the log spectrum stands above its local mean, first along frequency
and then along time. That keeps the fine course of the harmonics, and neither level nor spectral envelope.
"""

from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .spectra import HOP, RATE, Floats, Mask, Samples, powers, windows

Codes = NDArray[np.uint64]

FRAME_HOP, FRAME_WINDOW = 2 * HOP, 512
SPEEDS = (1, 0.955, 0.978, 1.022, 1.045)  # at which a call is tried, the first being as it was heard

BITS = 64
_CENTRES = np.linspace(250, 2000, BITS)
_MEAN_HZ, _MEAN_FRAMES = 62, 6
_HZ = np.arange(150)[:, None] * RATE / FRAME_WINDOW
_WINDOW = np.hanning(FRAME_WINDOW).astype(np.float32)

_SLIP, _JUMP = 3, 450  # the costs of gaining or losing a frame, and of going on from another place


def _band_pass(centres: np.ndarray) -> np.ndarray:
    band, around = (
        np.maximum(0, 1 - abs(_HZ - centres) / 21),
        np.exp(-0.5 * ((_HZ - centres) / _MEAN_HZ) ** 2),
    )
    return band / band.sum(0) - around / around.sum(0)


_BANDS = np.concatenate([_band_pass(speed * _CENTRES) for speed in SPEEDS], 1).astype(np.float32)


@cache
def _less_earlier_mean(frames: int) -> Floats:
    diagonals = [np.eye(frames, frames + _MEAN_FRAMES, at, np.float32) for at in range(_MEAN_FRAMES + 1)]
    return diagonals[-1] - np.mean(diagonals[:-1], 0)


class Fingerprinter:
    def __init__(self) -> None:
        self.pause()

    def pause(self) -> None:
        self._earlier: Floats = np.zeros((_MEAN_FRAMES, len(_HZ)), np.float32)

    def feed(self, samples: Samples) -> tuple[Codes, Floats]:
        """[speed, frame], for each whole window; and each frame's power in the band."""
        frames = windows(samples.astype(np.float32), FRAME_WINDOW, FRAME_HOP) * _WINDOW
        spectra = powers(frames, FRAME_WINDOW)[:, : len(_HZ)]
        logs = np.concatenate([self._earlier, np.log(spectra + 1)])
        self._earlier = logs[-_MEAN_FRAMES:]
        bits = _less_earlier_mean(len(frames)) @ logs @ _BANDS > 0
        return np.packbits(bits, 1).view("<u8").T.copy(), spectra[:, 16:].sum(1)


class Alignments:
    """The best local alignment of a call's latest frames that ends at each place of some stored audio."""

    def __init__(self, chance: float, highest: int = 20_000) -> None:
        """Its score is the agreeing bits, less those of each frame that a correlation of `chance` gives."""
        self._highest = highest
        self._chance_bits = BITS * (1 + chance) / 2
        self._scores = np.zeros((len(SPEEDS), 0), np.int16)
        self.best = 0

    def extend(self, codes: Codes, speech: Mask, stored: Codes, dropped: int = 0) -> None:
        """`stored` has lost `dropped` frames from its start since the last time."""
        cost, jumped = round(self._chance_bits * int(speech.sum())), max(0, self.best - _JUMP)
        advance = len(speech) - dropped
        self._scores = _extend(
            self._scores, advance, jumped, codes, np.flatnonzero(speech), stored, cost, self._highest
        )
        self.best = int(self._scores.max(initial=0))


@njit(cache=True, inline="always")
def _count_bits(x: np.uint64) -> np.uint64:
    """LLVM knows this idiom, and uses the processor's own instructions."""
    x -= (x >> np.uint64(1)) & np.uint64(0x5555555555555555)
    x = (x & np.uint64(0x3333333333333333)) + ((x >> np.uint64(2)) & np.uint64(0x3333333333333333))
    x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (x * np.uint64(0x0101010101010101)) >> np.uint64(56)


@njit(cache=True)
def _extend(
    earlier: np.ndarray,
    advance: int,
    jumped: int,
    codes: Codes,
    frames: np.ndarray,
    stored: Codes,
    cost: int,
    highest: int,
) -> np.ndarray:
    places = max(0, len(stored) - codes.shape[1] + 1)
    scores = np.empty((len(codes), places), np.int16)
    differing, before = np.empty(places, np.uint64), np.zeros(places + 2, np.int16)
    kept = max(0, min(earlier.shape[1], places + 1 - advance))
    for speed in range(len(codes)):
        differing[:] = 0
        for frame in frames:
            code, theirs = codes[speed, frame], stored[frame : frame + places]
            for place in range(places):
                differing[place] += _count_bits(code ^ theirs[place])
        moved, source, out = before[advance + 1 :], earlier[speed], scores[speed]
        for place in range(kept):
            moved[place] = source[place]
        for place in range(places):
            slipped = max(before[place], before[place + 2]) - _SLIP
            gain = BITS * len(frames) - np.int64(differing[place]) - cost
            out[place] = min(highest, max(0, max(before[place + 1], slipped, jumped) + gain))
    return scores
