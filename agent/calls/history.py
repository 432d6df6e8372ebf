"""The store's call history, reached without making a call wait for the database."""

import asyncio
import logging
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any

from ..events import Event
from ..settings import Settings
from ..store import Store
from ..store.calls import TIMELINE_FIELDS, CallSummary
from ..store.errors import UnavailableError

log = logging.getLogger(__name__)

MAX_WAITING = 10_000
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


class History:
    """While the database is away, ended calls wait here for it."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._thread = ThreadPoolExecutor(1, "history")
        self._waiting: deque[tuple[Event, list[Point], CallSummary]] = deque()
        self._work = asyncio.Event()
        self._idle = asyncio.Event()

    def record(self, event: Event, timeline: Timeline, summary: CallSummary) -> None:
        if len(self._waiting) >= MAX_WAITING:
            log.error("Call %s is lost to the history: too many are waiting", event["call_id"])
            return
        self._waiting.append((event, timeline.points, summary))
        self._idle.clear()
        self._work.set()

    async def is_suspect(self, speaker: str) -> bool:
        since = datetime.now(UTC) - timedelta(hours=self._settings.failed_claims_hours)
        try:
            failed = await self._in_thread(self._store.calls.failed_claims, speaker, since)
        except UnavailableError:
            return False
        return failed >= self._settings.failed_claims_limit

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
                    await self._in_thread(self._store.calls.record, *self._waiting[0])
                except UnavailableError:
                    await asyncio.sleep(RETRY_SECONDS)
                    continue
                except Exception:
                    log.exception("Call %s could not be recorded", self._waiting[0][0]["call_id"])
                self._waiting.popleft()
            self._idle.set()
            await self._work.wait()

    async def _in_thread(self, function: Any, *arguments: object) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)
