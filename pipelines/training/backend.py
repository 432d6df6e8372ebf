"""Fits a network's telephone back end: its whitening, and a background cohort of training voices."""

import numpy as np

from ...models.embedding import Whitening, unit
from ...models.runtime import Network
from ...models.shipped import Arrays
from ...models.spectra import Floats
from ..frontend.blocks import FrontEnd
from ..systems.embedding import CHUNK, Embedder, chunks_of
from ..workers.batch import in_parallel
from .corpus import Corpus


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
