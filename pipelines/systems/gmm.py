"""The acoustic baseline of Baker et al. (2004): one large mixture, adapted to each speaker."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import add
from pathlib import Path

import numpy as np

from ...models.compact import mixtures_of
from ...models.eigenchannels import Eigenchannels
from ...models.mixtures import Counts, Mixtures, summed_llr
from ...models.shipped import Arrays, load_arrays
from ...models.spectra import Floats
from ...models.warping import WarpedCepstra
from ..frontend.blocks import Block
from ..frontend.recognizers import Alignment
from . import Segment, Speech, System

RELEVANCE, ROUNDS = 16.0, 2
_BATCH = 4096


class GmmSystem(System):
    def __init__(self, weights: Path, compensated: bool = True) -> None:
        self._weights, self._compensated = weights, compensated
        self._background = mixtures_of(load_arrays(weights, "gmm"))

    def enroll(self, speeches: Sequence[Speech]) -> Arrays:
        adapted = iterative_map(self._background, np.concatenate([warped(speech) for speech in speeches]))
        if self._compensated:
            adapted = self._channels.compensated(self._background, adapted)
        return {"shifts": (adapted.means - self._background.means).astype(np.float16)}

    def load(self, stored: Arrays) -> Floats:
        background = self._background
        return background.contrast(replace(background, means=background.means + stored["shifts"]))

    def segmenter(self) -> Callable[[Block, Alignment], Segment | None]:
        cepstra = WarpedCepstra()

        def extract(block: Block, _: Alignment) -> Segment | None:
            frames = cepstra.feed(block.mels, block.speech)
            if not len(frames):
                return None
            states = np.zeros(len(frames), np.int64)
            return Segment(len(frames), (frames, states, self._background.posteriors(frames, states)))

        return extract

    def score(self, model: Floats, segment: Segment) -> float:
        frames, states, posteriors = segment.data
        return summed_llr(frames, states, posteriors, model)

    @cached_property
    def _channels(self) -> Eigenchannels:
        return Eigenchannels.of(load_arrays(self._weights, "gmm-channels"))


def warped(speech: Speech) -> Floats:
    cepstra = WarpedCepstra()
    return np.concatenate([cepstra.feed(block.mels, block.speech) for block in speech.blocks])


def counted(mixture: Mixtures, frames: Floats) -> Counts:
    batches = np.array_split(frames, len(frames) // _BATCH + 1)
    return reduce(
        add, (mixture.count(b, np.zeros(len(b), np.int64), np.ones(len(b), np.float32)) for b in batches)
    )


def iterative_map(background: Mixtures, frames: Floats) -> Mixtures:
    """Means only. Each round aligns with the last round's model; the prior stays the background."""
    adapted = background
    for _ in range(ROUNDS):
        adapted = replace(background, means=background.adapted(counted(adapted, frames), RELEVANCE).means)
    return adapted
