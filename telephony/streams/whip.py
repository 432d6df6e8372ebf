"""WebRTC calls set up by WHIP (RFC 9725). HTTP, and the bearer token, are left to the caller."""

import asyncio
import re
import secrets
from dataclasses import dataclass
from typing import Any, cast

import av
from aiortc import MediaStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from aiortc.mediastreams import MediaStreamError

from ..call import Call, Details, TelephonyError
from ..media.codecs import Downsampler
from ..media.sdp import Description
from ..source import Admit, OnCall, Source

MAX_OFFER_BYTES = 65535


class BadOffer(TelephonyError):
    """Answer 400."""


class NoRoom(TelephonyError):
    """Answer 503, with Retry-After."""


@dataclass(frozen=True)
class WhipConfig:
    media_host: str = "127.0.0.1"  # 0.0.0.0: every address but loopback
    advertised_host: str | None = None  # what browsers reach `media_host` at, behind one-to-one NAT
    max_calls: int = 100
    media_timeout_seconds: float = 30


@dataclass(frozen=True)
class Answer:
    id: str  # for the Location header; also the call's external id
    sdp: str


class WhipEndpoint(Source):
    def __init__(self, config: WhipConfig, on_call: OnCall, admit: Admit = lambda: True) -> None:
        super().__init__(on_call, admit, config.max_calls)
        self._config = config
        self._sessions: dict[str, Call] = {}

    async def offer(self, sdp: bytes, *, claim: str | None = None, caller: str | None = None) -> Answer:
        offer = _checked(sdp)
        self._require_room()
        # An empty list, or aiortc asks a public STUN server.
        connection = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        try:
            answer = await self._negotiate(connection, offer)
            self._require_room()
        except BaseException:
            await connection.close()
            raise
        call = Call("webrtc", secrets.token_urlsafe(16), Details(caller=caller, claim=claim))
        self._sessions[call.external_id] = call
        self.begin(call)
        self.spawn(self._run_connection(call, connection))
        return Answer(call.external_id, answer)

    def delete(self, session_id: str) -> bool:
        """False if there is no such session."""
        if call := self._sessions.pop(session_id, None):
            call.end("peer_hangup")
        return call is not None

    def _require_room(self) -> None:
        if not self.has_room():
            raise NoRoom("no room for another call")

    async def _negotiate(self, connection: RTCPeerConnection, offer: str) -> str:
        try:
            await connection.setRemoteDescription(RTCSessionDescription(offer, "offer"))
            transceiver = connection.getTransceivers()[0]
            transceiver.direction = "recvonly"
            if self._config.media_host not in ("0.0.0.0", "::"):
                _gather_only(transceiver.receiver.transport.transport, self._config.media_host)
            await connection.setLocalDescription(await connection.createAnswer())
        except Exception as error:  # aiortc checks SDP with asserts and plain indexing
            raise BadOffer(
                f"the offer is not usable WebRTC audio ({type(error).__name__}: {error})"
            ) from None
        answer = connection.localDescription.sdp
        if "m=audio 0 " in answer:
            raise BadOffer("no codec in common; use Opus, G.722 or G.711")
        if "a=candidate:" not in answer:
            raise TelephonyError(f"cannot listen for WebRTC audio on {self._config.media_host}")
        if host := self._config.advertised_host:
            answer = re.sub(r"(?m)^(a=candidate:(?:\S+ ){4})\S+", lambda match: match[1] + host, answer)
        return answer

    async def _run_connection(self, call: Call, connection: RTCPeerConnection) -> None:
        listener = self.spawn(self._listen(call, connection.getReceivers()[0].track))
        try:
            await call.wait_ended()
        finally:
            listener.cancel()
            self._sessions.pop(call.external_id, None)
            await connection.close()

    async def _listen(self, call: Call, track: MediaStreamTrack) -> None:
        downsampler = Downsampler()
        try:
            while True:
                async with asyncio.timeout(self._config.media_timeout_seconds):
                    frame = await track.recv()
                call.put_audio(downsampler.convert(cast(av.AudioFrame, frame)))
        except TimeoutError:
            call.end("media_timeout")
        except MediaStreamError:
            call.end("peer_hangup")
        finally:
            call.end("peer_error")


def _checked(sdp: bytes) -> str:
    """The offer without its candidates, so that we only answer the browser and never probe an address."""
    if len(sdp) > MAX_OFFER_BYTES:
        raise BadOffer(f"an offer may be {MAX_OFFER_BYTES} bytes at most")
    try:
        media = Description.parse(sdp).media
    except ValueError as error:
        raise BadOffer(str(error)) from None
    if len(media) != 1 or media[0].kind != "audio" or not media[0].sends:
        raise BadOffer("the offer must send one audio track and nothing else")
    lines = [line.strip() for line in sdp.decode(errors="replace").strip().splitlines()]
    return "".join(
        f"{line}\r\n" for line in lines if not line.startswith(("a=candidate", "a=end-of-candidates"))
    )


def _gather_only(ice_transport: Any, host: str) -> None:
    # aiortc has no setting for this: it listens on every interface except loopback.
    ice = ice_transport._connection
    gather = ice.get_component_candidates
    ice.get_component_candidates = lambda component, addresses: gather(component, [host])
