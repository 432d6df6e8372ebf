"""A look at a call, set against a cohort and calibrated."""

from collections.abc import Sequence

import numpy as np

from ...models.calibration import Calibration
from ...models.cohort import Cohort, Targets
from ...models.spectra import Floats
from ..profiles import EMBEDDING
from .accumulator import Look


class Scorer:
    """Scores looks against some targets. `systems` names the columns of each look's `scores`."""

    def __init__(self, cohort: Cohort, targets: Targets, systems: Sequence[str]) -> None:
        self._cohort, self.targets, self._columns = cohort, targets, [*systems, EMBEDDING]
        self._vector: Floats | None = None
        self._normalized = np.zeros(len(targets.peers), np.float32)

    def scores(self, look: Look, scoring: Sequence[str]) -> tuple[Floats, float] | None:
        """[target, system of `scoring`] and the seconds of speech behind them, once there is evidence."""
        if look.vector is None:
            return None
        if look.vector is not self._vector:
            self._vector, self._normalized = look.vector, self._cohort.scores(look.vector, self.targets)
        scores = np.column_stack([look.scores, self._normalized])[:, [*map(self._columns.index, scoring)]]
        if np.isnan(scores).all():
            return None
        return scores, look.vector_seconds if EMBEDDING in scoring else look.voice_seconds

    def shares(self, look: Look, calibration: Calibration) -> np.ndarray | None:
        """[target, system], summing to each target's LLR."""
        scored = self.scores(look, calibration.systems)
        return scored and calibration.shares(*scored, self.targets.peers)
