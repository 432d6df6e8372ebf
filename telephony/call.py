"""The call that every source yields."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .verstat import FAILED, UNSTATED, Validation, may_be_same_number

Samples = NDArray[np.int16]

RATE = 8000
DTMF_DIGITS = tuple("0123456789*#ABCD")
# Waking the reader for each 20 ms packet would cost more than receiving it.
CHUNK_SAMPLES = RATE // 4
MAX_BACKLOG_SAMPLES = 120 * RATE
MAX_BACKLOG_ITEMS = 2000
MAX_FAILED_NUMBERS = 100
ECHO_TAIL_SAMPLES = RATE // 2


class TelephonyError(Exception):
    """A call could not be placed or controlled, or a source could not start. One line, for users."""


@dataclass(frozen=True)
class Dtmf:
    digit: str


@dataclass(frozen=True)
class DetailsChanged:
    """The call's numbers, validation, claim, headers or participants have new values."""


@dataclass(frozen=True)
class SenderChanged:
    """The audio from here on is someone else's, or may be: it follows some that was dropped."""


@dataclass(frozen=True)
class Participant:
    aor: str
    name: str | None = None
    is_caller: bool = False


@dataclass(frozen=True)
class Details:
    caller: str | None = None
    callee: str | None = None
    claim: str | None = None
    headers: tuple[tuple[str, str], ...] = ()
    participants: tuple[Participant, ...] = ()
    validation: Validation = UNSTATED  # of `caller`


Item = Samples | Dtmf | DetailsChanged | SenderChanged


def unless_withheld(caller: str) -> str | None:
    withheld = ("", "anonymous", "blocked", "private", "restricted", "unavailable", "unknown", "withheld")
    return None if caller.lower() in withheld else caller


class Call:
    """Iterate for the caller's audio (int16, mono, 8 kHz) and for what happens in between, in order.

    Iteration stops once the call has ended and all of it has been read. Lost audio is exact zeros.
    """

    can_play = False
    can_transfer = False

    def __init__(self, source: str, external_id: str, details: Details) -> None:
        self.source = source
        self.external_id = external_id
        self.end_reason: str | None = None
        self.sender = 0
        """How many times the sender has changed, whether or not the reader has come so far."""
        self.changed = asyncio.Event()
        """Set at once when the sender or the details change. Whoever acts on it clears it."""
        self.read_arrived_at = 0.0
        """When the item that was last read arrived, by `time.monotonic`."""
        self.failed_numbers: deque[str] = deque(maxlen=MAX_FAILED_NUMBERS)
        """The caller's numbers, now or earlier in the call, whose validation failed."""
        self._details = details
        self._note_failure(details)
        self._items: deque[tuple[float, Item]] = deque()
        self._pending: list[Samples] = []
        self._received = 0
        self._backlog = 0
        self._muted_until = 0
        self._playing = self._paused = False
        self._play_lock = asyncio.Lock()
        self._readable = asyncio.Event()
        self._ended = asyncio.Event()

    @property
    def caller(self) -> str | None:
        """The number or user name as the source gave it; None when withheld."""
        return self._details.caller

    @property
    def validation(self) -> Validation:
        """The carrier's word on `caller`. A number that has failed stays so, whatever is said of it later."""
        if not (caller := self.caller):
            return UNSTATED
        failed = any(may_be_same_number(caller, number) for number in self.failed_numbers)
        return FAILED if failed else self._details.validation

    @property
    def callee(self) -> str | None:
        return self._details.callee

    @property
    def claim(self) -> str | None:
        return self._details.claim

    @property
    def headers(self) -> Mapping[str, str]:
        return dict(self._details.headers)

    @property
    def participants(self) -> tuple[Participant, ...]:
        return self._details.participants

    @property
    def ended(self) -> bool:
        return self.end_reason is not None

    @property
    def unread_samples(self) -> int:
        return self._backlog + sum(map(len, self._pending))

    @property
    def waiting_seconds(self) -> float:
        """For how long the oldest unread item has waited."""
        return time.monotonic() - self._items[0][0] if self._items else 0.0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        while not self._items:
            if self.ended:
                raise StopAsyncIteration
            self._readable.clear()
            await self._readable.wait()
        self.read_arrived_at, item = self._items.popleft()
        if isinstance(item, np.ndarray):
            self._backlog -= len(item)
        return item

    async def wait_ended(self) -> None:
        await self._ended.wait()

    def pause(self, paused: bool) -> None:
        """What arrives while the call is paused is read as zeros."""
        self._catch_up()
        self._paused = paused

    async def hangup(self) -> None:
        """End the call. Where Callprint only listens in, this stops the listening and the people talk on."""
        self.end("hangup")

    async def transfer(self, target: str) -> None:
        """Return once `target` has taken the call, or raise TelephonyError with the call still up."""
        raise TelephonyError(f"a {self.source} call cannot be transferred")

    async def play(self, samples: Samples) -> None:
        """Return once the caller has heard `samples`, or the call has ended.

        What comes in meanwhile, and for half a second after, may be our own echo, so it is read as zeros.
        """
        if not self.can_play:
            raise TelephonyError(f"a {self.source} call cannot play audio")
        async with self._play_lock:
            self._catch_up()
            self._playing = True
            try:
                await self._play(samples)
            finally:
                self._catch_up()
                self._playing = False
                self._muted_until = self._received + ECHO_TAIL_SAMPLES

    async def _play(self, samples: Samples) -> None:
        raise NotImplementedError

    def _catch_up(self) -> None:
        """Put any audio that has arrived and is still waiting."""

    # The rest is the source's side.

    def put_audio(self, samples: Samples) -> None:
        start = self._received
        self._received += len(samples)
        if self._playing or self._paused or start < self._muted_until:
            samples = np.zeros_like(samples)
        if len(samples):
            self._pending.append(samples)
        if start // CHUNK_SAMPLES != self._received // CHUNK_SAMPLES:
            self._flush()

    def put(self, item: Dtmf | DetailsChanged | SenderChanged) -> None:
        self._flush()
        if self.ended:
            return
        self._queue(item)
        if len(self._items) > MAX_BACKLOG_ITEMS:
            # Dropping a change of sender would credit one person with another's voice.
            self.end("overrun")

    def update(self, **changes: Any) -> None:
        details = replace(self._details, **changes)
        self._note_failure(details)
        if details != self._details:
            self._details = details
            self.put(DetailsChanged())

    def end(self, reason: str) -> None:
        if not self.ended:
            self._flush()
            self.end_reason = reason
            self._readable.set()
            self._ended.set()

    def _note_failure(self, details: Details) -> None:
        if details.validation == FAILED and details.caller and details.caller not in self.failed_numbers:
            self.failed_numbers.append(details.caller)

    def _flush(self) -> None:
        pending, self._pending = self._pending, []
        if self.ended or not pending:
            return
        samples = np.concatenate(pending)
        if self._backlog >= MAX_BACKLOG_SAMPLES:
            if not isinstance(self._items[-1][1], SenderChanged):
                self._queue(SenderChanged())
            return
        self._backlog += len(samples)
        self._queue(samples)

    def _queue(self, item: Item) -> None:
        self._items.append((time.monotonic(), item))
        self._readable.set()
        if isinstance(item, SenderChanged | DetailsChanged):
            self.sender += isinstance(item, SenderChanged)
            self.changed.set()
