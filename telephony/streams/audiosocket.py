"""Asterisk's AudioSocket: frames of a type byte, a 16-bit length and a payload, over TCP."""

import asyncio
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast
from uuid import UUID

import numpy as np

from ..call import DTMF_DIGITS, RATE, Call, Details, Dtmf, Samples
from ..media.codecs import PcmStream
from ..media.pacing import FRAME_SAMPLES, paced
from ..network import LOOPBACK, Address, Networks, listening
from ..source import Admit, OnCall, Source

HEADER = struct.Struct("!BH")
HANGUP, IDENTIFY, DTMF, AUDIO, ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF
AUDIO_RATES = dict(enumerate((8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000), AUDIO))

MAX_UNSENT_BYTES = 1 << 16


@dataclass(frozen=True)
class AudioSocketConfig:
    listen: Address = ("127.0.0.1", 9092)
    allowed_networks: tuple[str, ...] = LOOPBACK  # the protocol has no authentication
    max_calls: int = 1000
    max_half_open: int = 250  # connected, with no UUID yet
    start_timeout_seconds: float = 10
    media_timeout_seconds: float = 60


def frame(kind: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload


class Framer:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        self._buffer += data
        while len(self._buffer) >= HEADER.size:
            kind, length = HEADER.unpack_from(self._buffer)
            end = HEADER.size + length
            if len(self._buffer) < end:
                return
            payload = bytes(self._buffer[HEADER.size : end])
            del self._buffer[:end]
            yield kind, payload


class AudioSocketCall(Call):
    """Hanging up closes the socket, and the dialplan goes on."""

    can_play = True

    def __init__(self, uuid: UUID, wire: asyncio.Transport) -> None:
        super().__init__("audiosocket", str(uuid), Details())
        self._wire = wire
        self._pcm = PcmStream(RATE)

    def receive(self, kind: int, payload: bytes) -> None:
        if rate := AUDIO_RATES.get(kind):
            if rate != self._pcm.rate:
                self._pcm = PcmStream(rate)
            self.put_audio(self._pcm.decode(payload))
        elif kind == DTMF and (digit := payload.decode(errors="replace")) in DTMF_DIGITS:
            self.put(Dtmf(digit))
        elif kind in (HANGUP, ERROR):
            self.end("peer_hangup" if kind == HANGUP else "peer_error")

    def end(self, reason: str) -> None:
        self._send(frame(HANGUP))
        self._wire.close()
        super().end(reason)

    def keep_alive(self) -> None:
        if not self._playing:
            self._send_audio(np.zeros(FRAME_SAMPLES, np.int16))

    async def _play(self, samples: Samples) -> None:
        async for part in paced(samples):
            if self.ended:
                return
            self._send_audio(part)

    def _send_audio(self, samples: Samples) -> None:
        self._send(frame(AUDIO, samples.astype("<i2").tobytes()))

    def _send(self, data: bytes) -> None:
        if not self._wire.is_closing() and self._wire.get_write_buffer_size() < MAX_UNSENT_BYTES:
            self._wire.write(data)


class AudioSocketServer(Source):
    def __init__(self, config: AudioSocketConfig, on_call: OnCall, admit: Admit = lambda: True) -> None:
        super().__init__(on_call, admit, config.max_calls)
        self.config = config
        self.networks = Networks(config.allowed_networks)
        self.half_open: set[asyncio.Transport] = set()
        self._server: asyncio.Server | None = None

    async def start(self) -> None:
        with listening("AudioSocket", self.config.listen):
            loop = asyncio.get_running_loop()
            self._server = await loop.create_server(lambda: _Connection(self), *self.config.listen)
        self.address: Address = self._server.sockets[0].getsockname()[:2]

    async def close(self) -> None:
        for closable in (*filter(None, [self._server]), *self.half_open):
            closable.close()
        await super().close()


class _Connection(asyncio.Protocol):
    def __init__(self, server: AudioSocketServer) -> None:
        self._server = server
        self._framer = Framer()
        self._call: AudioSocketCall | None = None
        self._loop = asyncio.get_running_loop()
        self._heard = False
        self._heard_at = self._loop.time()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._wire = cast(asyncio.Transport, transport)
        server, peer = self._server, transport.get_extra_info("peername")
        allowed = peer and server.networks.admits(peer[0], "AudioSocket")
        if not allowed or len(server.half_open) >= server.config.max_half_open:
            self._wire.abort()
        server.half_open.add(self._wire)
        self._timer = self._loop.call_later(server.config.start_timeout_seconds, self._wire.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._server.half_open.discard(self._wire)
        if self._call:
            self._call.end("peer_hangup")

    def data_received(self, data: bytes) -> None:
        self._heard = True
        for kind, payload in self._framer.feed(data):
            if self._wire.is_closing():
                return
            if self._call:
                self._call.receive(kind, payload)
            elif kind == IDENTIFY and len(payload) == 16 and self._server.has_room():
                self._call = AudioSocketCall(UUID(bytes=payload), self._wire)
                self._server.half_open.discard(self._wire)
                self._server.begin(self._call)
                self._timer.cancel()
                self._schedule(self._call)
            else:
                self._wire.write(frame(HANGUP))
                self._wire.close()

    def _schedule(self, call: AudioSocketCall) -> None:
        self._timer = self._loop.call_later(
            min(1, self._server.config.media_timeout_seconds), self._tick, call
        )

    def _tick(self, call: AudioSocketCall) -> None:
        if self._heard:
            self._heard, self._heard_at = False, self._loop.time()
        elif self._loop.time() - self._heard_at > self._server.config.media_timeout_seconds:
            call.end("media_timeout")
            self._wire.abort()
            return
        else:
            call.keep_alive()  # Asterisk gives up after two seconds with nothing in either direction
        self._schedule(call)
