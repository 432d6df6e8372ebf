"""The calls on this node, and the requests that any node can make of them."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from cachetools import TTLCache

from ...telephony.call import Call, TelephonyError
from ..bus import requests
from ..bus.cluster import CallError, NoSuchCall
from ..events import Event, speakers_in
from ..store.errors import NotFoundError
from ..store.privacy import Erasure
from ..store.voices import Enrollment
from .history import Point
from .live_call import Context, LiveCall
from .references import claimable_references, references
from .scoring import Admission
from .screening import Screener

log = logging.getLogger(__name__)

EXPECT_SECONDS = 120.0
MAX_EXPECTED = 10_000
RECENT_SECONDS = 120.0
MAX_RECENT = 1_000


class _Ended(NamedTuple):
    event: Event
    timeline: list[Point]
    references: set[str]
    speakers: set[str]


class Switchboard:
    """`handle` answers the requests of `Cluster.ask`."""

    def __init__(
        self, context: Context, tell_all: Callable[[requests.Request], Coroutine[Any, Any, Any]]
    ) -> None:
        self.calls: dict[str, LiveCall] = {}
        self._context = context
        self._tell_all = tell_all
        self._screeners: set[Screener] = set()
        self._expected = TTLCache[str, str](MAX_EXPECTED, EXPECT_SECONDS)
        self._recent = TTLCache[str, _Ended](MAX_RECENT, RECENT_SECONDS)
        self._tasks: set[asyncio.Task[Any]] = set()

    async def answer(self, call: Call, admission: Admission) -> LiveCall:
        live = LiveCall(self._context, call, admission, self._expected_claim)
        call_id, screening = live.event["call_id"], self._context.settings.screening
        self.calls[call_id] = live
        try:
            if screening and call.source in screening.sources:
                await self._screen(live, Screener(screening, self._context.prompts, live))
            else:
                await _run(live)
        finally:
            del self.calls[call_id]
            live.end()
            if not live.forgotten:
                speakers = live.reporter.summary.subjects | speakers_in(live.event)
                self._recent[call_id] = _Ended(live.event, live.timeline.points, references(call), speakers)
        return live

    def stop_screening(self) -> None:
        for screener in self._screeners:
            screener.give_up()

    @property
    def is_screening(self) -> bool:
        return bool(self._screeners)

    def claims(self) -> set[str]:
        return {claim for live in self.calls.values() if (claim := live.event["claim"])}

    def repeat_states(self) -> None:
        for live in self.calls.values():
            live.reporter.repeat()

    def speakers_changed(self, erasure: Erasure) -> None:
        for call_id, ended in self._ended_lately() if erasure else ():
            if erasure.covers(ended.event, ended.speakers):
                self._recent.pop(call_id, None)
        for live in self.calls.values():
            live.speakers_changed(erasure)

    async def handle(self, request: requests.CallRequest) -> Any:
        match request:
            case requests.FindCalls(reference):
                return [live.event for live in self._find(reference)]
            case requests.ViewCalls(reference):
                return self._views(reference)
            case requests.ExpectClaim(reference, speaker):
                return await self._expect(reference, speaker)
            case requests.Control(call_id, action):
                if not (live := self.calls.get(call_id)):
                    raise NoSuchCall("the call has ended")
                try:
                    await self._control(live, action)
                except TelephonyError as error:
                    raise CallError(str(error)) from None
                return live.event

    def _find(self, reference: str | None) -> list[LiveCall]:
        if reference in self.calls:
            return [self.calls[reference]]
        return [
            live for live in self.calls.values() if reference is None or reference in references(live.call)
        ]

    def _ended_lately(self) -> list[tuple[str, _Ended]]:
        with self._recent.timer:  # so that none expires between its key and its value
            return list(self._recent.items())

    def _views(self, reference: str) -> list[dict[str, Any]]:
        views = [
            {"event": live.event, "timeline": list(live.timeline.points)} for live in self._find(reference)
        ]
        ended = [
            each for key, each in self._ended_lately() if reference == key or reference in each.references
        ]
        return views + [{"event": each.event, "timeline": each.timeline} for each in ended[-1:]]

    async def _expect(self, reference: str, speaker: str | None) -> None:
        if speaker is None:
            self._expected.pop(reference, None)
            return
        arrived = [live for live in self.calls.values() if reference in claimable_references(live.call)]
        if len(arrived) == 1:  # since the asker looked for it
            self._claim_used(reference)
            await arrived[0].set_claim(speaker)
        else:
            self._expected[reference] = speaker

    def _expected_claim(self, call: Call) -> str | None:
        for reference in claimable_references(call):
            if speaker := self._expected.pop(reference, None):
                self._claim_used(reference)
                return speaker
        return None

    def _claim_used(self, reference: str) -> None:
        self._spawn(self._tell_all(requests.ExpectClaim(reference, None)))

    async def _control(self, live: LiveCall, action: requests.Action) -> None:
        match action:
            case requests.SetClaim(speaker):
                await live.set_claim(speaker)
            case requests.Pause() | requests.Resume():
                live.pause(isinstance(action, requests.Pause))
            case requests.HangUp():
                await live.call.hangup()
            case requests.Transfer(target):
                await live.call.transfer(target)
            case requests.RaiseAlert(reason):
                live.raise_alert(reason)
            case requests.Challenge(speak):
                if (prompt := await live.challenge(speak)) is not None:
                    self._spawn(live.call.play(prompt))
            case requests.Enroll(speaker, consent, actor, learn):
                enrollment = Enrollment(speaker, [], actor, consent, learn=learn)
                store = self._context.store
                await asyncio.to_thread(store.voices.admit, enrollment)
                if not learn:  # a refusal stands even if the enrollment fails
                    with contextlib.suppress(NotFoundError):
                        await asyncio.to_thread(store.learning.allow, speaker, False, actor=actor)
                live.enroll(enrollment)

    async def _screen(self, live: LiveCall, screener: Screener) -> None:
        self._screeners.add(screener)
        screening = self._spawn(screener.run())
        try:
            await _run(live)
            screener.give_up()
            await live.call.wait_ended()  # after a fault in scoring, the call is still on its way
        finally:
            self._screeners.remove(screener)
            screener.give_up()
            screening.cancel()

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


async def _run(live: LiveCall) -> None:
    try:
        await live.run()
    except Exception:
        log.exception("Fault in call %s", live.event["call_id"])
        live.scoring.lose_evidence()
