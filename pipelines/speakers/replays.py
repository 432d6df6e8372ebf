"""Whether a call repeats audio: a speaker's stored recordings and calls, or its own."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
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
_MOST_PAIRS = (
    1_500_000  # of blocks and stored frames in one step, so that a late claim holds up no other call
)
_UNNOTICED_BLOCKS = 5  # of a new voice
_NEW_VOICE_SECONDS = 4

_LOUD, _PEAK_DECAY = 0.03, 0.5  # frames far under the voice's recent peak hold background, which may repeat
_CHANCE, _LOOP_CHANCE = 0.085, 0.13  # correlations that one voice reaches without repeating anything
_REPEATED = 800  # the score of an alignment at which audio is surely repeated. It goes no higher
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
        self.repeating_since: int | None = None  # the look at which the call began to repeat audio
        self._folds = math.log(len(self._stored) / (120 * FRAMES))
        self._alignments = Alignments(_CHANCE, _REPEATED)
        self._side, self._side_since = 0, position

    @property
    def score(self) -> float:
        return self._alignments.best - _DOUBT_PER_FOLD * self._folds

    def rests(self, count: int, side: int) -> bool:
        """Whether it can wait, with `count` blocks heard. `side` is 1 or -1 while the claim is settled."""
        if side != self._side or not side:
            self._side, self._side_since = side, count
        if count - self._side_since < _SETTLED_BLOCKS or self.score > _DOUBTS[-1]:
            return False
        if count - self.position < _ROUND:
            return True
        self.position = count - _SEARCHED
        return False

    def advance(self, kept: Sequence[Heard], count: int) -> list[bool]:
        """Whether each further block repeats stored audio. `kept` are the last of the call's `count`."""
        first = max(0, len(kept) - (count - self.position))
        repeats = []
        for heard in islice(kept, first, first + max(_ROUND, _MOST_PAIRS // len(self._stored))):
            self._alignments.extend(*heard, self._stored)
            repeats.append(self._alignments.best == _REPEATED)
        self.position = count - len(kept) + first + len(repeats)
        return repeats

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
        self.enrolled: Collection[str] = ()  # from this very call, so that its past is no replay of theirs
        self._count = 0  # of the blocks that held speech
        self._voice_start, self._voice_block = 0, 0
        self._searches = LRUCache[tuple[str, bytes | None], Search](_SEARCHES)
        self._kept = deque[Heard](maxlen=_KEPT_BLOCKS)
        self._past, self._loop = codes_of(b""), Alignments(_LOOP_CHANCE, _REPEATED)

    def feed(self, heard: Heard | None, voice_start: int) -> None:
        """The latest block is left out of the call's own past, as a held vowel repeats itself."""
        if voice_start != self._voice_start:
            self._voice_start, self._voice_block = voice_start, max(0, self._count - _UNNOTICED_BLOCKS)
            self._searches.clear()
        if heard is None or self.replayed:
            return
        if self._kept:
            past = np.concatenate([self._past, self._kept[-1].codes[0]])
            self._past = past[-_LOOP_BLOCKS * FRAMES :]
            self._loop.extend(*heard, self._past, len(past) - len(self._past))
        self._kept.append(heard)
        self._count += 1

    def checked(self, score: Score, evidence: Evidence, load: Loader) -> Score:
        """The score, with the check's word on it."""
        if (search := self._search(score, load)) is None:
            return score._replace(may_be_replay=True)
        accepted = score.supported and not evidence.lapse and score.llr >= score.threshold + score.margin
        behind = False
        if not search.rests(self._count, accepted - (score.llr <= evidence.reject_at)):
            repeats = search.advance(self._kept, self._count)
            self.replayed |= self._is_replay(search, repeats, score, evidence)
            behind = search.position < self._count
        seconds = min(evidence.voice_seconds, evidence.seconds_since_lapse)
        doubt = np.interp(seconds, _DOUBT_SECONDS, _DOUBTS, left=-np.inf)
        return score._replace(may_be_replay=bool(behind or max(search.score, self._loop.best) > doubt))

    def check_words(self, score: Score, words: Sequence[Sequence[Heard]], load: Loader) -> bool:
        """Whether the words could be checked for having been cut from the speaker's stored audio."""
        if search := self._search(score, load):
            self.replayed |= bool(np.mean([*map(search.correlation, words)]) >= _SPLICED)
        return search is not None

    def _is_replay(self, search: Search, repeats: Sequence[bool], score: Score, evidence: Evidence) -> bool:
        """Only if what repeats is in the speaker's voice, which an announcement on the line is not."""
        if repeats and (repeats[-1] or self._loop.best == _REPEATED):
            search.repeating_since = (
                evidence.look if search.repeating_since is None else search.repeating_since
            )
        elif repeats:
            search.repeating_since = None
        if score.llr <= 0:
            return False
        if any(repeats[:-_SEARCHED]) and score.supported:  # in earlier speech, as when the claim comes late
            return True
        if search.repeating_since is None:
            return False
        judged = score.supported and evidence.look > search.repeating_since
        return judged or evidence.voice_seconds <= _NEW_VOICE_SECONDS

    def _search(self, score: Score, load: Loader) -> Search | None:
        key = score.speaker, score.voiceprint
        if key not in self._searches and (stored := load(score.speaker)) is not None:
            position = self._count if score.speaker in self.enrolled else self._voice_block
            self._searches[key] = Search(codes_of(stored), position)
        return self._searches.get(key)
