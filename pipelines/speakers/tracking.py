"""Follows the voice on a call, and notices when it becomes someone else's, by a cumulative sum (CUSUM)."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from ...models.cohort import steadiness_of, voice_of
from ...models.embedding import unit
from ...models.spectra import FRAME_RATE, Floats
from ..decision.evidence import EVIDENCE_SECONDS, HOLD_SECONDS, Lapse
from ..frontend.blocks import BLOCK_FRAMES, Block
from ..systems.embedding import CHUNK, Chunk, Chunker, VoiceSpace

# Frames at which a part of a chunk is scored, so as to answer soon.
_EARLY_FRAMES = (FRAME_RATE, 3 * FRAME_RATE)
# Once a voice is known this well, more speech adds little, and the network skips some between chunks.
_KNOWN_CHUNKS = 6
_SKIPPED_FRAMES, _SKIPPED_WHEN_REDUCED = FRAME_RATE, 4 * FRAME_RATE

_DOUBT = 0.06
_KEPT_LOOKS = 12
_UNJUDGED_BLOCKS = 9  # a second of speech waits no longer than this for its chunk to fill
_HOLD_BLOCKS, _UNHEARD_BLOCKS = HOLD_SECONDS * FRAME_RATE // BLOCK_FRAMES, 6


class _Limits(NamedTuple):
    usual: float  # a chunk adds to the CUSUM by how far its similarity to the voice falls short of this
    changed: float  # the CUSUM at which the voice is another
    one_voice: float  # the least `split_similarity` within a recording of one person


_LIMITS = {"campplus": _Limits(0.7, 0.27, 0.63), "speaker": _Limits(0.55, 0.15, 0.5)}


class Look(NamedTuple):
    """The embedding of the latest second or two of speech, alone."""

    number: int  # counted within the voice
    voice: Floats
    seconds: float
    similarity: float  # to the voice's earlier speech
    after_lapse: bool = False


class _Unjudged:
    """What has come since the last look."""

    def __init__(self) -> None:
        self.frames = self.blocks = self.unheard_blocks = 0

    def add(self, frames: int, unheard: bool) -> None:
        self.frames += frames
        self.blocks += self.frames > 0
        self.unheard_blocks += unheard


class VoiceTrack:
    def __init__(self, space: VoiceSpace, thorough: bool = False) -> None:
        self._thorough = thorough
        self._space, self._limits = space, _LIMITS[space.embedder.name]
        self._chunker = Chunker(space.embedder)
        self._chunks: deque[Chunk] = deque(maxlen=EVIDENCE_SECONDS * FRAME_RATE // CHUNK)
        self._vectors: deque[Floats] = deque(maxlen=self._chunks.maxlen)
        self._trusted: deque[Floats] = deque(maxlen=self._chunks.maxlen)
        self._cusum = 0.0
        self._spoken: deque[tuple[int, Block]] = (
            deque()
        )  # that hold the last chunk of speech, with their frames
        self._unjudged, self._silent_blocks = _Unjudged(), 0
        self.vector: Floats | None = None
        self.seconds = 0.0  # of speech behind `vector`
        self.looks: tuple[Look, ...] = ()
        self.lapse: Lapse | None = None  # why the last look is out of date
        self.frames_since_lapse = math.inf

    def feed(self, block: Block, final: bool = False, reduced: bool = False, unheard: bool = False) -> bool:
        """Whether the voice has changed. If so, only the newest chunk is kept.

        `unheard` says that the block is as loud as speech, though little of it was taken for that.
        """
        before = len(self._chunks) * CHUNK + self._chunker.waiting
        self._count(block, unheard)
        chunk = self._chunker.feed(block)
        overdue = self._is_overdue(reduced) and self._is_known(reduced) and not self.lapse
        if chunk is None and overdue and self._spoken_frames >= CHUNK:
            chunk, self._chunker.waiting = self._latest(), 0
        changed = chunk is not None and self._add(chunk)
        known = self._is_known(reduced)
        if chunk is not None and known and not self.in_doubt:
            self._chunker.skip(_SKIPPED_WHEN_REDUCED if reduced else _SKIPPED_FRAMES)
        after = before + int(block.speech.sum())
        if not known and (final or any(before < early <= after for early in _EARLY_FRAMES)):
            self._pool(self._chunker.remainder())
        if not self.looks and self.vector is not None:
            self._look(self.vector[:-1], self.seconds)
        elif self._needs_look(reduced):
            self._look(self._space.vector([self._latest()]), min(CHUNK, self._spoken_frames) / FRAME_RATE)
        return changed

    def interrupt(self, lapse: Lapse) -> None:
        """Nothing that was said before speaks for the voice from here on."""
        if self.looks:
            self.lapse, self._unjudged, self._silent_blocks = lapse, _Unjudged(), 0
            self.frames_since_lapse = 0
            self._spoken.clear()

    @property
    def in_doubt(self) -> bool:
        """The newest speech sounds unlike the rest, though not yet enough to be sure."""
        return self._cusum > _DOUBT

    @property
    def _spoken_frames(self) -> int:
        return sum(frames for frames, _ in self._spoken)

    def _latest(self) -> Chunk:
        return self._chunker.latest([block for _, block in self._spoken])

    def _count(self, block: Block, unheard: bool) -> None:
        if frames := int(block.speech.sum()):
            self._spoken.append((frames, block))
            while self._spoken_frames - self._spoken[0][0] >= CHUNK:
                self._spoken.popleft()
        self.frames_since_lapse += frames
        self._unjudged.add(frames, unheard)
        self._silent_blocks = 0 if frames else self._silent_blocks + 1
        if self._silent_blocks >= _HOLD_BLOCKS:
            self.interrupt("hold")
        elif self._unjudged.unheard_blocks >= _UNHEARD_BLOCKS and not self.lapse:
            self.interrupt("noise")

    def _add(self, chunk: Chunk) -> bool:
        vector = self._space.vector([chunk])
        if not self.lapse:  # or else the chunk may have begun before it
            self._look(vector, CHUNK / FRAME_RATE)
        if changed := self._is_another(vector):
            self._chunks.clear()
            self._vectors.clear()
            self.looks = (Look(0, voice_of(vector, 0), CHUNK / FRAME_RATE, 1.0),)
        self._vectors.append(vector)
        self._chunks.append(chunk)
        self._pool(None)
        return changed

    def _is_known(self, reduced: bool) -> bool:
        return reduced or (not self._thorough and len(self._chunks) >= _KNOWN_CHUNKS)

    def _is_overdue(self, reduced: bool) -> bool:
        unjudged = self._unjudged
        return unjudged.frames >= FRAME_RATE and unjudged.blocks >= _UNJUDGED_BLOCKS * (1 + reduced)

    def _needs_look(self, reduced: bool) -> bool:
        """Whether the speech since the last look is worth a run of the network of its own."""
        if not self.looks or self._unjudged.frames < FRAME_RATE:
            return False
        last = self.looks[-1]
        unsure = self.lapse or last.after_lapse or last.similarity < self._limits.usual
        return bool(unsure) or self._is_overdue(reduced)

    def _look(self, vector: Floats, seconds: float) -> None:
        alike = similarity(vector, np.array(self._trusted)) if self._trusted else 1.0
        number = self.looks[-1].number + 1 if self.looks else 0
        look = Look(number, voice_of(vector, 0), seconds, alike, self.lapse is not None)
        self.looks, self.lapse, self._unjudged = (*self.looks[1 - _KEPT_LOOKS :], look), None, _Unjudged()

    def _pool(self, remainder: Chunk | None) -> None:
        frames = len(self._chunks) * CHUNK + (self._chunker.waiting if remainder is not None else 0)
        if frames >= _EARLY_FRAMES[0]:
            pooled = self._space.vector(self._chunks if remainder is None else [*self._chunks, remainder])
            self.vector = voice_of(pooled, steadiness_of(np.array(self._vectors)))
            self.seconds = frames / FRAME_RATE

    def _is_another(self, vector: Floats) -> bool:
        if self._trusted:
            usual = (
                self._limits.usual - 0.1 / len(self._trusted) ** 2
            )  # one chunk is a poor guide to the next
            self._cusum = max(0.0, self._cusum + usual - similarity(vector, np.array(self._trusted)))
        changed = self._cusum > self._limits.changed
        if changed:
            self._trusted.clear()
            self._cusum = 0.0
        if not self.in_doubt:
            self._trusted.append(vector)
        return changed


def similarity(vector: Floats, earlier: Floats) -> float:
    """Near 1 for the same voice, however few or noisy the earlier chunks are."""
    count, total = len(earlier), earlier.sum(0)
    agreement = (float(total @ total) - count + 3 * 0.55) / (count * (count - 1) + 3)
    expected = agreement * np.sqrt(count / (1 + (count - 1) * agreement))
    return float(vector @ unit(total) / expected)


def has_two_voices(space: VoiceSpace, vectors: Floats) -> bool:
    """Whether a recording's chunks fall into two groups that are unlike each other."""
    return len(vectors) >= 4 and split_similarity(vectors) < _LIMITS[space.embedder.name].one_voice


def split_similarity(vectors: Floats) -> float:
    """The similarity across the best split in two, as a share of the similarity within its parts."""
    centred = vectors - vectors.mean(0)
    ordered = vectors[np.argsort(centred @ np.linalg.svd(centred, full_matrices=False)[2][0])]
    least = max(2, len(vectors) // 10)
    first = np.cumsum(ordered, 0)[least - 1 : -least]
    second = ordered.sum(0) - first
    sizes = np.arange(least, len(vectors) - least + 1)
    rest = len(vectors) - sizes
    within = [((part**2).sum(1) - n) / (n * (n - 1)) for part, n in ((first, sizes), (second, rest))]
    across = (first * second).sum(1) / (sizes * rest)
    return float((across / np.sqrt(np.maximum(within[0] * within[1], 1e-4))).min())
