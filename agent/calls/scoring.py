"""Takes a live call's audio to a worker, and the evidence that comes back to the call's reporter."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from ...pipelines.decision.evidence import HOLD_SECONDS, NO_SAMPLES, Evidence
from ...pipelines.profiles import Profile
from ...pipelines.speakers.learning import CallSample
from ...pipelines.speakers.voiceprint import CALL_BYTES
from ...pipelines.workers.messages import SessionLost
from ...pipelines.workers.pool import RemoteSession, WorkerPool
from ...telephony.call import RATE, Call, Samples, SenderChanged
from .enrollment import CallEnrollment
from .reporter import Reporter

BLOCK_SAMPLES = RATE // 2
STALL_SECONDS = 4.0


class Admission(Protocol):
    """The terms on which the node took a call."""

    profile: Profile

    @property
    def reduced(self) -> bool:
        """Whether settled calls are to be scored less just now."""
        ...

    def scored(self, seconds: float) -> None: ...


class CallScoring:
    """It may run behind the call, so it keeps its own place in the audio. All else is in the call's state."""

    def __init__(
        self,
        call: Call,
        pool: WorkerPool,
        admission: Admission,
        reporter: Reporter,
        enrollment: CallEnrollment,
    ) -> None:
        self._call, self._pool, self._admission = call, pool, admission
        self._reporter, self._enrollment = reporter, enrollment
        self._session: RemoteSession | None = None
        self._pieces: list[Samples] = []
        self._read = self._sent = self._sender = 0
        self._speech_seconds = 0.0
        self._hold: asyncio.TimerHandle | None = None
        self._sent_at = 0.0
        self.audio_fingerprint = bytearray()

    @property
    def received(self) -> int:
        """The samples that the call has brought so far, scored or not."""
        return self._read + self._call.unread_samples

    async def run(self) -> None:
        """Returns when the call has ended and all of it has been scored."""
        async for item in self._call:
            if isinstance(item, np.ndarray):
                self._pieces.append(item)
                self._read += len(item)
                if self._read // BLOCK_SAMPLES > self._sent // BLOCK_SAMPLES:
                    await self._send(self._call.read_arrived_at)
            elif isinstance(item, SenderChanged):
                await self._send(self._call.read_arrived_at)
                self._sender += 1
                await self.rescore()
            if self._reporter.state.stalled and self._call.waiting_seconds < STALL_SECONDS:
                self._set_stalled(False)
        await self._send(time.monotonic())
        self._set_stalled(False)
        await self._score(NO_SAMPLES, self._reporter.absorb, final=True)

    async def rescore(self) -> None:
        """Scores what was already sent against the present claim and speakers."""
        await self._score(NO_SAMPLES, self._reporter.absorb)
        self._reporter.update()

    async def sample(self) -> CallSample | None:
        """What the call, all of it scored, can teach. An overloaded node does without."""
        request = self._reporter.verification.sample_request()
        if request and self._session and not self._admission.reduced:
            with contextlib.suppress(SessionLost):
                return await self._session.sample(request)
        return None

    def lose_evidence(self) -> None:
        self.close()
        self._speech_seconds = 0.0
        self._reporter.change(self._reporter.state.evidence_lost(self._sent))

    def close(self) -> None:
        if self._session:
            self._session.close()
        if self._hold:
            self._hold.cancel()
        self._session = self._hold = None

    async def _send(self, due: float) -> None:
        """Scores the pieces, which were ready for it at the time `due`."""
        if not self._pieces:
            return
        samples, self._pieces = np.concatenate(self._pieces), []
        self._sent_at = time.monotonic()
        if self._hold is None:
            self._watch_for_hold()
        start, spoken = self._sent, self._speech_seconds
        wait = due + STALL_SECONDS - time.monotonic()
        if wait <= 0:
            self._set_stalled(True)
        stall = asyncio.get_running_loop().call_later(wait, self._set_stalled, True)
        try:
            evidence = await self._score(samples, self._reporter.take)
        finally:
            stall.cancel()
        self._admission.scored(len(samples) / RATE)
        state = self._reporter.state
        if evidence and evidence.sender == state.sender and start >= evidence.voice_start:
            self._enrollment.add(start / RATE, evidence.speech_seconds - spoken, samples)

    async def _score(
        self, samples: Samples, take: Callable[[Evidence], None], final: bool = False
    ) -> Evidence | None:
        """The latest evidence. None if no worker answers; the next request tries another."""
        if self._reporter.ended:
            return None
        call = self._reporter.verification
        # Speech is enrolled only while a change of speaker would be noticed promptly.
        if call.state.overloaded != (overloaded := self._admission.reduced and not self._enrollment.active):
            self._reporter.change(replace(call.state, overloaded=overloaded))
        start, self._sent = self._sent, self._sent + len(samples)
        try:
            session = self._session or self._pool.open(self._admission.profile, start, self.lose_evidence)
        except SessionLost:
            self.lose_evidence()
            return None
        self._session = session
        try:
            steps = await session.score(call.request(samples, sender=self._sender, final=final))
        except SessionLost:  # the session has called `lose_evidence`
            return None
        if session is not self._session:
            return None
        for evidence in steps:
            take(evidence)
            if len(self.audio_fingerprint) < CALL_BYTES and not call.state.replayed:
                self.audio_fingerprint += evidence.audio_fingerprint
        self._speech_seconds = steps[-1].speech_seconds
        return steps[-1]

    def _watch_for_hold(self) -> None:
        """A call on hold may send no audio, and then the session's clock stands still."""
        left = self._sent_at + HOLD_SECONDS - time.monotonic()
        self._hold = asyncio.get_running_loop().call_later(left, self._watch_for_hold) if left > 0 else None
        if self._hold is None:
            self._reporter.change(replace(self._reporter.state, holds=self._reporter.state.holds + 1))

    def _set_stalled(self, stalled: bool) -> None:
        if stalled != self._reporter.state.stalled:
            self._reporter.change(replace(self._reporter.state, stalled=stalled))
