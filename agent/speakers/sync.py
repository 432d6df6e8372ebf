"""Keeps a node's workers and calls in step with the speakers in the store."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from cachetools import TTLCache

from ...models.errors import CallprintError
from ...pipelines.workers.messages import LoadCalls, LoadDetail, SetSpeakers
from ...pipelines.workers.pool import WorkerPool
from ..store import Store
from ..store.directory import Directory
from ..store.keys import DamagedError
from ..store.privacy import Erasure

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
# Each change has every worker build its gallery anew, so a large set is polled less often.
POLL_SECONDS_PER_SPEAKER = 1 / 20_000
REST_FACTOR = 10
DAMAGED_SECONDS = 10.0  # before a damaged voiceprint is read again
WORKER_WAIT_SECONDS, CALLS_SECONDS = 0.02, 3.0  # for the fingerprints of a speaker's calls


class DetailReader:
    """Reads voiceprints for the workers. Their calls wait on each try, so a slow failure earns a rest."""

    def __init__(self, store: Store, workers: int) -> None:
        self._store = store
        self._threads = ThreadPoolExecutor(workers, "voiceprints")
        self._call_thread = ThreadPoolExecutor(1, "call-fingerprints")
        self._resting_until = 0.0
        self._damaged = TTLCache[str, None](1000, DAMAGED_SECONDS)
        self._reading_calls = TTLCache[str, tuple[float, Future[bytes]]](1000, 2 * CALLS_SECONDS)

    async def __call__(self, question: LoadDetail | LoadCalls) -> bytes | None:
        if isinstance(question, LoadCalls):
            return await self._calls(question.speaker)
        return await self._detail(question.speaker, question.fingerprint)

    async def _calls(self, speaker: str) -> bytes | None:
        """A worker waits only a moment, and asks again. While the database is away, there are none."""
        if earlier := self._reading_calls.pop(speaker, None):
            started, reading = earlier
        else:
            started = time.monotonic()
            reading = self._call_thread.submit(self._store.call_fingerprints.joined, speaker)
            with contextlib.suppress(CallprintError, TimeoutError):
                await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(reading)), WORKER_WAIT_SECONDS)
        if not reading.done() and time.monotonic() - started < CALLS_SECONDS:
            self._reading_calls[speaker] = started, reading
            return None
        if reading.cancel() or not reading.done() or reading.exception():
            log.warning("The database is away, so a call is not checked against its speaker's earlier calls")
            return b""
        return reading.result()

    async def _detail(self, speaker: str, fingerprint: str) -> bytes | None:
        if (started := time.monotonic()) < self._resting_until or speaker in self._damaged:
            return None
        try:
            reading = self._threads.submit(self._store.voices.voiceprint, speaker, fingerprint)
            voiceprint = await asyncio.wrap_future(reading)
        except DamagedError as error:
            log.error("%s", error)
            self._damaged[speaker] = None
            return None
        except CallprintError:
            self._resting_until = time.monotonic() + REST_FACTOR * (time.monotonic() - started)
            return None
        return voiceprint.detail if voiceprint else None


class SpeakerSync:
    """Carries changes to speakers, wherever they were made, to the workers and the calls."""

    def __init__(self, directory: Directory, pool: WorkerPool, changed: Callable[[Erasure], None]) -> None:
        self.connected = True
        self._directory = directory
        self._pool = pool
        self._changed = changed
        self._lock = asyncio.Lock()
        self._pass_on(directory.summaries)

    async def refresh(self) -> None:
        """Takes up changes now, rather than at the next poll."""
        # What the directory has read must reach the workers, even if the asker has gone away.
        await asyncio.shield(self._refresh())

    async def run(self) -> None:
        while True:
            await asyncio.sleep(max(POLL_SECONDS, len(self._directory.summaries) * POLL_SECONDS_PER_SPEAKER))
            await self._refresh()

    async def _refresh(self) -> None:
        async with self._lock:
            try:
                changed = await asyncio.to_thread(self._directory.refresh)
            except CallprintError as error:
                if self.connected:
                    log.error("%s; going on with the speakers already known", error)
                self.connected = False
                return
            if not self.connected:
                log.info("The database is back")
            self.connected = True
            if changed:
                self._pass_on(changed)
                self._changed(self._directory.erasure)

    def _pass_on(self, speakers: Iterable[str]) -> None:
        summaries = self._directory.summaries
        watchlist = self._directory.watchlist & summaries.keys()
        self._pool.set_speakers(SetSpeakers({each: summaries.get(each) for each in speakers}, watchlist))
