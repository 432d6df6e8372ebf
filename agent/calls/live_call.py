"""One live call: its audio goes to a worker, and what comes back goes out as events."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ...pipelines.decision.verdict import Update
from ...pipelines.workers.pool import RemoteSession, SessionLost, WorkerPool
from ...telephony.call import RATE, Call, DetailsChanged, Item, Samples, SenderChanged
from ..bus.cluster import CallError
from ..events import Event, EventType, Reporter, subjects_of
from ..node.overload import Admission, Overload
from ..speakers.jobs import Jobs
from ..store.calls import CallSummary
from ..store.directory import Directory
from ..store.voices import Enrollment
from .enrollment import CallEnrollment
from .history import History, Timeline
from .prompts import Prompts

log = logging.getLogger(__name__)

BLOCK_SAMPLES = RATE // 2
CHALLENGE_DIGITS = 6
SHOWN_CHALLENGE_SECONDS = 25.0  # the operator has to read the digits out first
SPOKEN_CHALLENGE_SECONDS = 12.0
CHALLENGE_GRACE_SECONDS = 5.0  # for the audio to arrive and be scored
STALL_SECONDS = 4.0

_STALLED = "scoring has fallen behind"
_NEW_SENDER = "the speaker changed"


@dataclass(frozen=True)
class Context:
    """What the calls on a node share."""

    node: str
    profile: str
    directory: Directory
    pool: WorkerPool
    overload: Overload
    jobs: Jobs
    history: History
    prompts: Prompts
    publish: Callable[[Event], None]
    expected_claim: Callable[[Call], str | None]


@dataclass(frozen=True)
class _Pause(DetailsChanged):
    """Travels with the audio, so that it holds for the right samples however far behind we are."""

    paused: bool


class LiveCall:
    def __init__(self, context: Context, call: Call, seat: Admission) -> None:
        self.call = call
        self.timeline = Timeline()
        self.forgotten = False
        """Its speaker was erased, or opted out, while it lasted."""
        self._context = context
        self._seat = seat
        self._assigned: tuple[str | None] | None = None
        self._reporter = Reporter(context.directory, seat.profile, call.source, call.external_id, None)
        self._enrollment = CallEnrollment(context.jobs, self.restate)
        self._session: RemoteSession | None = None
        self._update: Update | None = None
        self._pieces: list[Samples] = []
        self._received = 0
        self._fed = 0
        self._paused = False
        self._owner: str | None = None  # of the caller's number
        self._changed = asyncio.Event()
        self._lookup: asyncio.Task[None] | None = None
        self._following: asyncio.Task[None] | None = None
        self._deadline: asyncio.TimerHandle | None = None
        self._outdated = False
        controls = ["hangup", *["transfer"] * call.can_transfer, *["play"] * call.can_play]
        controls += ["challenge"] * (context.profile == "full")
        self._reporter.facts |= {"node": context.node, "controls": controls}
        self._take_details()
        self._take_claim()
        self.event = self._reporter.event("call.started", None)
        self.course = CallSummary(self.event)
        self._publish(self.event)

    @property
    def ended(self) -> bool:
        return self.event["type"] == "call.ended"

    async def listen(self) -> None:
        """Returns when the call has ended and all of it has been heard."""
        async for item in self.call:
            stall = asyncio.get_running_loop().call_later(STALL_SECONDS, self._doubt, _STALLED)
            try:
                await self._handle(item)
            finally:
                stall.cancel()
            self._settle(_STALLED)
        await self._feed()
        await self._ask("finish")
        await self._enrollment.finish()

    def end(self) -> None:
        if self._session:
            self._session.close()
        for task in filter(None, (self._lookup, self._following, self._deadline)):
            task.cancel()
        self._reporter.facts["end_reason"] = self.call.end_reason or "fault"
        self._publish(self._event("call.ended"))
        self._context.history.record(self.event, self.timeline, self.course)

    def restate(self, always: bool = False) -> None:
        """Publishes the call's state, if it has changed."""
        self._reporter.facts["enrollment"] = self._enrollment.progress
        if not self.ended and (always or self._reporter.differs(self.event, self._update)):
            self._publish(self._event("call.updated"))

    def tag(self, **facts: Any) -> None:
        self._reporter.facts |= facts
        self.restate()

    def lose_evidence(self) -> None:
        if self._session:
            self._session.close()
        self._session = self._update = None
        self._reporter.start_seconds = self._fed / RATE
        self._enrollment.interrupt("part of the call was lost")
        self.restate()

    async def until(self, condition: Callable[[Event], object]) -> Event:
        while not condition(self.event):
            self._changed.clear()
            await self._changed.wait()
        return self.event

    def speakers_changed(self, erased: Collection[str]) -> None:
        """An erasure or a lock shows at once, and a new voiceprint when the worker has scored it."""

        async def follow() -> None:
            while self._outdated:
                self._outdated = False
                await self._refresh()

        self.forgotten |= not (self.course.subjects | subjects_of(self.event)).isdisjoint(erased)
        if (progress := self._enrollment.progress) and progress["speaker"] in erased:
            self._enrollment.interrupt("the speaker was erased, or opted out")
        self.restate()
        self._outdated = True
        if not self._following or self._following.done():
            self._following = asyncio.create_task(follow())

    async def set_claim(self, speaker: str | None) -> None:
        """From here on the source and the caller's number no longer decide the claim."""
        self._assigned = (speaker,)
        await self._refresh()

    def pause(self, paused: bool) -> None:
        self.call.put(_Pause(paused))
        self.tag(paused=paused)

    async def challenge(self, speak: bool) -> Samples | None:
        """Demands fresh digits. With `speak`, returns the prompt for the caller to hear."""
        if self._reporter.claim is None:
            raise CallError("a challenge needs a claim: whose voice should say the digits?")
        if speak and not self.call.can_play:
            raise CallError(f"a {self.call.source} call cannot play audio: read the digits out instead")
        digits = "".join(secrets.choice("0123456789") for _ in range(CHALLENGE_DIGITS))
        prompt = self._context.prompts.challenge(digits) if speak else None
        seconds = SHOWN_CHALLENGE_SECONDS if prompt is None else len(prompt) / RATE + SPOKEN_CHALLENGE_SECONDS
        self._reporter.challenge = digits
        if self._deadline:
            self._deadline.cancel()
        # The session's clock is the audio, which stops while a call is on hold.
        self._deadline = asyncio.get_running_loop().call_later(
            seconds + CHALLENGE_GRACE_SECONDS, self._time_out
        )
        self.tag(liveness="pending")
        await self._ask("challenge", digits, seconds)
        if self._reporter.challenge == digits and self.event["liveness"] == "pending":
            self._reporter.facts.pop("liveness", None)  # the session speaks for it from here on
        self.restate()
        return prompt if self.event["liveness"] == "pending" else None

    def enroll(self, request: Enrollment) -> None:
        if self._enrollment.active:
            raise CallError("this call is already enrolling a speaker")
        if "watchlist" in self.event["alerts"]:
            raise CallError("this voice is on the watchlist")
        self._enrollment.begin(request)
        self.restate()

    async def _handle(self, item: Item) -> None:
        if isinstance(item, np.ndarray):
            await self._hear(item)
        elif isinstance(item, _Pause):
            self._paused = item.paused
        elif isinstance(item, DetailsChanged):
            self._take_details()
            await self._refresh()
        elif isinstance(item, SenderChanged):
            self._doubt(_NEW_SENDER)
            await self._feed()
            self._enrollment.interrupt(_NEW_SENDER)
            await self._ask("restart")
            self._settle(_NEW_SENDER)

    def _doubt(self, reason: str) -> None:
        """Withdraws an accept now, as the worker may be slow to."""
        self._reporter.doubts.add(reason)
        self.restate()

    def _settle(self, reason: str) -> None:
        if reason in self._reporter.doubts:
            self._reporter.doubts.remove(reason)
            self.restate()

    def _time_out(self) -> None:
        if self.event["liveness"] == "pending":
            self.tag(liveness="failed")

    async def _refresh(self) -> None:
        if self._take_claim():
            self.restate()
            await self._ask("set_claim", self._reporter.claim)
        elif self._session:
            await self._ask("state")
        self.restate()

    async def _hear(self, samples: Samples) -> None:
        self._pieces.append(np.zeros_like(samples) if self._paused else samples)
        self._received += len(samples)
        if self._received // BLOCK_SAMPLES > self._fed // BLOCK_SAMPLES:
            await self._feed()

    async def _feed(self) -> None:
        if not self._pieces:
            return
        samples, self._pieces = np.concatenate(self._pieces), []
        start, spoken = self._fed / RATE, self._update.speech_seconds if self._update else 0.0
        updates = await self._request("feed", samples)
        self._fed += len(samples)
        self._context.overload.heard(self._seat, len(samples) / RATE)
        if updates is None:
            self._reporter.start_seconds = self._fed / RATE
            return
        self._enrollment.hear(start, max(updates[-1].speech_seconds - spoken, 0) if updates else 0, samples)
        for update in updates:
            self._take(update)
            self._publish(self._event("call.updated"))

    async def _ask(self, method: str, *arguments: object) -> None:
        if update := await self._request(method, *arguments):
            self._take(update)

    async def _request(self, method: str, *arguments: object) -> Any:
        """None if there is no worker to answer; the next request tries another."""
        context, claim = self._context, self._reporter.claim
        with contextlib.suppress(SessionLost):
            if not self.ended:
                session = self._session or context.pool.open(self._seat.profile, claim, self.lose_evidence)
                self._session = session
                # Speech is enrolled only while a change of speaker would be noticed promptly.
                session.relax(context.overload.reduced and not self._enrollment.active)
                result = await session.call(method, *arguments)
                return result if session is self._session else None

    def _take(self, update: Update) -> None:
        if self._update and update.speaker_since != self._update.speaker_since:
            self._enrollment.interrupt(_NEW_SENDER, self._reporter.start_seconds + update.speaker_since)
        if "watchlist" in update.alerts:
            self._enrollment.interrupt("this voice is on the watchlist")
        self._update = update

    def _take_details(self) -> None:
        call = self.call
        self._owner = self._context.directory.claim_for(call.caller)
        if expected := self._context.expected_claim(call):
            self._assigned = (expected,)
        self._reporter.facts |= {
            "caller": call.caller,
            "callee": call.callee,
            "headers": dict(call.headers),
            "participants": [asdict(each) for each in call.participants],
        }

    def _take_claim(self) -> bool:
        if self._assigned:
            (claim,) = self._assigned
        else:
            claim = self.call.claim or self._context.directory.claim_for(self.call.caller)
        if claim == self._reporter.claim:
            return False
        self._reporter.claim = claim
        if self._lookup:
            self._lookup.cancel()
        self._lookup = asyncio.create_task(self._look_up(claim)) if claim else None
        return True

    async def _look_up(self, claim: str) -> None:
        if await self._context.history.is_suspect(claim):
            self._reporter.suspect = claim
            self.restate()

    def _event(self, kind: EventType) -> Event:
        self._reporter.facts["enrollment"] = self._enrollment.progress
        return self._reporter.event(kind, self._update)

    def _publish(self, event: Event) -> None:
        self.event = event
        self.timeline.add(event)
        self.course.add(event)
        if self._owner:
            self.course.subjects.add(self._owner)
        self._context.publish(event)
        self._changed.set()
