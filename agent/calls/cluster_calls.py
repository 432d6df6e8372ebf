"""The live calls of every node, as the API reaches them."""

import contextlib
from typing import Any, TypeVar

from ..bus.cluster import CallError, Cluster, NoSuchCall, Subscription
from ..bus.requests import Action, Control, ExpectClaim, FindCalls, SetClaim, ViewCalls
from ..events import Event
from .references import is_claimable
from .switchboard import Switchboard

CONTROL_SECONDS = 70.0  # a transfer may ring for a minute

T = TypeVar("T")


class ClusterCalls:
    """A reference is our id for a call, or its external id, a header's value or a participant."""

    def __init__(self, cluster: Cluster, switchboard: Switchboard) -> None:
        self._cluster, self._switchboard = cluster, switchboard

    async def find(self, reference: str | None = None) -> list[Event]:
        if reference in self._switchboard.calls:
            return [self._switchboard.calls[reference].event]
        found = [event for events in await self._cluster.ask_all(FindCalls(reference)) for event in events]
        # A caller chooses their own Call-ID, and must not be able to stand in for another call with it.
        return [event for event in found if event["call_id"] == reference] or found

    async def view(self, reference: str) -> dict[str, Any]:
        """The `event` and `timeline` of a live call, or of one that ended in the last two minutes."""
        views = [view for views in await self._cluster.ask_all(ViewCalls(reference)) for view in views]
        views = [view for view in views if view["event"]["call_id"] == reference] or views
        live = [view for view in views if view["event"]["type"] != "call.ended"]
        return _only(live or sorted(views, key=lambda view: view["event"]["time"])[-1:], reference)

    async def claim(self, reference: str, speaker: str | None) -> Event | None:
        """None if there is no such call yet: the claim then waits two minutes for it."""
        if calls := [event for event in await self.find(reference) if is_claimable(event, reference)]:
            return await self._control(_only(calls, reference), SetClaim(speaker))
        with contextlib.suppress(NoSuchCall):
            if (await self.view(reference))["event"]["call_id"] == reference:
                raise CallError("the call has ended")
        await self._cluster.ask_all(ExpectClaim(reference, speaker))
        return None

    async def control(self, reference: str, action: Action) -> Event:
        return await self._control(_only(await self.find(reference), reference), action)

    def subscribe(self) -> contextlib.AbstractContextManager[Subscription]:
        return self._cluster.subscribe()

    async def _control(self, call: Event, action: Action) -> Event:
        return await self._cluster.ask(call["node"] or "", Control(call["call_id"], action), CONTROL_SECONDS)


def _only(found: list[T], reference: str) -> T:
    if not found:
        raise NoSuchCall(f"there is no live call {reference[:128]!r}")
    if len(found) > 1:
        raise CallError(f"{len(found)} live calls go by {reference[:128]!r}: use the call's id")
    return found[0]
