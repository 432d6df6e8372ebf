"""What keeps a running node in step with the store: changed speakers, rebuilt voiceprints and retention."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable

from ...models.errors import CallprintError
from ...pipelines.workers.pool import WorkerPool
from ..settings import Settings
from ..store import Store, open_store
from ..store.directory import Directory
from ..store.errors import UnavailableError
from ..store.retention import Periods
from ..verifier import Verifier
from .enrolling import rebuild_speaker
from .jobs import Busy, Jobs

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
# Each change has every worker build its gallery anew, so a large set is polled less often.
POLL_SECONDS_PER_SPEAKER = 1 / 20_000
RETRY_SECONDS = 5.0
REST_FACTOR = 10
RETENTION_SECONDS = 3600.0


class DetailReader:
    """Reads voiceprints for a worker. Its calls wait on each try, so a slow failure earns a long rest."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._store: Store | None = None
        self._resting_until = 0.0

    def __call__(self, fingerprint: str, speaker: str) -> bytes | None:
        if time.monotonic() < self._resting_until:
            return None
        started = time.monotonic()
        try:
            self._store = self._store or open_store(self._settings)
            voiceprint = self._store.voices.voiceprint(speaker, fingerprint)
        except CallprintError:
            self._resting_until = time.monotonic() + REST_FACTOR * (time.monotonic() - started)
            return None
        return voiceprint.detail if voiceprint else None


class SpeakerSync:
    """Carries changes to speakers, wherever they were made, to the workers and the calls."""

    def __init__(self, directory: Directory, pool: WorkerPool, changed: Callable[[set[str]], None]) -> None:
        self.connected = True
        self._directory = directory
        self._pool = pool
        self._changed = changed
        self._lock = asyncio.Lock()
        self._pass_on(directory.summaries)

    async def refresh(self) -> None:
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
                self._changed(set(self._directory.erased))

    def _pass_on(self, speakers: Iterable[str]) -> None:
        summaries = self._directory.summaries
        watchlist = self._directory.watchlist & summaries.keys()
        self._pool.set_speakers({speaker: summaries.get(speaker) for speaker in speakers}, watchlist)


class Rebuilder:
    """Derives the voiceprints that the present models lack, those of speakers now claimed first."""

    def __init__(
        self, store: Store, fingerprint: str, jobs: Jobs, width: int, claimed: Callable[[], Collection[str]]
    ) -> None:
        self._store = store
        self._fingerprint = fingerprint
        self._jobs = jobs
        self._width = width
        self._claimed = claimed
        self._waiting: dict[str, None] = {}
        self._wanted = asyncio.Event()
        self._wanted.set()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def wake(self) -> None:
        self._wanted.set()

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            try:
                await self._rebuild_all()
            except (UnavailableError, Busy) as error:
                log.warning("Rebuilding voiceprints will go on shortly: %s", error)
                self._wanted.set()
                await asyncio.sleep(RETRY_SECONDS)

    async def _rebuild_all(self) -> None:
        self._waiting = dict.fromkeys(await asyncio.to_thread(self._store.voices.stale, self._fingerprint))
        if self._waiting:
            log.info("Rebuilding %d voiceprints; their claims stay undecided until then", self.waiting)
        order = deque(self._waiting)
        while self._waiting:
            batch = [speaker for speaker in self._claimed() if speaker in self._waiting][: self._width]
            while order and len(batch) < self._width:
                if (speaker := order.popleft()) in self._waiting and speaker not in batch:
                    batch.append(speaker)
            await asyncio.gather(*map(self._rebuild, batch))

    async def _rebuild(self, speaker: str) -> None:
        try:
            await self._jobs.run(_rebuild, speaker)
        except (UnavailableError, Busy):
            raise
        except Exception as error:
            log.error("The voiceprint of %r cannot be rebuilt: %s", speaker, error)
        self._waiting.pop(speaker, None)


def _rebuild(verifier: Verifier, speaker: str) -> bool:
    return rebuild_speaker(verifier.store, verifier.engine, speaker)


async def keep_retention(store: Store, settings: Settings) -> None:
    retention = Periods(settings.speaker_retention_days, settings.history_retention_days)
    while True:
        try:
            deleted = await asyncio.to_thread(store.retention.apply, retention)
            if any(deleted.values()):
                log.info(
                    "Retention deleted: %s", ", ".join(f"{n} {what}" for what, n in deleted.items() if n)
                )
        except CallprintError as error:
            log.error("Retention waits for the next round: %s", error)
        await asyncio.sleep(RETENTION_SECONDS)
