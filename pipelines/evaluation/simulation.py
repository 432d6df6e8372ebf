"""Observed calls as a site would have judged them: their LLRs, and the verdicts of a live call."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...models.calibration import Calibration
from ...models.cohort import Cohort
from ...models.spectra import RATE, Floats
from ..decision.evidence import Evidence, Score
from ..decision.policy import Policy
from ..decision.registry import Registry
from ..decision.state import CallState
from ..decision.verdict import Verdict
from ..decision.verification import Verification
from ..engine import Engine
from ..speakers.replays import ReplayCheck
from ..speakers.scoring import Scored, Scorer, evidence_of, ranked
from ..speakers.support import Support
from ..speakers.voiceprint import Summary, Voiceprint, narrowband_of
from .manifest import Row
from .observing import Observed
from .traffic import gallery_of, take_traffic
from .trials import Trials


@dataclass(frozen=True)
class Identification:
    """Shares of calls with no claim. Each call is also tried as a stranger's, with its speaker unenrolled."""

    right_match: float
    wrong_match: float
    stranger_match: float
    watchlist_miss: float  # with every speaker on the watchlist
    stranger_flagged: float  # with every other speaker on it
    speaker_changed: float
    poor_audio: float


class _Call:
    """One call under one calibration, to be judged with any claim and any of the targets enrolled."""

    def __init__(self, site: "SimulatedSite", call: int, calibration: Calibration, rate: float) -> None:
        observed, scored = site.observed, site.calls[call]
        self._observed, self._rate, self._reject_at = observed, rate, calibration.reject_at
        self._steps, self._stored_audio = observed.steps[call], site.stored_audio
        self._evidence = [
            evidence_of(step, calibration)._replace(same_gender=site.accounts.same_gender)
            for step in observed.steps[call]
        ]
        self._has_scores = np.isfinite(scored.scores).sum((1, 2)).tolist()
        self._llrs = scored.llrs(calibration)
        self._thresholds = scored.thresholds(calibration)
        self._margins = scored.margins(calibration, self._llrs - self._thresholds)
        looks = site.looks[call]
        support = Support(calibration, scored.cohort_sizes, lambda new: np.array([looks[id(k)] for k in new]))
        self._supported = [support.follow(step) for step in self._steps]
        speaker = observed.calls[call].speaker
        self._own = observed.targets.index(speaker) if speaker in observed.voiceprints else None

    @cached_property
    def _checked(self) -> list[tuple[bool, bool]]:
        """At each step, whether the call may be a replay of its own speaker, and whether it is.

        Other targets go unchecked, which can only add to the false accepts.
        """
        check, checked = ReplayCheck(), []
        for step, evidence in enumerate(self._evidence):
            check.feed(self._steps[step].heard, evidence.voice_start)
            scores = self._unchecked_scores(step, [] if self._own is None else [self._own]) or ()
            doubts = [
                check.checked(score, evidence, self._stored_audio.get).may_be_replay for score in scores
            ]
            checked.append((any(doubts), check.replayed))
        return checked

    def _evidence_at(self, step: int, targets: Sequence[int], **fields: Any) -> Evidence:
        scores, replayed = self._unchecked_scores(step, targets), False
        if scores and self._own in targets and self._stored_audio:
            (doubt, replayed), own = self._checked[step], targets.index(self._own)
            scores = (*scores[:own], scores[own]._replace(may_be_replay=doubt), *scores[own + 1 :])
        return self._evidence[step]._replace(scores=scores, replayed=replayed, **fields)

    def first_decisions(self, target: int) -> list[float]:
        """The seconds of a claim's first accept, first reject and first assurance; NaN for never."""
        claim, llrs = self._observed.targets[target], self._llrs[:, target]
        call = Verification(self._observed.registry, self._rate, CallState(claim))
        # Most claims are settled early, and after these steps no new decision of that kind can come.
        possible = {"accept": llrs > 0, "assured": llrs > 0, "reject": llrs <= self._reject_at}
        last = {decision: np.flatnonzero(steps).max(initial=-1) for decision, steps in possible.items()}
        first: dict[str, float] = {}
        for step, evidence in enumerate(self._evidence):
            if all(decision in first or step > until for decision, until in last.items()):
                break
            verdict = call.take(self._evidence_at(step, [target], claim=claim))
            first.setdefault(verdict.decision, evidence.end / RATE)
            if verdict.assurance:
                first.setdefault("assured", evidence.end / RATE)
        return [first.get(outcome, np.nan) for outcome in ("accept", "reject", "assured")]

    def unclaimed(self, enrolled: np.ndarray, watchlist: bool = False) -> Iterator[Verdict]:
        """With only these targets enrolled, or listed."""
        summaries, size = self._observed.registry.summaries, len(enrolled)
        call = Verification(Registry(summaries, set(summaries if watchlist else ())), self._rate, CallState())
        for step, llrs in enumerate(self._llrs):
            targets = enrolled[ranked(llrs[enrolled])].tolist()
            yield call.take(self._evidence_at(step, targets, speakers=size, listed=size))

    def _unchecked_scores(self, step: int, targets: Sequence[int]) -> tuple[Score, ...] | None:
        if not self._has_scores[step]:
            return None
        values = self._llrs, self._thresholds, self._margins
        ids, voiceprint_id = self._observed.targets, self._observed.registry.voiceprint_id
        return tuple(
            Score(
                ids[at],
                voiceprint_id(ids[at]),
                *(each.item(step, at) for each in values),
                supported=self._supported[step].item(at),
            )
            for at in targets
        )


class Accounts(NamedTuple):
    """The targets as their sites hold them."""

    voiceprints: Sequence[Voiceprint]
    cohort: Cohort  # of all the sites together
    members: Floats | float = 1.0  # [target, cohort voice]: 1 where both are at one site
    shifts: Floats | float = 0.0
    same_gender: float = 1.0
    stored_audio: Mapping[str, bytes] = {}  # with none, there is no replay check


def live_accounts(
    engine: Engine,
    policy: Policy,
    observed: Observed,
    traffic: Sequence[Row] = (),
    enrolled: int | None = None,
) -> Accounts:
    """With the thresholds that each site measures, and what it learns from its traffic.

    With `enrolled`, the speakers are dealt at random to sites of at most that size.
    """
    count = len(observed.targets)
    groups = np.array_split(np.random.default_rng(0).permutation(count), -(-count // (enrolled or count)))
    voiceprints, shifts, sites = dict(observed.voiceprints), np.zeros(count, np.float32), []
    homes, remembered = np.empty(count, np.int64), defaultdict[str, bytes](bytes)
    for home, rows in enumerate(groups):
        theirs = {observed.targets[row]: voiceprints[observed.targets[row]] for row in rows}
        theirs = take_traffic(engine, policy, theirs, traffic, remembered)
        voiceprints |= theirs
        sites.append(gallery_of(engine, theirs).thresholds)
        shifts[rows], homes[rows] = sites[-1].shifts(observed.vectors[rows]), home
    cohorts = [site.cohort.site for site in sites]
    members = homes[:, None] == np.repeat(np.arange(len(sites)), [len(each) for each in cohorts])
    cohort = replace(sites[0].cohort, site=np.concatenate(cohorts))
    audio = {speaker: each.audio_fingerprint + remembered[speaker] for speaker, each in voiceprints.items()}
    return Accounts(
        list(voiceprints.values()),
        cohort,
        members.astype(np.float32),
        shifts,
        sites[0].same_gender,
        {} if policy.allow_replays else audio,
    )


class SimulatedSite:
    """Observed calls on these `accounts`. By default they are as enrolled, with the calibration's thresholds.

    With `enrolled`, each trial draws a cohort as at a site of that size. A real impostor is a stranger, so
    the caller's own voiceprint is never in the cohort.
    """

    def __init__(
        self,
        observed: Observed,
        scoring: Sequence[str],
        enrolled: int | None = None,
        accounts: Accounts | None = None,
    ) -> None:
        self.observed, self.scoring = observed, tuple(scoring)
        self.enrolled = enrolled or len(observed.targets)
        self.accounts = accounts or Accounts(list(observed.voiceprints.values()), observed.cohort)
        voiceprints, cohort, members, shifts, _, self.stored_audio = self.accounts
        vectors = np.array([Summary.read(each.summary).voice for each in voiceprints])
        narrowband = [narrowband_of(each.detail) for each in voiceprints]
        self.calls: list[Scored] = []
        self.cuts: list[Scored] = []
        self.looks: list[dict[int, Floats]] = []  # each one's scores, by its `id`
        rng, index = np.random.default_rng(0), {target: at for at, target in enumerate(observed.targets)}
        for row, steps, cuts in zip(observed.calls, observed.steps, observed.cuts, strict=True):
            others = cohort.others(observed.vectors) * members
            if row.speaker in index:
                others *= cohort.others(observed.vectors[index[row.speaker]])
            if enrolled is not None:
                draws = rng.random(others.shape) - others
                others *= draws.argsort(1).argsort(1) < enrolled - 1
            scorer = Scorer(cohort, cohort.prepare(vectors, others, narrowband), observed.systems, shifts)
            self.calls.append(scorer.score_steps(steps, self.scoring))
            looks = {id(look): look for step in steps for look in step.looks}
            self.looks.append(dict(zip(looks, scorer.score_looks(list(looks.values())), strict=True)))
            self.cuts.append(scorer.score_steps(cuts, self.scoring))

    @cached_property
    def blank(self) -> Trials:
        """Trials with no evidence, which still say who is genuine and who an impostor."""
        seen = self.observed
        never = np.full((len(seen.calls), len(seen.targets)), np.nan)
        durations = np.array([steps[-1].end / RATE for steps in seen.steps])
        llrs = np.zeros((len(seen.seconds), *never.shape))
        return Trials(
            "", seen.calls, seen.targets, seen.genders, seen.seconds, llrs, never, never, durations, never
        )

    def trials(
        self, calibration: Calibration, rate: float, label: str, wanted: np.ndarray | None = None
    ) -> Trials:
        """Each call claims each target in turn. With `wanted`, [call, target], the others are left blank."""
        blank = self.blank
        llrs, times = blank.llr.copy(), np.full((3, *blank.accepted_at.shape), np.nan)
        wanted = np.ones(times.shape[1:], bool) if wanted is None else wanted
        for at in np.flatnonzero(wanted.any(1)).tolist():
            if self.observed.seconds:
                llrs[:, at] = self.cuts[at].llrs(calibration)
            call = _Call(self, at, calibration, rate)
            for target in np.flatnonzero(wanted[at]).tolist():
                times[:, at, target] = call.first_decisions(target)
        return replace(
            blank, label=label, llr=llrs, accepted_at=times[0], rejected_at=times[1], assured_at=times[2]
        )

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
                    any(
                        "watchlist" in each.alerts for each in call.unclaimed(everyone[~own], watchlist=True)
                    ),
                    "speaker_changed" in verdicts[-1].alerts,
                    any("poor_audio" in verdict.alerts for verdict in verdicts),
                )
            )
        return Identification(*np.mean(outcomes, 0).tolist()) if outcomes else None
