"""Batch work in other processes: training, evaluation, imports, and a node's long jobs."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from functools import cache, partial
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self, TypeVar

from threadpoolctl import threadpool_limits
from tqdm import tqdm

C = TypeVar("C")
R = TypeVar("R")
P = ParamSpec("P")


class BatchPool(Generic[C]):
    """Each process calls `load` once, and passes the result to every function that it runs.

    The processes yield to live calls, and end with their parent. With `fork` they share its memory, and
    `load` need not be picklable; a process that has threads or sockets must `spawn`.
    """

    def __init__(
        self, size: int | None, load: Callable[[], C], start: Literal["spawn", "fork"] = "spawn"
    ) -> None:
        self._executor = ProcessPoolExecutor(size, multiprocessing.get_context(start), _prepare, (load,))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(
        self, function: Callable[Concatenate[C, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> Future[R]:
        return self._executor.submit(_run, function, *args, **kwargs)

    def map(self, function: Callable[[C, Any], R], items: Iterable[Any], chunk: int = 1) -> Iterator[R]:
        """In order."""
        return self._executor.map(partial(_run, function), items, chunksize=chunk)

    def close(self, *, finish: bool = False) -> None:
        """Waits for the work that has begun, and with `finish` also for the rest."""
        self._executor.shutdown(cancel_futures=not finish)


def in_parallel(job: Callable[[Any], R], items: Sequence[Any], label: str) -> Iterator[R]:
    """Maps in order on every core, with a progress bar. The processes share the models and the corpus."""
    with threadpool_limits(1), BatchPool(None, lambda: job, "fork") as pool:
        # A child must not collect the parent's garbage: freeing a network waits for threads that it lacks.
        gc.freeze()
        try:
            results = pool.map(_apply, items, max(1, min(32, len(items) // 200)))
        finally:
            gc.unfreeze()
        yield from tqdm(results, label, len(items), disable=None, leave=False)


_context: Callable[[], Any]


def _prepare(load: Callable[[], object]) -> None:
    global _context
    _context = cache(load)  # called with the first job, so that its errors reach whoever asked
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(5)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    return function(_context(), *args, **kwargs)


def _apply(job: Callable[[Any], R], item: Any) -> R:
    return job(item)
