"""Session descriptions (RFC 8866), as far as audio needs them."""

import re
from dataclasses import dataclass, field
from typing import Self

from .codecs import CODECS, Codec

MAX_MEDIA = 16
DIRECTIONS = ("sendrecv", "sendonly", "recvonly", "inactive")

_MEDIA = re.compile(r"(\S+) +(\d{1,5})(?:/\d+)? +(\S+) +(\S.*)", re.ASCII)
_CONNECTION = re.compile(r"IN +IP[46] +([^\s/]++)\S*+")
_BY_RTPMAP = {codec.rtpmap.lower(): codec for codec in CODECS.values()}
_STATIC = {codec.payload_type: codec.rtpmap.lower() for codec in CODECS.values() if codec.payload_type < 96}


@dataclass
class Media:
    kind: str
    port: int
    protocol: str
    formats: list[str]
    host: str = ""
    direction: str = "sendrecv"
    attributes: list[tuple[str, str]] = field(default_factory=list)

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.attributes if key == name]

    @property
    def label(self) -> str | None:
        return next(iter(self.values("label")), None)

    @property
    def sends(self) -> bool:
        return self.direction in ("sendrecv", "sendonly")

    @property
    def receives(self) -> bool:
        # An address of zeros is how RFC 2543 put a call on hold.
        return self.direction in ("sendrecv", "recvonly") and self.host != "0.0.0.0"

    def codecs(self) -> dict[int, Codec]:
        """The ones we can decode, by payload type, in the peer's order of preference."""
        return {number: _BY_RTPMAP[name] for number, name in self._rtpmaps().items() if name in _BY_RTPMAP}

    def event_rates(self) -> dict[int, str]:
        prefix = "telephone-event/"
        names = self._rtpmaps().items()
        return {number: name.removeprefix(prefix) for number, name in names if name.startswith(prefix)}

    def _rtpmaps(self) -> dict[int, str]:
        named = {
            key: name for key, _, name in (value.lower().partition(" ") for value in self.values("rtpmap"))
        }
        numbers = [int(text) for text in self.formats if re.fullmatch("[0-9]{1,3}", text) and int(text) < 128]
        return {n: named.get(str(n), _STATIC.get(n, "")).strip().removesuffix("/1") for n in numbers}


@dataclass
class Description:
    media: list[Media]

    @classmethod
    def parse(cls, data: bytes) -> Self:
        lines = [line.strip() for line in data.decode(errors="replace").strip().splitlines()]
        if lines[:1] != ["v=0"]:
            raise ValueError("not SDP")
        current = session = Media("", 0, "", [])
        media: list[Media] = []
        for line in lines:
            kind, _, value = line.partition("=")
            if kind == "m":
                if not (match := _MEDIA.fullmatch(value)) or int(match[2]) > 65535:
                    raise ValueError("bad m= line in SDP")
                if len(media) == MAX_MEDIA:
                    raise ValueError(f"more than {MAX_MEDIA} streams in SDP")
                current = Media(match[1], int(match[2]), match[3], match[4].split())
                current.host, current.direction = session.host, session.direction
                media.append(current)
            elif kind == "c":
                if not (match := _CONNECTION.fullmatch(value)):
                    raise ValueError("bad c= line in SDP")
                current.host = match[1].lower()
            elif kind == "a" and value in DIRECTIONS:
                current.direction = value
            elif kind == "a":
                name, _, text = value.partition(":")
                current.attributes.append((name, text.strip()))
        return cls(media)

    def encode(self, host: str, session_id: int, version: int) -> bytes:
        address = f"IN IP{6 if ':' in host else 4} {host}"
        lines = ["v=0", f"o=- {session_id} {version} {address}", "s=Callprint", f"c={address}", "t=0 0"]
        for media in self.media:
            lines.append(f"m={media.kind} {media.port} {media.protocol} {' '.join(media.formats)}")
            lines += [f"a={name}:{value}" for name, value in media.attributes]
            lines.append(f"a={media.direction}")
        return "\r\n".join([*lines, ""]).encode()
