"""WebRTC calls, set up by WHIP (RFC 9725)."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from ...telephony.call import TelephonyError
from ...telephony.streams.whip import BadOffer
from ..bus.requests import HangUp
from ..store.speakers import clean_id
from .access import Operator
from .common import Live

router = APIRouter(prefix="/v1/whip", tags=["calls"])

_SDP = "application/sdp"
_SDP_CONTENT = {"content": {_SDP: {"schema": {"type": "string"}}}}


@router.post(
    "",
    status_code=201,
    response_class=Response,
    responses={201: _SDP_CONTENT},
    openapi_extra={"requestBody": {"required": True, **_SDP_CONTENT}},
)
async def offer(
    request: Request,
    service: Live,
    _: Operator,
    claim: str | None = None,
    caller: Annotated[str | None, Query(max_length=200)] = None,
) -> Response:
    """Starts a call. The last part of `Location` is its external id."""
    if request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != _SDP:
        raise HTTPException(415, f"send the offer as {_SDP}")
    try:
        answer = await service.whip.offer(
            await request.body(), claim=clean_id(claim) if claim else None, caller=caller
        )
    except TelephonyError as error:
        raise HTTPException(400 if isinstance(error, BadOffer) else 503, str(error)) from None
    return Response(answer.sdp, 201, {"Location": f"{request.url.path}/{answer.id}"}, _SDP)


@router.delete("/{id}", response_class=Response)
async def end_session(id: str, service: Live, _: Operator) -> None:
    """Ends the call, on whichever node it is."""
    if not service.whip.delete(id):
        if [call["source"] for call in await service.calls.find(id)] != ["webrtc"]:
            raise HTTPException(404, "there is no such WebRTC call")
        await service.calls.control(id, HangUp())
