"""A node's long work, done in the batch pool, so that enrolling or verifying a file never delays a call."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import BrokenExecutor
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from ...models.errors import CallprintError
from ...pipelines.workers.batch import BatchPool
from ..settings import Settings
from .roster import Roster

MAX_WAITING = 32

P = ParamSpec("P")
T = TypeVar("T")


class Busy(CallprintError):
    """The work was not done, but may be if asked for again."""


def roster_pool(settings: Settings, size: int) -> BatchPool[Roster]:
    return BatchPool(size, partial(Roster.open, settings))


class Jobs:
    """Processes start on first use."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._waiting = 0
        self._pool: BatchPool[Roster] | None = None
        self._unfinished: set[asyncio.Task[None]] = set()

    async def run(
        self, function: Callable[Concatenate[Roster, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        if self._waiting >= MAX_WAITING + self._settings.workers:
            raise Busy("too much work is waiting; try again shortly")
        pool = self._pool = self._pool or roster_pool(self._settings, self._settings.workers)
        self._waiting += 1
        try:
            return await asyncio.wrap_future(pool.submit(function, *args, **kwargs))
        except BrokenExecutor:
            if self._pool is pool:
                self._pool = None
            raise Busy("the process that was doing this stopped; try again") from None
        finally:
            self._waiting -= 1

    def recycle(self) -> None:
        """The processes end once their work is done, and the voiceprints in their memory go with them."""
        pool, self._pool = self._pool, None
        if pool:
            self.see_through(asyncio.to_thread(pool.close, finish=True))

    def see_through(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Starts work that the node will wait for before it stops."""
        task = asyncio.create_task(work)
        self._unfinished.add(task)
        task.add_done_callback(self._unfinished.discard)
        return task

    async def close(self) -> None:
        await asyncio.gather(*self._unfinished, return_exceptions=True)
        if self._pool:
            await asyncio.to_thread(self._pool.close)
