"""Events on their way to Redis. No call ever waits for it."""

import asyncio
import contextlib
import heapq
import itertools
import json
import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import RedisError

from ..events import Event, encode, speakers_in
from ..store.privacy import Erasure

log = logging.getLogger(__name__)

CHANNEL = "callprint:events"
STATE_KEY = "callprint:call:"
STREAM = "callprint:decisions"

STREAM_LENGTH = 10_000
LIVE_SECONDS = 8
ENDED_SECONDS = 60
RENEW_SECONDS = 2.0
RETRY_SECONDS = 0.5
GATHER_SECONDS = 0.03  # a round trip costs the client far more than an event does
MAX_KEPT = 50_000
MAX_PASSING = 5_000
BATCH = 500

# A batch whose reply was lost is sent again, so an event no newer than the stored state is skipped.
_PUBLISH = f"""
for i = 2, #KEYS do
  local seq, seconds, event, decision, subjects = unpack(ARGV, 5 * i - 9, 5 * i - 5)
  local stored = string.match(redis.call('GETRANGE', KEYS[i], 0, 127), '"seq":(%d+)')
  if not stored or tonumber(stored) < tonumber(seq) then
    redis.call('SET', KEYS[i], event, 'EX', seconds)
    if decision ~= '' then
      redis.call('XADD', KEYS[1], 'MAXLEN', '~', {STREAM_LENGTH}, '*',
        'event', decision, 'subjects', subjects)
    end
    redis.call('PUBLISH', '{CHANNEL}', event)
  end
end
"""
_RENEW = f"""
local missing = 0
for _, key in ipairs(KEYS) do missing = missing + 1 - redis.call('EXPIRE', key, {LIVE_SECONDS}) end
return missing
"""

_Entry = tuple[int, Event, list[str] | None]  # with its subjects, if it goes in the stream too


class Publisher:
    """While Redis is away, changes of decision and final verdicts wait here and other updates are dropped.

    Once it is back, `repeat_states` is called to have every live call publish its state afresh.
    """

    def __init__(self, redis: Redis, repeat_states: Callable[[], None]) -> None:
        self.connected = True
        self.lost = 0
        self._redis: Any = redis
        self._repeat_states = repeat_states
        self._decisions: dict[str, tuple[str | None, str]] = {}
        self._kept: deque[_Entry] = deque(maxlen=MAX_KEPT)
        self._passing: deque[_Entry] = deque(maxlen=MAX_PASSING)
        self._order = itertools.count()
        self._erasures: list[Erasure] = []
        self._behind = False
        self._work = asyncio.Event()
        self._idle = asyncio.Event()

    def publish(self, event: Event, subjects: Collection[str] = ()) -> None:
        """`subjects` are the speakers whose call it is, by which an erasure finds it later."""
        decision = (event["claim"], event["decision"])
        changed = self._decisions.get(event["call_id"], decision) != decision
        self._decisions[event["call_id"]] = decision
        if event["type"] == "call.ended":
            del self._decisions[event["call_id"]]
            changed = True
        queue = self._kept if changed or event["type"] == "call.started" else self._passing
        if len(queue) == queue.maxlen:
            self._behind = True
            self.lost += queue is self._kept
        queue.append((next(self._order), event, sorted(subjects) if changed else None))
        self._wake()

    def forget(self, erasure: Erasure) -> None:
        """Removes the calls that it covers from Redis, after what is already on its way."""
        if erasure:
            self._erasures.append(erasure)
            self._wake()

    async def flush(self, seconds: float) -> None:
        try:
            await asyncio.wait_for(self._idle.wait(), seconds)
        except TimeoutError:
            log.error("Redis is away: %d verdicts were not published", len(self._kept))

    async def run(self) -> None:
        renew_at = 0.0
        while True:
            self._work.clear()
            try:
                await self._send()
                if time.monotonic() >= renew_at:
                    await self._renew()
                    renew_at = time.monotonic() + RENEW_SECONDS
                if self._erasures and not self._kept:
                    await self._scrub()
            except (RedisError, OSError) as error:
                if self.connected:
                    log.error("Redis is away, and verdicts wait for it: %s", error)
                self.connected, self._behind, renew_at = False, True, 0.0
                await asyncio.sleep(RETRY_SECONDS)
                self._passing.clear()
                continue
            if not self.connected:
                self.connected = True
                log.info("Redis is back")
            if len(self._kept) + len(self._passing) >= BATCH:
                continue
            if self._kept or self._passing or self._erasures:
                await asyncio.sleep(GATHER_SECONDS)
                continue
            if self._behind:
                self._behind = False
                self._repeat_states()
                continue
            self._idle.set()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(renew_at - time.monotonic()):
                    await self._work.wait()
            await asyncio.sleep(GATHER_SECONDS)

    def _wake(self) -> None:
        self._idle.clear()
        self._work.set()

    async def _send(self) -> None:
        batch = list(itertools.islice(heapq.merge(self._kept, self._passing), BATCH))
        if not batch:
            return
        keys, values = [STREAM], []
        for _, event, subjects in batch:
            keys.append(STATE_KEY + event["call_id"])
            seconds = ENDED_SECONDS if event["type"] == "call.ended" else LIVE_SECONDS
            values += (event["seq"], seconds, encode(event))
            values += ("", "") if subjects is None else (encode(_for_stream(event)), json.dumps(subjects))
        await self._redis.eval(_PUBLISH, len(keys), *keys, *values)
        for queue in (self._kept, self._passing):
            while queue and queue[0][0] <= batch[-1][0]:
                queue.popleft()

    async def _renew(self) -> None:
        unsent = {entry[1]["call_id"] for entry in self._kept}
        keys = [STATE_KEY + call_id for call_id in self._decisions if call_id not in unsent]
        self._behind |= await self._redis.eval(_RENEW, len(keys), *keys) > 0

    async def _scrub(self) -> None:
        erasures = list(self._erasures)

        def is_covered(event: Event, subjects: Iterable[str] = ()) -> bool:
            named = speakers_in(event).union(subjects)
            return any(erasure.covers(event, named) for erasure in erasures)

        entries: list[tuple[bytes, str]] = []
        calls: set[str] = set()
        start = b"-"
        while page := await self._redis.xrange(STREAM, start, count=BATCH):
            for entry_id, fields in page:
                event = json.loads(fields[b"event"])
                entries.append((entry_id, event["call_id"]))
                if is_covered(event, json.loads(fields.get(b"subjects", "[]"))):
                    calls.add(event["call_id"])
            start = b"(" + page[-1][0]
        if doomed := [entry_id for entry_id, call_id in entries if call_id in calls]:
            await self._redis.xdel(STREAM, *doomed)
        keys = [key async for key in self._redis.scan_iter(STATE_KEY + "*", count=BATCH)]
        for key, stored in zip(keys, await self._redis.mget(keys) if keys else [], strict=True):
            event = json.loads(stored) if stored else None
            if event and event["type"] == "call.ended" and (event["call_id"] in calls or is_covered(event)):
                await self._redis.delete(key)
        del self._erasures[: len(erasures)]


def _for_stream(event: Event) -> Event:
    """Without the also-rans, so that erasing one of them need not delete other people's verdicts."""
    named = (event["claim"], event["match"])
    kept = [each for each in event["candidates"] if each["speaker"] in named]
    return {**event, "candidates": event["candidates"] if "watchlist" in event["alerts"] else kept}
