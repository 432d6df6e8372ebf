"""From the systems' scores to a log-likelihood ratio, and the lines at which it becomes a decision."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from .errors import CallprintError

FILE = "calibration.json"
REFERENCE_RATE = 0.001


def _brevity(seconds: np.ndarray | float) -> np.ndarray:
    return 1 / np.sqrt(np.minimum(np.maximum(seconds, 1), 30))


def conditions(seconds: np.ndarray | float, peers: np.ndarray) -> np.ndarray:
    """[..., 3]: what a score's worth depends on: nothing, the speech heard, and the size of the cohort."""
    out = np.ones((*peers.shape, 3))
    out[..., 1] = _brevity(seconds)
    out[..., 2] = 1 / (1 + peers / 8)
    return out


@dataclass(frozen=True)
class Calibration:
    profile: str
    systems: Sequence[str]
    fingerprint: str
    centres: Sequence[float]  # of each system's score, midway between genuine and impostor trials
    weights: Sequence[Sequence[float]]  # [system, condition], then a row for the bias
    ceilings: Mapping[str, float]  # scores above which these systems say no more
    peers: Sequence[float] = ()  # cohort sizes at which the accept line was measured
    accept_at: Sequence[float] = ()  # at those sizes, for REFERENCE_RATE
    tail: float = 1.0  # how far the line moves when the rate changes by a factor of e
    reject_at: float = -3.0
    caution: float = 0.0  # how much higher the line starts, so that early looks spend less of the rate

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.array(self.weights).T

    @cached_property
    def _ceilings(self) -> np.ndarray:
        return np.array([self.ceilings.get(system, np.inf) for system in self.systems])

    def centred(self, scores: np.ndarray) -> np.ndarray:
        """A system with no score yet says nothing."""
        return np.where(np.isnan(scores), 0, np.minimum(scores, self._ceilings) - self.centres)

    def shares(self, scores: np.ndarray, seconds: np.ndarray | float, peers: np.ndarray) -> np.ndarray:
        """[..., system], summing to the LLR."""
        weights = conditions(seconds, peers) @ self._weights
        return weights[..., :-1] * self.centred(scores) + weights[..., -1:] / len(self.systems)

    def early_margin(self, seconds: np.ndarray | float) -> np.ndarray:
        return self.caution * (_brevity(seconds) - 30**-0.5)

    def accept_threshold(self, rate: float, peers: np.ndarray, seconds: float) -> np.ndarray:
        """Away from the measured rate, it moves by the measured or theoretical slope, whichever is safer."""
        folds = np.log(REFERENCE_RATE / rate)
        line = np.interp(np.log1p(peers), np.log1p(self.peers), self.accept_at) + max(
            folds * self.tail, folds
        )
        return np.maximum(line + self.early_margin(seconds), 1)


def read_calibrations(folder: Path) -> list[Calibration]:
    path = folder / FILE
    try:
        return [Calibration(**entry) for entry in json.loads(path.read_bytes())] if path.exists() else []
    except (ValueError, TypeError) as error:
        raise CallprintError(f"{path} is damaged ({error}); delete it and calibrate again") from None


def write_calibrations(folder: Path, calibrations: Sequence[Calibration]) -> None:
    partial = folder / f"{FILE}.partial"
    partial.write_text("[\n" + ",\n".join(json.dumps(asdict(entry)) for entry in calibrations) + "\n]\n")
    partial.replace(folder / FILE)
