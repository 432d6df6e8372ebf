"""One node: starting its parts in order, admitting calls, and stopping."""

import asyncio
import contextlib
import logging
import secrets
import socket
from collections.abc import Callable, Collection, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Self

from ...models.errors import CallprintError
from ...pipelines.decision.thresholds import KindThreshold
from ...pipelines.profiles import Profile, default_profile
from ...pipelines.workers.messages import SessionLost, Start
from ...pipelines.workers.pool import WorkerPool
from ...telephony.call import Call, TelephonyError
from ...telephony.streams.whip import WhipEndpoint
from ..api import create_app
from ..bus.cluster import Cluster
from ..bus.connection import connect
from ..bus.embedded_redis import embedded_redis
from ..bus.publisher import Publisher
from ..bus.requests import GetStatus, Request
from ..calls.budget import Budgets
from ..calls.cluster_calls import ClusterCalls
from ..calls.history import History
from ..calls.live_call import Context
from ..calls.prompts import Prompts
from ..calls.switchboard import Switchboard
from ..events import Event
from ..settings import Address, Settings
from ..speakers.jobs import Busy, Jobs
from ..speakers.learning import Learner
from ..speakers.rebuilding import Rebuilder
from ..speakers.roster import policy_of
from ..speakers.sync import DetailReader, SpeakerSync
from ..store import open_store
from ..store.privacy import Erasure
from .http_server import serve_http
from .metrics import Metrics
from .overload import Overload
from .sources import Listening, make_sources
from .upkeep import keep_retention, kept_running

log = logging.getLogger(__name__)

FLUSH_SECONDS = 5.0
HAND_OVER_SECONDS = 10.0


class Service:
    """Serves while entered. Leaving hangs up the calls that remain, so `drain` first."""

    def __init__(self, settings: Settings) -> None:
        self.profile: Profile = settings.profile or default_profile(settings.models, settings.home)
        self.settings = settings.model_copy(update={"profile": self.profile})
        self.node = f"{socket.gethostname()}-{secrets.token_hex(3)}"
        self.addresses: dict[str, Address] = {}
        self.jobs = Jobs(self.settings)
        self._taking_calls = False
        self._metrics = Metrics(self._status)
        if not settings.profile and self.profile != (usual := default_profile(settings.models)):
            log.warning(
                "Using %s, which this site has calibrated; calibrate %s to move.", self.profile, usual
            )
        if settings.allow_replays:
            log.warning("allow_replays is on: a recording of a speaker can be accepted.")
        if settings.transcripts and self.profile != "full":
            log.warning('The %s profile makes no transcripts; set profile = "full" for them.', self.profile)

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
        with self._overload.admit() as admission:
            live = await self._switchboard.answer(call, admission)
        if live.forgotten:
            self._publisher.forget(Erasure(calls={live.event["call_id"]}))
        self._metrics.count(live.event, live.timeline.points)

    async def drain(self, seconds: float) -> None:
        """Refuses new calls, and waits for the rest. Calls still being screened then take the default."""
        self._taking_calls = False
        board = self._switchboard
        await _wait_while(lambda: board.calls, seconds)
        board.stop_screening()
        await _wait_while(lambda: board.is_screening, HAND_OVER_SECONDS)

    async def nodes(self) -> list[dict[str, Any]]:
        return await self._cluster.ask_all(GetStatus())

    async def thresholds(self) -> Sequence[KindThreshold]:
        try:
            return await self._pool.thresholds()
        except SessionLost as error:
            raise Busy(f"{error}; try again shortly") from None

    def metrics(self) -> bytes:
        return self._metrics.text()

    async def _start(self) -> None:
        settings, stack = self.settings, self._stack
        prompts = Prompts(settings.screening.greeting if settings.screening else None)
        self.store = store = stack.enter_context(open_store(settings))
        self.token_file = settings.home / "admin-token"
        if not settings.api_token:
            store.tokens.create_first(self.token_file)
        self.redis_url = settings.redis_url or await stack.enter_async_context(embedded_redis(settings.home))
        redis = await stack.enter_async_context(connect(self.redis_url))

        setup = Start(
            self.profile, settings.models, settings.home, policy_of(settings), prompts.challenge("")
        )
        workers = WorkerPool(settings.workers, setup, DetailReader(store, settings.workers))
        self._pool = pool = await stack.enter_async_context(workers)
        self.fingerprint = pool.fingerprint
        self._overload = Overload(pool, self.profile)
        stack.push_async_callback(self.jobs.close)

        self._directory = directory = await asyncio.to_thread(store.directory, self.fingerprint)
        self._history = history = History(store)
        self._learner = learner = Learner(store, settings, directory, pool)
        budgets = Budgets(history, settings)
        self._cluster = cluster = Cluster(redis, self.node, self._handle)
        context = Context(
            self.node,
            settings,
            store,
            directory,
            pool,
            self.jobs,
            history,
            budgets,
            learner,
            prompts,
            self._publish,
        )
        self._switchboard = board = Switchboard(context, cluster.ask_all)
        self.calls = ClusterCalls(cluster, board)
        self._publisher = Publisher(redis, board.repeat_states)
        self._publisher.forget(directory.erasure)
        self.speakers = SpeakerSync(directory, pool, self._speakers_changed)
        self._rebuilder = Rebuilder(store, self.fingerprint, self.jobs, settings.workers, board.claims)
        await pool.catch_up()
        for part in (self._publisher, cluster, history, self.speakers, self._rebuilder, self._overload):
            await stack.enter_async_context(kept_running(part.run))
        for work in (
            partial(keep_retention, store, settings),
            partial(learner.run, board.claims),
            learner.keep_audited,
        ):
            await stack.enter_async_context(kept_running(work))
        stack.push_async_callback(self._flush)
        await self._listen()

    async def _listen(self) -> None:
        stack = self._stack
        self.sources = make_sources(self.settings, self.answer, self._admit)
        self.whip: WhipEndpoint = self.sources["webrtc"]
        app = create_app(self)
        await stack.enter_async_context(kept_running(app.state.authenticator.follow_revocations))
        self.addresses["http"] = await stack.enter_async_context(serve_http(app, self.settings))
        stack.callback(self._cluster.end_subscriptions)
        for name, source in self.sources.items():
            await stack.enter_async_context(source)
            if isinstance(source, Listening):
                self.addresses[name] = Address(*source.address)
        self._taking_calls = True

    async def _flush(self) -> None:
        await asyncio.gather(
            self._publisher.flush(FLUSH_SECONDS), self._history.flush(FLUSH_SECONDS), self._learner.flush()
        )

    def _admit(self) -> bool:
        has_room = len(self._switchboard.calls) < self.settings.max_calls
        if self.ready and has_room and not self._overload.refusing:
            return True
        self._metrics.refused.inc()
        return False

    def _publish(self, event: Event, subjects: Collection[str]) -> None:
        self._publisher.publish(event, subjects)
        self._cluster.deliver(event)

    def _speakers_changed(self, erasure: Erasure) -> None:
        self._switchboard.speakers_changed(erasure)
        self._publisher.forget(erasure)
        if erasure:
            self.jobs.recycle()
        self._rebuilder.wake()
        self._learner.speakers_changed()

    async def _handle(self, request: Request) -> Any:
        return self._status() if isinstance(request, GetStatus) else await self._switchboard.handle(request)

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
            "database": self.speakers.connected,
            "verdicts_unpublished": self._publisher.lost,
            "rebuilding": self._rebuilder.waiting,
            "speakers": len(self._directory.summaries),
        }


async def _wait_while(condition: Callable[[], object], seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while condition():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
