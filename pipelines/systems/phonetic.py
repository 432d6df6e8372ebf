"""Trigrams of several open-loop phone streams, fused (Baker et al., 2004, section 2)."""

from functools import partial
from pathlib import Path

import numpy as np

from ...models import hmm
from ...models.acoustics import Acoustics
from ...models.contexts import phone_starts
from ...models.ngrams import Estimate, unpacked
from ...models.shipped import load_arrays
from ..frontend.blocks import Block
from ..frontend.recognizers import Alignment
from .fused import FusedSystem, load_perceptron
from .ngrams import PAUSE_FRAMES, NgramSystem

ORDER = 3
ESTIMATES = {"ml": Estimate(alpha=0, least_count=5), "map": Estimate(alpha=0.01)}


class Phones:
    """It has its own loop, since in the full profile the recognizer's states are bound to words."""

    def __init__(self, acoustics: Acoustics) -> None:
        self._acoustics, self._loop = acoustics, hmm.PhoneLoop(acoustics.bigram)
        self._state, self._silent = hmm.SILENCE, 0

    def __call__(self, block: Block, _: Alignment) -> list[str | None]:
        scores = self._acoustics.state_scores(block.parameters @ self._acoustics.imelda, block.speech)
        return self.symbols(self._loop.advance(scores))

    def symbols(self, states: np.ndarray) -> list[str | None]:
        """A silence too short for a pause, such as a stop's closure or a lost packet, is passed over."""
        starts, self._state = phone_starts(np.append(self._state, states))[1:], states[-1]
        symbols: list[str | None] = []
        for unit, start in zip((states // hmm.STATES_PER_UNIT).tolist(), starts.tolist(), strict=True):
            self._silent = self._silent + 1 if unit == hmm.SILENCE else 0
            if self._silent == PAUSE_FRAMES:
                symbols.append(None)
            elif start and not self._silent:
                symbols.append(str(unit))
        return symbols


def stream_names(weights: Path) -> list[str]:
    return load_arrays(weights, "streams")["names"].tolist()


def stream_system(weights: Path, name: str, estimate: str) -> NgramSystem:
    """A stream whose file has no phone models of its own uses the recognizer's."""
    arrays = load_arrays(weights, f"stream-{name}")
    acoustics = Acoustics.of(arrays if "imelda" in arrays else load_arrays(weights, "acoustics"))
    return NgramSystem(partial(Phones, acoustics), ORDER, unpacked(arrays), ESTIMATES[estimate])


def phonetic_system(weights: Path, estimate: str) -> FusedSystem:
    streams = {name: stream_system(weights, name, estimate) for name in stream_names(weights)}
    return FusedSystem(streams, load_perceptron(weights, f"phonetic-{estimate}"))
