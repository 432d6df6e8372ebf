"""Observed calls as a site would have judged them: their LLRs, and the verdicts of a live call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...models.calibration import Calibration
from ...models.spectra import RATE
from ..decision.evidence import Score
from ..decision.registry import Registry
from ..decision.state import CallState
from ..decision.verdict import Verdict
from ..decision.verification import Verification
from ..speakers.accumulator import Statistics
from ..speakers.scoring import Scored, Scorer, evidence_of, ranked
from .observing import Observed
from .trials import Trials


@dataclass(frozen=True)
class Identification:
    """Shares of calls with no claim. Each call is also tried as a stranger's, with its speaker unenrolled."""

    right_match: float
    wrong_match: float
    stranger_match: float
    watchlist_miss: float  # with every speaker on the watchlist
    speaker_changed: float
    poor_audio: float


class _Call:
    """One call under one calibration, to be judged with any claim and any of the targets enrolled."""

    def __init__(self, site: "SimulatedSite", call: int, calibration: Calibration, rate: float) -> None:
        observed, scored = site.observed, site.calls[call]
        self._observed, self._rate, self._reject_at = observed, rate, calibration.reject_at
        self._evidence = [evidence_of(step, calibration) for step in observed.steps[call]]
        self._has_scores = np.isfinite(scored.scores).sum((1, 2)).tolist()
        self._llrs = scored.llrs(calibration)
        self._thresholds = scored.thresholds(calibration)
        self._margins = scored.margins(calibration, self._llrs - self._thresholds)

    def first_decisions(self, target: int) -> tuple[float, float]:
        """The seconds of the first accept and the first reject of a claim to be the target; NaN for never."""
        claim, llrs = self._observed.targets[target], self._llrs[:, target]
        call = Verification(self._observed.registry, self._rate, CallState(claim))
        # Most claims are settled early, and after these steps no new decision of that kind can come.
        possible = {"accept": llrs > 0, "reject": llrs <= self._reject_at}
        last = {decision: np.flatnonzero(steps).max(initial=-1) for decision, steps in possible.items()}
        first: dict[str, float] = {}
        for step, evidence in enumerate(self._evidence):
            if all(decision in first or step > until for decision, until in last.items()):
                break
            verdict = call.take(evidence._replace(claim=claim, scores=self._scores(step, [target])))
            first.setdefault(verdict.decision, evidence.end / RATE)
        return first.get("accept", np.nan), first.get("reject", np.nan)

    def unclaimed(self, enrolled: np.ndarray, watchlist: bool = False) -> Iterator[Verdict]:
        """With only these targets enrolled, or listed."""
        summaries, size = self._observed.registry.summaries, len(enrolled)
        call = Verification(Registry(summaries, set(summaries if watchlist else ())), self._rate, CallState())
        for step, evidence in enumerate(self._evidence):
            scores = self._scores(step, enrolled[ranked(self._llrs[step, enrolled])].tolist())
            yield call.take(evidence._replace(scores=scores, speakers=size, listed=size))

    def _scores(self, step: int, targets: Sequence[int]) -> tuple[Score, ...] | None:
        if not self._has_scores[step]:
            return None
        values = self._llrs, self._thresholds, self._margins
        ids, voiceprint_id = self._observed.targets, self._observed.registry.voiceprint_id
        return tuple(
            Score(ids[at], voiceprint_id(ids[at]), *(each.item(step, at) for each in values))
            for at in targets
        )


class SimulatedSite:
    """Observed calls at a site of `enrolled` speakers, or of all of them.

    A real impostor is a stranger, so the caller's own voiceprint is never in the cohort.
    """

    def __init__(self, observed: Observed, scoring: Sequence[str], enrolled: int | None = None) -> None:
        self.observed, self.scoring = observed, tuple(scoring)
        self.enrolled = enrolled or len(observed.targets)
        self.calls: list[Scored] = []
        self.cuts: list[Scored] = []
        rng, index = np.random.default_rng(0), {target: at for at, target in enumerate(observed.targets)}
        for row, steps, cuts in zip(observed.calls, observed.steps, observed.cuts, strict=True):
            cohort = observed.cohort
            if row.speaker in index:
                cohort = cohort.without(observed.vectors[index[row.speaker]])
            others = cohort.others(observed.vectors)
            if enrolled is not None:
                draws = rng.random(others.shape) - others
                others *= draws.argsort(1).argsort(1) < enrolled - 1
            scorer = Scorer(cohort, cohort.prepare(observed.vectors, others), observed.systems)
            self.calls.append(self._score(scorer, steps))
            self.cuts.append(self._score(scorer, cuts))

    def _score(self, scorer: Scorer, steps: list[Statistics]) -> Scored:
        return Scored.stacked(
            [scorer.score(step, self.scoring) for step in steps], scorer.targets.cohort_sizes
        )

    @cached_property
    def blank(self) -> Trials:
        """Trials with no evidence, which still say who is genuine and who an impostor."""
        seen = self.observed
        never = np.full((len(seen.calls), len(seen.targets)), np.nan)
        durations = np.array([steps[-1].end / RATE for steps in seen.steps])
        llrs = np.zeros((len(seen.seconds), *never.shape))
        return Trials("", seen.calls, seen.targets, seen.genders, seen.seconds, llrs, never, never, durations)

    def trials(
        self, calibration: Calibration, rate: float, label: str, wanted: np.ndarray | None = None
    ) -> Trials:
        """Each call claims each target in turn. With `wanted`, [call, target], the others are left blank."""
        blank = self.blank
        llrs, accepted, rejected = (each.copy() for each in (blank.llr, blank.accepted_at, blank.rejected_at))
        wanted = np.ones(accepted.shape, bool) if wanted is None else wanted
        for at in np.flatnonzero(wanted.any(1)).tolist():
            if self.observed.seconds:
                llrs[:, at] = self.cuts[at].llrs(calibration)
            call = _Call(self, at, calibration, rate)
            for target in np.flatnonzero(wanted[at]).tolist():
                accepted[at, target], rejected[at, target] = call.first_decisions(target)
        return replace(blank, label=label, llr=llrs, accepted_at=accepted, rejected_at=rejected)

    def identification(self, calibration: Calibration, rate: float) -> Identification | None:
        everyone, outcomes = np.arange(len(self.observed.targets)), []
        for at, (row, own) in enumerate(zip(self.observed.calls, self.blank.genuine, strict=True)):
            if not own.any():
                continue
            call = _Call(self, at, calibration, rate)
            verdicts = list(call.unclaimed(everyone))
            right = [verdict.match == row.speaker for verdict in verdicts if verdict.match]
            outcomes.append(
                (
                    right[-1:] == [True],
                    not all(right),
                    any(verdict.match for verdict in call.unclaimed(everyone[~own])),
                    not any("watchlist" in each.alerts for each in call.unclaimed(everyone, watchlist=True)),
                    "speaker_changed" in verdicts[-1].alerts,
                    any("poor_audio" in verdict.alerts for verdict in verdicts),
                )
            )
        return Identification(*np.mean(outcomes, 0).tolist()) if outcomes else None
