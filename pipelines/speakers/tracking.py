"""Follows the voice on a call, and notices when it becomes someone else's, by a cumulative sum (CUSUM)."""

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
_UNJUDGED_BLOCKS = 9  # a second of speech waits no longer than this for its chunk to fill
_HOLD_BLOCKS, _UNHEARD_BLOCKS = round(HOLD_SECONDS * FRAME_RATE / BLOCK_FRAMES), 8


class _Limits(NamedTuple):
    usual: float  # a chunk adds to the CUSUM by how far its similarity to the voice falls short of this
    changed: float  # the CUSUM at which the voice is another
    one_voice: float  # the least `split_similarity` within a recording of one person


_LIMITS = {"campplus": _Limits(0.7, 0.27, 0.63), "speaker": _Limits(0.55, 0.15, 0.5)}


class Recent(NamedTuple):
    """The latest speech that has been through the network."""

    voice: Floats
    seconds: float
    similarity: float


class VoiceTrack:
    def __init__(self, space: VoiceSpace, thorough: bool = False) -> None:
        self._thorough = thorough
        self._space, self._limits = space, _LIMITS[space.embedder.name]
        self._chunker = Chunker(space.embedder)
        self._chunks: deque[Chunk] = deque(maxlen=EVIDENCE_SECONDS * FRAME_RATE // CHUNK)
        self._vectors: deque[Floats] = deque(maxlen=self._chunks.maxlen)
        self._trusted: deque[Floats] = deque(maxlen=self._chunks.maxlen)
        self._cusum = 0.0
        self.vector: Floats | None = None
        self.seconds = 0.0  # of speech behind `vector`
        self.recent: Recent | None = None
        self.lapse: Lapse | None = None  # why `recent` is out of date
        self._spoken: deque[Block] = deque(maxlen=2 * _UNJUDGED_BLOCKS)
        self._unjudged_frames = self._unjudged_blocks = self._silent_blocks = self._unheard_blocks = 0

    def interrupt(self, lapse: Lapse) -> None:
        """Nothing that was said before speaks for the voice from here on."""
        self.lapse = lapse
        self._spoken.clear()
        self._unjudged_frames = self._unjudged_blocks = self._silent_blocks = self._unheard_blocks = 0

    def feed(self, block: Block, final: bool = False, reduced: bool = False, unheard: bool = False) -> bool:
        """Whether the voice has changed. If so, only the newest chunk is kept.

        `unheard` says that the block is as loud as speech, though little of it was taken for that.
        """
        self._count(block, unheard)
        before = len(self._chunks) * CHUNK + self._chunker.waiting
        chunk, changed = self._chunker.feed(block), False
        if chunk is not None:
            vector = self._space.vector([chunk])
            if self.lapse is None or self._unjudged_frames >= CHUNK:
                self._judge(vector, CHUNK)
            changed = self._is_another(vector)
            if changed:
                self._chunks.clear()
                self._vectors.clear()
            self._vectors.append(vector)
            self._chunks.append(chunk)
            self._pool(None)
        known = reduced or (not self._thorough and len(self._chunks) >= _KNOWN_CHUNKS)
        if chunk is not None and known and not self.in_doubt:
            self._chunker.skip(_SKIPPED_WHEN_REDUCED if reduced else _SKIPPED_FRAMES)
        after = before + int(block.speech.sum())
        if not known and (final or any(before < early <= after for early in _EARLY_FRAMES)):
            self._pool(self._chunker.remainder())
        if self._unjudged_frames >= FRAME_RATE and self._is_due(reduced):
            frames = min(CHUNK, sum(int(each.speech.sum()) for each in self._spoken))
            whole = self.recent is None and self.lapse is None and self.vector is not None
            self._judge(
                self.vector[:-1] if whole else self._space.vector([self._chunker.latest(self._spoken)]),
                frames,
            )
        return changed

    def _count(self, block: Block, unheard: bool) -> None:
        if frames := int(block.speech.sum()):
            self._spoken.append(block)
        self._unjudged_frames += frames
        self._unjudged_blocks += self._unjudged_frames > 0
        self._silent_blocks = 0 if frames else self._silent_blocks + 1
        self._unheard_blocks += unheard
        if self.recent and self._silent_blocks >= _HOLD_BLOCKS:
            self.interrupt("hold")
        elif self.recent and not self.lapse and self._unheard_blocks >= _UNHEARD_BLOCKS:
            self.interrupt("noise")

    def _is_due(self, reduced: bool) -> bool:
        """Whether the speech that has not been judged is worth a run of the network of its own."""
        if self.recent is None or self.lapse or self.recent.similarity < self._limits.usual:
            return True
        return self._unjudged_blocks >= _UNJUDGED_BLOCKS * (1 + reduced)

    def _judge(self, vector: Floats, frames: int) -> None:
        alike = similarity(vector, np.array(self._trusted)) if self._trusted else 1.0
        self.recent, self.lapse = Recent(voice_of(vector, 0), frames / FRAME_RATE, alike), None
        self._unjudged_frames = self._unjudged_blocks = self._unheard_blocks = 0

    @property
    def in_doubt(self) -> bool:
        """The newest speech sounds unlike the rest, though not yet enough to be sure."""
        return self._cusum > _DOUBT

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
