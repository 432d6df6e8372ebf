"""The store's call history, reached without making a call wait for the database."""

import asyncio
import contextlib
import logging
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any, NamedTuple

from ...pipelines.speakers.learning import CallSample
from ..events import Event
from ..store import Store
from ..store.calls import TIMELINE_FIELDS, CallSummary, Claimed
from ..store.errors import UnavailableError
from ..store.keys import DamagedError

log = logging.getLogger(__name__)

MAX_WAITING = 10_000
MAX_WAITING_SPEECH, MAX_WAITING_FINGERPRINTS = 100, 1000
LOOKUP_SECONDS = 2.0
MAX_POINTS = 240
RETRY_SECONDS = 2.0

Point = dict[str, Any]


class Timeline:
    """A call's evidence over time. It keeps every change of decision, and thins the rest as it grows."""

    def __init__(self) -> None:
        self.points: list[Point] = []
        self._spacing = 0.25

    def add(self, event: Event) -> None:
        last = self.points[-1] if self.points else None
        close = last and event["audio_seconds"] - last["audio_seconds"] < self._spacing
        if last and close and last["decision"] == event["decision"]:
            return
        self.points.append({name: event[name] for name in TIMELINE_FIELDS})
        if len(self.points) > MAX_POINTS:
            self._spacing *= 2
            points = self.points
            self.points = [
                point
                for index, point in enumerate(points)
                if index % 2 == 0 or point["decision"] != points[index - 1]["decision"]
            ][-MAX_POINTS * 3 // 4 :]


class _Ended(NamedTuple):
    event: Event
    timeline: list[Point]
    summary: CallSummary
    sample: CallSample | None
    audio_fingerprint: bytes


class History:
    """While the database is away, ended calls wait here for it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._writer, self._reader = (ThreadPoolExecutor(1, name) for name in ("history", "claims"))
        self._waiting: deque[_Ended] = deque()
        self._work = asyncio.Event()
        self._idle = asyncio.Event()
        self._idle.set()

    def record(
        self,
        event: Event,
        timeline: Timeline,
        summary: CallSummary,
        sample: CallSample | None = None,
        audio_fingerprint: bytes = b"",
    ) -> None:
        if len(self._waiting) >= MAX_WAITING:
            log.error("Call %s is lost to the history: too many are waiting", event["call_id"])
            return
        if len(self._waiting) >= MAX_WAITING_SPEECH:
            sample = None
        if len(self._waiting) >= MAX_WAITING_FINGERPRINTS:
            audio_fingerprint = b""
        self._waiting.append(_Ended(event, timeline.points, summary, sample, audio_fingerprint))
        self._idle.clear()
        self._work.set()

    async def claims(self, speaker: str, since: datetime) -> list[Claimed]:
        """While the database is away, only those that are waiting for it."""
        found = {
            each.event["call_id"]: Claimed.of(
                speaker,
                datetime.fromisoformat(each.event["time"]),
                each.summary.outcomes()[speaker] == "accept",
                each.event,
            )
            for each in self._waiting
            if speaker in each.summary.scored
        }
        with contextlib.suppress(UnavailableError, TimeoutError):
            reading = asyncio.wrap_future(self._reader.submit(self._store.calls.claims, speaker, since))
            found |= await asyncio.wait_for(reading, LOOKUP_SECONDS)
        return [each for each in found.values() if each.ended_at >= since]

    async def flush(self, seconds: float) -> None:
        try:
            await asyncio.wait_for(self._idle.wait(), seconds)
        except TimeoutError:
            log.error("The database is away: %d calls are lost to the history", len(self._waiting))

    async def run(self) -> None:
        while True:
            self._work.clear()
            while self._waiting:
                try:
                    await asyncio.wrap_future(self._writer.submit(self._write, self._waiting[0]))
                except UnavailableError:
                    await asyncio.sleep(RETRY_SECONDS)
                    continue
                except Exception:
                    log.exception("Call %s could not be recorded", self._waiting[0].event["call_id"])
                self._waiting.popleft()
            self._idle.set()
            await self._work.wait()

    def _write(self, call: _Ended) -> None:
        """The speech goes first, so that a mark on the call always finds it."""
        if call.sample:
            with contextlib.suppress(DamagedError):
                self._store.learning.hold(call.event["call_id"], call.sample)
        self._store.calls.record(call.event, call.timeline, call.summary)
        recognized = call.summary.recognized | ({call.sample.speaker} if call.sample else set())
        if recognized and call.audio_fingerprint:
            self._store.call_fingerprints.remember(call.event["call_id"], recognized, call.audio_fingerprint)
