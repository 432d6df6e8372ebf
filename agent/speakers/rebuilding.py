"""Derives, from the stored speech, the voiceprints that the present models lack."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Collection

from ...pipelines.enrollment import TooLittleSpeechError, derive
from ...pipelines.speakers.voiceprint import MIN_SPEECH_SECONDS
from ..store import Store
from ..store.errors import UnavailableError
from ..store.keys import DamagedError
from .jobs import Busy, Jobs
from .roster import Roster

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0
# Less than enrollment takes, so that a new model which counts speech differently turns nobody out.
_KEEP_SECONDS = MIN_SPEECH_SECONDS * 0.7


def rebuild(roster: Roster) -> int:
    """Counts the voiceprints made. Stop whenever you like: the next run goes on from there."""
    stale = roster.store.voices.stale(roster.engine.fingerprint)
    return sum(rebuild_speaker(roster, speaker) for speaker in stale)


def rebuild_speaker(roster: Roster, speaker: str) -> bool:
    """False if there was nothing to do, or the speaker's recordings are damaged or now too few."""
    store, engine = roster.store, roster.engine
    try:
        if store.voices.voiceprint(speaker, engine.fingerprint):
            return False
        voice = store.voices.read(speaker)
    except DamagedError as error:
        log.error("%s", error)
        return False
    if not voice.enrolled:
        return False
    try:
        voiceprint = derive(engine, voice.recordings)
        if voiceprint.speech_seconds < _KEEP_SECONDS:
            raise TooLittleSpeechError(voiceprint.speech_seconds)
    except TooLittleSpeechError as error:
        log.warning("%s is no longer enrolled: %s", speaker, error)
        store.voices.unenroll(speaker, voice.version, error.speech_seconds)
        return False
    store.voices.cache(speaker, voice.version, engine.fingerprint, voiceprint)
    return True


class Rebuilder:
    """A node's rebuilding, in the background, with the speakers now claimed first."""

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
            await self._jobs.run(rebuild_speaker, speaker)
        except (UnavailableError, Busy):
            raise
        except Exception as error:
            log.error("The voiceprint of %r cannot be rebuilt: %s", speaker, error)
        self._waiting.pop(speaker, None)
