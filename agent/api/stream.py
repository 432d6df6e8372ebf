"""Every node's events, as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import BaseModel, Field
from sse_starlette import EventSourceResponse, ServerSentEvent

from ..events import Decision, Event, EventType, encode, event_schema
from ..store.errors import UnavailableError
from .access import Viewer
from .common import Live

router = APIRouter(prefix="/v1/events", tags=["events"])

HEARTBEAT_SECONDS = 10.0
_NEWLINE = "\n"  # the library's default is CRLF, which a reader that splits at LF would keep half of


class EventFilter(BaseModel):
    """Each may be repeated. An event must fit one value of every filter given."""

    call: list[str] = Field([], description="Our call id, or the external one.")
    speaker: list[str] = Field([], description="The claim or the match.")
    type: list[EventType] = []
    decision: list[Decision] = []
    alert: list[str] = []
    source: list[str] = []

    def passes(self, event: Event, following: set[str]) -> bool:
        """Also passes the event with which a call stops fitting, as it withdraws what the reader was told.

        `following` holds the calls that the reader takes to fit, and is kept up to date.
        """
        call, fits = event["call_id"], self._fits(event)
        passes = (not self.type or event["type"] in self.type) if fits else call in following
        if not fits or event["type"] == "call.ended":
            following.discard(call)
        elif passes:
            following.add(call)
        return passes

    def _fits(self, event: Event) -> bool:
        pairs = (
            (self.call, (event["call_id"], event["external_id"])),
            (self.speaker, (event["claim"], event["match"])),
            (self.decision, (event["decision"],)),
            (self.alert, event["alerts"]),
            (self.source, (event["source"],)),
        )
        return all(not wanted or any(value in wanted for value in values) for wanted, values in pairs)


@router.get("", response_class=EventSourceResponse)
async def stream_events(
    request: Request, service: Live, _: Viewer, which: Annotated[EventFilter, Query()]
) -> EventSourceResponse:
    """Starts with the present state of each live call. Ends if the reader falls behind: connect again."""

    async def messages() -> AsyncIterator[dict[str, Any]]:
        with service.calls.subscribe() as events:
            revoked = asyncio.create_task(_until_revoked(request))
            revoked.add_done_callback(lambda _: events.end())
            try:
                yield {"retry": 1000}
                following: set[str] = set()
                seen = {}
                for event in await service.calls.find():
                    seen[event["call_id"]] = event["seq"]
                    if which.passes(event, following):
                        yield {"data": encode(event)}
                async for event in events:
                    if revoked.done():  # a slow reader does not get its backlog either
                        return
                    if event["seq"] > seen.get(event["call_id"], -1) and which.passes(event, following):
                        yield {"data": encode(event)}
            finally:
                revoked.cancel()

    heartbeat = ServerSentEvent(comment="alive", sep=_NEWLINE)
    return EventSourceResponse(
        messages(), ping=HEARTBEAT_SECONDS, ping_message_factory=lambda: heartbeat, sep=_NEWLINE
    )


@router.get("/schema")
def get_event_schema(_: Viewer) -> dict[str, Any]:
    """The JSON Schema of an event."""
    return event_schema()


async def _until_revoked(request: Request) -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        try:
            await asyncio.to_thread(request.app.state.authenticator.identify, request)
        except HTTPException:
            return
        except UnavailableError:
            pass
