"""Callprint as a library: the same speakers and the same events as the service, with no server."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from ..models.errors import CallprintError
from ..models.spectra import Samples
from ..pipelines.frontend.audio import read_audio
from ..pipelines.speakers.voiceprint import Recording
from .calls.stream import Stream, checked
from .events import Event
from .settings import Settings, load_settings
from .speakers.enrolling import Enrolled, enroll_speaker
from .speakers.rebuilding import rebuild
from .speakers.roster import Roster
from .store.voices import Enrollment

Audio = str | os.PathLike[str] | Samples

_ACTOR = "python"


class Verifier:
    """Takes any setting by keyword, and the rest as the command line does. Use it from one thread."""

    def __init__(self, settings: Settings | None = None, /, **overrides: Any) -> None:
        self.settings = settings or load_settings(**overrides)
        self.roster = Roster.open(self.settings)
        self.store, self.engine = self.roster.store, self.roster.engine

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.close()

    def enroll(
        self,
        speaker: str,
        *audio: Audio,
        consent: str,
        transcript: str | None = None,
        channel: int | None = None,
        name: str | None = None,
        numbers: Iterable[str] = (),
        replace: bool = False,
        learn: bool = True,
    ) -> Enrolled:
        """Adds to the speaker's voice, if they have one, unless `replace`."""
        if transcript and len(audio) != 1:
            raise CallprintError("a transcript goes with exactly one recording")
        recordings = [Recording(_load(each, channel), transcript, _name(each)) for each in audio]
        numbers = [numbers] if isinstance(numbers, str) else list(numbers)
        request = Enrollment(
            speaker, recordings, _ACTOR, consent, name=name, numbers=numbers, replace=replace, learn=learn
        )
        return enroll_speaker(self.roster, request)

    def verify(self, audio: Audio, claim: str | None = None, *, channel: int | None = None) -> Event:
        """The last event of the recording, taken as one call."""
        samples = _load(audio, channel)
        rebuild(self.roster)
        *_, ended = Stream(self.roster, claim, "file", _name(audio), _ACTOR).events([samples])
        return ended

    def stream(self, claim: str | None = None) -> Stream:
        rebuild(self.roster)
        return Stream(self.roster, claim, "python", "", _ACTOR)


def _load(audio: Audio, channel: int | None) -> Samples:
    return read_audio(Path(audio), channel) if isinstance(audio, str | os.PathLike) else checked(audio)


def _name(audio: Audio) -> str:
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else ""
