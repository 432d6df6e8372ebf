"""N-gram models of what a speaker says, after Baker et al. (2004). Equation numbers are the paper's."""

import math
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from .shipped import Arrays

START, END = "<s>", "</s>"
# Counts given to an n-gram that was never seen, where the equations would take the log of zero.
UNSEEN, UNSEEN_BY_SPEAKER = 0.5, 0.05

Weights = list[tuple[int, float]]  # an n-gram's key, and how much w(k) has just grown


class Grams:
    """Turns a stream of symbols into the keys of its n-grams, with START and END around each utterance."""

    def __init__(self, order: int) -> None:
        self._order = order
        self._recent: deque[str] = deque(maxlen=order)

    def feed(self, symbols: Iterable[str | None]) -> list[int]:
        """None is a pause."""
        keys = []
        for symbol in symbols:
            if symbol is None and not self._recent:
                continue
            if not self._recent:
                self._recent.append(START)
            self._recent.append(END if symbol is None else symbol)
            if len(self._recent) == self._order:
                keys.append(key(*self._recent))
            if symbol is None:
                self._recent.clear()
        return keys


def key(*symbols: str) -> int:
    return zlib.crc32(" ".join(symbols).encode())


def packed(counts: Mapping[int, int]) -> Arrays:
    keys = sorted(counts)
    return {"keys": np.array(keys, np.uint32), "counts": np.array([counts[k] for k in keys], np.uint32)}


def unpacked(arrays: Arrays) -> dict[int, int]:
    return dict(zip(arrays["keys"].tolist(), arrays["counts"].tolist(), strict=True))


@dataclass(frozen=True)
class Estimate:
    """`alpha` 0 is maximum likelihood (1), and more is MAP adaptation (4, 7)."""

    alpha: float
    least_count: float = 0  # c_min: n-grams rarer than this in the background are not scored
    discount: float = 1  # d


@dataclass(frozen=True)
class Speaker:
    counts: Mapping[int, int]
    total: float  # the denominator of (1) or (4)


class NgramModels:
    def __init__(self, background: Mapping[int, int], estimate: Estimate) -> None:
        self._background, self._estimate = background, estimate
        self._total = max(sum(background.values()), UNSEEN)

    def speaker(self, counts: Mapping[int, int]) -> Speaker:
        return Speaker(counts, sum(counts.values()) + self._estimate.alpha * self._total)

    def weights(self, keys: Iterable[int], seen: Counter[int]) -> Weights:
        """Counts new n-grams into `seen`. Over a call, each one's weights add up to w(k) of (3)."""
        power, weights = 1 - self._estimate.discount, []
        for k in keys:
            if self._background.get(k, 0) >= self._estimate.least_count:
                before, seen[k] = seen[k], seen[k] + 1
                if growth := (before + 1) ** power - (before**power if before else 0):
                    weights.append((k, growth))
        return weights

    def summed_llr(self, speaker: Speaker, weights: Weights) -> float:
        """The numerator of (2). A speaker who was heard to say nothing has no opinion."""
        total = 0.0
        for k, weight in weights if speaker.counts else ():
            common = self._background.get(k, UNSEEN)
            own = speaker.counts.get(k, 0) + self._estimate.alpha * common or UNSEEN_BY_SPEAKER
            total += weight * math.log(own / speaker.total * self._total / common)
        return total
