"""From a network's frame outputs to a speaker embedding: pooling, the last layer, and telephone whitening."""

from dataclasses import dataclass

import numpy as np

from .runtime import Weights, affine_norm
from .spectra import Floats


def unit(vectors: np.ndarray) -> Floats:
    return vectors / (np.sqrt((vectors * vectors).sum(-1, keepdims=True)) + np.float32(1e-12))


def moments(values: Floats, weights: Floats | None = None) -> Floats:
    """[3, channel]: the weight, sum and sum of squares over frames. Those of several segments add up."""
    weights = np.ones_like(values) if weights is None else weights
    weighted, frames = weights * values, np.ones(values.shape[1], np.float32)
    return np.stack([weights @ frames, weighted @ frames, (weighted * values) @ frames])


class Head:
    """A network's last layer, which reads the mean and deviation of every channel."""

    def __init__(self, weights: Weights, linear: str, norm: str) -> None:
        scale, self._shift = affine_norm(weights, norm)
        self._matrix = weights[f"{linear}.weight"].reshape(len(scale), -1) * scale[:, None]

    def __call__(self, pooled: Floats) -> Floats:
        mean, square = pooled[1:] / (pooled[0] + 1e-9)
        return (
            self._matrix @ np.concatenate([mean, np.sqrt(np.maximum(square - mean**2, 1e-8))]) + self._shift
        )


@dataclass(frozen=True)
class Whitening:
    """Shrinks the directions in which one speaker's embeddings vary from line to line."""

    mean: Floats
    matrix: Floats

    @classmethod
    def fit(cls, embeddings: Floats, speakers: np.ndarray) -> "Whitening":
        vectors = unit(embeddings)
        mean, residuals = vectors.mean(0), vectors.copy()
        for speaker in np.unique(speakers):
            residuals[speakers == speaker] -= vectors[speakers == speaker].mean(0)
        variances, axes = np.linalg.eigh(residuals.T @ residuals)
        # Simulated lines are not all lines: full whitening trusts the quiet directions too much.
        matrix = axes / np.sqrt(variances / variances.mean() + 0.6)
        whitened = unit((vectors - mean) @ matrix)
        return cls(mean, (matrix @ np.linalg.eigh(whitened.T @ whitened)[1][:, ::-1]).astype(np.float32))

    @property
    def emphasis(self) -> Floats:
        """Dimensions run from the most varied in training to the least. The first few say little more
        than gender and accent. The last half is where an unfamiliar population resembles itself."""
        emphasis = np.ones(len(self.mean), np.float32)
        emphasis[:5], emphasis[len(emphasis) // 2 :] = 0.65, 0.2
        return emphasis

    def __call__(self, embeddings: Floats) -> Floats:
        return unit((unit(embeddings) - self.mean) @ self.matrix)
