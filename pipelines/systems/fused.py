"""Several systems as one: each accumulates on its own, and a perceptron joins their scores."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ...models.perceptron import Perceptron
from ...models.shipped import Arrays, load_arrays
from ..frontend.blocks import Block
from ..frontend.recognizers import Alignment
from . import Segment, Speech, System


def spans(systems: Collection[System]) -> list[tuple[System, slice]]:
    """Where each system's totals lie, when they are kept side by side."""
    edges = pairwise([0, *accumulate(system.width for system in systems)])
    return [(system, slice(*span)) for system, span in zip(systems, edges, strict=True)]


def load_perceptron(weights: Path, name: str) -> Perceptron:
    return Perceptron(**load_arrays(weights, name))


class FusedSystem(System):
    def __init__(self, parts: Mapping[str, System], perceptron: Perceptron) -> None:
        self._parts, self._perceptron = parts, perceptron
        self._spans = spans(parts.values())
        self.width = sum(part.width for part in parts.values())

    def enroll(self, speeches: Sequence[Speech]) -> Arrays:
        stored = {name: part.enroll(speeches) for name, part in self._parts.items()}
        return {f"{name}.{key}": value for name, arrays in stored.items() for key, value in arrays.items()}

    def load(self, stored: Arrays) -> list[Any]:
        return [
            part.load({key.partition(".")[2]: v for key, v in stored.items() if key.startswith(f"{name}.")})
            for name, part in self._parts.items()
        ]

    def segmenter(self) -> Callable[[Block, Alignment], Segment | None]:
        segmenters = [part.segmenter() for part in self._parts.values()]

        def extract(block: Block, alignment: Alignment) -> Segment | None:
            segments, counts = [each(block, alignment) for each in segmenters], np.zeros(self.width)
            for (_, span), segment in zip(self._spans, segments, strict=True):
                counts[span] = segment.count if segment else 0
            return Segment(counts, segments) if any(segments) else None

        return extract

    def score(self, model: list[Any], segment: Segment) -> np.ndarray:
        sums = np.zeros(self.width)
        for (part, span), own, theirs in zip(self._spans, model, segment.data, strict=True):
            if theirs:
                sums[span] = part.score(own, theirs)
        return sums

    def fuse(self, means: np.ndarray) -> np.ndarray:
        return self._perceptron(np.stack([part.fuse(means[..., span]) for part, span in self._spans], -1))
