"""Enrolling a caller from the call they are on, once an operator has vouched for them."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from ...models.errors import CallprintError
from ...pipelines.speakers.voiceprint import Recording
from ...telephony.call import RATE, Samples
from ..events import EnrollmentProgress
from ..speakers.enrolling import prepare
from ..speakers.jobs import Jobs
from ..store import Store
from ..store.voices import Enrollment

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

    def __init__(self, jobs: Jobs, store: Store, report: Callable[[EnrollmentProgress], None]) -> None:
        self._jobs, self._store, self._on_progress = jobs, store, report
        self._progress: dict[str, object] = {}
        self._blocks: deque[_Block] = deque()
        self._request: Enrollment | None = None
        self._stored_seconds = 0.0
        self._storing: asyncio.Task[None] | None = None
        # Cancelled by an interruption, or set running by the save. Whichever comes first decides.
        self._commit: Future[None] = Future()
        self._interruption: str | None = None

    @property
    def active(self) -> bool:
        return self._request is not None

    def begin(self, request: Enrollment) -> None:
        self._request, self._stored_seconds, self._interruption = request, 0.0, None
        self._commit = Future()
        self._report(
            speaker=request.speaker,
            state="collecting",
            speech_seconds=0.0,
            needed_seconds=GOAL_SECONDS,
            reason=None,
        )
        self._advance()

    def add(self, start_seconds: float, speech_seconds: float, samples: Samples) -> None:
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
            self._interruption = reason
            if self._commit.cancel():
                self._end("failed", reason)

    async def finish(self) -> None:
        """Stores what is in the clear. The last words never will be."""
        if self._storing:
            await self._storing
        if self._request:
            self._report(speech_seconds=round(self._stored_seconds, 1))
            if _speech(clear := self._clear()):
                await self._save(self._request, self._take(len(clear)), self._commit)

    def _advance(self) -> None:
        if not self._request or not self._blocks or self._storing:
            return
        self._report(speech_seconds=round(self._stored_seconds + _speech(self._blocks), 1))
        speech = _speech(clear := self._clear())
        span = self._blocks[-1].start_seconds - self._blocks[0].start_seconds
        full = span >= WINDOW_SECONDS - UNSURE_SECONDS
        if speech and (full or self._stored_seconds + speech >= GOAL_SECONDS):
            self._storing = asyncio.create_task(
                self._save(self._request, self._take(len(clear)), self._commit)
            )

    def _clear(self) -> list[_Block]:
        clear, unsure = list(self._blocks), 0.0
        while clear and unsure < UNSURE_SECONDS:
            unsure += clear.pop().speech_seconds
        return clear

    def _take(self, count: int) -> Samples:
        return np.concatenate([self._blocks.popleft().samples for _ in range(count)])

    async def _save(self, request: Enrollment, samples: Samples, commit: Future[None]) -> None:
        """What is reported is what the store holds: nothing is saved after `failed`."""
        recording = Recording(samples, name=f"{len(samples) / RATE:.0f} s of a call")

        def confirm() -> None:
            if not commit.set_running_or_notify_cancel():
                raise CallprintError("the enrollment was interrupted")

        try:
            prepared = await self._jobs.run(prepare, replace(request, recordings=[recording]), collect=True)
            result = await asyncio.to_thread(prepared.save, self._store, confirm)
        except CallprintError as error:
            if not commit.cancelled():
                self._end("failed", str(error))
            return
        finally:
            self._storing = None
        self._commit, self._stored_seconds = Future(), result.speech_seconds
        self._progress["speech_seconds"] = round(result.speech_seconds, 1)
        if result.enrolled:
            self._end("enrolled", "; ".join(result.warnings) or None)
        elif self._interruption:
            self._end("failed", self._interruption)
        else:
            self._report()

    def _end(self, state: str, reason: str | None) -> None:
        self._request = None
        self._report(state=state, reason=reason)

    def _report(self, **changes: object) -> None:
        self._progress |= changes
        self._on_progress(cast(EnrollmentProgress, dict(self._progress)))


def _speech(blocks: Iterable[_Block]) -> float:
    return sum(block.speech_seconds for block in blocks)
