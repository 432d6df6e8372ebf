"""Sending audio no faster than it is spoken."""

import asyncio
import time
from collections.abc import AsyncIterator

from ..call import RATE, Samples

FRAME_SAMPLES = RATE // 50
MAX_CATCH_UP_FRAMES = 25


async def paced(samples: Samples, speed: float = 1.0) -> AsyncIterator[Samples]:
    """Frames of 20 ms, each when it is due; the last may be shorter."""
    interval = FRAME_SAMPLES / RATE / speed
    due = time.monotonic()
    for start in range(0, len(samples), FRAME_SAMPLES):
        yield samples[start : start + FRAME_SAMPLES]
        now = time.monotonic()
        # After a stall, one long burst would overflow the receiver's socket.
        due = max(due + interval, now - MAX_CATCH_UP_FRAMES * interval)
        await asyncio.sleep(due - now)
