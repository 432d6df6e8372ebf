"""One RTP stream: its socket, its peer and its keys."""

import asyncio
import itertools
import secrets
import socket
import time
from contextlib import suppress

import numpy as np
import pylibsrtp

from ..call import RATE, Call, Samples, SenderChanged, TelephonyError
from ..network import Address, Networks, family
from .codecs import Codec, Coder
from .pacing import FRAME_SAMPLES, paced
from .rtp import Packet, Receiver
from .sdp import Media
from .srtp import Crypto

MAX_DATAGRAM_BYTES = 4096
MAX_READS_AT_ONCE = 1000
RECEIVE_BUFFER_BYTES = 1 << 20
# Waking up costs several times what a packet does, so a stream that is flowing is read on a clock.
POLL_SECONDS = 0.1
HURRIED_POLL_SECONDS = 0.02
HURRY_PACKETS = 12


class Ports:
    """Even ports, in turn, so that one call's late packets do not land in the next call."""

    def __init__(self, host: str, first: int, last: int) -> None:
        self._host = host
        self._range = range(first + first % 2, last + 1, 2)
        if not (self._range and first > 0 and last < 65536):
            raise TelephonyError(f"the RTP port range {first}-{last} holds no usable even port")
        self._turn = itertools.count(secrets.randbelow(len(self._range)))

    def bind(self) -> socket.socket:
        sock = socket.socket(family(self._host), socket.SOCK_DGRAM)
        for _ in self._range:
            with suppress(OSError):
                sock.bind((self._host, self._range[next(self._turn) % len(self._range)]))
                return sock
        sock.close()
        raise OSError("no free RTP port")


class Stream:
    def __init__(self, ports: Ports, networks: Networks) -> None:
        self._socket = ports.bind()
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
        self.port: int = self._socket.getsockname()[1]
        self.remote = Media("audio", 0, "RTP/AVP", [], direction="inactive")
        self.local_crypto: Crypto | None = None
        self.heard = False
        self._networks = networks
        self._call: Call | None = None
        self._receiver: Receiver | None = None
        self._hosts: set[str] = set()
        self._source: Address | None = None
        self._source_may_move = True
        self._remote_crypto: Crypto | None = None
        self._inbound: pylibsrtp.Session | None = None
        self._outbound: pylibsrtp.Session | None = None
        self._sending: tuple[int, Codec, Coder] | None = None
        self._ssrc = secrets.randbits(32)
        self._sequence = secrets.randbits(15)
        self._timestamp = secrets.randbits(31)
        self._idle_since: float | None = time.monotonic()
        self._loop = asyncio.get_running_loop()
        self._poller: asyncio.TimerHandle | None = None
        self._loop.add_reader(self._socket.fileno(), self._wake)

    def connect(self, remote: Media, crypto: Crypto | None, signalling_host: str) -> None:
        """Take up the peer's offer or answer."""
        self._read()
        if (remote.host, remote.port) != (self.remote.host, self.remote.port):
            self._source_may_move = True
        self.remote = remote
        # Behind NAT, a peer's audio comes from where its SIP does, whatever its SDP says.
        self._hosts = {host for host in (remote.host, signalling_host) if host in self._networks}
        if crypto != self._remote_crypto:
            self._remote_crypto = crypto
            self._inbound = crypto and crypto.session(inbound=True)
        if crypto is None:
            self.local_crypto = self._outbound = None
        elif not self.local_crypto or self.local_crypto.suite != crypto.suite:
            self.local_crypto = Crypto(crypto.tag, crypto.suite)
            self._outbound = None
        else:
            self.local_crypto = Crypto(crypto.tag, crypto.suite, self.local_crypto.key)
        if self.local_crypto and not self._outbound:
            self._outbound = self.local_crypto.session(inbound=False)
        payload_type, codec = next(iter(remote.codecs().items()))
        if not self._sending or self._sending[:2] != (payload_type, codec):
            self._sending = payload_type, codec, codec.coder()
        self._set_formats()

    def deliver_to(self, call: Call | None) -> None:
        """What has arrived so far still goes where it was going. With None, packets are not decoded."""
        if call is not self._call:
            self.flush()
            self._call, self._receiver = call, call and Receiver(call)
            self._set_formats()

    def flush(self) -> None:
        self._read()
        if self._receiver:
            self._receiver.flush()

    def close(self) -> None:
        self.deliver_to(None)
        if self._poller:
            self._poller.cancel()
        self._loop.remove_reader(self._socket.fileno())
        self._socket.close()

    async def play(self, samples: Samples, speed: float = 1.0) -> None:
        self._skip_idle_time()
        self._idle_since = None
        try:
            first = True
            async for frame in paced(samples, speed):
                if self._socket.fileno() < 0:
                    return
                self._send(frame, marker=first)
                first = False
        finally:
            self._idle_since = time.monotonic()

    def keep_alive(self) -> None:
        """One silent packet, which keeps NAT bindings and the peer's own media timeout content."""
        if self._idle_since is not None:
            self._skip_idle_time()
            self._send(np.zeros(FRAME_SAMPLES, np.int16), marker=True)

    def _set_formats(self) -> None:
        if self._receiver:
            self._receiver.codecs = self.remote.codecs()
            self._receiver.event_types = frozenset(self.remote.event_rates())

    def _wake(self) -> None:
        self._loop.remove_reader(self._socket.fileno())
        self._poll(HURRIED_POLL_SECONDS)

    def _poll(self, interval: float = POLL_SECONDS) -> None:
        count = self._read()
        if count == 0:
            self._loop.add_reader(self._socket.fileno(), self._wake)
            return
        # A sender faster than real time would overflow the socket between two ordinary polls.
        interval = HURRIED_POLL_SECONDS if count > HURRY_PACKETS else interval
        # On a grid that all streams share, so that one wake-up serves them all.
        due = (round(self._loop.time() / interval) + 1) * interval
        self._poller = self._loop.call_at(due, self._poll)

    def _read(self) -> int:
        for count in range(MAX_READS_AT_ONCE):
            try:
                data, source = self._socket.recvfrom(MAX_DATAGRAM_BYTES)
            except OSError:
                return count
            source = source[:2]
            known = source == self._source
            if not (known or self._may_come_from(source)):
                continue
            try:
                packet = Packet.parse(self._inbound.unprotect(data) if self._inbound else data)
            except (ValueError, pylibsrtp.Error):
                continue
            if not known:
                self._follow(source)
            self.heard = True
            if self._receiver:
                self._receiver.push(packet)
        return MAX_READS_AT_ONCE

    def _may_come_from(self, source: Address) -> bool:
        """The address in the peer's SDP; or, until that speaks, the first port heard from the peer's host."""
        declared = source == (self.remote.host, self.remote.port)
        return source[0] in self._hosts and (declared or self._source_may_move)

    def _follow(self, source: Address) -> None:
        if not self._source_may_move and self._call:
            # The declared address has spoken, so what came before was not the peer.
            self._receiver = Receiver(self._call)
            self._set_formats()
            self._call.put(SenderChanged())
        self._source, self._source_may_move = source, False

    def _skip_idle_time(self) -> None:
        if self._sending and self._idle_since is not None:
            now = time.monotonic()
            idle = now - self._idle_since - FRAME_SAMPLES / RATE
            self._timestamp += max(0, int(idle * self._sending[1].clock_rate))
            self._idle_since = now

    def _send(self, samples: Samples, *, marker: bool) -> None:
        target = (self.remote.host, self.remote.port) if self._source_may_move else self._source
        if not (self._sending and self.remote.receives and target and target[0] in self._hosts):
            return
        payload_type, codec, coder = self._sending
        for payload in coder.encode(samples):
            self._sequence = self._sequence + 1 & 0xFFFF
            timestamp = self._timestamp & 0xFFFFFFFF
            data = bytes(Packet(payload_type, self._sequence, timestamp, self._ssrc, payload, marker))
            self._timestamp += FRAME_SAMPLES * codec.clock_rate // RATE
            with suppress(OSError):
                self._socket.sendto(self._outbound.protect(data) if self._outbound else data, target)
