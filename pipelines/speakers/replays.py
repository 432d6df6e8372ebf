"""Whether a call repeats audio: a speaker's stored recordings and calls, or its own."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from ...models.audio_fingerprints import BITS, FRAME_HOP, FRAME_WINDOW, Alignments, Codes, Fingerprinter
from ...models.spectra import WINDOW, Mask
from ..decision.evidence import Evidence, Score
from ..frontend.blocks import BLOCK, MARGIN, Block

FRAMES = BLOCK // FRAME_HOP

_START = MARGIN + (WINDOW - FRAME_WINDOW) // 2
_SPAN = slice(_START, _START + BLOCK + FRAME_WINDOW - FRAME_HOP)
_KEPT_BLOCKS = 160  # of speech, which covers all that is behind an embedding
_LOOP_BLOCKS = 60
_SEARCHES = 4

_LOUD, _PEAK_DECAY = 0.03, 0.5  # frames far under the voice's recent peak hold background, which may repeat
_CHANCE, _LOOP_CHANCE = 0.085, 0.13  # correlations that one voice reaches without repeating anything
_REPLAY = 800  # the score of an alignment that raises the alert
# One that holds up an accept, by the seconds of the voice. A replay's keeps growing, and the same words' not.
_DOUBT_SECONDS, _DOUBTS = (1.5, 8), (170, 370)
_DOUBT_PER_FOLD = 14  # more, for each factor of e by which the stored speech exceeds a minute
# The mean correlation of words that were cut from stored audio, which is taken over a few more frames.
_SPLICED, _SPLICED_PER_FOLD, _LUCKY_FRAMES = 0.365, 0.008, 5
# Once a claim has been settled for so many blocks, only the last few of each round are searched.
_SETTLED_BLOCKS, _ROUND, _SEARCHED = 20, 16, 4


Loader = Callable[[str], bytes | None]  # of a speaker's stored audio, once it can be had


class Heard(NamedTuple):
    """The audio fingerprint of a block that holds speech."""

    codes: Codes  # [speed, frame]
    speech: Mask

    def to_bytes(self) -> bytes:
        """As it is stored."""
        return self.codes[0].tobytes()


class Listener:
    def __init__(self) -> None:
        self._fingerprinter, self._peak = Fingerprinter(), 0.0

    def feed(self, block: Block) -> Heard | None:
        if block.speech.any():
            codes, power = self._fingerprinter.feed(block.window[_SPAN])
            power *= block.speech[::2]
            self._peak = max(_PEAK_DECAY * self._peak, float(power.max()))
            return Heard(codes, power > _LOUD * self._peak)
        self._fingerprinter.pause()
        return None


def audio_fingerprint(blocks: Iterable[Block]) -> Codes:
    return codes_of(b"".join(heard.to_bytes() for heard in map(Listener().feed, blocks) if heard))


def codes_of(stored: bytes) -> Codes:
    return np.frombuffer(stored, "<u8").copy()


class Search:
    """Of one speaker's stored audio, for a call's speech from the block `position` on."""

    def __init__(self, stored: Codes, position: int = 0) -> None:
        self.position, self._stored = position, np.pad(stored, FRAMES)
        self._folds = math.log(len(self._stored) / (120 * FRAMES))
        self._alignments = Alignments(_CHANCE)
        self._side, self._side_since = 0, position

    @property
    def score(self) -> float:
        return self._alignments.best - _DOUBT_PER_FOLD * self._folds

    def skips(self, count: int, side: int) -> int | None:
        """How many of the call's `count` blocks need no search; None while the search rests.

        `side` is 1 or -1 while the speaker's LLR is past either threshold.
        """
        if side != self._side or not side:
            self._side, self._side_since = side, count
        if count - self._side_since < _SETTLED_BLOCKS or self.score > _DOUBTS[-1]:
            return self.position
        return count - _SEARCHED if count - self.position >= _ROUND else None

    def finds(self, heard: Heard) -> bool:
        self._alignments.extend(*heard, self._stored)
        return self._alignments.best >= _REPLAY

    def correlation(self, piece: Sequence[Heard]) -> float:
        """Of a word or so, at the place where it is most like the stored audio."""
        alignments = Alignments(0)
        for heard in piece:
            alignments.extend(*heard, self._stored)
        frames = sum(int(each.speech.sum()) for each in piece) + _LUCKY_FRAMES
        return alignments.best / (BITS / 2 * frames) - _SPLICED_PER_FOLD * self._folds


class ReplayCheck:
    def __init__(self) -> None:
        self.replayed = False
        self.count = 0  # of the blocks that held speech
        self._searches = LRUCache[tuple[str, bytes | None], Search](_SEARCHES)
        self._kept = deque[Heard](maxlen=_KEPT_BLOCKS)
        self._past, self._loop = codes_of(b""), Alignments(_LOOP_CHANCE)

    def feed(self, heard: Heard | None) -> None:
        """The latest block is left out of the call's own past, as a held vowel repeats itself."""
        if heard is None:
            return
        if self._kept and not self.replayed:
            past = np.concatenate([self._past, self._kept[-1].codes[0]])
            self._past = past[-_LOOP_BLOCKS * FRAMES :]
            self._loop.extend(*heard, self._past, len(past) - len(self._past))
            self.replayed = self._loop.best >= _REPLAY
        self._kept.append(heard)
        self.count += 1

    def check_words(self, score: Score, words: Sequence[Sequence[Heard]], load: Loader) -> bool:
        """Whether the words could be checked for having been cut from the speaker's stored audio."""
        if search := self._search(score, load):
            self.replayed |= bool(np.mean([*map(search.correlation, words)]) >= _SPLICED)
        return search is not None

    def checked(self, score: Score, evidence: Evidence, load: Loader, from_now: bool = False) -> Score:
        """The score, with the check's word on it.

        `from_now` is for a speaker who has been enrolled from this very call.
        """
        if (search := self._search(score, load, from_now)) is None:
            return score._replace(may_be_replay=True)
        side = (score.llr >= score.threshold + score.margin) - (score.llr <= evidence.reject_at)
        if not self.replayed and (skipped := search.skips(self.count, side)) is not None:
            unsearched = islice(self._kept, max(0, len(self._kept) - (self.count - skipped)), None)
            self.replayed, search.position = any(map(search.finds, unsearched)), self.count
        seconds = evidence.voice_seconds
        doubt = np.interp(seconds, _DOUBT_SECONDS, _DOUBTS, left=-np.inf)
        return score._replace(may_be_replay=bool(max(search.score, self._loop.best) > doubt))

    def _search(self, score: Score, load: Loader, from_now: bool = False) -> Search | None:
        key = score.speaker, score.voiceprint
        if key not in self._searches and (stored := load(score.speaker)) is not None:
            self._searches[key] = Search(codes_of(stored), self.count if from_now else 0)
        return self._searches.get(key)
