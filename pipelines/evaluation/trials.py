"""The outcome of an evaluation: every call against every enrolled speaker, and the figures it gives."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import metrics
from .manifest import Row
from .metrics import Scores

ACCEPT_WITHIN_SECONDS = 30.0


@dataclass(frozen=True)
class Cut:
    """Accuracy after `seconds` of audio."""

    seconds: float
    eer: float
    cllr: float
    min_dcf: float
    false_reject_at_1_percent: float


@dataclass(frozen=True)
class Summary:
    """Rates are fractions of trials. One with no trials under it is None; `cuts` needs both kinds."""

    label: str
    genuine_trials: int
    impostor_trials: int
    cuts: tuple[Cut, ...]
    impostor_accepts: int
    impostors_accepted: float | None  # at any time in the call
    impostors_accepted_bound: float | None  # 95%, over speakers
    impostors_rejected: float | None
    genuine_accepted: float | None  # within ACCEPT_WITHIN_SECONDS
    genuine_rejected: float | None  # at any time, even if accepted later
    median_accept_seconds: float | None  # of the genuine calls that were accepted
    genuine_assured: float | None  # at 1% or better, within ACCEPT_WITHIN_SECONDS
    impostors_assured: float | None  # at any time


@dataclass(frozen=True, eq=False)
class Trials:
    label: str  # the profile or system
    calls: list[Row]
    targets: list[str]
    target_genders: Sequence[str | None]
    seconds: list[float]  # the cuts
    llr: Scores  # [cut, call, target]; 0 where there is no evidence
    accepted_at: Scores  # [call, target]; the audio second of the first accept, NaN if never
    rejected_at: Scores  # [call, target]; likewise
    duration: Scores  # [call]
    assured_at: Scores  # [call, target]; of the first `assurance`

    @cached_property
    def genuine(self) -> NDArray[np.bool_]:
        """[call, target]: the caller is the target."""
        return self._callers[:, None] == np.array(self.targets, str)

    @cached_property
    def impostor(self) -> NDArray[np.bool_]:
        """[call, target]: the caller is known to be someone else, and not known to be of another gender."""
        calling = np.array(self.call_genders, str)[:, None]
        claimed = np.array([gender or "" for gender in self.target_genders], str)
        comparable = (calling == claimed) | (calling == "") | (claimed == "")
        return comparable & ~self.genuine & (self._callers != "")[:, None]

    @cached_property
    def call_genders(self) -> list[str]:
        """From the call's row, or else from its speaker's enrollment; empty where unknown."""
        enrolled = dict(zip(self.targets, self.target_genders, strict=True))
        return [call.gender or enrolled.get(call.speaker or "") or "" for call in self.calls]

    @cached_property
    def _callers(self) -> NDArray[np.str_]:
        return np.array([call.speaker or "" for call in self.calls], str)

    @property
    def has_both_kinds(self) -> bool:
        return bool(self.genuine.any() and self.impostor.any())

    def scores(self, cut: int) -> tuple[Scores, Scores]:
        """The genuine and the impostor LLRs after `seconds[cut]`."""
        return self.llr[cut][self.genuine], self.llr[cut][self.impostor]

    def of_calls(self, keep: Sequence[bool]) -> "Trials":
        chosen = np.flatnonzero(keep)
        return replace(
            self,
            calls=[self.calls[index] for index in chosen],
            llr=self.llr[:, chosen],
            accepted_at=self.accepted_at[chosen],
            rejected_at=self.rejected_at[chosen],
            duration=self.duration[chosen],
            assured_at=self.assured_at[chosen],
        )

    def summary(self) -> Summary:
        accept_times = self.accepted_at[self.genuine]
        accepted = accept_times[~np.isnan(accept_times)]
        false_accepts = ~np.isnan(self.accepted_at[self.impostor])
        calls, targets = np.nonzero(self.impostor)
        bound = metrics.rate_upper_bound(false_accepts, self._callers[calls], targets) if len(calls) else None
        return Summary(
            label=self.label,
            genuine_trials=len(accept_times),
            impostor_trials=len(false_accepts),
            cuts=tuple(self._cut(cut) for cut in range(len(self.seconds)) if self.has_both_kinds),
            impostor_accepts=int(false_accepts.sum()),
            impostors_accepted=_share(false_accepts),
            impostors_accepted_bound=bound,
            impostors_rejected=_share(~np.isnan(self.rejected_at[self.impostor])),
            genuine_accepted=_share(accept_times <= ACCEPT_WITHIN_SECONDS),
            genuine_rejected=_share(~np.isnan(self.rejected_at[self.genuine])),
            median_accept_seconds=float(np.median(accepted)) if len(accepted) else None,
            genuine_assured=_share(self.assured_at[self.genuine] <= ACCEPT_WITHIN_SECONDS),
            impostors_assured=_share(~np.isnan(self.assured_at[self.impostor])),
        )

    def _cut(self, cut: int) -> Cut:
        scores = self.scores(cut)
        return Cut(
            self.seconds[cut],
            metrics.eer(*scores),
            metrics.cllr(*scores),
            metrics.min_dcf(*scores),
            metrics.false_reject_at(*scores, 0.01),
        )

    def write_scores(self, path: Path) -> None:
        rows = (
            (audio, target, _seconds(seconds), f"{llr:.4f}")
            for audio, target, at in self._pairs()
            for seconds, llr in zip(self.seconds, self.llr[:, *at], strict=True)
        )
        _write_csv(path, ("audio", "target", "seconds", "llr"), rows)

    def write_decisions(self, path: Path) -> None:
        rows = ((audio, target, *self._decision(at)) for audio, target, at in self._pairs())
        _write_csv(path, ("audio", "target", "decision", "seconds"), rows)

    def _pairs(self) -> Iterator[tuple[str, str, tuple[int, int]]]:
        targets = [_as_text(target) for target in self.targets]
        for row, call in enumerate(self.calls):
            for column, target in enumerate(targets):
                yield _as_text(call.audio), target, (row, column)

    def _decision(self, at: tuple[int, int]) -> tuple[str, str]:
        for decision, times in (("accept", self.accepted_at), ("reject", self.rejected_at)):
            if not np.isnan(times[at]):
                return decision, _seconds(times[at])
        return "undecided", _seconds(self.duration[at[0]])


def _share(outcomes: NDArray[np.bool_]) -> float | None:
    return float(outcomes.mean()) if len(outcomes) else None


def _seconds(seconds: float) -> str:
    return f"{seconds:.3f}".rstrip("0").rstrip(".")


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. A phone number is only a number."""
    return f"'{cell}" if cell.startswith(tuple("=+-@")) and not cell[1:].isdigit() else cell


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
