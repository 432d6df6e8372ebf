"""An account's false-accept budget, which the calls that claim it and are not accepted have spent."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta

from ...pipelines.decision.state import MOST_FAILURES, OtherCalls
from ..events import FRAUD_ALERTS, Event
from ..settings import Settings
from ..store.calls import Claimed
from .history import History


def spent(claims: Collection[Claimed], now: datetime, window: timedelta) -> float:
    """The failures since the last accept. Each counts 1 at first, and fades to 0 over the window."""
    last_accept = max((each.ended_at for each in claims if each.accepted), default=now - window)
    ages = ((now - each.ended_at) / window for each in claims if each.ended_at > last_accept)
    return sum(min(1, max(0, 1 - age)) ** 2 for age in ages)


class Budgets:
    """Ended calls count on every node. Calls that are failing just now count on their own node."""

    def __init__(self, history: History, settings: Settings) -> None:
        self.history = history
        self.window, self.limit = timedelta(hours=settings.failed_claims_hours), settings.failed_claims_limit
        self.live: dict[str, set[CallBudget]] = defaultdict(set)


class CallBudget:
    """Tells one call what the other calls on its claim have spent."""

    def __init__(self, budgets: Budgets, report: Callable[[OtherCalls], None]) -> None:
        self._budgets, self._report = budgets, report
        self._claim: str | None = None
        self._lookup: asyncio.Task[None] | None = None
        self._failing = self._accepted = False

    def set_claim(self, claim: str | None) -> None:
        live = self._budgets.live
        if self._claim is not None:
            live[self._claim].remove(self)
            if not live[self._claim]:
                del live[self._claim]
        if self._lookup:
            self._lookup.cancel()
        self._claim, self._lookup, self._failing, self._accepted = claim, None, False, False
        if claim is not None:
            self._ended: OtherCalls | None = None
            self._beside = {other for other in live[claim] if other._failing}
            live[claim].add(self)
            self._lookup = asyncio.create_task(self._look_up(claim))

    async def known(self) -> None:
        if self._lookup:
            await asyncio.wait([self._lookup])

    def follow(self, event: Event) -> None:
        """A call is failing once its evidence has been against the claim, until it is accepted.

        With an alert of fraud, it is failing once the claim has been scored.
        """
        if self._claim is None or event["claim"] != self._claim:
            return
        self._accepted |= event["decision"] == "accept"
        failing = not self._accepted and (self._failing or (event["llr"] or 0) < 0)
        if not FRAUD_ALERTS.isdisjoint(event["alerts"]):
            failing = self._failing or event["llr"] is not None
        if failing != self._failing:
            self._failing = failing
            for other in self._budgets.live[self._claim] - {self}:
                before = len(other._beside)
                (other._beside.add if failing else other._beside.discard)(self)
                if min(before, len(other._beside)) < MOST_FAILURES:
                    other._tell()

    async def _look_up(self, claim: str) -> None:
        budgets, now = self._budgets, datetime.now(UTC)
        claims = await budgets.history.claims(claim, now - budgets.window)
        repeated = sum(not (each.accepted or each.assured) for each in claims) >= budgets.limit
        self._ended = OtherCalls(claim, spent(claims, now, budgets.window), repeated)
        self._tell()

    def _tell(self) -> None:
        if self._ended:
            self._report(self._ended._replace(failures=self._ended.failures + len(self._beside)))
