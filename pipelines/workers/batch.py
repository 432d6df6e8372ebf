"""Batch work on every core."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits
from tqdm import tqdm

R = TypeVar("R")
_job: Callable[[Any], Any]


def _run_job(item: Any) -> Any:
    return _job(item)


def in_parallel(job: Callable[[Any], R], items: Sequence[Any], label: str) -> Iterator[R]:
    """Map in order, with a progress bar. Workers are forked, so they share the models and the corpus."""
    global _job
    _job = job
    with threadpool_limits(1), multiprocessing.get_context("fork").Pool() as pool:
        results = pool.imap(_run_job, items, max(1, min(32, len(items) // 200)))
        yield from tqdm(results, label, len(items), disable=None, leave=False)
