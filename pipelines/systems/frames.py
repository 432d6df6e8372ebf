"""State-aligned frame log-likelihood ratios: the system of Newman et al. (1996)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import add
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...models import hmm
from ...models.acoustics import Acoustics
from ...models.contexts import Contexts, neighbours, phone_starts
from ...models.eigenchannels import Eigenchannels
from ...models.features import DIMENSIONS
from ...models.lexicon import Lexicon, words_of
from ...models.mixtures import Counts, Indices, Mixtures, summed_llr
from ...models.shipped import Arrays, load_arrays
from ...models.spectra import FRAME_RATE, Floats
from ..frontend.blocks import Block
from ..frontend.recognizers import Alignment
from . import Segment, Speech, System

RELEVANCE = 10.0
# Of enrolled speech. With less, too few of the context-dependent distributions are adapted.
CONTEXT_SECONDS = 600.0
_LEAST_SHARE = 0.02
_LONGEST_SHIFT, _WEIGHTS_KEPT = 0.45, 0.2


class Model(NamedTuple):
    contextual: bool
    contrast: Floats


class FrameSystem(System):
    """The paper's own is neither `compensated` nor `tempered`. Fewer `dimensions` are for monophones only."""

    def __init__(
        self,
        acoustics: Acoustics,
        lexicon: Lexicon,
        weights: Path,
        compensated: bool = True,
        tempered: bool = True,
        context_seconds: float = CONTEXT_SECONDS,
        dimensions: int = DIMENSIONS,
    ) -> None:
        self._acoustics, self._lexicon, self._weights = acoustics, lexicon, weights
        self._compensated, self._tempered, self._dimensions = compensated, tempered, dimensions
        self._context_frames = FRAME_RATE * context_seconds if dimensions == DIMENSIONS else np.inf
        self._monophones = acoustics.mixtures.truncated(dimensions)

    def enroll(self, speeches: Sequence[Speech]) -> Arrays:
        frames = sum(int(block.speech.sum()) for speech in speeches for block in speech.blocks)
        contextual = frames >= self._context_frames
        mixtures = self._mixtures(contextual)
        adapted = mixtures.adapted(reduce(add, (self._count(s, contextual) for s in speeches)), RELEVANCE)
        channels = self._contexts.channels(self._monophones, self._channels) if contextual else self._channels
        if self._compensated:
            adapted = channels.compensated(mixtures, adapted)
        if self._tempered:
            adapted = _tempered(mixtures, adapted, channels.occupancy)
        return {
            "contextual": np.array(contextual),
            "shifts": (adapted.means - mixtures.means).astype(np.float16),
            "weights": adapted.weights,
        }

    def load(self, stored: Arrays) -> Model:
        contextual = bool(stored["contextual"])
        mixtures = self._mixtures(contextual)
        adapted = replace(mixtures, weights=stored["weights"], means=mixtures.means + stored["shifts"])
        return Model(contextual, mixtures.contrast(adapted))

    def segmenter(self) -> Callable[[Block, Alignment], Segment | None]:
        earlier = Alignment.nothing().states

        def extract(_: Block, alignment: Alignment) -> Segment | None:
            nonlocal earlier
            before, earlier = earlier, alignment.states if len(alignment.states) else earlier
            count = np.count_nonzero(alignment.spoken)
            return Segment(int(count), (before, alignment, {})) if count else None

        return extract

    def score(self, model: Model, segment: Segment) -> float:
        """The frames are prepared once for each kind of model, and only if a target has that kind."""
        before, alignment, prepared = segment.data
        if model.contextual not in prepared:
            prepared[model.contextual] = self._prepare(before, alignment, model.contextual)
        frames, states, posteriors = prepared[model.contextual]
        return summed_llr(frames, states, posteriors, model.contrast)

    @cached_property
    def _contexts(self) -> Contexts:
        return Contexts.of(load_arrays(self._weights, "contexts"))

    @cached_property
    def _channels(self) -> Eigenchannels:
        channels = Eigenchannels.of(load_arrays(self._weights, "frames-channels"))
        return replace(channels, directions=channels.directions[:, :, : self._dimensions])

    def _mixtures(self, contextual: bool) -> Mixtures:
        return self._contexts.mixtures if contextual else self._monophones

    def _prepare(
        self, before: Indices, alignment: Alignment, contextual: bool
    ) -> tuple[Floats, Indices, Floats]:
        states, spoken = alignment.states, alignment.spoken
        if contextual:
            path = np.concatenate([before, states])
            states = self._contexts.table[path, *neighbours(path)][len(before) :]
        frames, states = alignment.frames[:, : self._dimensions][spoken], states[spoken]
        return frames, states, self._mixtures(contextual).posteriors(frames, states)

    def _count(self, speech: Speech, contextual: bool) -> Counts:
        """The Baum-Welch statistics of the transcript, or else of the phones that the recognizer aligned."""
        aligned = Alignment.joined(speech.alignments)
        words = [self._lexicon.units(word) for word in words_of(speech.transcript or "")]
        if not words:
            units = aligned.states[phone_starts(aligned.states)] // hmm.STATES_PER_UNIT
            words = [[unit] for unit in units if unit != hmm.SILENCE]
        shares = hmm.occupancies(self._acoustics.state_scores(aligned.frames, aligned.speech), words)
        path = shares.argmax(1)
        shares[~aligned.speech] = shares[:, : hmm.STATES_PER_UNIT] = 0
        times, states = np.nonzero(shares > _LEAST_SHARE)
        shares = shares[times, states]
        if contextual:
            # Contexts are known only along the likeliest path.
            shares *= states // hmm.STATES_PER_UNIT == path[times] // hmm.STATES_PER_UNIT
            states = self._contexts.table[states, *(units[times] for units in neighbours(path))]
        return self._mixtures(contextual).count(
            aligned.frames[times, : self._dimensions], states.copy(), shares
        )


def _tempered(background: Mixtures, adapted: Mixtures, occupancy: Floats) -> Mixtures:
    """Limits how far a model moves, so that a long enrollment does not outgrow the calibration.

    The weights move least, since no eigenchannel takes the line out of them.
    """
    shifts = adapted.means - background.means
    length = np.sqrt((occupancy * (shifts**2 / background.variances).sum(2)).sum())
    scale = np.float32(_LONGEST_SHIFT / max(length, _LONGEST_SHIFT))
    weights = background.weights + scale * _WEIGHTS_KEPT * (adapted.weights - background.weights)
    return replace(background, weights=weights, means=background.means + scale * shifts)
