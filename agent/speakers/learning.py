"""A node's learning, in the background: from ended calls to voiceprints, and the audit of the thresholds."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import timedelta

from ...models.cohort import MOST_VOICES
from ...pipelines.speakers.learning import CallSample
from ...pipelines.workers.messages import SessionLost
from ...pipelines.workers.pool import WorkerPool
from ..settings import Settings
from ..store import Store
from ..store.directory import Directory
from ..store.errors import UnavailableError
from ..store.thresholds import audit_thresholds

log = logging.getLogger(__name__)

ROUND_SECONDS = 1.0
# Each round that changes a voiceprint has every worker build its gallery anew.
ROUND_SECONDS_PER_SPEAKER = 1 / 4
LONGEST_ROUND_SECONDS = 600.0


class Learner:
    def __init__(self, store: Store, settings: Settings, directory: Directory, pool: WorkerPool) -> None:
        self._store, self._settings, self._directory, self._pool = store, settings, directory, pool
        self._trials = deque[CallSample](maxlen=8 * MOST_VOICES)
        self._changed = asyncio.Event()
        self._changed.set()

    def add_trials(self, sample: CallSample) -> None:
        if sample.trials is not None:
            self._trials.append(replace(sample, speech=None))

    def speakers_changed(self) -> None:
        self._changed.set()

    async def run(self, claimed: Callable[[], Collection[str]]) -> None:
        wait = timedelta(hours=self._settings.learn_after_hours)
        while True:
            await self.flush()
            try:
                if self._settings.learn:
                    await asyncio.to_thread(
                        self._store.learning.learn_due, wait, self._pool.fingerprint, claimed()
                    )
            except UnavailableError as error:
                log.debug("Learning waits for the next round: %s", error)
            seconds = len(self._directory.summaries) * ROUND_SECONDS_PER_SPEAKER
            await asyncio.sleep(min(max(ROUND_SECONDS, seconds), LONGEST_ROUND_SECONDS))

    async def flush(self) -> None:
        """Trials that cannot be stored are dropped, as later calls bring others."""
        samples = [self._trials.popleft() for _ in range(len(self._trials))]
        try:
            if samples:
                await asyncio.to_thread(self._store.learning.add_trials, samples)
        except UnavailableError as error:
            log.warning("%d calls do not count towards the thresholds: %s", len(samples), error)

    async def keep_audited(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            try:
                kinds = await self._pool.thresholds()
                await asyncio.to_thread(audit_thresholds, self._store.database, self._pool.fingerprint, kinds)
            except (UnavailableError, SessionLost):
                self._changed.set()
            await asyncio.sleep(ROUND_SECONDS)
