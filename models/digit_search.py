"""Finds a known string of digits in speech, by scoring it against every other string.

The test is a likelihood ratio: the expected string, over the mean of all strings plus no string at all.
Whatever the sound, at most one string in `_LEAST_RATIO` can reach that ratio at any one moment.
"""

import math
from typing import NamedTuple

import numpy as np

from .grammar import Arc, Grammar, states_of
from .hmm import SILENCE
from .lexicon import Lexicon, words_of
from .networks import DIGIT_STATES
from .spectra import FRAME_RATE, Floats

DIGIT_OF = dict(zip([*words_of("0123456789"), "oh"], "01234567890", strict=True))

_LEAST_RATIO = 1000
_SLIP = 0.05  # the probability that a digit is wrong, and that it is lost, and that something else is put in
_ACOUSTIC_SCALE = 0.25  # frames overlap, so their likelihoods overstate the evidence
_FILLER = DIGIT_STATES  # the state of any other sound
_FILLER_COST = 5  # how far its log likelihood is under the best state's
_FLOOR = -12
# Frames to wait after the last digit. If the string seems unfinished, the caller may only have paused.
_WAIT, _WAIT_AFTER_SLIP = FRAME_RATE // 5, 3 * FRAME_RATE // 2


class Saying(NamedTuple):
    spans: list[tuple[int, int]]  # the first and end frame of each digit that was heard
    digits_before: int  # heard since the saying before


class DigitSearch:
    """After each saying it begins again, from that saying's end."""

    def __init__(self, digits: str, lexicon: Lexicon) -> None:
        self._digits = digits
        words = {word: states_of(lexicon.units(word)) for word in DIGIT_OF}
        expected = np.eye(10)[list(map(int, digits))] * (1 - _SLIP) + _SLIP / 10
        self._expected = _grammar(expected, words)
        self._any = _grammar(np.full(expected.shape, 0.1), words)
        self._likelihoods = np.empty((0, _FILLER + 1), np.float32)
        self._start = 0
        self._restart(0)

    def feed(self, scores: Floats, final: bool) -> list[Saying]:
        """Takes the digit network's scores, and gives the sayings that they complete."""
        self._likelihoods = np.concatenate([self._likelihoods, _likelihoods(scores)])
        sayings = []
        while self._reaches_ratio() and (saying := self._saying(final)):
            sayings.append(saying)
            self._restart(saying.spans[-1][1])
        return sayings

    def best_path(self) -> list[tuple[Arc, int, int]]:
        """Through the expected digits, since the last saying."""
        return self._expected.align(self._likelihoods)[0]

    def _restart(self, frame: int) -> None:
        self._likelihoods, self._start = self._likelihoods[frame - self._start :], frame
        self._forward = self._expected.start(), self._any.start()
        self._searched, self._scale = 0, 0.0

    def _reaches_ratio(self) -> bool:
        new, self._searched = self._likelihoods[self._searched :], len(self._likelihoods)
        expected, others = self._forward
        self._scale += self._expected.advance(expected, new) - self._any.advance(others, new)
        numerator, denominator = expected[0][-1], others[0][-1] + others[0][0]
        return numerator > 0 and self._scale + math.log(numerator / denominator) >= math.log(_LEAST_RATIO)

    def _saying(self, final: bool) -> Saying | None:
        path = self.best_path()
        said = [(arc.word, start, end) for arc, start, end in path if arc.source != arc.target]
        word, _, end = said[-1]
        whole = len(said) == len(self._digits) and DIGIT_OF[word] == self._digits[-1]
        if not final and len(self._likelihoods) - end < (_WAIT if whole else _WAIT_AFTER_SLIP):
            return None
        spans = [(self._start + start, self._start + end) for _, start, end in said]
        return Saying(spans, sum(bool(arc.word) and arc.target == 0 for arc, _, _ in path))


def _likelihoods(scores: Floats) -> Floats:
    relative = np.maximum(scores - scores.max(1, keepdims=True), _FLOOR)
    return np.exp(_ACOUSTIC_SCALE * np.pad(relative, ((0, 0), (0, 1)), constant_values=-_FILLER_COST))


def _grammar(probabilities: np.ndarray, words: dict[str, list[int]]) -> Grammar:
    """From the probability of each digit in each place. Anything may be said before and after."""
    arcs, length = [], len(probabilities)
    for at in range(length + 1):
        extra = 1.0 if at in (0, length) else _SLIP
        arcs += [Arc(at, at, states, extra / 10, word) for word, states in words.items()]
        arcs += [Arc(at, at, [SILENCE]), Arc(at, at, [_FILLER], _SLIP)]
    for at, place in enumerate(probabilities):
        arcs += [Arc(at, at + 1, states, place[int(DIGIT_OF[word])], word) for word, states in words.items()]
    for at, place in enumerate(_SLIP * (probabilities[:-1] + probabilities[1:]) / 2):  # one of two is lost
        arcs += [Arc(at, at + 2, states, place[int(DIGIT_OF[word])], word) for word, states in words.items()]
    return Grammar(arcs)
