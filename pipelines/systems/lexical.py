"""Bigrams of the recognizer's words (Baker et al., 2004, section 3)."""

from pathlib import Path

from ...models.errors import CallprintError
from ...models.ngrams import Estimate, unpacked
from ...models.shipped import load_arrays
from ..frontend.blocks import Block
from ..frontend.recognizers import Alignment
from ..profiles import Profile
from .ngrams import PAUSE_FRAMES, NgramSystem

ORDER = 2
ESTIMATES = {"ml": Estimate(alpha=0), "map": Estimate(alpha=0.01)}


class Words:
    def __init__(self) -> None:
        self._end = 0

    def __call__(self, _: Block, alignment: Alignment) -> list[str | None]:
        symbols: list[str | None] = []
        for word in alignment.words:
            symbols += [None, word.text] if word.start - self._end >= PAUSE_FRAMES else [word.text]
            self._end = word.end
        return symbols


def lexical_system(weights: Path, profile: Profile, estimate: str) -> NgramSystem:
    if profile != "full":
        raise CallprintError(
            f"lexical n-grams need words, which the {profile} profile does not recognize; "
            "use --profile full, after `callprint models download`"
        )
    return NgramSystem(Words, ORDER, unpacked(load_arrays(weights, "lexical")), ESTIMATES[estimate])
