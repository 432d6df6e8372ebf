"""Speakers: enrollment, details, standing, export and erasure."""

import asyncio
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, File, Form, Query, Response, UploadFile
from pydantic import Field

from ...models.errors import CallprintError
from ..speakers.enrolling import Enrolled, enroll_speaker
from ..speakers.roster import Roster
from ..speakers.similar import check_stored
from ..store.export import export_speaker
from ..store.paging import Page
from ..store.recordings import RecordingInfo
from ..store.speakers import MAX_NUMBERS, Speaker, Status
from ..store.voices import WATCHLIST_DAYS, Enrollment
from .access import Admin, Operator, Viewer
from .common import Body, Limit, Live, Offset, Records, Upload, decode
from .gate import UploadRoute

router = APIRouter(prefix="/v1/speakers", tags=["speakers"], route_class=UploadRoute)
T = TypeVar("T")


@dataclass(frozen=True)
class SpeakerDetail(Speaker):
    recordings: list[RecordingInfo]


@dataclass(frozen=True)
class Listed(Speaker):
    warnings: list[str]


class Details(Body):
    name: str | None = Field(None, description="Empty clears it.")
    numbers: list[str] | None = Field(None, max_length=MAX_NUMBERS, description="Replaces them all.")


class WatchlistEntry(Body):
    legal_basis: str = Field(min_length=1)
    days: int = Field(WATCHLIST_DAYS, ge=1, le=3650)


class OptOut(Body):
    numbers: list[str] = Field([], max_length=MAX_NUMBERS, description="Numbers to know their calls by.")


@router.get("")
def list_speakers(
    store: Records,
    _: Viewer,
    q: Annotated[str, Query(max_length=200, description="Part of an id, name or number.")] = "",
    status: Status | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Page[Speaker]:
    return store.speakers.search(q, status=status, limit=limit, offset=offset)


@router.get("/{id}")
def get_speaker(id: str, store: Records, _: Viewer) -> SpeakerDetail:
    return SpeakerDetail(**vars(store.speakers.get(id)), recordings=store.voices.recordings(id))


@router.patch("/{id}")
async def edit_speaker(id: str, details: Details, service: Live, who: Operator) -> Speaker:
    return await _change(service, service.store.speakers.edit, id, actor=who.actor, **details.model_dump())


@router.delete("/{id}", status_code=204)
async def erase_speaker(id: str, service: Live, who: Admin) -> None:
    """Erases the voice, details and calls. An opt-out stays, and a watchlist entry must be ended first."""
    await _change(service, service.store.privacy.erase, id, actor=who.actor)


@router.post("/{id}/enrollments", status_code=201)
async def enroll(
    id: str,
    service: Live,
    who: Operator,
    audio: Annotated[list[UploadFile], File(max_length=20)],
    consent: Annotated[str | None, Form(description="What the speaker agreed to, and how.")] = None,
    legal_basis: Annotated[str | None, Form(description="Instead of consent: watchlist the voice.")] = None,
    transcript: Annotated[str | None, Form(description="The words of a single file.")] = None,
    channel: Annotated[int | None, Form(ge=1)] = None,
    name: Annotated[str | None, Form()] = None,
    number: Annotated[list[str] | None, Form(max_length=MAX_NUMBERS)] = None,
    replace: Annotated[bool, Form(description="Erase the present voice.")] = False,
    collect: Annotated[bool, Form(description="Keep speech that is still too little to enroll.")] = False,
    learn: Annotated[bool, Form(description="Whether the consent covers learning from calls.")] = True,
) -> Enrolled:
    """Enrolls a voice, or adds speech to it. `replace` and `legal_basis` take an admin."""
    if replace or legal_basis:
        who.require("admin", "replacing a voice" if replace else "the watchlist")
    if transcript and len(audio) > 1:
        raise CallprintError("a transcript goes with a single audio file")
    numbers = [each for each in number or () if each]
    request = Enrollment(
        id, (), who.actor, consent, legal_basis, name=name, numbers=numbers, replace=replace, learn=learn
    )
    uploads = [await Upload.of(file) for file in audio]
    result = await service.jobs.run(_enroll, request, uploads, channel, transcript, collect)
    await service.speakers.refresh()
    return result


def _enroll(
    roster: Roster,
    request: Enrollment,
    uploads: list[Upload],
    channel: int | None,
    words: str | None,
    collect: bool,
) -> Enrolled:
    recordings = [replace(recording, transcript=words) for recording in decode(uploads, channel)]
    request = replace(request, recordings=recordings)
    return enroll_speaker(roster, request, collect=collect)


@router.delete("/{id}/recordings/{recording}", status_code=204)
async def remove_recording(id: str, recording: str, service: Live, who: Admin) -> None:
    """The voiceprint is rebuilt from the rest. For admins, as removing them all would allow a new voice."""
    await _change(service, service.store.voices.remove, id, recording, actor=who.actor)


@router.put("/{id}/lock")
async def lock(id: str, service: Live, who: Operator) -> Speaker:
    return await _change(service, service.store.speakers.lock, id, True, actor=who.actor)


@router.delete("/{id}/lock")
async def unlock(id: str, service: Live, who: Admin) -> Speaker:
    return await _change(service, service.store.speakers.lock, id, False, actor=who.actor)


@router.put("/{id}/learning")
async def allow_learning(id: str, service: Live, who: Admin) -> Speaker:
    """Records that the speaker's consent covers learning from their calls."""
    return await _change(service, service.store.learning.allow, id, True, actor=who.actor)


@router.delete("/{id}/learning")
async def stop_learning(id: str, service: Live, who: Operator) -> Speaker:
    """Also erases the speech that was learned, or is waiting to be."""
    return await _change(service, service.store.learning.allow, id, False, actor=who.actor)


@router.put("/{id}/watchlist")
async def watch(id: str, entry: WatchlistEntry, service: Live, who: Admin) -> Listed:
    """`warnings` names the accounts that sound like this voice."""
    listed = await _change(
        service, service.store.watchlist.watch, id, entry.legal_basis, entry.days, actor=who.actor
    )
    try:
        warnings = await service.jobs.run(check_stored, id, who.actor)
    except CallprintError as error:  # the entry is made, whatever becomes of the comparison
        warnings = [f"the voice was not compared with the accounts: {error}"]
    return Listed(**vars(listed), warnings=warnings)


@router.delete("/{id}/watchlist", status_code=204)
async def unwatch(id: str, service: Live, who: Admin) -> None:
    """Also erases the speech held without consent, and the speaker if there is no other."""
    await _change(service, service.store.watchlist.unwatch, id, actor=who.actor)


@router.put("/{id}/opt-out")
async def opt_out(id: str, service: Live, who: Operator, body: OptOut | None = None) -> Speaker:
    """Erases the voice, stops scoring and refuses enrollment. The id may be new."""
    numbers = body.numbers if body else ()
    return await _change(service, service.store.privacy.opt_out, id, actor=who.actor, numbers=numbers)


@router.delete("/{id}/opt-out")
async def opt_in(id: str, service: Live, who: Admin) -> Speaker:
    return await _change(service, service.store.privacy.opt_in, id, actor=who.actor)


@router.get("/{id}/export", response_class=Response, responses={200: {"content": {"application/zip": {}}}})
def export(id: str, store: Records, who: Admin) -> Response:
    """All that is held about the speaker, their speech included."""
    archive = io.BytesIO()
    export_speaker(store, id, archive, actor=who.actor)
    headers = {"Content-Disposition": 'attachment; filename="speaker.zip"'}
    return Response(archive.getvalue(), media_type="application/zip", headers=headers)


async def _change(service: Live, change: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Answers only once this node's calls have seen the change."""
    result = await asyncio.to_thread(change, *args, **kwargs)
    await service.speakers.refresh()
    return result
