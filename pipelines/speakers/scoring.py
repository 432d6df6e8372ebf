"""A call's statistics, normalized on a cohort and calibrated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...models.calibration import Calibration
from ...models.cohort import Cohort, Normalized, Targets
from ...models.spectra import Floats
from ..decision.evidence import Evidence
from ..decision.verdict import CANDIDATES
from ..profiles import EMBEDDING
from .accumulator import Statistics
from .tracking import Look
from .voiceprint import VOICE_SIZE


@dataclass(frozen=True)
class Scored:
    """A call against some targets, before calibration. A first axis may hold several steps of the call."""

    scores: Floats  # [..., target, system]; NaN where there is no evidence
    lone_scores: Floats  # the same, as at a site with no cohort
    typicality: Floats  # [..., target]
    seconds: np.ndarray  # [..., 1], of speech behind the scores
    voice_seconds: np.ndarray  # [..., 1]
    cohort_sizes: Floats  # [target]
    shifts: Floats | float  # [target]: how far the site's own voices have moved the threshold

    def shares(self, calibration: Calibration) -> np.ndarray:
        """[..., target, system], summing to each target's LLR."""
        return calibration.shares(self.scores, self.seconds, self.cohort_sizes)

    def llrs(self, calibration: Calibration) -> np.ndarray:
        """[..., target]; 0 where there is no evidence."""
        return np.where(np.isnan(self.scores).all(-1), 0, self.shares(calibration).sum(-1))

    def thresholds(self, calibration: Calibration) -> np.ndarray:
        calibrated = calibration.accept_threshold(self.cohort_sizes, self.voice_seconds)
        return calibrated + np.maximum(self.shifts, 0) - self.lowered

    @property
    def lowered(self) -> np.ndarray:
        """The site's voices lower a threshold only as far as the pair is typical of them."""
        return np.maximum(-self.shifts, 0) * self.typicality

    def margins(self, calibration: Calibration, excess: np.ndarray) -> np.ndarray:
        """How far to raise the thresholds, given the LLRs' excess over them.

        A large cohort makes an accept easier, but says nothing of strangers who are unlike it and like each
        other. So an untypical pair loses whatever it has gained over a site with no cohort.
        """
        none = np.zeros_like(self.typicality)
        if self.typicality.min(initial=1) == 1:
            return none
        lone = calibration.shares(self.lone_scores, self.seconds, none).sum(-1)
        lone_excess = lone - calibration.accept_threshold(none, self.voice_seconds)
        return (1 - self.typicality) * np.maximum(excess - lone_excess, 0)


class Scorer:
    """Scores statistics against some targets. `systems` names the columns of their `scores`."""

    def __init__(
        self, cohort: Cohort, targets: Targets, systems: Sequence[str], shifts: Floats | float = 0.0
    ) -> None:
        self._cohort, self.targets, self._columns = cohort, targets, [*systems, EMBEDDING]
        self._shifts = shifts
        self._embedding: Floats | None = None
        self._normalized = Normalized(*np.zeros((3, len(targets.cohort_sizes)), np.float32))

    def score(self, statistics: Statistics, scoring: Sequence[str]) -> Scored:
        """With the systems of `scoring`. There is no evidence until there is an embedding."""
        if (embedding := statistics.embedding) is not None and embedding is not self._embedding:
            self._embedding, self._normalized = embedding, self._cohort.normalize(embedding, self.targets)
        both = np.empty((2, len(statistics.scores), len(self._columns)), np.float32)
        both[..., :-1], both[..., -1] = statistics.scores, self._normalized[:2]
        scores, lone_scores = both[..., [*map(self._columns.index, scoring)]] * (
            np.nan if embedding is None else 1
        )
        seconds = statistics.embedding_seconds if EMBEDDING in scoring else statistics.voice_seconds
        return Scored(
            scores,
            lone_scores,
            self._normalized.typicality,
            np.array([seconds]),
            np.array([statistics.voice_seconds]),
            self.targets.cohort_sizes,
            self._shifts,
        )

    def score_looks(self, looks: Sequence[Look]) -> Floats:
        """[look, target]: the embedding's score."""
        voices = np.array([look.voice for look in looks], np.float32).reshape(-1, VOICE_SIZE)
        return self._cohort.normalize(voices, self.targets).scores

    def score_steps(self, steps: Sequence[Statistics], scoring: Sequence[str]) -> Scored:
        scored = [vars(self.score(step, scoring)) for step in steps]
        names = ("scores", "lone_scores", "typicality", "seconds", "voice_seconds")
        stacked = {name: np.array([step[name] for step in scored]) for name in names}
        return Scored(**stacked, cohort_sizes=self.targets.cohort_sizes, shifts=self._shifts)


def evidence_of(statistics: Statistics, calibration: Calibration) -> Evidence:
    """The part of the evidence that is the same for every claim and gallery."""
    return Evidence(
        end=statistics.end,
        speech_seconds=statistics.speech_seconds,
        voice_start=statistics.voice_start,
        voice_seconds=statistics.voice_seconds,
        embedding_seconds=statistics.embedding_seconds,
        voice_in_doubt=statistics.voice_in_doubt,
        lapse=statistics.lapse,
        seconds_since_lapse=statistics.seconds_since_lapse,
        look=statistics.look,
        audio_fingerprint=statistics.heard.to_bytes() if statistics.heard else b"",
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
