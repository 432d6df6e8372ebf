"""The front end: from samples to band-limited frames, marked as speech or not, half a second at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import webrtcvad

from ...models import features
from ...models.networks import GATE_FRAMES, gate_input, speech_gate
from ...models.runtime import Network
from ...models.shipped import load_arrays
from ...models.spectra import (
    HOP,
    MELS,
    RATE,
    TAPS,
    WINDOW,
    Floats,
    Mask,
    Samples,
    band_limit,
    log_mels,
    power_spectra,
)

BLOCK = RATE // 2
BLOCK_FRAMES = BLOCK // HOP
_HISTORY = TAPS - 1 + WINDOW - HOP + 2 * features.CONTEXT * HOP
MARGIN = TAPS // 2 + features.CONTEXT * HOP  # samples of a block's window before its first frame
_MIDDLES = slice(MARGIN + (WINDOW - HOP) // 2, MARGIN + (WINDOW - HOP) // 2 + BLOCK)
# Music can pass for speech, but seldom surely: frames count only soon after the gate was sure of some.
_SURE_ODDS, _TRUST_BLOCKS = 4.5, 2
_OWN = slice(features.CONTEXT, -features.CONTEXT)


@dataclass(frozen=True)
class Block:
    """Fifty frames. They run about 50 ms behind the samples, as each needs a little of what follows it."""

    window: Samples  # as received, with a margin on both sides
    mels: Floats
    parameters: Floats  # the 44 of the 1996 paper, less the channel
    speech: Mask

    @property
    def samples(self) -> Samples:
        """The middle 10 ms of each frame."""
        return self.window[_MIDDLES]

    @property
    def latest(self) -> Samples:
        """The half second that completed the block."""
        return self.window[-BLOCK:]


def load_gate(weights: Path) -> Network:
    return Network(speech_gate, load_arrays(weights, "gate"), (GATE_FRAMES, MELS), exact=True)


class FrontEnd:
    """Blocks begin at fixed sample counts, so nothing depends on how the audio was cut up."""

    def __init__(self, gate: Network) -> None:
        self._gate = gate
        self._vad = webrtcvad.Vad(0)
        self._waiting = np.zeros(_HISTORY, np.int16)
        self._earlier = log_mels(np.zeros((GATE_FRAMES - BLOCK_FRAMES, 129), np.float32))
        self._channel = features.RunningMean()
        self._unsure_blocks = _TRUST_BLOCKS

    def feed(self, samples: Samples) -> Iterator[Block]:
        self._waiting = np.concatenate([self._waiting, samples])
        while len(self._waiting) >= _HISTORY + BLOCK:
            window, self._waiting = self._waiting[: _HISTORY + BLOCK], self._waiting[BLOCK:]
            yield self._block(window.copy())  # a view would keep all the samples alive
        self._waiting = self._waiting.copy()

    def finish(self) -> Block:
        """What is left, padded with silence."""
        return self._block(np.pad(self._waiting, (0, _HISTORY + BLOCK - len(self._waiting))))

    def whole(self, samples: Samples) -> list[Block]:
        return [*self.feed(samples), self.finish()]

    def _block(self, window: Samples) -> Block:
        mels = log_mels(power_spectra(band_limit(window)))
        speech = self._speech(window[_MIDDLES], mels[_OWN])
        parameters = features.parameters(mels)
        parameters -= self._channel.update(parameters[speech])
        return Block(window, mels[_OWN], parameters, speech)

    def _speech(self, samples: Samples, mels: Floats) -> Mask:
        """webrtcvad takes any loud sound for speech, so our gate must agree. Lost packets are zeros."""
        second, self._earlier = np.concatenate([self._earlier, mels]), mels
        pcm, size = samples.tobytes(), 4 * HOP
        voiced = np.array([self._vad.is_speech(pcm[at : at + size], RATE) for at in range(0, len(pcm), size)])
        self._unsure_blocks += 1
        if voiced.any():
            odds = self._gate(gate_input(second))[0][0]
            if np.count_nonzero(odds > _SURE_ODDS) >= 5:
                self._unsure_blocks = 0
            voiced &= (odds[-len(voiced) :] > 0) & (self._unsure_blocks < _TRUST_BLOCKS)
        return voiced.repeat(2) & samples.reshape(-1, HOP).any(1)
