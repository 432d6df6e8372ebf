"""Enrolling a caller from the call they are on, once an operator has vouched for them."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from ...models.errors import CallprintError
from ...pipelines.speakers.voiceprint import Recording
from ...telephony.call import RATE, Samples
from ..events import EnrollmentProgress
from ..speakers.enrolling import Enrolled, enroll_speaker
from ..speakers.jobs import Jobs
from ..store.voices import Enrollment
from ..verifier import Verifier

WINDOW_SECONDS = 60
GOAL_SECONDS = 20.0
# A change of speaker takes this much speech to notice, so the latest waits until it is in the clear.
UNSURE_SECONDS = 5


class _Block(NamedTuple):
    start_seconds: float
    speech_seconds: float
    samples: Samples


class CallEnrollment:
    """Holds the present speaker's last minute, in memory only, and stores it once there is consent."""

    def __init__(self, jobs: Jobs, changed: Callable[[], None]) -> None:
        self.progress: EnrollmentProgress | None = None
        self._jobs = jobs
        self._changed = changed
        self._blocks: deque[_Block] = deque()
        self._request: Enrollment | None = None
        self._stored_seconds = 0.0
        self._storing: asyncio.Task[None] | None = None

    @property
    def active(self) -> bool:
        return self._request is not None or self._storing is not None

    def begin(self, request: Enrollment) -> None:
        self._request, self._stored_seconds = request, 0.0
        self.progress = {
            "speaker": request.speaker,
            "state": "collecting",
            "speech_seconds": 0.0,
            "needed_seconds": GOAL_SECONDS,
            "reason": None,
        }
        self._advance()

    def hear(self, start_seconds: float, speech_seconds: float, samples: Samples) -> None:
        self._blocks.append(_Block(start_seconds, speech_seconds, samples))
        while self._blocks[0].start_seconds < start_seconds - WINDOW_SECONDS:
            self._blocks.popleft()
        if self._request:
            self._advance()

    def interrupt(self, reason: str, keep_from_seconds: float = float("inf")) -> None:
        """Whoever was vouched for may no longer be the one speaking."""
        while self._blocks and self._blocks[0].start_seconds < keep_from_seconds:
            self._blocks.popleft()
        if self._request:
            self._request = None
            self._report(state="failed", reason=reason)

    async def finish(self) -> None:
        """Stores what is in the clear. The last words never will be."""
        if self._storing:
            await self._storing
        if self._request:
            self._report(speech_seconds=round(self._stored_seconds, 1))
            if _speech(clear := self._clear()):
                await self._store(self._request, self._take(len(clear)))

    def _advance(self) -> None:
        if not self._request or not self._blocks or self._storing:
            return
        self._report(speech_seconds=round(self._stored_seconds + _speech(self._blocks), 1))
        speech = _speech(clear := self._clear())
        span = self._blocks[-1].start_seconds - self._blocks[0].start_seconds
        full = span >= WINDOW_SECONDS - UNSURE_SECONDS
        if speech and (full or self._stored_seconds + speech >= GOAL_SECONDS):
            self._storing = asyncio.create_task(self._store(self._request, self._take(len(clear))))

    def _clear(self) -> list[_Block]:
        clear, unsure = list(self._blocks), 0.0
        while clear and unsure < UNSURE_SECONDS:
            unsure += clear.pop().speech_seconds
        return clear

    def _take(self, count: int) -> Samples:
        return np.concatenate([self._blocks.popleft().samples for _ in range(count)])

    async def _store(self, request: Enrollment, samples: Samples) -> None:
        recording = Recording(samples, name=f"{len(samples) / RATE:.0f} s of a call")
        try:
            result = await self._jobs.run(_collect, replace(request, recordings=[recording]))
        except CallprintError as error:
            self._request = None
            self._report(state="failed", reason=str(error))
        else:
            self._stored_seconds = result.speech_seconds
            self._report(speech_seconds=round(result.speech_seconds, 1))
            if result.enrolled:
                self._request = None
                self._report(state="enrolled", reason="; ".join(result.warnings) or None)
        finally:
            self._storing = None
        self._changed()

    def _report(self, **changes: object) -> None:
        self.progress = cast(EnrollmentProgress, {**(self.progress or {}), **changes})


def _speech(blocks: Iterable[_Block]) -> float:
    return sum(block.speech_seconds for block in blocks)


def _collect(verifier: Verifier, request: Enrollment) -> Enrolled:
    return enroll_speaker(verifier.store, verifier.engine, request, verifier.roster, collect=True)
