"""Speaker embeddings as streaming evidence: speech goes through the network in chunks, and is pooled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr

from ...models import campplus
from ...models.checkpoint import read_checkpoint
from ...models.cohort import Background
from ...models.embedding import Head, Whitening, moments
from ...models.features import RunningMean
from ...models.networks import speaker_trunk
from ...models.pretrained import CAMPPLUS
from ...models.runtime import Network
from ...models.shipped import load_arrays
from ...models.spectra import FRAME_RATE, MELS, RATE, Floats
from ..frontend.blocks import MARGIN, Block

# CAM++ makes a fifth more errors on chunks of one second, and hardly fewer on chunks of four.
CHUNK = 2 * FRAME_RATE
# Our own network tells populations apart less well, and so do weights that have no band edges.
_TYPICAL_COSINES = {"campplus": (-0.058, -0.009), "speaker": (-0.03, -0.005)}
_TYPICAL_WITHOUT_EDGES = (-0.03, 0.01)

Chunk = Floats  # the pooled moments of a segment of speech


@dataclass(frozen=True)
class Embedder:
    name: str
    bands: Callable[[Block], Floats]  # of its speech frames
    network: Network
    head: Head

    def pool(self, frames: Floats, fresh: int) -> Floats:
        """The moments of the last `fresh` frames. Earlier ones are context; too few are repeated."""
        outputs = self.network(np.resize(frames[::-1][:CHUNK], (CHUNK, frames.shape[1]))[::-1])
        kept = max(1, outputs[0].shape[1] * fresh // CHUNK)
        return moments(*(output[:, -kept:] for output in outputs))


def own_embedder(weights: Path) -> Embedder:
    arrays = load_arrays(weights, "speaker")
    network = Network(speaker_trunk, arrays, (CHUNK, MELS))
    return Embedder(
        "speaker", lambda block: block.mels[block.speech], network, Head(arrays, "embedding", "embedding.bn")
    )


def campplus_embedder(models: Path) -> Embedder:
    arrays = read_checkpoint(CAMPPLUS.path(models), CAMPPLUS.sha256)
    network = Network(campplus.campplus_trunk, arrays, (CHUNK, campplus.BANDS))
    head = Head(arrays, "xvector.dense.linear", "xvector.dense.nonlinear.batchnorm")
    return Embedder("campplus", _wideband_filterbanks, network, head)


def _wideband_filterbanks(block: Block) -> Floats:
    """CAM++ was trained on wideband speech, and does better without the band limit."""
    upsampled = soxr.resample(block.window / np.float32(32768), RATE, 2 * RATE)
    return campplus.filterbanks(upsampled[2 * MARGIN : -2 * MARGIN], block.speech)


class Chunker:
    """Gathers one stream's speech frames, and turns each full chunk into moments."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._channel = RunningMean()
        self._frames: Floats | None = None
        self.waiting = 0

    def feed(self, block: Block) -> Chunk | None:
        count = int(block.speech.sum())
        self.waiting += count
        if not count or self.waiting <= 0:
            return None
        new = self._embedder.bands(block)
        self._channel.update(new)
        self._frames = new if self._frames is None else np.concatenate([self._frames[-CHUNK:], new])
        if self.waiting < CHUNK:
            return None
        self.waiting -= CHUNK
        return self._pool(self._frames[: len(self._frames) - self.waiting], CHUNK)

    def skip(self, frames: int) -> None:
        """Leave so many frames out before the next chunk."""
        self.waiting -= frames

    def remainder(self) -> Chunk | None:
        """The moments of the frames that do not fill a chunk yet. They stay waiting."""
        if self._frames is None or self.waiting < CHUNK // 10:
            return None
        return self._pool(self._frames, self.waiting)

    def latest(self, blocks: Sequence[Block]) -> Chunk:
        """The moments of up to a chunk at the end of these blocks, skipped or not."""
        frames = np.concatenate([self._embedder.bands(block) for block in blocks])[-CHUNK:]
        return self._pool(frames, len(frames))

    def _pool(self, frames: Floats, fresh: int) -> Chunk:
        return self._embedder.pool(frames - self._channel.value, fresh)


def chunks_of(embedder: Embedder, blocks: Sequence[Block]) -> list[Chunk]:
    chunker = Chunker(embedder)
    return [chunk for chunk in (*map(chunker.feed, blocks), chunker.remainder()) if chunk is not None]


def band_edges_path(weights: Path, embedder: Embedder) -> Path:
    """Not an .npz file, as those are the ones that voiceprints and calibrations depend on."""
    return weights / f"{embedder.name}-band-edges.npy"


class VoiceSpace:
    """A network with its telephone back end."""

    def __init__(self, embedder: Embedder, weights: Path) -> None:
        self.embedder = embedder
        backend = load_arrays(weights, f"{embedder.name}-backend")
        self._whitening = Whitening(backend["mean"], backend["matrix"])
        path = band_edges_path(weights, embedder)
        edges = np.load(path) if path.exists() else np.empty((0, len(backend["mean"])), np.float32)
        typical = _TYPICAL_COSINES[embedder.name] if len(edges) else _TYPICAL_WITHOUT_EDGES
        cohort = backend["cohort"].astype(np.float32)
        self.background = Background(cohort, self._whitening.emphasis, edges, typical)

    def vector(self, chunks: Sequence[Chunk]) -> Floats:
        return self._whitening(self.embedder.head(np.sum(chunks, 0)))
