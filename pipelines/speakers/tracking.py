"""Follows the voice on a call, and notices when it becomes someone else's."""

from collections import deque
from typing import Literal, NamedTuple

import numpy as np

from ...models.cohort import steadiness_of, voice_of
from ...models.embedding import unit
from ...models.spectra import FRAME_RATE, Floats
from ..frontend.blocks import Block
from ..systems.embedding import CHUNK, Chunk, Chunker, VoiceSpace

MEMORY_SECONDS = 30  # of speech; older speech no longer counts
# Frames at which a part of a chunk is scored, so as to answer soon.
_EARLY_LOOKS = (FRAME_RATE, 3 * FRAME_RATE)
# Once a voice is known this well, more speech adds little, and the network rests between chunks.
_KNOWN_CHUNKS = 6
Pace = Literal["thorough", "usual", "relaxed"]
_REST_FRAMES: dict[Pace, int] = {"thorough": 0, "usual": FRAME_RATE, "relaxed": 4 * FRAME_RATE}

_DOUBT = 0.06


class _Limits(NamedTuple):
    usual: float  # a chunk adds to the suspicion by how far its likeness to the voice falls short of this
    changed: float  # the suspicion at which the voice is another
    one_voice: float  # the least kinship within a recording of one person


_LIMITS = {"campplus": _Limits(0.7, 0.27, 0.56), "speaker": _Limits(0.55, 0.15, 0.5)}


class VoiceTrack:
    def __init__(self, space: VoiceSpace) -> None:
        self._space, self._limits = space, _LIMITS[space.embedder.name]
        self._chunker = Chunker(space.embedder)
        self._chunks: deque[Chunk] = deque(maxlen=MEMORY_SECONDS * FRAME_RATE // CHUNK)
        self._vectors: deque[Floats] = deque(maxlen=self._chunks.maxlen)
        self._trusted: deque[Floats] = deque(maxlen=self._chunks.maxlen)
        self._suspicion = 0.0
        self.vector: Floats | None = None
        self.seconds = 0.0  # of speech behind `vector`

    def feed(self, block: Block, final: bool = False, pace: Pace = "usual") -> bool:
        """Whether the voice has changed. If so, only the newest chunk is kept."""
        before = len(self._chunks) * CHUNK + self._chunker.waiting
        chunk, changed = self._chunker.feed(block), False
        if chunk is not None:
            vector = self._space.vector([chunk])
            changed = self._is_another(vector)
            if changed:
                self._chunks.clear()
                self._vectors.clear()
            self._vectors.append(vector)
            self._chunks.append(chunk)
            self._pool(None)
        known = pace == "relaxed" or (pace == "usual" and len(self._chunks) >= _KNOWN_CHUNKS)
        if chunk is not None and known and not self.in_doubt:
            self._chunker.skip(_REST_FRAMES[pace])
        after = before + int(block.speech.sum())
        if not known and (final or any(before < look <= after for look in _EARLY_LOOKS)):
            self._pool(self._chunker.remainder())
        return changed

    @property
    def in_doubt(self) -> bool:
        """The newest speech sounds unlike the rest, though not yet enough to be sure."""
        return self._suspicion > _DOUBT

    def _pool(self, remainder: Chunk | None) -> None:
        frames = len(self._chunks) * CHUNK + (self._chunker.waiting if remainder is not None else 0)
        if frames >= _EARLY_LOOKS[0]:
            pooled = self._space.vector(self._chunks if remainder is None else [*self._chunks, remainder])
            self.vector = voice_of(pooled, steadiness_of(np.array(self._vectors)))
            self.seconds = frames / FRAME_RATE

    def _is_another(self, vector: Floats) -> bool:
        if self._trusted:
            usual = (
                self._limits.usual - 0.1 / len(self._trusted) ** 2
            )  # one chunk is a poor guide to the next
            self._suspicion = max(0.0, self._suspicion + usual - likeness(vector, np.array(self._trusted)))
        changed = self._suspicion > self._limits.changed
        if changed:
            self._trusted.clear()
            self._suspicion = 0.0
        if not self.in_doubt:
            self._trusted.append(vector)
        return changed


def likeness(vector: Floats, earlier: Floats) -> float:
    """Near 1 for the same voice, however few or noisy the earlier chunks are."""
    count, total = len(earlier), earlier.sum(0)
    agreement = (float(total @ total) - count + 3 * 0.55) / (count * (count - 1) + 3)
    expected = agreement * np.sqrt(count / (1 + (count - 1) * agreement))
    return float(vector @ unit(total) / expected)


def has_two_voices(space: VoiceSpace, vectors: Floats) -> bool:
    """Whether a recording's chunks fall into two groups that are unlike each other."""
    return len(vectors) >= 4 and kinship(vectors) < _LIMITS[space.embedder.name].one_voice


def kinship(vectors: Floats) -> float:
    """The likeness across the best split in two, as a share of the likeness within its parts."""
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
