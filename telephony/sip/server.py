"""Answers SIP and SIPREC calls."""

from ..media.offer_answer import MediaSession
from ..media.stream import Ports
from ..network import Address, Networks, listening
from ..source import Admit, OnCall, Source
from .answered import ACCEPT, ALLOW, RETRY_AFTER, SUPPORTED, AnsweredCall
from .config import SipConfig
from .conversation import Conversation
from .dialog import Dialog
from .endpoint import Endpoint
from .fields import name_address
from .message import SDP, Message, Refusal
from .siprec import METADATA_TYPES, CallerRule, Recording
from .transport import Flow


class SipServer(Source):
    def __init__(self, config: SipConfig, on_call: OnCall, admit: Admit = lambda: True) -> None:
        super().__init__(on_call, admit, config.max_calls)
        CallerRule(config.siprec_caller)
        self._config = config
        networks = Networks(config.allowed_networks)
        self._media_networks = networks if config.media_networks is None else Networks(config.media_networks)
        self._endpoint = Endpoint(
            self._handle, networks, config.t1_seconds, config.max_connections, config.advertised_host
        )
        self._dialogs: dict[tuple[str, str], AnsweredCall] = {}  # by Call-ID and the peer's tag

    @property
    def address(self) -> Address:
        return self._endpoint.transports.host, self._endpoint.transports.ports["UDP"]

    async def start(self) -> None:
        config, transports = self._config, self._endpoint.transports
        try:
            with listening("SIP", config.listen):
                await transports.listen(config.listen)
            self._ports = Ports(transports.host, *config.rtp_ports)
            if config.tls:
                with listening("SIP over TLS", (transports.host, config.tls_port)):
                    await transports.listen_for_streams("TLS", config.tls_port, config.tls.context())
        except BaseException:
            transports.close()
            raise

    async def close(self) -> None:
        await super().close()
        self._endpoint.close()

    def _handle(self, request: Message, flow: Flow) -> Message | None:
        key = request.get("Call-ID"), request.tag("From")
        call, tag = self._dialogs.get(key), request.tag("To")
        if request.method != "ACK":
            _check(request)
        if call and tag == call.dialog.local_tag:
            return call.handle(request, flow)
        if tag or request.method not in ("INVITE", "OPTIONS"):
            raise Refusal(481)
        if call and request.method == "INVITE":
            raise Refusal(482)  # the same INVITE, forked to us by a second path
        # OPTIONS gets the answer that an INVITE would, so that a proxy can steer round a full node.
        half_open = sum(not call.confirmed.is_set() for call in self._dialogs.values())
        if half_open >= self._config.max_half_open or not self.has_room():
            raise Refusal(503, headers=[RETRY_AFTER])
        if request.method == "OPTIONS":
            return request.response(200, [ALLOW, SUPPORTED, ACCEPT])
        return self._answer(key, request, flow)

    def _answer(self, key: tuple[str, str], invite: Message, flow: Flow) -> Message | None:
        parts = invite.parts()
        has_metadata = any(kind in parts for kind in METADATA_TYPES)
        if parts and SDP not in parts and not has_metadata:
            raise Refusal(415, headers=[ACCEPT])
        # Any one sign will do: taken for an ordinary call, a recording might have its agent scored.
        recording = (
            has_metadata
            or "siprec" in map(str.lower, invite.items("Require"))
            or "+sip.src" in name_address(invite.get("Contact"))[1]
        )
        dialog = Dialog.answering(self._endpoint, invite, flow)
        media = MediaSession(
            self._ports,
            self._media_networks,
            self._endpoint.host(flow),
            require_srtp=self._config.require_srtp,
            recording=recording,
        )
        call = (Recording if recording else Conversation)(dialog, media, self._config)
        try:
            response = call.handle(invite, flow)
        except Exception:
            media.close()
            raise
        self._dialogs[key] = call
        self.spawn(call.run()).add_done_callback(lambda _: self._dialogs.pop(key))
        self.begin(call)
        return response


def _check(request: Message) -> None:
    if request.method not in ALLOW[1].split(", "):
        raise Refusal(405, headers=[ALLOW])
    if request.uri.partition(":")[0].lower() not in ("sip", "sips", "tel"):
        raise Refusal(416)
    if unknown := [name for name in request.items("Require") if name.lower() not in SUPPORTED[1].split(", ")]:
        raise Refusal(420, headers=[("Unsupported", ", ".join(unknown))])
