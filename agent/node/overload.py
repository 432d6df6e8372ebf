"""How loaded the workers are, and what the node gives up as that rises."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from ...pipelines.profiles import Profile
from ...pipelines.workers.pool import WorkerPool

log = logging.getLogger(__name__)

# Shares of the workers' time.
LIGHTER_AT, REDUCE_AT, REFUSE_AT = 0.5, 0.75, 0.9
RESTORE_AT = 0.45  # well below REDUCE_AT, since reducing is itself what lowers the load

MEMORY_SECONDS = 2.0
TICK_SECONDS = 0.25
SPEECH_SHARE = 0.6
MOST_COST_FACTOR = 3


@dataclass(eq=False)
class Admission:
    """One call's place on the node."""

    overload: "Overload"
    profile: Profile
    since: float | None
    """When the call began to cost something."""

    @property
    def reduced(self) -> bool:
        return self.overload.reduced

    def scored(self, seconds: float) -> None:
        self.overload.scored_seconds += seconds
        self.since = self.since or time.monotonic()


class Overload:
    """The load is the share of their time that the workers need, to keep up with calls in real time."""

    def __init__(self, pool: WorkerPool, profile: Profile) -> None:
        self.reduced = False
        """Whether settled calls are to be scored less."""
        self._pool = pool
        self._profile: Profile = profile
        self._admitted: set[Admission] = set()
        self._busy = self._calls = self._audio = 0.0  # running means; audio in seconds a second
        self.scored_seconds = 0.0
        """The audio scored since the last measurement."""

    @property
    def load(self) -> float:
        # A worker can be busy with audio that came faster than it was spoken, and can wait.
        measured = self._busy * (self._calls / self._audio if self._audio > self._calls else 1)
        now, costs = time.monotonic(), self._pool.costs
        # Or it can have stalled, which a few calls cannot be blamed for.
        measured = min(
            measured, MOST_COST_FACTOR * sum(costs[admission.profile] for admission in self._admitted)
        )
        # A new call takes some seconds to show in the measure, so its likely cost stands in meanwhile.
        expected = sum(
            costs[admission.profile] * math.exp((admission.since - now) / MEMORY_SECONDS)
            for admission in self._admitted
            if admission.since is not None
        )
        return measured + SPEECH_SHARE * expected / self._pool.size

    @property
    def refusing(self) -> bool:
        return self._weigh() >= REFUSE_AT

    @contextlib.contextmanager
    def admit(self) -> Iterator[Admission]:
        lighter = "fast" in self._pool.costs and self._weigh() >= LIGHTER_AT
        profile = "fast" if lighter else self._profile
        # A call keeps its profile, so a rush of `full` ones must count before their audio arrives.
        admission = Admission(self, profile, time.monotonic() if profile == "full" else None)
        self._admitted.add(admission)
        try:
            yield admission
        finally:
            self._admitted.remove(admission)

    def measure(self, seconds: float, busy_seconds: float) -> None:
        """Takes in the last `seconds`, in which the workers together were busy for `busy_seconds`."""
        weight = 1 - math.exp(-seconds / MEMORY_SECONDS)
        self._busy += weight * (busy_seconds / seconds / self._pool.size - self._busy)
        self._calls += weight * (len(self._admitted) - self._calls)
        self._audio += weight * (self.scored_seconds / seconds - self._audio)
        self.scored_seconds = 0.0
        self._weigh()

    async def run(self) -> None:
        while True:
            started = time.monotonic()
            await asyncio.sleep(TICK_SECONDS)
            self.measure(time.monotonic() - started, self._pool.take_busy_seconds())

    def _weigh(self) -> float:
        load = self.load
        if self.reduced != (reduced := load >= (RESTORE_AT if self.reduced else REDUCE_AT)):
            self.reduced = reduced
            if reduced:
                log.warning("Overloaded with %d calls: settled ones are scored less", len(self._admitted))
            else:
                log.info("No longer overloaded")
        return load
