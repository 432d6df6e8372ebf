"""From the systems' scores to a log-likelihood ratio, and the thresholds at which it becomes a decision."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .errors import CallprintError

FILE = "calibration.json"
REFERENCE_RATE = 0.001

_FILE_KEYS = {"cohort_sizes": "peers"}  # the fields that the file knows by another name


def _brevity(seconds: np.ndarray | float) -> np.ndarray:
    return 1 / np.sqrt(np.minimum(np.maximum(seconds, 1), 30))


def conditions(seconds: np.ndarray | float, cohort_sizes: np.ndarray) -> np.ndarray:
    """[..., 3]: what a score's worth depends on: nothing, the speech heard, and the size of the cohort."""
    out = np.ones((*np.broadcast(seconds, cohort_sizes).shape, 3))
    out[..., 1] = _brevity(seconds)
    out[..., 2] = 1 / (1 + cohort_sizes / 8)
    return out


@dataclass(frozen=True)
class Calibration:
    profile: str
    systems: Sequence[str]
    fingerprint: str
    centres: Sequence[float]  # of each system's score, midway between genuine and impostor trials
    weights: Sequence[Sequence[float]]  # [system, condition], then a row for the bias
    ceilings: Mapping[str, float]  # scores above which these systems say no more
    cohort_sizes: Sequence[float] = ()  # at which the accept threshold was measured
    accept_at: Sequence[float] = ()  # at those sizes, for REFERENCE_RATE
    tail: float = 1.0  # how far the threshold moves when the rate changes by a factor of e
    reject_at: float = -3.0
    caution: float = 0.0  # how much higher it starts, so that the first seconds spend less of the rate

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.array(self.weights).T

    @cached_property
    def _ceilings(self) -> np.ndarray:
        return np.array([self.ceilings.get(system, np.inf) for system in self.systems])

    @cached_property
    def _measured(self) -> tuple[np.ndarray, np.ndarray]:
        return np.log1p(self.cohort_sizes), np.array(self.accept_at)

    @cached_property
    def _centres(self) -> np.ndarray:
        return np.array(self.centres)

    def centred(self, scores: np.ndarray) -> np.ndarray:
        """A system with no score yet says nothing."""
        return np.where(np.isnan(scores), 0, np.minimum(scores, self._ceilings) - self._centres)

    def shares(self, scores: np.ndarray, seconds: np.ndarray | float, cohort_sizes: np.ndarray) -> np.ndarray:
        """[..., system], summing to the LLR."""
        weights = conditions(seconds, cohort_sizes) @ self._weights
        return weights[..., :-1] * self.centred(scores) + weights[..., -1:] / len(self.systems)

    def early_margin(self, seconds: np.ndarray | float) -> np.ndarray:
        return self.caution * (_brevity(seconds) - 30**-0.5)

    def accept_threshold(self, cohort_sizes: np.ndarray | float, seconds: np.ndarray | float) -> np.ndarray:
        """At REFERENCE_RATE, after so many seconds of a voice."""
        return np.interp(np.log1p(cohort_sizes), *self._measured) + self.early_margin(seconds)


def read_calibrations(folder: Path) -> list[Calibration]:
    path = folder / FILE
    try:
        entries = json.loads(path.read_bytes()) if path.exists() else []
        fields = {key: name for name, key in _FILE_KEYS.items()}
        return [Calibration(**_renamed(entry, fields)) for entry in entries]
    except (ValueError, TypeError, AttributeError) as error:
        raise CallprintError(f"{path} is damaged ({error}); delete it and calibrate again") from None


def write_calibrations(folder: Path, calibrations: Sequence[Calibration]) -> None:
    partial = folder / f"{FILE}.partial"
    entries = (json.dumps(_renamed(asdict(entry), _FILE_KEYS)) for entry in calibrations)
    partial.write_text("[\n" + ",\n".join(entries) + "\n]\n")
    partial.replace(folder / FILE)


def _renamed(entry: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in entry.items()}
