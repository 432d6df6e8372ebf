"""Fits a network's telephone back end: its whitening, a background cohort, and its band edges."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...models.embedding import Whitening, unit
from ...models.runtime import Network
from ...models.shipped import Arrays
from ...models.spectra import RATE, Floats
from ..frontend.blocks import FrontEnd
from ..systems.embedding import CHUNK, Embedder, VoiceSpace, band_edges_path, chunks_of
from ..workers.batch import in_parallel
from .channel import band_pass
from .corpus import Corpus, Voice

_EDGE_DIRECTIONS, _EDGE_VOICES, _EDGE_SECONDS = 6, 400, 5


def line_embeddings(
    corpus: Corpus, gate: Network, embedder: Embedder, lines: int
) -> tuple[Floats, np.ndarray]:
    """The embeddings of every speaker over so many random lines, and the speaker of each row."""

    def embed(index: int) -> Floats | None:
        samples, _ = corpus.excerpt(index // lines, 2 * CHUNK + 20, np.random.default_rng([5, index]))
        chunks = chunks_of(embedder, FrontEnd(gate).whole(samples))[:2]
        return embedder.head(np.sum(chunks, 0)) if chunks else None

    made = list(in_parallel(embed, range(len(corpus.voices) * lines), "Fitting a back end"))
    kept = np.flatnonzero([embedding is not None for embedding in made])
    return np.array([made[at] for at in kept]), kept // lines


def fit_backend(embeddings: Floats, speakers: np.ndarray) -> Arrays:
    whitening = Whitening.fit(embeddings, speakers)
    vectors = whitening(embeddings)
    cohort = unit(np.array([vectors[speakers == speaker][:4].mean(0) for speaker in np.unique(speakers)]))
    return {"mean": whitening.mean, "matrix": whitening.matrix, "cohort": cohort.astype(np.float16)}


def fit_band_edges(voices: Sequence[Voice], gate: Network, embedder: Embedder, weights: Path) -> None:
    """Adds to a back end the directions in which a sharp band-pass filter moves an embedding."""
    space = VoiceSpace(embedder, weights)

    def shift(index: int) -> Floats | None:
        rng = np.random.default_rng([7, index])
        samples = voices[int(rng.integers(len(voices)))].samples[: _EDGE_SECONDS * RATE]
        edges = rng.uniform(150, 500) * (rng.random() < 0.8), rng.uniform(2400, 3700)
        plain, sharp = (
            chunks_of(embedder, FrontEnd(gate).whole(band_pass(samples, e))) for e in (None, edges)
        )
        return space.vector(sharp) - space.vector(plain) if plain and sharp else None

    count = min(_EDGE_VOICES, 4 * len(voices))
    shifts = [each for each in in_parallel(shift, range(count), "Fitting band edges") if each is not None]
    directions = np.linalg.svd(np.array(shifts), full_matrices=False)[2][:_EDGE_DIRECTIONS]
    np.save(band_edges_path(weights, embedder), directions)
