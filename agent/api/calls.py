"""Calls in progress on any node: their state, claim and controls. Also files verified as calls."""

import asyncio
import contextlib
import logging
from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, Depends, File, Form, Query, Response, UploadFile
from pydantic import Field, field_validator

from ..bus import requests
from ..bus.cluster import NoSuchCall
from ..calls.stream import Stream
from ..events import Event
from ..speakers.roster import Roster
from ..store.calls import TIMELINE_FIELDS
from ..store.errors import NotFoundError, UnavailableError
from ..store.paging import Page
from ..store.speakers import clean_id
from .access import Operator, Viewer
from .common import Body, Limit, Live, Offset, Upload, decode
from .gate import UploadRoute
from .history import Call

logger = logging.getLogger(__name__)
router = APIRouter(prefix="/v1", tags=["calls"], route_class=UploadRoute)

# A SIP Call-ID may hold a slash.
CALL = "/calls/{id:path}"


class Claim(Body):
    speaker: str | None


class Transfer(Body):
    target: str = Field(min_length=1, description="A SIP URI or a number.")


class Challenge(Body):
    speak: bool = Field(False, description="Say the digits to the caller, as well as showing them.")


class Alert(Body):
    reason: str | None = Field(None, max_length=200, description="One line, which operators are shown.")

    @field_validator("reason")
    @classmethod
    def _one_line(cls, reason: str | None) -> str | None:
        if reason and not reason.isprintable():
            raise ValueError("must be one line of printable text")
        return (reason or "").strip() or None


class CallEnrollment(Body):
    speaker: str
    consent: str = Field(min_length=1, description="What the caller agreed to, and how.")
    learn: bool = Field(True, description="Whether that covers learning from their calls.")


@router.get("/calls")
async def list_calls(
    service: Live,
    _: Viewer,
    q: Annotated[
        str | None, Query(max_length=500, description="A call id, header value or participant.")
    ] = None,
    limit: Limit = 1000,
    offset: Offset = 0,
) -> Page[Event]:
    calls = sorted(await service.calls.find(q or None), key=lambda event: event["call_id"])
    return Page(calls[offset : offset + limit], len(calls))


@router.get(CALL, response_model=None, responses={200: {"model": Call}})
async def get_call(id: str, service: Live, _: Viewer) -> dict[str, Any]:
    """The latest state of a live or ended call, with its timeline."""
    try:
        live = await service.calls.view(id)
    except NoSuchCall:
        return await asyncio.to_thread(service.store.calls.get, id)
    if live["event"]["type"] == "call.ended":
        with contextlib.suppress(NotFoundError, UnavailableError):  # only the history has its mark
            return await asyncio.to_thread(service.store.calls.get, live["event"]["call_id"])
    return live["event"] | {"timeline": live["timeline"]}


class Controls:
    """Acts on the call named in the path. The audit entry comes after the answer, which needs no database."""

    def __init__(self, id: str, service: Live, who: Operator, afterwards: BackgroundTasks) -> None:
        self.call = id
        self.service = service
        self.actor = who.actor
        self._afterwards = afterwards

    async def do(self, action: requests.Action) -> Event:
        event = await self.service.calls.control(self.call, action)
        speaker = action.speaker if isinstance(action, requests.Enroll) else event["claim"]
        self.audit(f"call_{requests.name_of(action)}", speaker, event["call_id"])
        return event

    def audit(self, action: str, speaker: str | None, call: str | None) -> None:
        """Takes only our own id for the call: what else it goes by may be a phone number."""

        def write() -> None:
            try:
                self.service.store.audit.add(self.actor, action, speaker, call_id=call)
            except UnavailableError as error:
                logger.error("%s by %s is missing from the audit log: %s", action, self.actor, error)

        self._afterwards.add_task(write)


OnCall = Annotated[Controls, Depends()]


@router.put(f"{CALL}/claim", responses={202: {"description": "No such call yet: the claim waits for it."}})
async def set_claim(claim: Claim, on: OnCall, response: Response) -> Event | None:
    event = await on.service.calls.claim(on.call, None if claim.speaker is None else clean_id(claim.speaker))
    on.audit("call_claim", claim.speaker, event["call_id"] if event else None)
    response.status_code = 200 if event else 202
    return event


@router.post(f"{CALL}/pause")
async def pause(on: OnCall) -> Event:
    """Stops listening, as for card entry."""
    return await on.do(requests.Pause())


@router.post(f"{CALL}/resume")
async def resume(on: OnCall) -> Event:
    return await on.do(requests.Resume())


@router.post(f"{CALL}/hangup")
async def hang_up(on: OnCall) -> Event:
    return await on.do(requests.HangUp())


@router.post(f"{CALL}/transfer")
async def transfer(body: Transfer, on: OnCall) -> Event:
    return await on.do(requests.Transfer(body.target))


@router.post(f"{CALL}/challenge")
async def challenge(on: OnCall, body: Challenge | None = None) -> Event:
    """Demands random digits in the claimed voice. They come back in `challenge`."""
    return await on.do(requests.Challenge(bool(body and body.speak)))


@router.post(f"{CALL}/alert")
async def raise_alert(on: OnCall, body: Alert | None = None) -> Event:
    """Raises the `detector` alert, for the site's own detector. The call gets no accept from then on."""
    return await on.do(requests.RaiseAlert(body.reason if body else None))


@router.post(f"{CALL}/enrollment")
async def enroll_caller(body: CallEnrollment, on: OnCall) -> Event:
    """Vouches for the caller and records their consent. Events then show the progress in `enrollment`."""
    return await on.do(requests.Enroll(clean_id(body.speaker), body.consent, on.actor, body.learn))


@router.post("/verify", response_model=None, responses={200: {"model": Call}})
async def verify(
    service: Live,
    who: Operator,
    audio: Annotated[UploadFile, File()],
    claim: Annotated[str | None, Form()] = None,
    channel: Annotated[int | None, Form(ge=1)] = None,
) -> dict[str, Any]:
    """Treats the file as one call, and gives its last event with its timeline."""
    claim = clean_id(claim) if claim else None
    events = await service.jobs.run(_verify, await Upload.of(audio), channel, claim, who.actor)
    return {**events[-1], "timeline": [{name: event[name] for name in TIMELINE_FIELDS} for event in events]}


def _verify(
    roster: Roster, upload: Upload, channel: int | None, claim: str | None, actor: str
) -> list[Event]:
    [recording] = decode([upload], channel)
    return list(Stream(roster, claim, "file", recording.name, actor).events([recording.samples]))
