"""Turns observed calls into the LLRs and decisions that a live call would have had."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...models.calibration import Calibration
from ...models.spectra import Floats
from ..decision import thresholds as decisions
from ..speakers.accumulator import POOR_AUDIO, Look
from ..speakers.scoring import Scorer
from .observing import Observed
from .trials import Trials


@dataclass(frozen=True)
class Scored:
    """Some looks at one call, against every target."""

    looks: list[Look]
    scores: Floats  # [look, target, system]; all NaN where there is no evidence
    seconds: np.ndarray  # [look]
    peers: Floats  # [target]

    def llrs(self, calibration: Calibration) -> np.ndarray:
        """[look, target]; 0 where there is no evidence."""
        peers = np.broadcast_to(self.peers, self.scores.shape[:2])
        shares = calibration.shares(self.scores, self.seconds[:, None], peers)
        return np.where(np.isnan(self.scores).all(2), 0, shares.sum(2))


@dataclass(frozen=True)
class Screening:
    """Shares of calls with no claim. Each call is also tried as a stranger's, with its speaker unenrolled."""

    right_match: float
    wrong_match: float
    stranger_match: float
    watchlist_miss: float  # with every speaker on the watchlist
    speaker_changed: float
    poor_audio: float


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
        for row, looks, cuts in zip(observed.calls, observed.looks, observed.cuts, strict=True):
            cohort = observed.cohort
            if row.speaker in index:
                cohort = cohort.without(observed.vectors[index[row.speaker]])
            others = cohort.others(observed.vectors)
            if enrolled is not None:
                draws = rng.random(others.shape) - others
                others *= draws.argsort(1).argsort(1) < enrolled - 1
            scorer = Scorer(cohort, cohort.prepare(observed.vectors, others), observed.systems)
            self.calls.append(self._score(scorer, looks))
            self.cuts.append(self._score(scorer, cuts))

    def _score(self, scorer: Scorer, looks: list[Look]) -> Scored:
        scores = np.full((len(looks), len(self.observed.targets), len(self.scoring)), np.nan, np.float32)
        seconds = np.ones(len(looks))
        for at, look in enumerate(looks):
            if scored := scorer.scores(look, self.scoring):
                scores[at], seconds[at] = scored
        return Scored(looks, scores, seconds, scorer.targets.peers)

    @cached_property
    def blank(self) -> Trials:
        """Trials with no evidence, which still say who is genuine and who an impostor."""
        seen = self.observed
        never = np.full((len(seen.calls), len(seen.targets)), np.nan)
        durations = np.array([looks[-1].audio_seconds for looks in seen.looks])
        llrs = np.zeros((len(seen.seconds), *never.shape))
        return Trials("", seen.calls, seen.targets, seen.genders, seen.seconds, llrs, never, never, durations)

    def trials(
        self, calibration: Calibration, rate: float, label: str, calls: Sequence[int] | None = None
    ) -> Trials:
        """Each call claims each target in turn. With `calls`, the others are left blank."""
        llrs, accepted, rejected = (
            a.copy() for a in (self.blank.llr, self.blank.accepted_at, self.blank.rejected_at)
        )
        for at in range(len(self.calls)) if calls is None else calls:
            call = self.calls[at]
            llrs[:, at] = self.cuts[at].llrs(calibration)
            voice, standing = 0, np.zeros(len(call.peers), np.int8)
            for look, now in zip(call.looks, call.llrs(calibration), strict=True):
                if look.voice != voice:
                    voice, standing = look.voice, np.zeros_like(standing)
                line = decisions.accept_threshold(calibration, rate, voice + 1, look, call.peers)
                standing = decisions.advance(standing, now, line, calibration.reject_at, look)
                for times, decision in ((accepted[at], decisions.ACCEPT), (rejected[at], decisions.REJECT)):
                    times[(standing == decision) & np.isnan(times)] = look.audio_seconds
        return replace(self.blank, label=label, llr=llrs, accepted_at=accepted, rejected_at=rejected)

    def screening(self, calibration: Calibration, rate: float) -> Screening | None:
        rate, outcomes = decisions.screening_rate(rate, len(self.observed.targets)), []
        for call, own in zip(self.calls, self.blank.genuine, strict=True):
            if not own.any():
                continue
            llrs = call.llrs(calibration)
            lines = [
                decisions.accept_threshold(calibration, rate, look.voice + 1, look, call.peers)
                for look in call.looks
            ]
            over = (llrs >= lines) & np.array([[look.doubt is None] for look in call.looks])
            matches = [own[best] for best, row in zip(llrs.argmax(1), over, strict=True) if row[best]]
            outcomes.append(
                (
                    matches[-1:] == [True],
                    not all(matches),
                    over[:, ~own].any(),
                    not matches,
                    call.looks[-1].voice > 0,
                    any(look.doubt == POOR_AUDIO for look in call.looks),
                )
            )
        return Screening(*np.mean(outcomes, 0).tolist()) if outcomes else None
