import itertools

import numpy as np
import pytest

from callprint.models.grammar import Arc, Grammar

WORDS = {"up": [1, 2], "down": [3, 4, 5]}


def two_words(first, second):
    """From the probability of each word in each place."""
    arcs = [
        Arc(at, at + 1, WORDS[word], probability, word)
        for at, place in enumerate([first, second])
        for word, probability in place.items()
    ]
    return Grammar([*arcs, *(Arc(at, at, [0]) for at in range(3))])


def likelihood(grammar, *parts):
    forward = grammar.start()
    return np.exp(sum(grammar.advance(forward, part) for part in parts)) * forward[0][-1]


EITHER = dict.fromkeys(WORDS, 0.5)


def test_alignment_gives_each_word_its_frames_even_when_one_is_repeated():
    states = [0, 0, 1, 1, 2, 1, 2, 2, 2, 0]
    path, aligned = two_words(EITHER, EITHER).align(np.eye(6, dtype=np.float32)[states] + 1e-3)
    assert [(arc.word, start, end) for arc, start, end in path] == [
        ("", 0, 2),
        ("up", 2, 5),
        ("up", 5, 9),
        ("", 9, 10),
    ]
    assert aligned.tolist() == states


def test_too_few_frames_have_no_alignment():
    path, states = two_words(EITHER, EITHER).align(np.ones((3, 6), np.float32))
    assert (path, len(states)) == ([], 0)


def test_the_likelihood_of_any_string_is_the_mean_over_the_strings_however_the_frames_arrive():
    frames = np.random.default_rng(0).uniform(0.1, 1, (20, 6)).astype(np.float32)
    each = [likelihood(two_words({a: 1}, {b: 1}), frames) for a, b in itertools.product(WORDS, WORDS)]
    together = likelihood(two_words(EITHER, EITHER), frames[:7], frames[7:])
    assert together / np.mean(each) == pytest.approx(1)
