"""A spoken challenge: digits that must be said in time, and in the claimed voice."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...models.cohort import voice_of
from ...models.errors import CallprintError
from ...models.lexicon import words_of
from ...models.spectra import FRAME_RATE, Floats
from ..engine import Engine
from ..frontend.blocks import BLOCK_FRAMES, Block
from ..frontend.recognizers import Word
from ..systems.embedding import chunks_of
from .verdict import Liveness

MOST_SECONDS = 120
_TRIES = 3  # a caller may say the digits this many times over; more would let a recording run through them


class Challenge:
    def __init__(self, engine: Engine, digits: str, seconds: float) -> None:
        if not (digits.isascii() and digits.isdigit() and len(digits) >= 4 and 0 < seconds <= MOST_SECONDS):
            raise CallprintError(
                f"a challenge is 4 or more digits, to be said within at most {MOST_SECONDS} s"
            )
        self._space, self._expected, self._frames = engine.space, words_of(digits), seconds * FRAME_RATE
        self._blocks: list[Block] = []
        self._said: list[Word] = []
        self.liveness: Liveness = "unavailable"
        if engine.has_words:
            from ..frontend.words import Decoder

            self._decoder = Decoder(engine.vosk, [*words_of("0123456789"), "oh"])
            self.liveness = "pending"

    def withdraw(self) -> None:
        """A pass belongs to the voice and the claim that earned it."""
        if self.liveness == "passed":
            self.liveness = "failed"

    def feed(self, block: Block, final: bool, is_claimed_voice: Callable[[Floats, float], bool]) -> None:
        if self.liveness != "pending":
            return
        self._blocks.append(block)
        final = final or len(self._blocks) * BLOCK_FRAMES >= self._frames
        words, over = self._decoder.feed(block, final)
        if over and words:
            self._said += [word for word in words if word.text != "[unk]"]
            said = self._said[: _TRIES * len(self._expected)]
            texts = ["zero" if word.text == "oh" else word.text for word in said]
            if any(self._in_voice(said[span], is_claimed_voice) for span in find(self._expected, texts)):
                self.liveness = "passed"
        if final and self.liveness == "pending":
            self.liveness = "failed"
        if self.liveness != "pending":
            self._blocks.clear()

    def _in_voice(self, words: Sequence[Word], is_claimed_voice: Callable[[Floats, float], bool]) -> bool:
        """Only the digits are judged, so a recording of the right person around them does not help."""
        within = np.zeros((len(self._blocks), BLOCK_FRAMES), bool)
        for word in words:
            within.ravel()[word.start : word.end] = True
        blocks = [replace(b, speech=b.speech & mask) for b, mask in zip(self._blocks, within, strict=True)]
        seconds = sum(block.speech.sum() for block in blocks) / FRAME_RATE
        chunks = chunks_of(self._space.embedder, blocks)
        return seconds >= 0.8 and is_claimed_voice(voice_of(self._space.vector(chunks), 0), seconds)


def find(expected: Sequence[str], said: Sequence[str]) -> list[slice]:
    """Where the words were said in a row. Of six or more, one may have been misheard, lost or doubled."""
    length, spans = len(expected), []
    for start in range(len(said)):
        for size in (length, length + 1, length - 1):
            run = said[start : start + size]
            if len(run) == size and _slips(list(expected), list(run)) <= (length >= 6):
                spans.append(slice(start, start + size))
                break
    return spans


def _slips(first: list[str], second: list[str]) -> int:
    """The edit distance, where that is 0 or 1; otherwise more."""
    if len(first) == len(second):
        return sum(a != b for a, b in zip(first, second, strict=True))
    short, long = sorted((first, second), key=len)
    return 1 if any(long[:at] + long[at + 1 :] == short for at in range(len(long))) else 2
