"""What the call history says of the site: volumes, time to decision, and errors by the operators' marks."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from .calls import CallFilter
from .database import Database
from .schema import calls

_Z = 1.96
_PREFIX = {"hour": len("2027-01-02 15"), "day": len("2027-01-02")}


@dataclass(frozen=True)
class Rate:
    """`low` and `high` bound the rate at 95% (Wilson)."""

    count: int
    of: int
    rate: float | None
    low: float
    high: float


@dataclass(frozen=True)
class Period:
    start: str
    decisions: dict[str, int]


@dataclass(frozen=True)
class Rates:
    """The error rates are over marked calls whose claim was scored. An accept counts even if withdrawn."""

    calls: int
    decisions: dict[str, int]
    alerts: dict[str, int]
    periods: list[Period]
    median_seconds_to_decision: float | None
    p90_seconds_to_decision: float | None
    decided_by_second: dict[int, int]
    false_accepts: Rate
    fraud_rejected: Rate
    false_rejects: Rate
    genuine_accepted: Rate


def rates(database: Database, which: CallFilter, period: Literal["hour", "day"] = "hour") -> Rates:
    column = calls.c
    start = sa.func.substr(sa.cast(column.ended_at, sa.Text), 1, _PREFIX[period])
    with database.read() as sql:

        def counted(*keys: sa.ColumnElement) -> list[sa.Row]:
            labelled = (key.label(f"key{index}") for index, key in enumerate(keys))
            chosen = sa.select(*labelled).where(*which.conditions()).subquery()
            return list(sql.execute(sa.select(*chosen.c, sa.func.count()).group_by(*chosen.c)))

        decisions, alerts, outcomes = Counter(), Counter(), Counter()
        periods: dict[str, dict[str, int]] = defaultdict(dict)
        for began, decision, count in counted(start, column.decision):
            decisions[decision] += count
            periods[f"{began[:10]}T{began[11:] or '00'}:00:00Z"][decision] = count
        for raised, count in counted(column.alerts):
            alerts.update(dict.fromkeys(raised.split(), count))
        for mark, decision, accepted, count in counted(column.mark, column.decision, column.ever_accepted):
            if accepted or decision in ("reject", "undecided"):
                outcomes[mark, "accept" if accepted else decision] += count
        tenths = {t: n for t, n in counted(sa.func.round(column.decided_seconds * 10)) if t is not None}

    def share(mark: str, outcome: str) -> Rate:
        return rate_of(outcomes[mark, outcome], sum(n for (m, _), n in outcomes.items() if m == mark))

    by_second = Counter()
    for tenth, count in sorted(tenths.items()):
        by_second[math.ceil(tenth / 10)] += count
    return Rates(
        calls=decisions.total(),
        decisions=dict(decisions),
        alerts=dict(alerts),
        periods=[Period(*item) for item in sorted(periods.items())],
        median_seconds_to_decision=_quantile(tenths, 0.5),
        p90_seconds_to_decision=_quantile(tenths, 0.9),
        decided_by_second=dict(by_second),
        false_accepts=share("fraudulent", "accept"),
        fraud_rejected=share("fraudulent", "reject"),
        false_rejects=share("genuine", "reject"),
        genuine_accepted=share("genuine", "accept"),
    )


def _quantile(tenths: dict[float, int], share: float) -> float | None:
    left = share * sum(tenths.values())
    for tenth, count in sorted(tenths.items()):
        if (left := left - count) <= 0:
            return tenth / 10
    return None


def rate_of(count: int, of: int, independent: int | None = None) -> Rate:
    """`independent` is how many trials they are worth, where that is fewer."""
    if not of:
        return Rate(0, 0, None, 0.0, 1.0)
    rate, trials = count / of, independent or of
    center = (rate * trials + _Z**2 / 2) / (trials + _Z**2)
    margin = _Z * math.sqrt(rate * (1 - rate) * trials + _Z**2 / 4) / (trials + _Z**2)
    return Rate(count, of, rate, max(0.0, center - margin), min(1.0, center + margin))
