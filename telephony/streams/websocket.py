"""One server for every vendor. The credential in the handshake says which one is calling."""

import asyncio
import hmac
import logging
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import parse_qsl

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response

from ..call import Call, Dtmf, Samples, TelephonyError
from ..network import Address, listening, warn_sparingly
from ..source import Admit, OnCall, Source
from ..tls import Tls
from .decoder import Decoder, Start, Stop
from .freeswitch import FreeSwitchDecoder
from .twilio import TwilioDecoder, signatures

MAX_MESSAGE_BYTES = 1 << 17

# The library's own logger writes a traceback for every port scan, and at debug level, credentials.
_quiet = logging.getLogger(f"{__name__}.library")
_quiet.setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class WebSocketConfig:
    listen: Address = ("127.0.0.1", 8765)
    tls: Tls | None = None
    twilio_auth_token: str | None = field(default=None, repr=False)
    twilio_url: str | None = None  # the public wss:// URL, as the TwiML spells it
    freeswitch_token: str | None = field(default=None, repr=False)
    headers: tuple[str, ...] = ()  # parameters copied to Call.headers
    max_calls: int = 1000
    max_half_open: int = 250  # authenticated, with no call started yet
    start_timeout_seconds: float = 10


class WebSocketServer(Source):
    def __init__(self, config: WebSocketConfig, on_call: OnCall, admit: Admit = lambda: True) -> None:
        super().__init__(on_call, admit, config.max_calls)
        if bool(config.twilio_auth_token) != bool(config.twilio_url):
            raise TelephonyError(
                "Twilio streams need both the account's auth token and the stream's public URL"
            )
        if not (config.twilio_auth_token or config.freeswitch_token):
            raise TelephonyError("the WebSocket source needs a Twilio auth token or a FreeSWITCH token")
        self._config = config
        self._signatures = (
            signatures(config.twilio_auth_token, config.twilio_url or "") if config.twilio_auth_token else []
        )
        self._bearers = [f"Bearer {config.freeswitch_token}"] if config.freeswitch_token else []
        self._half_open = 0
        self._server: Server | None = None

    async def start(self) -> None:
        with listening("WebSocket streams", self._config.listen):
            self._server = await serve(
                self._serve,
                *self._config.listen,
                ssl=self._config.tls and self._config.tls.context(),
                process_request=self._screen,
                compression=None,
                max_size=MAX_MESSAGE_BYTES,
                open_timeout=self._config.start_timeout_seconds,
                close_timeout=2,
                server_header=None,
                logger=_quiet,
            )
        self.address: Address = next(iter(self._server.sockets)).getsockname()[:2]

    async def close(self) -> None:
        await super().close()
        if self._server:
            self._server.close()
            await self._server.wait_closed()

    def _decoder(self, request: Request) -> Decoder | None:
        def shows(header: str, secrets: list[str]) -> bool:
            shown = [value.encode(errors="replace") for value in request.headers.get_all(header)]
            return len(shown) == 1 and any(
                hmac.compare_digest(shown[0], secret.encode()) for secret in secrets
            )

        if shows("X-Twilio-Signature", self._signatures):
            return TwilioDecoder()
        if shows("Authorization", self._bearers):
            # Nothing on the wire states the rate, and a wrong guess would make every voice a stranger's.
            rate = dict(parse_qsl(request.path.partition("?")[2])).get("rate", "8000")
            if rate not in ("8000", "16000"):
                raise ValueError("rate must be 8000 or 16000")
            return FreeSwitchDecoder(int(rate))
        return None

    def _screen(self, connection: ServerConnection, request: Request) -> Response | None:
        try:
            decoder = self._decoder(request)
        except ValueError as error:
            return connection.respond(HTTPStatus.BAD_REQUEST, f"{error}\n")
        if not decoder:
            warn_sparingly(
                f"Refusing a stream from {connection.remote_address[0]}: no valid signature or token"
            )
            return connection.respond(HTTPStatus.FORBIDDEN, "A valid signature or token is needed.\n")
        if self._half_open >= self._config.max_half_open or not self.has_room():
            return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, "No room for another call.\n")
        return None

    async def _serve(self, connection: ServerConnection) -> None:
        decoder = connection.request and self._decoder(connection.request)
        if not decoder:
            return
        call: Call | None = None
        self._half_open += 1
        try:
            async with asyncio.timeout(self._config.start_timeout_seconds) as deadline:
                async for message in connection:
                    for event in decoder.decode(message):
                        if isinstance(event, Stop):
                            return
                        if call:
                            _deliver(event, call)
                        elif not isinstance(event, Start):
                            raise ValueError("audio before the start of the call")
                        elif not self.has_room():
                            return await connection.close(CloseCode.TRY_AGAIN_LATER)
                        else:
                            call = Call(
                                decoder.source, event.external_id, event.details(self._config.headers)
                            )
                            self._half_open -= 1
                            deadline.reschedule(None)
                            self.begin(call)
                            self.spawn(_close_after(call, connection))
        except (ValueError, TimeoutError) as error:
            why = str(error) or "the call did not start in time"
            warn_sparingly(f"Closing a {decoder.source} stream: {why}")
            await connection.close(CloseCode.POLICY_VIOLATION, why[:100])
        except ConnectionClosed:
            pass
        finally:
            if call:
                call.end("peer_hangup" if connection.close_code in (None, 1000, 1001, 1005) else "peer_error")
            else:
                self._half_open -= 1


def _deliver(event: Start | Dtmf | Samples, call: Call) -> None:
    if isinstance(event, Start):
        raise ValueError("a second start")
    if isinstance(event, Dtmf):
        call.put(event)
    else:
        call.put_audio(event)


async def _close_after(call: Call, connection: ServerConnection) -> None:
    await call.wait_ended()
    await connection.close()
