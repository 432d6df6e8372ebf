"""Incremental recognizers. Each gives every frame of a call its HMM state, once and in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...models import hmm
from ...models.acoustics import Acoustics
from ...models.features import DIMENSIONS
from ...models.mixtures import Indices
from ...models.spectra import Floats, Mask
from .blocks import Block


@dataclass(frozen=True)
class Word:
    text: str
    start: int  # frames from the start of the call
    end: int


@dataclass(frozen=True)
class Alignment:
    """The next frames of a call, once their states are final, and the words that end in them."""

    frames: Floats  # after IMELDA
    speech: Mask
    states: Indices
    words: tuple[Word, ...] = ()

    @classmethod
    def nothing(cls) -> "Alignment":
        return cls(np.empty((0, DIMENSIONS), np.float32), np.empty(0, bool), np.empty(0, np.int64))

    @classmethod
    def joined(cls, parts: Sequence["Alignment"]) -> "Alignment":
        return cls(
            np.concatenate([part.frames for part in parts]),
            np.concatenate([part.speech for part in parts]),
            np.concatenate([part.states for part in parts]),
            tuple(word for part in parts for word in part.words),
        )

    @property
    def spoken(self) -> Mask:
        """The frames that count: speech to the front end, and not silence to the recognizer."""
        return self.speech & (self.states >= hmm.STATES_PER_UNIT)


class Recognizer(Protocol):
    def feed(self, block: Block, final: bool = False, with_words: bool = True) -> Alignment:
        """Every frame gets a state, even while words are not wanted."""
        ...


class PhoneRecognizer:
    """An open phone loop on the scoring models. It runs 0.12 s behind the caller."""

    def __init__(self, acoustics: Acoustics) -> None:
        self._acoustics = acoustics
        self._loop = hmm.PhoneLoop(acoustics.bigram)
        nothing = Alignment.nothing()
        self._frames, self._speech = nothing.frames, nothing.speech

    def feed(self, block: Block, final: bool = False, with_words: bool = True) -> Alignment:
        new = block.parameters @ self._acoustics.imelda
        states = self._loop.advance(self._acoustics.state_scores(new, block.speech), final)
        frames, speech = np.concatenate([self._frames, new]), np.concatenate([self._speech, block.speech])
        count = len(states)
        self._frames, self._speech = frames[count:], speech[count:]
        return Alignment(frames[:count], speech[:count], states)
