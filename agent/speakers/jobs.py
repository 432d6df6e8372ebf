"""Background processes for long work, so that enrolling or verifying a file never delays a live call."""

import asyncio
import functools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any, Concatenate, ParamSpec, TypeVar

from ...models.errors import CallprintError
from ..settings import Settings
from ..verifier import Verifier

MAX_WAITING = 32

P = ParamSpec("P")
T = TypeVar("T")


class Busy(CallprintError):
    """The work was not done, but may be if asked for again."""


class Jobs:
    """Processes start on first use, and each keeps a `Verifier`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._waiting = 0
        self._pool: ProcessPoolExecutor | None = None
        self._retiring: set[asyncio.Task[None]] = set()

    async def run(
        self, function: Callable[Concatenate[Verifier, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        if self._waiting >= MAX_WAITING + self._settings.workers:
            raise Busy("too much work is waiting; try again shortly")
        pool = self._pool = self._pool or ProcessPoolExecutor(
            self._settings.workers, multiprocessing.get_context("spawn"), _prepare
        )
        self._waiting += 1
        try:
            return await asyncio.wrap_future(pool.submit(_run, self._settings, function, args, kwargs))
        except BrokenProcessPool:
            if self._pool is pool:
                self._pool = None
            raise Busy("the process that was doing this stopped; try again") from None
        finally:
            self._waiting -= 1

    def recycle(self) -> None:
        """The processes end once their work is done, and the voiceprints in their memory go with them."""
        pool, self._pool = self._pool, None
        if pool:
            task = asyncio.create_task(asyncio.to_thread(pool.shutdown))
            self._retiring.add(task)
            task.add_done_callback(self._retiring.discard)

    async def close(self) -> None:
        if self._pool:
            await asyncio.to_thread(self._pool.shutdown, cancel_futures=True)
        await asyncio.gather(*self._retiring)


def _prepare() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(5)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


_verifier: Callable[..., Verifier] = functools.cache(Verifier)


def _run(settings: Settings, function: Callable[..., T], args: Any, kwargs: Any) -> T:
    return function(_verifier(settings), *args, **kwargs)
