"""A SIP call that we have answered, from its INVITE to its BYE."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

from ..call import Call, Details, SenderChanged
from ..media.offer_answer import MediaSession, NotAcceptable
from ..media.sdp import Description
from ..network import warn_sparingly
from . import identity
from .config import SipConfig
from .dialog import Dialog
from .message import SDP, Message, Refusal
from .session_timer import SessionTimer
from .transport import Flow

ALLOW = ("Allow", "INVITE, ACK, CANCEL, BYE, OPTIONS, UPDATE, INFO, NOTIFY")
SUPPORTED = ("Supported", "timer, siprec")
ACCEPT = ("Accept", "application/sdp, application/rs-metadata+xml, multipart/mixed")
RETRY_AFTER = ("Retry-After", "5")

# A BYE can overtake the last audio.
LINGER_SECONDS = 0.1


class AnsweredCall(Call):
    """Subclasses say which stream is the caller's."""

    def __init__(self, source: str, dialog: Dialog, media: MediaSession, config: SipConfig) -> None:
        super().__init__(source, dialog.call_id, Details())
        self.dialog = dialog
        self.media = media
        self.config = config
        self.confirmed = asyncio.Event()
        self._peer_allows_update = False
        self._timer: SessionTimer | None = None
        self._refreshed_at = self._heard_at = time.monotonic()
        self._ack_due: tuple[int, float] | None = None
        self._answer_due = False
        self._offering = False
        self._peer_left = False
        self._stop: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._finished = asyncio.Event()

    async def hangup(self) -> None:
        self.stop("hangup")
        # A peer that has vanished never answers the BYE; `run` goes on trying.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._finished.wait(), 4 * self.config.t1_seconds)

    def stop(self, reason: str) -> None:
        if not self._stop.done():
            self._stop.set_result(reason)

    def handle(self, request: Message, flow: Flow) -> Message | None:
        if request.method == "ACK":
            return self._acknowledged(request)
        if self._peer_left or (self._stop.done() and request.method in ("INVITE", "UPDATE")):
            raise Refusal(481)
        self.dialog.receive(request, flow)
        if request.method in ("INVITE", "UPDATE"):
            return self._negotiate(request, flow)
        if request.method == "BYE":
            self._peer_left = True
            self.stop("peer_hangup")
        else:
            self._inform(request)
        return request.response(200)

    async def run(self) -> None:
        """Watch over the call until it stops, then clear it down."""
        refresher: asyncio.Task[None] | None = None
        tick = min(1.0, self.config.media_timeout_seconds / 4, 2 * self.config.t1_seconds)
        try:
            while not (await asyncio.wait([self._stop], timeout=tick))[0]:
                self._check_timeouts()
                if self._refresh_is_due() and (not refresher or refresher.done()):
                    refresher = asyncio.create_task(self._refresh())
            if self._peer_left:
                await asyncio.sleep(LINGER_SECONDS)
            self._close_media()
            # RFC 3261 section 15: no BYE until our answer is acknowledged, or has timed out.
            if self._ack_due and not self._peer_left:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.confirmed.wait(), self._ack_due[1] - time.monotonic())
            if not self._peer_left:
                await self.dialog.request("BYE")
        finally:
            if refresher:
                refresher.cancel()
            self._close_media()
            self._finished.set()

    def _take_body(self, parts: Mapping[str, bytes]) -> None:
        """Check, without yet acting on it, whatever comes with the SDP."""

    def _route(self, details: Details) -> None:
        """Point the caller's stream at this call, and take on the new details."""
        raise NotImplementedError

    def _inform(self, request: Message) -> None:
        """An INFO or NOTIFY."""

    def _on_hold(self) -> bool:
        return not any(stream.remote.sends for stream in self.media.streams.values())

    def _set_details(self, details: Details, *, new_sender: bool) -> None:
        if new_sender and self._received:
            self.put(SenderChanged())
        if not (self._ack_due or self.confirmed.is_set()):
            self._details = details  # the first INVITE is not a change
        self.update(**vars(details))

    def _negotiate(self, request: Message, flow: Flow) -> Message:
        parts = request.parts()
        if (self._offering or self._answer_due) and (SDP in parts or request.method == "INVITE"):
            raise Refusal(491)
        timer = SessionTimer.requested(request, self.config.min_session_seconds)
        details = identity.updated(self._details, request, self.config.headers)
        self._take_body(parts)
        sdp = b""
        try:
            if SDP in parts:
                sdp = self.media.answer(Description.parse(parts[SDP]), flow.peer[0])
            elif request.method == "INVITE":
                sdp, self._answer_due = self.media.offer(), True
        except NotAcceptable as error:
            raise Refusal(488, str(error)) from None
        except OSError as error:
            warn_sparingly(f"Refusing a SIP call: {error}")
            raise Refusal(503, "no free RTP port", [RETRY_AFTER]) from None
        self._route(details)
        self._timer, self._refreshed_at = timer, time.monotonic()
        if sdp:
            self._heard_at = self._refreshed_at
        if request.method == "INVITE":
            self._ack_due = request.cseq[0], time.monotonic() + 64 * self.config.t1_seconds
        self._peer_allows_update |= "UPDATE" in request.items("Allow")
        headers = [("Record-Route", route) for route in request.all("Record-Route")]
        headers += [
            self.dialog.contact,
            ALLOW,
            SUPPORTED,
            *(timer.response_headers(request) if timer else []),
        ]
        return request.response(200, headers, sdp, self.dialog.local_tag)

    def _acknowledged(self, ack: Message) -> None:
        if self._ack_due and ack.cseq[0] == self._ack_due[0]:
            # Some peers send no answer when a re-INVITE only refreshes the call; nothing changes then.
            if self._answer_due and (ack.body or not self.confirmed.is_set()):
                self._take_answer(ack)
            self._ack_due, self._answer_due = None, False
            self.confirmed.set()

    def _take_answer(self, message: Message) -> None:
        if self._stop.done():
            return
        try:
            answer = Description.parse(message.parts().get(SDP, b""))
            self.media.take_answer(answer, self.dialog.flow.peer[0])
        except (ValueError, NotAcceptable):
            self.stop("no_media")
        else:
            self._route(self._details)

    def _check_timeouts(self) -> None:
        now = time.monotonic()
        for stream in self.media.streams.values():
            if not stream.heard:
                stream.flush()  # a packet that is still missing is not coming
            if stream.heard:
                self._heard_at, stream.heard = now, False
            if self.can_play and self.confirmed.is_set():
                stream.keep_alive()
        patience = self.config.hold_timeout_seconds if self._on_hold() else self.config.media_timeout_seconds
        if self._ack_due and now > self._ack_due[1]:
            self.stop("no_ack")
        elif now - self._heard_at > patience:
            self.stop("media_timeout")
        elif (
            self._timer and not self._timer.we_refresh and now - self._refreshed_at > self._timer.due_seconds
        ):
            self.stop("session_expired")

    def _refresh_is_due(self) -> bool:
        timer = self._timer
        if not timer or not timer.we_refresh or self._ack_due:
            return False
        return time.monotonic() - self._refreshed_at > timer.due_seconds

    async def _refresh(self) -> None:
        headers = self._timer.refresh_headers() if self._timer else []
        if self._peer_allows_update:
            response = await self.dialog.request("UPDATE", headers)
        else:
            self._offering = True
            response = await self.dialog.request("INVITE", headers, self.media.offer())
            self._offering = False
            if response.status < 300:
                self._take_answer(response)
        if response.status in (408, 481, 503):
            self.stop("session_expired")
        elif response.status != 491:
            self._refreshed_at = time.monotonic()

    def _close_media(self) -> None:
        self.stop("hangup")
        self.media.close()
        self.end(self._stop.result())
