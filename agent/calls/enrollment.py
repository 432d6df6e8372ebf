"""Enrolling a caller from the call they are on, once an operator has vouched for them."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from ...models.errors import CallprintError
from ...pipelines.speakers.voiceprint import MIN_SPEECH_SECONDS, Recording
from ...telephony.call import RATE, Samples
from ..events import EnrollmentProgress
from ..speakers.enrolling import Enrolled, prepare, retried
from ..speakers.jobs import Jobs
from ..store import Store
from ..store.voices import Enrollment

WINDOW_SECONDS = 60
GOAL_SECONDS = 20.0
# A change of speaker takes this much speech to notice, so the latest waits until it is in the clear.
UNSURE_SECONDS = 5

_ENOUGH_SECONDS = MIN_SPEECH_SECONDS + 1
_BLOCK_SECONDS = 0.5
_MOST_BLOCKS = 600  # five minutes, while a vouched caller has still said too little


class _Block(NamedTuple):
    start_seconds: float
    speech_seconds: float
    samples: Samples


class CallEnrollment:
    """Holds the present speaker's last minute, in memory only, and stores it once there is consent.

    It stores once: when there is enough to enroll, or else when the call ends. After `failed` it has not.
    """

    def __init__(
        self,
        jobs: Jobs,
        store: Store,
        report: Callable[[EnrollmentProgress], None],
        is_assured: Callable[[str], bool],
    ) -> None:
        self._is_assured = is_assured
        self._jobs, self._store, self._on_progress = jobs, store, report
        self._progress: dict[str, object] = {}
        self._blocks: deque[_Block] = deque(maxlen=_MOST_BLOCKS)
        self._request: Enrollment | None = None
        self._vouched_seconds = 0.0
        self._saving: asyncio.Task[None] | None = None
        # Cancelled by an interruption, or set running by the save. Whichever comes first decides.
        self._commit: Future[None] = Future()

    @property
    def active(self) -> bool:
        return self._request is not None

    def begin(self, request: Enrollment, vouched_seconds: float) -> None:
        """Nothing is stored until the call has been scored as far as the time when it was vouched for."""
        self._request, self._vouched_seconds = request, vouched_seconds
        self._commit, self._saving = Future(), None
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
        while not self._request and self._blocks[0].start_seconds < start_seconds - WINDOW_SECONDS:
            self._blocks.popleft()
        self._advance()

    def interrupt(self, reason: str, keep_from_seconds: float = float("inf")) -> None:
        """Whoever was vouched for may no longer be the one speaking."""
        while self._blocks and self._blocks[0].start_seconds < keep_from_seconds:
            self._blocks.popleft()
        if self._request and self._commit.cancel():
            self._end("failed", reason=reason)

    async def finish(self) -> None:
        """Stores what is in the clear. The last words never will be."""
        if self._request and not self._saving:
            self._report(speech_seconds=0.0)
            if _speech(clear := self._clear()):
                self._start_saving(self._request, len(clear), collect=True)
        if self._saving:
            await asyncio.shield(self._saving)

    def _advance(self) -> None:
        if not self._request or not self._blocks or self._saving:
            return
        self._report(speech_seconds=round(_speech(self._blocks), 1))
        first, last, speech = self._blocks[0], self._blocks[-1], _speech(clear := self._clear())
        # From a caller who says little, less will do.
        slow = last.start_seconds - first.start_seconds >= WINDOW_SECONDS - UNSURE_SECONDS
        scored = last.start_seconds + len(last.samples) / RATE > self._vouched_seconds - _BLOCK_SECONDS
        if scored and speech >= (_ENOUGH_SECONDS if slow else GOAL_SECONDS):
            self._start_saving(self._request, len(clear), collect=False)

    def _clear(self) -> list[_Block]:
        clear, unsure = list(self._blocks), 0.0
        while clear and unsure < UNSURE_SECONDS:
            unsure += clear.pop().speech_seconds
        return clear

    def _start_saving(self, request: Enrollment, blocks: int, collect: bool) -> None:
        samples = np.concatenate([self._blocks.popleft().samples for _ in range(blocks)])
        request = replace(
            request, recordings=[Recording(samples, name=f"{len(samples) / RATE:.0f} s of a call")]
        )
        self._saving = self._jobs.see_through(self._save(request, collect, self._commit))

    async def _save(self, request: Enrollment, collect: bool, commit: Future[None]) -> None:
        def confirm() -> None:
            if not commit.set_running_or_notify_cancel():
                raise CallprintError("the enrollment was interrupted")

        async def attempt() -> Enrolled:
            assured = self._is_assured(request.speaker)
            prepared = await self._jobs.run(prepare, request, collect=collect, assured=assured)
            return await asyncio.to_thread(prepared.save, self._store, confirm)

        try:
            result = await retried(attempt)()
        except CallprintError as error:
            if not commit.cancelled():
                self._end("failed", reason=str(error))
            return
        self._end(
            "enrolled" if result.enrolled else "collecting",
            reason="; ".join(result.warnings) or None,
            speech_seconds=round(result.speech_seconds, 1),
        )

    def _end(self, state: str, **progress: object) -> None:
        self._request = None
        self._report(state=state, **progress)

    def _report(self, **changes: object) -> None:
        self._progress |= changes
        self._on_progress(cast(EnrollmentProgress, dict(self._progress)))


def _speech(blocks: Iterable[_Block]) -> float:
    return sum(block.speech_seconds for block in blocks)
