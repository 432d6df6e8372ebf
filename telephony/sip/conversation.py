"""An ordinary SIP call: the caller is talking to us, so we can speak and pass the call on (RFC 3515)."""

import asyncio
import re
from urllib.parse import quote

from ..call import Details, Dtmf, Samples, TelephonyError
from ..media.offer_answer import MediaSession
from ..network import host_port
from .answered import AnsweredCall
from .config import SipConfig
from .dialog import Dialog
from .fields import Uri, name_address, split_parameters
from .message import Message, Refusal


def transfer_uri(target: str, peer: Uri) -> str:
    """`target` is a URI, or a number or extension at the peer."""
    if re.fullmatch(r"[\w+*#.-]+", target, re.ASCII) and peer.host:
        location = host_port(peer.host, peer.port or 0).removesuffix(":0")
        return f"sip:{quote(target, safe='+*')}@{location}"
    try:
        Uri.parse(target)
    except ValueError:
        raise TelephonyError(f"cannot transfer to {target!r}: give a number, or a sip: or tel: URI") from None
    return target


class Conversation(AnsweredCall):
    can_play = True
    can_transfer = True

    def __init__(self, dialog: Dialog, media: MediaSession, config: SipConfig) -> None:
        super().__init__("sip", dialog, media, config)
        self._was_two_way = False
        self._outcome: asyncio.Future[str] | None = None
        self._refer_cseq = 0

    async def transfer(self, target: str) -> None:
        next_hop = name_address(self.dialog.routes[0])[0] if self.dialog.routes else self.dialog.target
        uri = transfer_uri(target, Uri.parse(next_hop))
        if self._outcome:
            raise TelephonyError("the call is already being transferred")
        outcome = self._outcome = asyncio.get_running_loop().create_future()
        referral = asyncio.create_task(self._refer(uri))
        try:
            timeout = self.config.transfer_timeout_seconds
            await asyncio.wait([outcome, self._stop], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            referral.cancel()
            self._outcome = None
        if not outcome.done():
            why = "the call ended" if self._stop.done() else "no outcome was reported in time"
            raise TelephonyError(f"transfer to {uri} failed: {why}")
        if not outcome.result().startswith("2"):
            raise TelephonyError(f"transfer to {uri} failed: {outcome.result()}")
        await self.hangup()

    async def _refer(self, uri: str) -> None:
        await self.confirmed.wait()
        if self._stop.done():
            return
        self._refer_cseq = self.dialog.local_cseq + 1
        referrer = name_address(self.dialog.local)[0]
        response = await self.dialog.request(
            "REFER", [("Refer-To", f"<{uri}>"), ("Referred-By", f"<{referrer}>")]
        )
        if response.status >= 300:
            self._settle(f"{response.status} {response.reason}")

    def _settle(self, outcome: str) -> None:
        if self._outcome and not self._outcome.done():
            self._outcome.set_result(outcome)
            if outcome.startswith("2"):
                self.stop("transferred")

    async def _play(self, samples: Samples) -> None:
        confirmed = asyncio.create_task(self.confirmed.wait())
        try:
            await asyncio.wait([confirmed, self._stop], return_when=asyncio.FIRST_COMPLETED)
        finally:
            confirmed.cancel()
        for stream in list(self.media.streams.values()):
            await stream.play(samples)

    def _catch_up(self) -> None:
        for stream in self.media.streams.values():
            stream.flush()

    def _on_hold(self) -> bool:
        # Once a call has been two-way, audio that only comes towards us is the PBX's hold music.
        one_way = not any(stream.remote.receives for stream in self.media.streams.values())
        return super()._on_hold() or (self._was_two_way and one_way)

    def _route(self, details: Details) -> None:
        new_sender = details.caller != self.caller
        for stream in self.media.streams.values():
            self._was_two_way |= stream.remote.sends and stream.remote.receives
            if new_sender:
                stream.flush()
            stream.deliver_to(None if self._on_hold() else self)
        self._set_details(details, new_sender=new_sender)

    def _inform(self, request: Message) -> None:
        if request.method == "INFO":
            body = request.parts().get("application/dtmf-relay", b"").upper()
            if match := re.search(rb"SIGNAL *= *(1[01]|[0-9*#A-D])", body):
                self.put(Dtmf({"10": "*", "11": "#"}.get(digit := match[1].decode(), digit)))
            return
        event, options = split_parameters(request.get("Event"))
        if event != "refer" or not self._refer_cseq:
            raise Refusal(481)
        if options.get("id", str(self._refer_cseq)) != str(self._refer_cseq):
            return
        if match := re.match(rb"\s*SIP/2\.0 ([2-6]\d\d[ -~]{0,80})", request.body):
            self._settle(match[1].decode())
        elif split_parameters(request.get("Subscription-State"))[0] == "terminated":
            self._settle("the PBX stopped reporting on it")
