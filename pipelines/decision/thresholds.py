"""Sequential decisions on claims, under one false-accept budget for the whole call."""

import numpy as np
from numpy.typing import NDArray

from ...models.calibration import Calibration
from ..speakers.accumulator import Look
from ..speakers.tracking import MEMORY_SECONDS

REJECT, UNDECIDED, ACCEPT = -1, 0, 1
_FIRST_SHARE = 0.8
_STRANGERS_MATCHED = 10  # the share of strangers given a match or a watchlist alert, in false-accept rates


def attempt_share(attempt: int) -> float:
    """The part of the budget for a call's nth pairing of a voice with a claim. The parts sum to 1."""
    return _FIRST_SHARE if attempt == 1 else (1 - _FIRST_SHARE) / (attempt * (attempt - 1))


def screening_rate(rate: float, speakers: int) -> float:
    """The rate for each of so many speakers, when a caller is tried against them all."""
    return rate * min(1, _STRANGERS_MATCHED / max(1, speakers))


def accept_threshold(
    calibration: Calibration, rate: float, attempt: int, look: Look, peers: np.ndarray
) -> np.ndarray:
    """A long call renews its evidence, and each renewal is another chance to cross."""
    renewals = max(1, look.voice_seconds / MEMORY_SECONDS)
    return calibration.accept_threshold(rate * attempt_share(attempt) / renewals, peers, look.voice_seconds)


def advance(
    decisions: NDArray[np.int8], llrs: np.ndarray, accept_at: np.ndarray, reject_at: float, look: Look
) -> NDArray[np.int8]:
    """A decision is made at its line, and stands while the evidence stays on its side of zero."""
    standing = np.where(decisions * llrs > 0, decisions, UNDECIDED)
    if look.doubt is None:
        standing = np.where(llrs >= accept_at, ACCEPT, np.where(llrs <= reject_at, REJECT, standing))
    return standing.astype(np.int8)
