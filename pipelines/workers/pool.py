"""Worker processes that run the sessions of live calls, so that the event loop only moves bytes.

A call sends its next audio only when the last has been scored, which bounds a worker's queue.
"""

import asyncio
import contextlib
import itertools
import logging
import pickle
import socket
import sys
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Self, TypeVar

from ...models.errors import CallprintError
from ..decision.evidence import Evidence, SampleRequest, ScoreRequest
from ..decision.thresholds import KindThreshold
from ..profiles import Profile
from ..speakers.learning import CallSample
from .messages import (
    HEADER_BYTES,
    Close,
    GetSample,
    GetThresholds,
    LoadCalls,
    LoadDetail,
    Notice,
    Open,
    Ping,
    Question,
    ScoreAudio,
    SessionLost,
    SetSpeakers,
    Start,
    encode,
)

log = logging.getLogger(__name__)

HUNG_SECONDS = 60.0
RESPAWN_SECONDS = 1.0
MEASURING_SECONDS = 0.05

R = TypeVar("R")
Channel = tuple[asyncio.StreamReader, asyncio.StreamWriter]
DetailLoader = Callable[[LoadDetail | LoadCalls], Awaitable[bytes | None]]


async def _receive(reader: asyncio.StreamReader) -> Any:
    return pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(HEADER_BYTES))))


async def _give_details(channel: Channel, load_detail: DetailLoader) -> None:
    """The worker waits for each answer. If this ends, so does the worker."""
    reader, writer = channel
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
        while True:
            writer.write(encode(await load_detail(await _receive(reader))))


class _Worker:
    """One process, which answers requests in the order they were sent."""

    def __init__(
        self, process: asyncio.subprocess.Process, requests: Channel, details: Channel, load: DetailLoader
    ) -> None:
        self.process = process
        self.sessions: set[RemoteSession] = set()
        reader, self._writer = requests
        self._waiting: deque[tuple[float, asyncio.Future[Any]]] = deque()
        self._busy_seconds = self._busy_since = 0.0
        self.reading = asyncio.create_task(self._read(reader))
        self._giving = asyncio.create_task(_give_details(details, load))

    @classmethod
    async def spawn(cls, load: DetailLoader) -> Self:
        ours, theirs = zip(socket.socketpair(), socket.socketpair(), strict=True)
        with theirs[0], theirs[1]:
            descriptors = [end.fileno() for end in theirs]
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", f"{__package__}.process", *map(str, descriptors)),
                stdin=asyncio.subprocess.DEVNULL,
                pass_fds=descriptors,
                start_new_session=True,
            )
        requests, details = [await asyncio.open_connection(sock=end) for end in ours]
        return cls(process, requests, details, load)

    @property
    def lag(self) -> float:
        return time.monotonic() - self._waiting[0][0] if self._waiting else 0.0

    def take_busy_seconds(self) -> float:
        """For how long a request has been waiting, since this was last asked."""
        self._count_busy()
        seconds, self._busy_seconds = self._busy_seconds, 0.0
        return seconds

    def tell(self, notice: Notice) -> None:
        if not self._writer.is_closing():
            self._writer.write(encode(notice))

    async def ask(self, question: Question[R]) -> R:
        if self._writer.is_closing():
            raise SessionLost("the worker stopped")
        reply = asyncio.get_running_loop().create_future()
        self._count_busy()
        self._waiting.append((time.monotonic(), reply))
        self._writer.write(encode(question))
        if isinstance(result := await reply, Exception):
            raise result
        return result

    async def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()
        self._giving.cancel()
        await asyncio.wait([self.reading, self._giving])

    def _count_busy(self) -> None:
        now = time.monotonic()
        self._busy_seconds += now - self._busy_since if self._waiting else 0.0
        self._busy_since = now

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            while True:
                result = await _receive(reader)
                self._count_busy()
                _, reply = self._waiting.popleft()
                if not reply.done():
                    reply.set_result(result)
        except (asyncio.IncompleteReadError, OSError):
            pass
        finally:
            self._writer.close()
            for _, reply in self._waiting:
                if not reply.done():
                    reply.set_result(SessionLost("the worker stopped"))
            for session in list(self.sessions):
                session.lose()


class RemoteSession:
    """A `Session` in a worker. `on_lost` is called, once, if its evidence is lost."""

    _keys = itertools.count()

    def __init__(self, worker: _Worker, profile: Profile, start: int, on_lost: Callable[[], None]) -> None:
        self._worker = worker
        self._key = next(self._keys)
        self._on_lost = on_lost
        worker.sessions.add(self)
        worker.tell(Open(self._key, profile, start))

    async def score(self, request: ScoreRequest) -> list[Evidence]:
        """Raises SessionLost."""
        try:
            return await self._worker.ask(ScoreAudio(self._key, request))
        except SessionLost:
            self.lose()
            raise

    async def sample(self, request: SampleRequest) -> CallSample | None:
        """Raises SessionLost."""
        return await self._worker.ask(GetSample(self._key, request))

    def lose(self) -> None:
        if self in self._worker.sessions:
            self.close()
            self._on_lost()

    def close(self) -> None:
        self._worker.sessions.discard(self)
        self._worker.tell(Close(self._key))


class WorkerPool:
    """Keeps `size` workers running, each with the same enrolled speakers."""

    def __init__(self, size: int, setup: Start, load_detail: DetailLoader) -> None:
        self.fingerprint = ""
        self.costs: dict[Profile, float] = {}
        """For each profile that a call may have, the CPU that a second of speech took at the start."""
        self.replaced = 0
        self.size = size
        self._setup = setup
        self._load_detail = load_detail
        self._summaries: dict[str, bytes] = {}
        self._speakers = SetSpeakers(self._summaries, ())
        self._workers: list[_Worker] = []
        self._keepers: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        try:
            # The first fills the caches of compiled models, which the others then only read.
            await self._add_worker()
            async with asyncio.TaskGroup() as group:
                for _ in range(self.size - 1):
                    group.create_task(self._add_worker())
        except BaseException:
            await self.__aexit__()
            raise
        self._keepers = [asyncio.create_task(self._keep(worker)) for worker in self._workers]
        return self

    async def __aexit__(self, *_: object) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)
        await asyncio.gather(*(worker.stop() for worker in self._workers))

    @property
    def pids(self) -> list[int]:
        return [worker.process.pid for worker in self._alive()]

    @property
    def lag(self) -> float:
        """For how many seconds the oldest request has waited."""
        return max((worker.lag for worker in self._alive()), default=0.0)

    def take_busy_seconds(self) -> float:
        return sum(worker.take_busy_seconds() for worker in self._alive())

    def open(self, profile: Profile, start: int, on_lost: Callable[[], None]) -> RemoteSession:
        if not (alive := self._alive()):
            raise SessionLost("no worker is running")
        return RemoteSession(min(alive, key=lambda w: (int(w.lag), len(w.sessions))), profile, start, on_lost)

    def set_speakers(self, change: SetSpeakers) -> None:
        """Each session takes the change up at its next request."""
        change.apply(self._summaries)
        self._speakers = SetSpeakers(self._summaries, change.watchlist)
        for worker in self._workers:
            worker.tell(change)

    async def thresholds(self) -> Sequence[KindThreshold]:
        """Those that a call would get now. Raises SessionLost."""
        while alive := self._alive():
            if (kinds := await alive[0].ask(GetThresholds())) is not None:
                return kinds
            await asyncio.sleep(MEASURING_SECONDS)
        raise SessionLost("no worker is running")

    async def catch_up(self) -> None:
        """Returns once every worker has done all that it was told."""
        await asyncio.gather(*(worker.ask(Ping()) for worker in self._alive()), return_exceptions=True)
        self.take_busy_seconds()

    def _alive(self) -> list[_Worker]:
        return [worker for worker in self._workers if not worker.reading.done()]

    async def _add_worker(self) -> _Worker:
        worker = await _Worker.spawn(self._load_detail)
        try:
            ready = await worker.ask(self._setup)
            if self.fingerprint not in ("", ready.fingerprint):
                raise CallprintError("the models changed under a running service; restart it")
        except BaseException as error:
            await worker.stop()
            if isinstance(error, SessionLost):
                raise CallprintError(f"a worker could not start: {error}") from None
            raise
        self.fingerprint, self.costs = ready.fingerprint, self.costs or ready.costs
        worker.take_busy_seconds()  # starting is no part of the load
        worker.tell(self._speakers)
        self._workers.append(worker)
        return worker

    async def _keep(self, worker: _Worker) -> None:
        while True:
            while not worker.reading.done() and worker.lag < HUNG_SECONDS:
                await asyncio.wait([worker.reading], timeout=1)
            log.error("Worker %d stopped or hung; its calls start again undecided", worker.process.pid)
            await worker.stop()
            self._workers.remove(worker)
            self.replaced += 1
            while worker.reading.done():
                try:
                    worker = await self._add_worker()
                except (CallprintError, OSError) as error:
                    log.error("%s", error)
                    await asyncio.sleep(RESPAWN_SECONDS)
