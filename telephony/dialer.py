"""Places a SIP call and says something."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

from .call import Samples, TelephonyError
from .media.offer_answer import MediaSession, NotAcceptable
from .media.sdp import Description
from .media.stream import Ports
from .network import Networks, local_host_towards, resolve
from .sip.config import SipConfig
from .sip.dialog import Dialog
from .sip.endpoint import Endpoint
from .sip.fields import Uri
from .sip.identity import CLAIM_HEADER
from .sip.message import SDP, Message, Refusal, token
from .sip.transport import Flow


async def place_call(
    uri: str,
    samples: Samples,
    *,
    claim: str | None = None,
    caller: str | None = None,
    speed: float = 1.0,
    codecs: Sequence[str] = ("L16", "PCMU", "PCMA"),
    answer_timeout_seconds: float = 10,
) -> str:
    """Send `samples` at `speed` times real time, hang up, and return the Call-ID.

    Callprint picks L16, so it hears exactly these samples. Add `;transport=tcp` to the URI for TCP.
    """
    target, kind = _parse(uri)
    if claim and not claim.isprintable():
        raise TelephonyError(f"the claim {claim!r} holds control characters")
    hung_up = asyncio.Event()

    def handle(request: Message, _: Flow) -> Message:
        if request.get("Call-ID") != call_id:
            raise Refusal(481)
        if request.method == "BYE":
            hung_up.set()
        elif request.method != "OPTIONS":
            raise Refusal(405, headers=[("Allow", "ACK, BYE, OPTIONS")])
        return request.response(200)

    call_id = token() + token()
    endpoint = media = None
    try:
        port = target.port or (5061 if kind == "TLS" else 5060)
        peer = (await resolve(target.host))[0]
        host = local_host_towards(peer)
        endpoint = Endpoint(handle, Networks([peer]))
        await endpoint.transports.listen((host, 0))
        flow = await endpoint.transports.open(kind, (peer, port), target.host)
        media = MediaSession(
            Ports(host, *SipConfig.rtp_ports),
            Networks(["0.0.0.0/0", "::/0"]),
            host,
            require_srtp=kind == "TLS",
        )
        me = (
            f"{quote(caller, safe='+')}@{endpoint.location(flow)}"
            if caller
            else "anonymous@anonymous.invalid"
        )
        dialog = Dialog(endpoint, flow, call_id, f"<sip:{me}>;tag={token()}", f"<{uri}>", uri)
        async with asyncio.timeout(answer_timeout_seconds):
            response = await dialog.request(
                "INVITE", [(CLAIM_HEADER, claim)] if claim else [], media.offer(codecs)
            )
        if response.status >= 300:
            why = "".join(f" ({text})" for text in re.findall('"(.*)"', response.get("Warning")))
            raise TelephonyError(f"{uri} refused the call: {response.status} {response.reason}{why}")
        try:
            media.take_answer(Description.parse(response.parts().get(SDP, b"")), peer)
            await _speak(media, samples, speed, hung_up)
        finally:
            if not hung_up.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(dialog.request("BYE"), answer_timeout_seconds)
    except TimeoutError:
        raise TelephonyError(
            f"no answer from {uri}: is it listening, and does it allow this address?"
        ) from None
    except (OSError, ValueError, NotAcceptable) as error:
        raise TelephonyError(f"cannot call {uri}: {error}") from None
    finally:
        for opened in filter(None, (media, endpoint)):
            opened.close()
    return call_id


def _parse(uri: str) -> tuple[Uri, str]:
    with suppress(ValueError):
        target = Uri.parse(uri)
        kind = "TLS" if target.scheme == "sips" else target.parameters.get("transport", "udp").upper()
        if target.host and kind in ("UDP", "TCP", "TLS"):
            return target, kind
    raise TelephonyError(f"{uri!r} is not a SIP address; write it like sip:127.0.0.1:5060")


async def _speak(media: MediaSession, samples: Samples, speed: float, hung_up: asyncio.Event) -> None:
    tasks = [asyncio.create_task(media.streams[0].play(samples, speed)), asyncio.create_task(hung_up.wait())]
    try:
        for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
