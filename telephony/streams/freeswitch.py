"""FreeSWITCH's mod_audio_stream: an optional text message, then bare PCM."""

from collections.abc import Iterator
from uuid import uuid4

from ..media.codecs import PcmStream
from .decoder import Event, Start, json_object, text


class FreeSwitchDecoder:
    source = "freeswitch"

    def __init__(self, rate: int) -> None:
        self._pcm = PcmStream(rate)
        self._started = False

    def decode(self, message: str | bytes) -> Iterator[Event]:
        if not self._started:
            self._started = True
            values = {}
            if isinstance(message, str):
                values = (
                    json_object(message) if message.lstrip().startswith("{") else {"uuid": message.strip()}
                )
            yield Start(text(values, "uuid") or str(uuid4()), values)
        if isinstance(message, bytes):
            yield self._pcm.decode(message)
