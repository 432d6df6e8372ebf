"""Finds a challenge's digits in a call, and takes the embedding of the voice that said them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from ...models.cohort import voice_of
from ...models.digit_search import DigitSearch
from ...models.spectra import FRAME_RATE, HOP, Floats, log_mels
from ..decision.state import Challenge
from ..engine import Engine
from ..frontend.blocks import BLOCK_FRAMES, Block
from ..systems.embedding import chunks_of
from .replays import Heard, Listener

_TRIES = 3  # a caller may say the digits this many times over; more would let a recording run through them
_LEAST_SECONDS = 0.8
_SILENCE = log_mels(np.zeros((BLOCK_FRAMES, 129), np.float32))


def warm_up(engine: Engine) -> None:
    """Loads and compiles what a challenge needs, so that no call waits for the first one."""
    scores = engine.digit_network.scores(np.tile(_SILENCE, (3, 1)))
    search = DigitSearch("0", engine.lexicon)
    search.feed(scores, False)
    search.best_path()


class Said(NamedTuple):
    """One saying of the digits."""

    voice: Floats
    seconds: float  # of speech
    digits: list[list[Heard]]  # the audio fingerprint of each


class ChallengeRecognizer:
    """It runs a block behind the caller, as the network hears each block with the one on either side."""

    def __init__(self, engine: Engine, challenge: Challenge) -> None:
        self.challenge = challenge
        self.progress: Literal["pending", "failed"] = "pending"
        self._space, self._network = engine.space, engine.digit_network
        self._search = DigitSearch(challenge.digits, engine.lexicon)
        self._blocks: list[Block] = []
        self._digits_left = _TRIES * len(challenge.digits)

    def feed(self, block: Block, end: int, final: bool) -> list[Said]:
        """Each saying of the digits that has now ended."""
        if self.progress != "pending" or end <= self.challenge.start:
            return []
        self._blocks.append(block)
        count = len(self._blocks)
        if over := final or count * BLOCK_FRAMES >= self.challenge.seconds * FRAME_RATE:
            self.progress = "failed"
        scores = [self._scores(at) for at in range(max(0, count - 2), count - (not over))]
        voices = []
        for saying in self._search.feed(np.concatenate(scores), over) if scores else ():
            self._digits_left -= saying.digits_before + len(saying.spans)
            if self._digits_left >= 0 and (voice := self._said(saying.spans)):
                voices.append(voice)
        return voices

    def _scores(self, at: int) -> Floats:
        blocks = self._blocks
        mels = [blocks[near].mels if 0 <= near < len(blocks) else _SILENCE for near in (at - 1, at, at + 1)]
        return self._network.scores(np.concatenate(mels))[BLOCK_FRAMES:-BLOCK_FRAMES]

    def _said(self, spans: Sequence[tuple[int, int]]) -> Said | None:
        """Only the digits are judged, so a recording of the right person around them does not help."""
        blocks = self._within(spans)
        seconds = sum(int(block.speech.sum()) for block in blocks) / FRAME_RATE
        if seconds < _LEAST_SECONDS:
            return None
        voice = voice_of(self._space.vector(chunks_of(self._space.embedder, blocks)), 0)
        digits = [list(filter(None, map(Listener().feed, self._within([span])))) for span in spans]
        return Said(voice, seconds, digits)

    def _within(self, spans: Sequence[tuple[int, int]]) -> list[Block]:
        """The alignment keeps more of a faint digit than the speech gate does. Lost packets are zeros."""
        within = np.zeros((len(self._blocks), BLOCK_FRAMES), bool)
        for start, end in spans:
            within.ravel()[start:end] = True
        return [
            replace(block, speech=mask & block.samples.reshape(-1, HOP).any(1))
            for block, mask in zip(self._blocks, within, strict=True)
            if mask.any()
        ]
