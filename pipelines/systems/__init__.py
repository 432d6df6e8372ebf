"""Scoring systems that adapt a model to each speaker. To add one, write its file and list it in `engine`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ...models.shipped import Arrays
from ..frontend.blocks import Block
from ..frontend.recognizers import Alignment


@dataclass(frozen=True)
class Speech:
    """A recording through the front end and the recognizer, block by block."""

    blocks: Sequence[Block]
    alignments: Sequence[Alignment]
    transcript: str | None = None
    name: str = ""


@dataclass(frozen=True)
class Segment:
    """New speech, with all the work done that does not depend on the target."""

    count: float | np.ndarray  # frames or tokens; a system's score is its total over its count
    data: Any


class System(Protocol):
    width: int = 1  # how many totals it keeps; with several, counts and scores are arrays

    def enroll(self, speeches: Sequence[Speech]) -> Arrays:
        """What is stored for a speaker."""
        ...

    def load(self, stored: Arrays) -> Any:
        """The speaker's model, ready for `score`."""
        ...

    def segmenter(self) -> Callable[[Block, Alignment], Segment | None]:
        """A function for one voice on one call, to be given each block and what the recognizer settled."""
        ...

    def score(self, model: Any, segment: Segment) -> float | np.ndarray:
        """The segment's summed log-likelihood ratio."""
        ...

    def fuse(self, means: np.ndarray) -> np.ndarray:
        """The system's score, from [..., width] totals over their counts."""
        return means[..., 0]
