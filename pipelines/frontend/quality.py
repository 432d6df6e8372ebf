"""Tells when a line is too noisy, clipped or broken for a verdict."""

import math
from collections import deque

import numpy as np

from ...models.spectra import HOP
from .blocks import Block

_BLOCKS = 12
_LEAST_SNR_DB = 4.0
_MOST_CLIPPED = 0.15
_MOST_GAPS_A_BLOCK = 5.0  # about 30% of packets lost at random
_LITTLE_SPEECH = 10  # frames of a block
_LOUD = 600.0**2  # -35 dBFS


class LineQuality:
    """Judged on the last six seconds that held speech, or on loud sound until any speech is heard."""

    def __init__(self) -> None:
        self._powers: deque[np.ndarray] = deque(maxlen=_BLOCKS)
        self._faults: deque[tuple[float, int]] = deque(maxlen=_BLOCKS)
        self._spoken = False
        self.snr_db: float | None = None
        self.poor = False
        self.unheard = False  # the block stood well above the line's noise, and held little speech
        self._audible = math.inf

    def feed(self, block: Block) -> None:
        speech = block.speech.any()
        samples = block.samples.reshape(-1, HOP).astype(np.float32)
        powers = np.einsum("ij,ij->i", samples, samples) / HOP
        self.unheard = bool(
            np.count_nonzero(block.speech) < _LITTLE_SPEECH and powers.sum() > len(powers) * self._audible
        )
        if self._spoken and not speech:
            return
        if speech:
            if not self._spoken:
                self._powers.clear()
                self._faults.clear()
                self._spoken, self.snr_db, self.poor = True, None, False
        elif powers.min() < _LOUD / 4 or powers.mean() < _LOUD:
            return
        arrived = powers > 0
        self._powers.append(powers[arrived])
        clipped = int(np.count_nonzero(np.abs(samples) >= 32000)) / samples.size
        self._faults.append((clipped, int(np.count_nonzero(arrived[:-1] > arrived[1:]))))
        if len(self._powers) >= _BLOCKS // 3:
            levels = np.sort(np.concatenate(self._powers))
            noise, signal = (
                float(part.sum()) / len(part) for part in (levels[: len(levels) // 5 + 1], levels)
            )
            self._audible = max(3 * noise, signal / 50)
            self.snr_db = round(10 * math.log10(max(signal / noise - 1, 0.01)), 1)
            clipped, gaps = (sum(counts) / len(counts) for counts in zip(*self._faults, strict=True))
            self.poor = bool(
                self.snr_db < _LEAST_SNR_DB or clipped > _MOST_CLIPPED or gaps > _MOST_GAPS_A_BLOCK
            )
