"""The calls on this node, and the requests that any node can make of them."""

import asyncio
import logging
import re
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Coroutine
from typing import Any, NamedTuple

from ...telephony.call import Call, TelephonyError
from ..bus.cluster import CallError, NoSuchCall
from ..events import Event, speakers_in
from ..node.overload import Admission
from ..rules import Screening
from ..store import Store
from ..store.voices import Enrollment
from .history import Point
from .live_call import Context, LiveCall
from .screening import Screener

log = logging.getLogger(__name__)

EXPECT_SECONDS = 120.0
MAX_EXPECTED = 10_000
RECENT_SECONDS = 120.0
MAX_RECENT = 1_000


class _Expiring:
    """At most `size` values, each kept for `seconds`."""

    def __init__(self, size: int, seconds: float) -> None:
        self._size = size
        self._seconds = seconds
        self._entries: OrderedDict[str, tuple[float, Any]] = OrderedDict()

    def put(self, key: str, value: Any) -> None:
        self._entries[key] = (time.monotonic() + self._seconds, value)
        self._entries.move_to_end(key)
        self._expire()

    def pop(self, key: str) -> Any:
        self._expire()
        return self._entries.pop(key, (0, None))[1]

    def items(self) -> list[tuple[str, Any]]:
        self._expire()
        return [(key, value) for key, (_, value) in self._entries.items()]

    def _expire(self) -> None:
        entries = self._entries
        while entries and (len(entries) > self._size or next(iter(entries.values()))[0] < time.monotonic()):
            entries.popitem(last=False)


def references(call: Call) -> set[str]:
    """What a call can be found by, besides our own id. A participant goes by address or by user part."""
    addresses = [participant.aor for participant in call.participants]
    users = [re.split("[@;]", address.partition(":")[2])[0] for address in addresses]
    return {call.external_id, *call.headers.values(), *addresses, *users} - {""}


class _Ended(NamedTuple):
    event: Event
    timeline: list[Point]
    references: set[str]
    speakers: set[str]


class Switchboard:
    """`handle` answers the requests of `Cluster.ask`."""

    def __init__(self, store: Store, screening: Screening | None, claim_used: Callable[[str], Any]) -> None:
        self.calls: dict[str, LiveCall] = {}
        self._store = store
        self._screening = screening
        self._claim_used = claim_used
        self._screeners: set[Screener] = set()
        self._expected = _Expiring(MAX_EXPECTED, EXPECT_SECONDS)
        self._recent = _Expiring(MAX_RECENT, RECENT_SECONDS)
        self._tasks: set[asyncio.Task[Any]] = set()

    async def answer(self, context: Context, call: Call, seat: Admission) -> LiveCall:
        live = LiveCall(context, call, seat)
        call_id = live.event["call_id"]
        self.calls[call_id] = live
        try:
            if self._screening and call.source in self._screening.sources:
                await self._screen(live, Screener(self._screening, context.prompts, live))
            else:
                await _listen(live)
        finally:
            del self.calls[call_id]
            live.end()
            if not live.forgotten:
                speakers = live.course.subjects | speakers_in(live.event)
                self._recent.put(
                    call_id, _Ended(live.event, live.timeline.points, references(call), speakers)
                )
        return live

    def expected_claim(self, call: Call) -> str | None:
        for reference in references(call):
            if speaker := self._expected.pop(reference):
                self._spawn(self._claim_used(reference))
                return speaker
        return None

    def stop_screening(self) -> None:
        for screener in self._screeners:
            screener.give_up()

    @property
    def is_screening(self) -> bool:
        return bool(self._screeners)

    def repeat_states(self) -> None:
        for live in self.calls.values():
            live.restate(always=True)

    def speakers_changed(self, erased: Collection[str]) -> None:
        for call_id, ended in self._recent.items() if erased else ():
            if not ended.speakers.isdisjoint(erased):
                self._recent.pop(call_id)
        for live in self.calls.values():
            live.speakers_changed(erased)

    async def handle(self, request: str, arguments: dict[str, Any]) -> Any:
        match request:
            case "calls":
                return [live.event for live in self._find(arguments["reference"])]
            case "views":
                return self._views(arguments["reference"])
            case "expect":
                return await self._expect(arguments["reference"], arguments["speaker"])
            case "control":
                if not (live := self.calls.get(arguments["call_id"])):
                    raise NoSuchCall("the call has ended")
                try:
                    await self._control(live, arguments["action"], arguments["details"])
                except TelephonyError as error:
                    raise CallError(str(error)) from None
                return live.event
        raise CallError(f"this node does not know the request {request!r}")

    def _find(self, reference: str | None) -> list[LiveCall]:
        if reference in self.calls:
            return [self.calls[reference]]
        return [
            live for live in self.calls.values() if reference is None or reference in references(live.call)
        ]

    def _views(self, reference: str) -> list[dict[str, Any]]:
        views = [
            {"event": live.event, "timeline": list(live.timeline.points)} for live in self._find(reference)
        ]
        ended = [
            each for key, each in self._recent.items() if reference == key or reference in each.references
        ]
        return views + [{"event": each.event, "timeline": each.timeline} for each in ended[-1:]]

    async def _expect(self, reference: str, speaker: str | None) -> None:
        if speaker is None:
            self._expected.pop(reference)
        elif len(arrived := self._find(reference)) == 1:  # since the asker looked for it
            self._spawn(self._claim_used(reference))
            await arrived[0].set_claim(speaker)
        else:
            self._expected.put(reference, speaker)

    async def _control(self, live: LiveCall, action: str, details: dict[str, Any]) -> None:
        match action:
            case "claim":
                await live.set_claim(details["speaker"])
            case "pause" | "resume":
                live.pause(action == "pause")
            case "hangup":
                await live.call.hangup()
            case "transfer":
                await live.call.transfer(details["target"])
            case "challenge":
                if (prompt := await live.challenge(details.get("speak", False))) is not None:
                    self._spawn(live.call.play(prompt))
            case "enroll":
                request = Enrollment(details["speaker"], [], details["actor"], details["consent"])
                await asyncio.to_thread(self._store.voices.admit, request)
                live.enroll(request)
            case _:
                raise CallError(f"a call has no control {action!r}")

    async def _screen(self, live: LiveCall, screener: Screener) -> None:
        self._screeners.add(screener)
        screening = self._spawn(screener.run())
        try:
            await _listen(live)
            screener.give_up()
            await live.call.wait_ended()  # after a fault in listening, the call is still on its way
        finally:
            self._screeners.remove(screener)
            screener.give_up()
            screening.cancel()

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


async def _listen(live: LiveCall) -> None:
    try:
        await live.listen()
    except Exception:
        log.exception("Fault in call %s", live.event["call_id"])
        live.lose_evidence()
