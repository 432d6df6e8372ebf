"""A call's statistics, normalized on a cohort and calibrated."""

from collections.abc import Sequence

import numpy as np

from ...models.calibration import Calibration
from ...models.cohort import Cohort, Targets
from ...models.spectra import Floats
from ..decision.evidence import Evidence
from ..decision.verdict import CANDIDATES
from ..profiles import EMBEDDING
from .accumulator import Statistics


class Scorer:
    """Scores statistics against some targets. `systems` names the columns of their `scores`."""

    def __init__(self, cohort: Cohort, targets: Targets, systems: Sequence[str]) -> None:
        self._cohort, self.targets, self._columns = cohort, targets, [*systems, EMBEDDING]
        self._embedding: Floats | None = None
        self._normalized = np.zeros(len(targets.cohort_sizes), np.float32)

    def scores(self, statistics: Statistics, scoring: Sequence[str]) -> tuple[Floats, float] | None:
        """[target, system of `scoring`] and the seconds of speech behind them, once there is evidence."""
        if (embedding := statistics.embedding) is None:
            return None
        if embedding is not self._embedding:
            self._embedding, self._normalized = embedding, self._cohort.scores(embedding, self.targets)
        columns = [*map(self._columns.index, scoring)]
        scores = np.column_stack([statistics.scores, self._normalized])[:, columns]
        if scores.size and np.isnan(scores).all():
            return None
        return scores, statistics.embedding_seconds if EMBEDDING in scoring else statistics.voice_seconds

    def shares(self, statistics: Statistics, calibration: Calibration) -> np.ndarray | None:
        """[target, system], summing to each target's LLR."""
        scored = self.scores(statistics, calibration.systems)
        return scored and calibration.shares(*scored, self.targets.cohort_sizes)


def evidence_of(statistics: Statistics, calibration: Calibration) -> Evidence:
    """The part of the evidence that is the same for every claim and gallery."""
    return Evidence(
        end=statistics.end,
        speech_seconds=statistics.speech_seconds,
        voice_start=statistics.voice_start,
        voice_seconds=statistics.voice_seconds,
        embedding_seconds=statistics.embedding_seconds,
        voice_in_doubt=statistics.voice_in_doubt,
        poor_audio=statistics.poor_audio,
        snr_db=statistics.snr_db,
        reject_at=calibration.reject_at,
        tail=calibration.tail,
    )


def ranked(llrs: np.ndarray, claim: int | None = None) -> list[int]:
    """The targets whose scores can bear on a verdict, best first."""
    order = np.argsort(-llrs).tolist()
    best = order[: max(CANDIDATES, int(np.count_nonzero(llrs > 0)))]
    return best if claim is None or claim in best else [*best, claim]
