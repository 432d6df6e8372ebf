"""RTP (RFC 3550) and telephone events (RFC 4733), free of I/O."""

import struct
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, Self

import numpy as np

from ..call import DTMF_DIGITS, RATE, Dtmf, Samples
from .codecs import Codec, Coder

HEADER = struct.Struct("!BBHII")

REORDER_PACKETS = 10
MAX_BEHIND_PACKETS = 100
MAX_AHEAD_PACKETS = 3000
MAX_FILL_SECONDS = 10


class Packet(NamedTuple):
    payload_type: int
    sequence: int
    timestamp: int
    ssrc: int
    payload: bytes
    marker: bool = False

    @classmethod
    def parse(cls, data: bytes) -> Self:
        if len(data) < HEADER.size or data[0] >> 6 != 2 or 192 <= data[1] < 224:
            raise ValueError("not RTP")
        flags, kind, sequence, timestamp, ssrc = HEADER.unpack_from(data)
        start, end = HEADER.size + 4 * (flags & 15), len(data)
        if flags & 0x10:
            start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4])
        if flags & 0x20:
            end -= data[-1]
        if start > end:
            raise ValueError("truncated RTP")
        return cls(kind & 127, sequence, timestamp, ssrc, data[start:end], kind > 127)

    def __bytes__(self) -> bytes:
        kind = self.marker << 7 | self.payload_type
        return HEADER.pack(0x80, kind, self.sequence, self.timestamp, self.ssrc) + self.payload


def _ahead(sequence: int, of: int) -> int:
    return (sequence - of + 0x8000 & 0xFFFF) - 0x8000


class Reorderer:
    """Delivers packets in sequence and once each, waiting for a missing one while ten others arrive."""

    def __init__(self, deliver: Callable[[Packet], None]) -> None:
        self._deliver = deliver
        self._ssrc: int | None = None
        self._next = 0
        self._held: dict[int, Packet] = {}
        self._stray: Packet | None = None

    def push(self, packet: Packet) -> None:
        if self._ssrc is None:
            self._restart(packet)
        ahead = _ahead(packet.sequence, self._next)
        if packet.ssrc != self._ssrc or not -MAX_BEHIND_PACKETS <= ahead <= MAX_AHEAD_PACKETS:
            self._push_stray(packet)
        elif ahead >= 0:
            self._held[packet.sequence] = packet
            if len(self._held) > REORDER_PACKETS:
                self._skip_gap()
            self._release()

    def flush(self) -> None:
        while self._held:
            self._skip_gap()
            self._release()

    def _push_stray(self, packet: Packet) -> None:
        """One packet out of line is noise. Two that agree are a new stream."""
        stray, self._stray = self._stray, packet
        if stray and stray.ssrc == packet.ssrc and 0 < abs(_ahead(packet.sequence, stray.sequence)) <= 3:
            self._restart(stray)
            self.push(stray)
            self.push(packet)

    def _restart(self, packet: Packet) -> None:
        self.flush()
        self._ssrc, self._stray = packet.ssrc, None
        # The first packet to arrive need not be the first one sent.
        self._next = packet.sequence - REORDER_PACKETS & 0xFFFF

    def _skip_gap(self) -> None:
        self._next = min(self._held, key=lambda sequence: _ahead(sequence, self._next))

    def _release(self) -> None:
        while packet := self._held.pop(self._next, None):
            self._next = self._next + 1 & 0xFFFF
            self._deliver(packet)


class Sink(Protocol):
    def put_audio(self, samples: Samples) -> None: ...

    def put(self, item: Dtmf) -> None: ...


class Receiver:
    """Turns packets into samples and key presses. Time that no packet covers becomes zeros."""

    def __init__(self, sink: Sink) -> None:
        self.codecs: Mapping[int, Codec] = {}
        self.event_types: frozenset[int] = frozenset()
        self._sink = sink
        self._reorderer = Reorderer(self._decode)
        self.push = self._reorderer.push
        self.flush = self._reorderer.flush
        self._codec: Codec | None = None
        self._coder: Coder | None = None
        self._ssrc: int | None = None
        self._timestamp = 0
        self._event: tuple[int, int] | None = None
        self._filled_until = time.monotonic() - MAX_FILL_SECONDS

    def _decode(self, packet: Packet) -> None:
        codec = self.codecs.get(packet.payload_type)
        if codec is None or not packet.payload:
            if packet.payload_type in self.event_types:
                self._key_press(packet)
            return
        if codec is not self._codec or self._coder is None:
            self._codec, self._coder, self._ssrc = codec, codec.coder(), None
        try:
            samples = self._coder.decode(packet.payload)
        except ValueError:
            return
        ticks = codec.clock_rate // RATE
        if packet.ssrc == self._ssrc and packet.timestamp != self._timestamp:
            self._fill((packet.timestamp - self._timestamp & 0xFFFFFFFF) // ticks)
        self._ssrc = packet.ssrc
        self._timestamp = packet.timestamp + len(samples) * ticks & 0xFFFFFFFF
        self._sink.put_audio(samples)

    def _fill(self, count: int) -> None:
        # Under 5 ms is a resampler's delay. And timestamps may not invent silence faster than time passes.
        seconds = count / RATE
        if 0.005 <= seconds <= MAX_FILL_SECONDS and self._filled_until + seconds <= time.monotonic():
            self._filled_until += seconds
            self._sink.put_audio(np.zeros(count, np.int16))

    def _key_press(self, packet: Packet) -> None:
        # Every packet of one press has the same timestamp.
        event = packet.ssrc, packet.timestamp
        if len(packet.payload) >= 4 and packet.payload[0] < len(DTMF_DIGITS) and event != self._event:
            self._event = event
            self._sink.put(Dtmf(DTMF_DIGITS[packet.payload[0]]))
