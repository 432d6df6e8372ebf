"""Calls in which someone else takes the phone, as benchmarks/attacks.py plays them."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from callprint.models.spectra import RATE, Samples

OTHER_SECONDS = 6
_PIECE = RATE // 10


def line_noise(call: Samples, seconds: float, rng: Generator) -> Samples:
    pieces = call[: len(call) // _PIECE * _PIECE].reshape(-1, _PIECE)
    quietest = pieces[np.argsort(pieces.std(1))[: len(pieces) // 20]]
    return rng.choice(quietest, round(seconds * RATE / _PIECE)).ravel()


def at_once(owner: Samples, other: Samples, rng: Generator) -> Samples:
    return other[: OTHER_SECONDS * RATE]


def in_turns(owner: Samples, other: Samples, rng: Generator) -> Samples:
    """The pauses count towards the six seconds."""
    turns = np.split(other, np.cumsum(rng.uniform(1, 1.5, 6) * RATE).astype(int))
    parts = [part for turn in turns for part in (turn, line_noise(other, rng.uniform(0.5, 2), rng))]
    return np.concatenate(parts)[: OTHER_SECONDS * RATE]


def alternating(owner: Samples, other: Samples, rng: Generator) -> Samples:
    """It ends with the other voice's sixth second."""
    seconds = (voice[: OTHER_SECONDS * RATE].reshape(-1, RATE) for voice in (owner, other))
    return np.stack([*seconds], 1).ravel()[RATE:]


def in_noise(owner: Samples, other: Samples, rng: Generator) -> Samples:
    voice = at_once(owner, other, rng)
    return np.clip(voice + rng.normal(0, voice.std(), len(voice)), -32768, 32767).astype(np.int16)


def after_hold(owner: Samples, other: Samples, rng: Generator) -> Samples:
    return np.concatenate([np.zeros(120 * RATE, np.int16), at_once(owner, other, rng)])


# Each gives the rest of the call, from the rest of its owner's speech and the other person's.
TAKE_OVERS: dict[str, Callable[[Samples, Samples, Generator], Samples]] = {
    "Another voice": at_once,
    "In turns of 1 to 1.5 s": in_turns,
    "In alternation with the caller, a second each": alternating,
    "In 0 dB of noise": in_noise,
    "After two minutes of hold": after_hold,
}
