"""A finite-state grammar of word HMMs: the forward algorithm, and Viterbi alignment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from .hmm import STATES_PER_UNIT
from .mixtures import Indices
from .spectra import Floats

_ADVANCE = 0.3  # the probability of leaving a word's state after a frame


class Arc(NamedTuple):
    """A word between two nodes. One with a single state, such as a pause, lasts any time at no cost."""

    source: int
    target: int
    states: Sequence[int]
    probability: float = 1.0
    word: str = ""


def states_of(units: Sequence[int]) -> list[int]:
    return [STATES_PER_UNIT * unit + part for unit in units for part in range(STATES_PER_UNIT)]


class Grammar:
    """Paths begin at node 0. Likelihoods are [frame, state], and not logarithms."""

    def __init__(self, arcs: Sequence[Arc]) -> None:
        self.arcs = arcs
        self._states = np.array([state for arc in arcs for state in arc.states], np.int64)
        self._bounds = np.cumsum([0, *(len(arc.states) for arc in arcs)])
        self._nodes = np.array([(arc.source, arc.target) for arc in arcs], np.int64)
        self._probabilities = np.array([arc.probability for arc in arcs], np.float64)

    def align(self, likelihoods: Floats) -> tuple[list[tuple[Arc, int, int]], Indices]:
        """The best path to the last node: each arc with its first and end frame, and each frame's state."""
        path = _viterbi(np.log(likelihoods), self._states, self._bounds, self._nodes, self._probabilities)
        starts = np.flatnonzero(path[:, 1]).tolist()
        arcs = np.searchsorted(self._bounds, path[starts, 0], "right") - 1
        spans = zip(arcs, starts, [*starts[1:], len(path)], strict=False)
        return [(self.arcs[arc], start, end) for arc, start, end in spans], self._states[path[:, 0]]

    def start(self) -> tuple[np.ndarray, np.ndarray]:
        """The forward probabilities before any frame: of each node, and of each state of each arc."""
        return np.eye(self._nodes.max() + 1)[0], np.zeros(len(self._states))

    def advance(self, forward: tuple[np.ndarray, np.ndarray], likelihoods: Floats) -> float:
        """Updates `forward`, and returns the logarithm of the factor that was divided out of it."""
        return _forward(likelihoods, self._states, self._bounds, self._nodes, self._probabilities, *forward)


@njit(cache=True)
def _forward(
    likelihoods: Floats,
    states: Indices,
    bounds: Indices,
    nodes: Indices,
    probabilities: np.ndarray,
    at_node: np.ndarray,
    at_state: np.ndarray,
) -> float:
    scale, arriving = 0.0, np.zeros(len(at_node))
    for frame in likelihoods:
        arriving[:] = 0
        for arc in range(len(nodes)):
            first, last = bounds[arc], bounds[arc + 1] - 1
            entering = at_node[nodes[arc, 0]] * probabilities[arc]
            if first == last:
                if nodes[arc, 0] == nodes[arc, 1]:  # or a pause would count once for each way to divide it
                    entering = max(0.0, entering - at_state[first] * probabilities[arc])
                at_state[first] = (at_state[first] + entering) * frame[states[first]]
            else:
                for at in range(first, last + 1):
                    before = at_state[at]
                    at_state[at] = (before * (1 - _ADVANCE) + entering) * frame[states[at]]
                    entering = before * _ADVANCE
            arriving[nodes[arc, 1]] += at_state[last]
        total = at_state.sum()
        at_state /= total
        at_node[:] = arriving / total
        scale += np.log(total)
    return scale


@njit(cache=True)
def _viterbi(
    scores: Floats, states: Indices, bounds: Indices, nodes: Indices, probabilities: np.ndarray
) -> Indices:
    """For each frame, its place in `states` and whether it begins an arc. Empty if there is no path."""
    count, weights = nodes.max() + 1, np.log(probabilities)
    at_node, at_state = np.full(count, -np.inf), np.full(len(states), -np.inf)
    at_node[0] = 0
    moved = np.zeros((len(scores), len(states)), np.bool_)
    arrived_by = np.zeros((len(scores), count), np.int64)
    for t in range(len(scores)):
        arriving = np.full(count, -np.inf)
        for arc in range(len(nodes)):
            first, last = bounds[arc], bounds[arc + 1] - 1
            entering = at_node[nodes[arc, 0]] + weights[arc]
            stay = 0.0 if first == last else np.log(1 - _ADVANCE)
            for at in range(first, last + 1):
                before = at_state[at]
                moved[t, at] = entering > before + stay
                at_state[at] = max(entering, before + stay) + scores[t, states[at]]
                entering = before + np.log(_ADVANCE)
            if at_state[last] > arriving[nodes[arc, 1]]:
                arriving[nodes[arc, 1]], arrived_by[t, nodes[arc, 1]] = at_state[last], arc
        at_node = arriving

    path = np.zeros((len(scores) if at_node[-1] > -np.inf else 0, 2), np.int64)
    node, arc, at = count - 1, 0, -1
    for t in range(len(path) - 1, -1, -1):
        if at < 0:
            arc = arrived_by[t, node]
            node, at = nodes[arc, 0], bounds[arc + 1] - 1
        path[t, 0], path[t, 1] = at, moved[t, at] and at == bounds[arc]
        at = -1 if path[t, 1] else at - moved[t, at]
    return path
