"""Twilio Media Streams."""

import base64
import hmac
from collections.abc import Iterator

from ..call import DTMF_DIGITS, Dtmf
from ..media.codecs import MU_LAW
from .decoder import Event, Start, Stop, json_object, member, text

# Media messages use the first spelling, key presses the second.
_CALLER_TRACK = ("inbound", "inbound_track")


def signatures(auth_token: str, url: str) -> list[str]:
    """Twilio signs the stream's URL, with or without a final slash."""
    urls = url.rstrip("/"), url.rstrip("/") + "/"
    return [base64.b64encode(hmac.digest(auth_token.encode(), url.encode(), "sha1")).decode() for url in urls]


class TwilioDecoder:
    source = "twilio"

    def decode(self, message: str | bytes) -> Iterator[Event]:
        fields = json_object(message)
        match fields.get("event"):
            case "media":
                media = member(fields, "media")
                if media.get("track") in _CALLER_TRACK:
                    if not isinstance(payload := media.get("payload"), str):
                        raise ValueError("media without a payload")
                    yield MU_LAW.decode(base64.b64decode(payload, validate=True))
            case "start":
                start = member(fields, "start")
                kind = member(start, "mediaFormat")
                if (kind.get("encoding", "audio/x-mulaw"), kind.get("sampleRate", 8000)) != (
                    "audio/x-mulaw",
                    8000,
                ):
                    raise ValueError("the audio must be mu-law at 8 kHz")
                if not text(start, "callSid"):
                    raise ValueError("start without a callSid")
                yield Start(text(start, "callSid"), member(start, "customParameters"))
            case "dtmf":
                key = member(fields, "dtmf")
                if key.get("track") in _CALLER_TRACK and key.get("digit") in DTMF_DIGITS:
                    yield Dtmf(key["digit"])
            case "stop":
                yield Stop()
