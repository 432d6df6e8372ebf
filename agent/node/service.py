"""One node: its sources, workers, Redis and HTTP server, and what the API can ask of all the nodes."""

import asyncio
import contextlib
import logging
import secrets
import socket
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, AsyncExitStack
from functools import partial
from typing import Any, Self

from redis.asyncio import BlockingConnectionPool, Redis

from ...models.errors import CallprintError
from ...pipelines.profiles import Profile, best_profile
from ...pipelines.workers.pool import WorkerPool
from ...pipelines.workers.process import WorkerSetup
from ...telephony.call import Call, Samples, TelephonyError
from ...telephony.streams.whip import WhipEndpoint
from ..bus.cluster import CallError, Cluster, NoSuchCall, Subscription
from ..bus.embedded_redis import embedded_redis
from ..bus.publisher import Publisher
from ..calls.history import History
from ..calls.live_call import Context
from ..calls.prompts import Prompts
from ..calls.switchboard import Switchboard
from ..events import Event
from ..settings import Address, Settings
from ..speakers.jobs import Jobs
from ..speakers.sync import DetailReader, Rebuilder, SpeakerSync, keep_retention
from ..store import open_store
from ..verifier import Stream, Verifier, policy_of
from .http_server import serve_http
from .metrics import Metrics
from .overload import Overload
from .sources import make_sources

log = logging.getLogger(__name__)

REDIS_SECONDS = 5.0
CONTROL_SECONDS = 70.0  # a transfer may ring for a minute
FLUSH_SECONDS = 5.0
HAND_OVER_SECONDS = 10.0


class Service:
    """Serves while entered. Leaving hangs up the calls that remain, so `drain` first."""

    def __init__(self, settings: Settings) -> None:
        self.profile: Profile = settings.profile or best_profile(settings.models)
        self.settings = settings.model_copy(update={"profile": self.profile})
        self.node = f"{socket.gethostname()}-{secrets.token_hex(3)}"
        self.addresses: dict[str, Address] = {}
        self._taking_calls = False
        self._jobs = Jobs(self.settings)
        self._metrics = Metrics(self._status)
        self.run = self._jobs.run
        self.metrics = self._metrics.text
        screening = settings.screening
        if screening and self.profile != "full" and any(rule.challenge for rule in screening.rules):
            raise CallprintError(
                f"a screening rule demands a challenge, which needs full, not {self.profile}"
            )

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as self._stack:
            try:
                await self._start()
            except TelephonyError as error:
                raise CallprintError(str(error)) from None
            self._stack = self._stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.drain(0)
        await self._stack.aclose()

    @property
    def ready(self) -> bool:
        return self._taking_calls and bool(self._pool.pids)

    async def answer(self, call: Call) -> None:
        """What every source does with a new call. Returns when it has ended."""
        with self._overload.seat() as seat:
            live = await self._switchboard.answer(self._context, call, seat)
        if live.forgotten:
            self._publisher.forget_call(live.event["call_id"])
        self._metrics.count(live.event, live.timeline.points)

    async def drain(self, seconds: float) -> None:
        """Refuses new calls, and waits for the rest. Calls still being screened then take the default."""
        self._taking_calls = False
        board = self._switchboard
        await _wait_while(lambda: board.calls, seconds)
        board.stop_screening()
        await _wait_while(lambda: board.is_screening, HAND_OVER_SECONDS)

    async def calls(self, reference: str | None = None) -> list[Event]:
        """The live calls of every node; or those with this id, header value or participant."""
        if reference in self._switchboard.calls:
            return [self._switchboard.calls[reference].event]
        found = [
            event for events in await self._cluster.ask_all("calls", reference=reference) for event in events
        ]
        # A caller chooses their own Call-ID, and must not be able to stand in for another call with it.
        return [event for event in found if event["call_id"] == reference] or found

    async def call(self, reference: str) -> dict[str, Any]:
        """The `event` and `timeline` of a live call, or of one that ended in the last two minutes."""
        views = [
            view for views in await self._cluster.ask_all("views", reference=reference) for view in views
        ]
        views = [view for view in views if view["event"]["call_id"] == reference] or views
        live = [view for view in views if view["event"]["type"] != "call.ended"]
        return _only(live or sorted(views, key=lambda view: view["event"]["time"])[-1:], reference)

    async def claim(self, reference: str, speaker: str | None) -> Event | None:
        """None if there is no such call yet: the claim then waits two minutes for it."""
        if calls := await self.calls(reference):
            return await self._control(_only(calls, reference), "claim", {"speaker": speaker})
        with contextlib.suppress(NoSuchCall):
            if (await self.call(reference))["event"]["call_id"] == reference:
                raise CallError("the call has ended")
        await self._cluster.ask_all("expect", reference=reference, speaker=speaker)
        return None

    async def control(self, reference: str, action: str, **details: Any) -> Event:
        """pause, resume, hangup, transfer(target), challenge(speak) or enroll(speaker, consent, actor)."""
        return await self._control(_only(await self.calls(reference), reference), action, details)

    def subscribe(self) -> AbstractContextManager[Subscription]:
        return self._cluster.subscribe()

    async def verify(self, samples: Samples, claim: str | None, name: str, actor: str) -> list[Event]:
        return await self.run(_verify, samples, claim, name, actor)

    async def refresh(self) -> None:
        """Takes up changes to speakers now, rather than at the next poll."""
        await self._follower.refresh()

    async def nodes(self) -> list[dict[str, Any]]:
        return await self._cluster.ask_all("status")

    async def _start(self) -> None:
        from ..api import create_app  # which imports this module for its types

        settings, stack = self.settings, self._stack
        prompts = Prompts(settings.screening.greeting if settings.screening else None)
        self.store = store = stack.enter_context(open_store(settings))
        self.token_file = settings.home / "admin-token"
        if not settings.api_token:
            store.tokens.create_first(self.token_file)
        self.redis_url = settings.redis_url or await stack.enter_async_context(embedded_redis(settings.home))
        redis = await stack.enter_async_context(_redis(self.redis_url))
        detail, speech = DetailReader(settings), prompts.challenge("")
        setup = WorkerSetup(self.profile, settings.models, settings.home, policy_of(settings), detail, speech)
        self._pool = pool = await stack.enter_async_context(WorkerPool(settings.workers, setup))
        self.fingerprint = pool.fingerprint
        self._overload = Overload(pool, self.profile)
        stack.push_async_callback(self._jobs.close)

        self._directory = directory = await asyncio.to_thread(store.directory, self.fingerprint)
        self._cluster = cluster = Cluster(redis, self.node, self._handle)
        claim_used = partial(cluster.ask_all, "expect", speaker=None)
        self._switchboard = board = Switchboard(
            store, settings.screening, lambda used: claim_used(reference=used)
        )
        self._publisher = Publisher(redis, board.repeat_states)
        self._publisher.forget(directory.erased)
        self._history = history = History(store, settings)
        self._follower = SpeakerSync(directory, pool, self._speakers_changed)
        self._rebuilder = Rebuilder(store, self.fingerprint, self._jobs, settings.workers, self._claimed)
        self._context = Context(
            self.node,
            self.profile,
            directory,
            pool,
            self._overload,
            self._jobs,
            history,
            prompts,
            self._publish,
            board.expected_claim,
        )
        await pool.catch_up()
        for part in (self._publisher, cluster, history, self._follower, self._rebuilder, self._overload):
            self._keep(part.run)
        self._keep(partial(keep_retention, store, settings))
        stack.push_async_callback(self._flush)

        self.sources = make_sources(settings, self.answer, self._admit)
        self.whip: WhipEndpoint = self.sources["webrtc"]
        app = create_app(self)
        self._keep(app.state.authenticator.follow_revocations)
        self.addresses["http"] = await stack.enter_async_context(serve_http(app, settings))
        stack.callback(cluster.end_subscriptions)
        for name, source in self.sources.items():
            await stack.enter_async_context(source)
            if address := getattr(source, "address", None):
                self.addresses[name] = Address(*address)
        self._taking_calls = True

    def _keep(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async def keep() -> None:
            while True:
                try:
                    await work()
                except Exception:
                    log.exception("Fault in the background; starting that work again")
                    await asyncio.sleep(1)

        async def stop() -> None:
            task.cancel()
            await asyncio.wait([task])

        task = asyncio.create_task(keep())
        self._stack.push_async_callback(stop)

    async def _flush(self) -> None:
        await asyncio.gather(self._publisher.flush(FLUSH_SECONDS), self._history.flush(FLUSH_SECONDS))

    def _admit(self) -> bool:
        has_room = len(self._switchboard.calls) < self.settings.max_calls
        if self.ready and has_room and not self._overload.refusing:
            return True
        self._metrics.refused.inc()
        return False

    def _publish(self, event: Event) -> None:
        self._publisher.publish(event)
        self._cluster.deliver(event)

    def _speakers_changed(self, erased: set[str]) -> None:
        self._switchboard.speakers_changed(erased)
        self._publisher.forget(erased)
        if erased:
            self._jobs.recycle()
        self._rebuilder.wake()

    def _claimed(self) -> set[str]:
        return {claim for live in self._switchboard.calls.values() if (claim := live.event["claim"])}

    async def _control(self, call: Event, action: str, details: dict[str, Any]) -> Event:
        request = {"call_id": call["call_id"], "action": action, "details": details}
        return await self._cluster.ask(call["node"] or "", "control", CONTROL_SECONDS, **request)

    async def _handle(self, request: str, arguments: dict[str, Any]) -> Any:
        return self._status() if request == "status" else await self._switchboard.handle(request, arguments)

    def _status(self) -> dict[str, Any]:
        return {
            "node": self.node,
            "profile": self.profile,
            "ready": self.ready,
            "calls": len(self._switchboard.calls),
            "workers": len(self._pool.pids),
            "workers_replaced": self._pool.replaced,
            "lag_seconds": round(self._pool.lag, 3),
            "load": round(self._overload.load, 3),
            "reduced": self._overload.reduced,
            "refusing": self._overload.refusing,
            "redis": self._publisher.connected,
            "database": self._follower.connected,
            "verdicts_unpublished": self._publisher.lost,
            "rebuilding": self._rebuilder.waiting,
            "speakers": len(self._directory.summaries),
        }


def _redis(url: str) -> Redis:
    try:
        timeouts = dict.fromkeys(("timeout", "socket_timeout", "socket_connect_timeout"), REDIS_SECONDS)
        return Redis.from_pool(BlockingConnectionPool.from_url(url, **timeouts))
    except ValueError:
        raise CallprintError(
            "redis_url must be redis://HOST:PORT, rediss://HOST:PORT or unix://PATH"
        ) from None


def _only(found: list[Any], reference: str) -> Any:
    if not found:
        raise NoSuchCall(f"there is no live call {reference[:128]!r}")
    if len(found) > 1:
        raise CallError(f"{len(found)} live calls go by {reference[:128]!r}: use the call's id")
    return found[0]


async def _wait_while(condition: Callable[[], object], seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while condition():  # noqa: ASYNC110
                await asyncio.sleep(0.05)


def _verify(verifier: Verifier, samples: Samples, claim: str | None, name: str, actor: str) -> list[Event]:
    return list(Stream(verifier, claim, "file", name, actor).events([samples]))
