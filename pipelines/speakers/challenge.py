"""Finds a challenge's digits in a call, and takes the embedding of the voice that said them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from ...models.cohort import voice_of
from ...models.errors import CallprintError
from ...models.lexicon import words_of
from ...models.spectra import FRAME_RATE, Floats
from ..decision.state import Challenge
from ..engine import Engine
from ..frontend.blocks import BLOCK_FRAMES, Block
from ..frontend.recognizers import Word
from ..systems.embedding import chunks_of

if TYPE_CHECKING:
    from ..frontend.words import Decoder

log = logging.getLogger(__name__)

_TRIES = 3  # a caller may say the digits this many times over; more would let a recording run through them
_LEAST_SECONDS = 0.8
_LOADING_BLOCKS = 6  # no answer is complete sooner, so until then nothing waits for Vosk to load


class ChallengeRecognizer:
    def __init__(self, engine: Engine, challenge: Challenge) -> None:
        self.challenge = challenge
        self.progress: Literal["pending", "failed", "unavailable"] = "pending"
        self._space, self._model, self._expected = engine.space, engine.vosk, words_of(challenge.digits)
        self._blocks: list[Block] = []
        self._decoded = 0
        self._said: list[Word] = []

    def feed(self, block: Block, end: int, final: bool) -> list[tuple[Floats, float]]:
        """As an utterance ends: the embedding, and the seconds of speech, of each saying of the digits."""
        if self.progress != "pending" or end <= self.challenge.start:
            return []
        self._blocks.append(block)
        if final or len(self._blocks) * BLOCK_FRAMES >= self.challenge.seconds * FRAME_RATE:
            self.progress = "failed"
        elif not self._model.done() and len(self._blocks) < _LOADING_BLOCKS:
            return []
        try:
            words = self._decode()
        except CallprintError as error:
            log.error("A challenge cannot run: %s", error)
            self.progress = "unavailable"
            return []
        if not words:
            return []
        self._said += words
        said = self._said[: _TRIES * len(self._expected)]
        texts = ["zero" if word.text == "oh" else word.text for word in said]
        return [voice for span in find(self._expected, texts) if (voice := self._voice_of(said[span]))]

    @cached_property
    def _decoder(self) -> "Decoder":
        from ..frontend.words import Decoder  # Vosk is imported only where it is used

        return Decoder(self._model.result(), [*words_of("0123456789"), "oh"])

    def _decode(self) -> list[Word]:
        """The digits of the utterances that end in the blocks not yet decoded."""
        said = []
        for block in self._blocks[self._decoded :]:
            words, over = self._decoder.feed(block, self.progress == "failed" and block is self._blocks[-1])
            said += [word for word in words if over and word.text != "[unk]"]
        self._decoded = len(self._blocks)
        return said

    def _voice_of(self, words: Sequence[Word]) -> tuple[Floats, float] | None:
        """Only the digits are judged, so a recording of the right person around them does not help."""
        within = np.zeros((len(self._blocks), BLOCK_FRAMES), bool)
        for word in words:
            within.ravel()[word.start : word.end] = True
        blocks = [replace(b, speech=b.speech & mask) for b, mask in zip(self._blocks, within, strict=True)]
        seconds = sum(int(block.speech.sum()) for block in blocks) / FRAME_RATE
        if seconds < _LEAST_SECONDS:
            return None
        return voice_of(self._space.vector(chunks_of(self._space.embedder, blocks)), 0), seconds


def find(expected: Sequence[str], said: Sequence[str]) -> list[slice]:
    """Where the words were said in a row. Of six or more, one may have been misheard, lost or doubled."""
    length, spans = len(expected), []
    for start in range(len(said)):
        for size in (length, length + 1, length - 1):
            run = said[start : start + size]
            if len(run) == size and _edits(list(expected), list(run)) <= (length >= 6):
                spans.append(slice(start, start + size))
                break
    return spans


def _edits(first: list[str], second: list[str]) -> int:
    """The edit distance, where that is 0 or 1; otherwise more."""
    if len(first) == len(second):
        return sum(a != b for a, b in zip(first, second, strict=True))
    short, long = sorted((first, second), key=len)
    return 1 if any(long[:at] + long[at + 1 :] == short for at in range(len(long))) else 2
