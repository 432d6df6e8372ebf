"""Callprint as a library: the same speakers and the same events as the service, with no server."""

import os
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..models.errors import CallprintError
from ..pipelines.decision.verdict import Policy, Update
from ..pipelines.engine import Engine
from ..pipelines.frontend.audio import RATE, read_audio
from ..pipelines.profiles import best_profile
from ..pipelines.session import Session
from ..pipelines.speakers.voiceprint import Recording
from .events import Event, EventType, Reporter
from .settings import Settings, load_settings
from .speakers.enrolling import Enrolled, Roster, enroll_speaker, rebuild
from .store import open_store
from .store.calls import CallSummary
from .store.voices import Enrollment

Samples = NDArray[np.int16]
Audio = str | os.PathLike[str] | Samples

REFRESH_SECONDS = 0.5
_ACTOR = "python"


class Verifier:
    """Takes any setting by keyword, and the rest as the command line does. Use it from one thread."""

    def __init__(self, settings: Settings | None = None, /, **overrides: Any) -> None:
        self.settings = settings = settings or load_settings(**overrides)
        self.engine = Engine(
            settings.profile or best_profile(settings.models), settings.models, settings.home
        )
        self.store = open_store(settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.close()

    @cached_property
    def roster(self) -> Roster:
        return Roster(self.store, self.engine)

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
    ) -> Enrolled:
        """Adds to the speaker's voice, if they have one, unless `replace`."""
        if transcript and len(audio) != 1:
            raise CallprintError("a transcript goes with exactly one recording")
        recordings = [Recording(_load(each, channel), transcript, _name(each)) for each in audio]
        numbers = [numbers] if isinstance(numbers, str) else list(numbers)
        request = Enrollment(
            speaker, recordings, _ACTOR, consent, name=name, numbers=numbers, replace=replace
        )
        return enroll_speaker(self.store, self.engine, request, self.roster)

    def verify(self, audio: Audio, claim: str | None = None, *, channel: int | None = None) -> Event:
        """The last event of the recording, taken as one call."""
        samples = _load(audio, channel)
        self._rebuild()
        *_, ended = Stream(self, claim, "file", _name(audio)).events([samples])
        return ended

    def stream(self, claim: str | None = None) -> "Stream":
        self._rebuild()
        return Stream(self, claim, "python", "")

    def _rebuild(self) -> None:
        for _ in rebuild(self.store, self.engine):
            pass


class Stream:
    """One call. Audio is mono 16-bit at 8 kHz, an array or little-endian bytes, in pieces of any size."""

    def __init__(
        self, verifier: Verifier, claim: str | None, source: str, external_id: str, actor: str = _ACTOR
    ) -> None:
        self._store, self._actor = verifier.store, actor
        self._roster = roster = verifier.roster
        roster.refresh()
        self._refreshed = time.monotonic()
        self._gallery = roster.gallery
        self._session = Session(self._gallery, policy_of(verifier.settings), claim)
        self._reporter = Reporter(roster.directory, verifier.engine.profile, source, external_id, claim)
        self._odd_byte = b""
        self.started = self._last = self._reporter.event("call.started", self._session.state())
        self._course = CallSummary(self.started)

    def feed(self, audio: Samples | bytes) -> list[Event]:
        if isinstance(audio, bytes | bytearray):
            data = self._odd_byte + audio
            self._odd_byte = data[len(data) // 2 * 2 :]
            audio = np.frombuffer(data, "<i2", len(data) // 2)
        samples, changed = _checked(audio), self._follow_store()
        updates = [changed] if changed and self._reporter.differs(self._last, changed) else []
        return [self._event("call.updated", each) for each in (*updates, *self._session.feed(samples))]

    def set_claim(self, speaker: str | None) -> Event:
        self._follow_store()
        self._reporter.claim = speaker
        return self._event("call.updated", self._session.set_claim(speaker))

    def finish(self) -> Event:
        self._refreshed = 0
        self._follow_store()
        ended = self._event("call.ended", self._session.finish())
        self._store.calls.record_verdicts(ended, self._course, actor=self._actor)
        return ended

    def events(self, pieces: Iterable[Samples | bytes]) -> Iterator[Event]:
        """The whole call: `started`, what each piece yields, and the end."""
        yield self.started
        for piece in pieces:
            for start in range(0, len(piece), RATE):
                yield from self.feed(piece[start : start + RATE])
        yield self.finish()

    def _event(self, kind: EventType, update: Update) -> Event:
        self._last = self._reporter.event(kind, update)
        self._course.add(self._last)
        return self._last

    def _follow_store(self) -> Update | None:
        """The call's state, if any speaker has changed."""
        if time.monotonic() - self._refreshed >= REFRESH_SECONDS:
            self._roster.refresh()
            self._refreshed = time.monotonic()
        if self._roster.gallery is self._gallery:
            return None
        self._gallery = self._roster.gallery
        return self._session.set_gallery(self._gallery)


def policy_of(settings: Settings) -> Policy:
    return Policy(settings.false_accept_rate, settings.shortlist, settings.transcripts, settings.thorough)


def _load(audio: Audio, channel: int | None) -> Samples:
    return read_audio(Path(audio), channel) if isinstance(audio, str | os.PathLike) else _checked(audio)


def _name(audio: Audio) -> str:
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else ""


def _checked(samples: Any) -> Samples:
    if not isinstance(samples, np.ndarray) or samples.dtype != np.int16 or samples.ndim != 1:
        raise CallprintError("samples must be a one-dimensional NumPy array of int16, at 8 kHz")
    return samples
