"""The streams of one call, agreed by offer and answer (RFC 3264)."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..network import Networks
from .codecs import CODECS, Codec
from .sdp import Description, Media
from .srtp import Crypto
from .stream import Ports, Stream

EVENT_PAYLOAD_TYPE = 101
MAX_RECORDED_STREAMS = 8


class NotAcceptable(Exception):
    """The peer's SDP leaves no audio that we can take."""


class MediaSession:
    """A `recording` takes every audio stream and sends nothing. Any other call has one stream, both ways."""

    def __init__(
        self,
        ports: Ports,
        networks: Networks,
        host: str,
        *,
        require_srtp: bool = False,
        recording: bool = False,
    ) -> None:
        self.streams: dict[int, Stream] = {}  # by the index of their m= line
        self._ports = ports
        self._networks = networks
        self._host = host
        self._require_srtp = require_srtp
        self._recording = recording
        self._local = Description([])
        self._session_id = secrets.randbits(31)
        self._version = 0

    def answer(self, offer: Description, signalling_host: str) -> bytes:
        """An offer that is refused changes nothing."""
        usable = self._usable(offer, signalling_host)
        self._connect(usable, signalling_host)
        lines = []
        for index, media in enumerate(offer.media):
            if index not in usable:
                lines.append(Media(media.kind, 0, media.protocol, media.formats[:1], direction="inactive"))
                continue
            payload_type, codec = next(iter(media.codecs().items()))
            events = [number for number, rate in media.event_rates().items() if rate == str(codec.clock_rate)]
            line = self._line(index, media.protocol, {payload_type: codec}, events[:1])
            line.direction = self._direction(receive=media.sends, send=media.receives)
            line.attributes += [("label", media.label)] if media.label else []
            lines.append(line)
        return self._publish(lines)

    def offer(self, codecs: Sequence[str] = tuple(CODECS)) -> bytes:
        """The session as it stands, but off hold; or, at first, one stream with these codecs."""
        if self._local.media:
            direction = self._direction(receive=True, send=True)
            lines = [replace(m, direction=direction) if m.port else m for m in self._local.media]
            return self._publish(lines)
        stream = self.streams[0] = Stream(self._ports, self._networks)
        stream.local_crypto = Crypto() if self._require_srtp else None
        formats = {CODECS[name].payload_type: CODECS[name] for name in codecs}
        protocol = "RTP/SAVP" if self._require_srtp else "RTP/AVP"
        return self._publish([self._line(0, protocol, formats, [EVENT_PAYLOAD_TYPE])])

    def take_answer(self, answer: Description, signalling_host: str) -> None:
        usable = self._usable(answer, signalling_host)
        for index in usable:
            if index not in self.streams or bool(self.streams[index].local_crypto) != bool(
                _crypto(usable[index])
            ):
                raise NotAcceptable("the answer does not fit the offer")
        self._connect(usable, signalling_host)

    def close(self) -> None:
        self._connect({}, "")

    def _usable(self, description: Description, signalling_host: str) -> dict[int, Media]:
        offered = {
            i: media for i, media in enumerate(description.media) if media.kind == "audio" and media.port
        }
        faults = {index: self._fault(media, signalling_host) for index, media in offered.items()}
        usable = [(index, media) for index, media in offered.items() if not faults[index]]
        # A recorder's client may stop every stream and start them again later.
        if not usable and (offered or not self._recording):
            raise NotAcceptable(next(iter(faults.values()), "no audio stream"))
        return dict(usable[: MAX_RECORDED_STREAMS if self._recording else 1])

    def _fault(self, media: Media, signalling_host: str) -> str | None:
        if media.protocol not in ("RTP/AVP", "RTP/AVPF", "RTP/SAVP", "RTP/SAVPF"):
            return "audio must be RTP/AVP or RTP/SAVP"
        if not media.codecs():
            return f"no codec in common; use one of {', '.join(CODECS)}"
        if (self._require_srtp or "SAVP" in media.protocol) and not _crypto(media):
            return "SRTP is required, with AES_CM_128_HMAC_SHA1_80 or _32 and no MKI"
        if (
            not any(host in self._networks for host in (media.host, signalling_host))
            and media.host != "0.0.0.0"
        ):
            return "the media address is not in an allowed network"
        return None

    def _connect(self, usable: Mapping[int, Media], signalling_host: str) -> None:
        for index in usable.keys() - self.streams.keys():
            self.streams[index] = Stream(self._ports, self._networks)
        for index in self.streams.keys() - usable.keys():
            self.streams.pop(index).close()
        for index, media in usable.items():
            self.streams[index].connect(media, _crypto(media), signalling_host)

    def _direction(self, *, receive: bool, send: bool) -> str:
        if send and not self._recording:
            return "sendrecv" if receive else "sendonly"
        return "recvonly" if receive else "inactive"

    def _line(self, index: int, protocol: str, codecs: Mapping[int, Codec], events: list[int]) -> Media:
        stream = self.streams[index]
        attributes = [("rtpmap", f"{number} {codec.rtpmap}") for number, codec in codecs.items()]
        for number in events:
            rate = next(iter(codecs.values())).clock_rate
            attributes += [("rtpmap", f"{number} telephone-event/{rate}"), ("fmtp", f"{number} 0-15")]
        if stream.local_crypto:
            attributes.append(("crypto", stream.local_crypto.attribute))
        return Media("audio", stream.port, protocol, [*map(str, [*codecs, *events])], attributes=attributes)

    def _publish(self, lines: list[Media]) -> bytes:
        if lines != self._local.media:
            self._local = Description(lines)
            self._version += 1
        return self._local.encode(self._host, self._session_id, self._version)


def _crypto(media: Media) -> Crypto | None:
    return Crypto.choose(media.values("crypto"))
