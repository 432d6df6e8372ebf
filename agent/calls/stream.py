"""A call that is scored in this process: a file, or audio from a Python program."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...models.errors import CallprintError
from ...models.spectra import RATE, Samples
from ...pipelines.decision.state import CallState
from ...pipelines.decision.verification import Verification
from ...pipelines.session import Session
from ..events import Event
from ..speakers.roster import Roster
from .reporter import Reporter

REFRESH_SECONDS = 0.5


class Stream:
    """One call. Audio is mono 16-bit at 8 kHz, an array or little-endian bytes, in pieces of any size."""

    def __init__(self, roster: Roster, claim: str | None, source: str, external_id: str, actor: str) -> None:
        self._roster, self._actor = roster, actor
        roster.refresh()
        roster.audit_thresholds()
        self._refreshed = time.monotonic()
        self._gallery = roster.gallery
        self._session = Session(self._gallery, replace(roster.policy, learn=False))
        self._odd_byte = b""
        self._unread: list[Event] = []
        self._call = Verification(roster.directory, roster.policy.false_accept_rate, CallState(claim))
        self._reporter = Reporter(
            self._call,
            lambda event, _: self._unread.append(event),
            profile=roster.engine.profile,
            source=source,
            external_id=external_id,
        )
        self._reporter.start()
        (self.started,) = self._read()

    def feed(self, audio: Samples | bytes) -> list[Event]:
        if isinstance(audio, bytes | bytearray):
            data = self._odd_byte + audio
            self._odd_byte = data[len(data) // 2 * 2 :]
            audio = np.frombuffer(data, "<i2", len(data) // 2)
        samples = checked(audio)
        if self._follow_store():
            self._rescore()
            self._reporter.update()
        for evidence in self._session.score(self._call.request(samples)):
            self._reporter.take(evidence)
        return self._read()

    def set_claim(self, speaker: str | None) -> Event:
        self._follow_store()
        self._call.change(self._call.state.with_claim(speaker, assigned=True))
        self._rescore()
        self._reporter.repeat()
        return self._read()[-1]

    def finish(self) -> Event:
        self._refreshed = -REFRESH_SECONDS
        self._follow_store()
        self._rescore(final=True)
        self._reporter.end()
        ended = self._read()[-1]
        self._roster.store.calls.record_verdicts(ended, self._reporter.summary, actor=self._actor)
        return ended

    def events(self, pieces: Iterable[Samples | bytes]) -> Iterator[Event]:
        """The whole call: `started`, what each piece yields, and the end."""
        yield self.started
        for piece in pieces:
            for start in range(0, len(piece), RATE):
                yield from self.feed(piece[start : start + RATE])
        yield self.finish()

    def _read(self) -> list[Event]:
        events, self._unread = self._unread, []
        return events

    def _rescore(self, final: bool = False) -> None:
        (evidence,) = self._session.score(self._call.request(final=final))
        self._reporter.absorb(evidence)

    def _follow_store(self) -> bool:
        """Whether any speaker has changed."""
        if time.monotonic() - self._refreshed >= REFRESH_SECONDS:
            self._roster.refresh()
            self._refreshed = time.monotonic()
        if changed := self._roster.gallery is not self._gallery:
            self._gallery = self._roster.gallery
            self._session.set_gallery(self._gallery)
        return changed


def checked(samples: Any) -> Samples:
    if not isinstance(samples, np.ndarray) or samples.dtype != np.int16 or samples.ndim != 1:
        raise CallprintError("samples must be a one-dimensional NumPy array of int16, at 8 kHz")
    return samples
