"""SRTP keys carried in SDP (RFC 4568)."""

import base64
import re
import secrets
from dataclasses import dataclass, field
from typing import Self

from pylibsrtp import Policy, Session

SUITES = {
    "AES_CM_128_HMAC_SHA1_80": Policy.SRTP_PROFILE_AES128_CM_SHA1_80,
    "AES_CM_128_HMAC_SHA1_32": Policy.SRTP_PROFILE_AES128_CM_SHA1_32,
}

# One key with an optional lifetime. A key index (MKI), or a parameter that weakens the suite, does not match.
_CRYPTO = re.compile(r"(\d{1,9}) +(\w+) +inline:([A-Za-z0-9+/]{40})(?:\|[\d^]+)?(?: +WSH=\d+)?", re.ASCII)


@dataclass(frozen=True)
class Crypto:
    tag: int = 1
    suite: str = "AES_CM_128_HMAC_SHA1_80"
    key: bytes = field(default_factory=lambda: secrets.token_bytes(30), repr=False)

    @classmethod
    def choose(cls, attributes: list[str]) -> Self | None:
        for attribute in attributes:
            if (match := _CRYPTO.fullmatch(attribute)) and match[2] in SUITES:
                return cls(int(match[1]), match[2], base64.b64decode(match[3]))
        return None

    @property
    def attribute(self) -> str:
        return f"{self.tag} {self.suite} inline:{base64.b64encode(self.key).decode()}"

    def session(self, *, inbound: bool) -> Session:
        direction = Policy.SSRC_ANY_INBOUND if inbound else Policy.SSRC_ANY_OUTBOUND
        return Session(Policy(self.key, ssrc_type=direction, srtp_profile=SUITES[self.suite]))
