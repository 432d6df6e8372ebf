"""A node's background work: keeping it running, and applying the retention periods."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable

from ...models.errors import CallprintError
from ..settings import Settings
from ..store import Store
from ..store.retention import Periods

log = logging.getLogger(__name__)

RETENTION_SECONDS = 3600.0


@contextlib.asynccontextmanager
async def kept_running(work: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    async def keep() -> None:
        while True:
            try:
                await work()
            except Exception:
                log.exception("Fault in the background; starting that work again")
                await asyncio.sleep(1)

    task = asyncio.create_task(keep())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def keep_retention(store: Store, settings: Settings) -> None:
    periods = Periods.of(settings)
    while True:
        try:
            deleted = await asyncio.to_thread(store.retention.apply, periods)
            if any(deleted.values()):
                log.info(
                    "Retention deleted: %s", ", ".join(f"{n} {what}" for what, n in deleted.items() if n)
                )
        except CallprintError as error:
            log.error("Retention waits for the next round: %s", error)
        await asyncio.sleep(RETENTION_SECONDS)
