"""Ended calls: search, CSV, the operators' marks, and rates."""

import asyncio
import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired

from fastapi import APIRouter, Depends, Query
from fastapi.responses import StreamingResponse
from typing_extensions import TypedDict

from ...pipelines.decision.thresholds import KindThreshold
from ..events import Decision, Event
from ..store.calls import CallFilter, Mark
from ..store.paging import Page
from ..store.rates import Rate, Rates, rate_of, rates
from .access import Operator, Viewer
from .common import Body, Instant, Limit, Live, Offset, Records

router = APIRouter(prefix="/v1", tags=["history"])

_COLUMNS = (
    *("time", "call_id", "external_id", "source", "caller", "callee", "claim", "decision", "llr", "match"),
    *("alerts", "audio_seconds", "speech_seconds", "decided_seconds", "profile", "mark", "assurance"),
    *("ever_accepted", "own_number", "verstat", "attestation", "detector_reason"),
)


class Point(TypedDict):
    audio_seconds: float
    llr: float | None
    decision: Decision
    accept_at: float | None
    reject_at: float | None


class Call(Event):
    """A call's latest event. Those from the history have `mark`, `decided_seconds` and `ever_accepted`."""

    timeline: NotRequired[list[Point]]
    mark: NotRequired[Mark | None]
    decided_seconds: NotRequired[float | None]
    ever_accepted: NotRequired[bool]


@dataclass(frozen=True)
class Kind:
    """One kind of voice and line. Its thresholds are for a false-accept rate of 0.001."""

    voices: int
    callers: int
    calibrated: float
    threshold: float
    false_accepts: Rate


@dataclass(frozen=True)
class Thresholds:
    false_accept_rate: float
    kinds: list[Kind]


class Marking(Body):
    mark: Mark | None


async def _filter(
    q: Annotated[str | None, Query(max_length=200, description="Part of a number or call id.")] = None,
    speaker: Annotated[str | None, Query(description="Claimed, matched or enrolled in the call.")] = None,
    decision: Decision | None = None,
    alert: Annotated[str | None, Query(max_length=200)] = None,
    source: str | None = None,
    mark: Mark | Literal["unmarked"] | None = None,
    since: Instant | None = None,
    until: Instant | None = None,
) -> CallFilter:
    return CallFilter(q, speaker, decision, alert, source, mark, since, until)


Filter = Annotated[CallFilter, Depends(_filter)]


# Stored events are not validated on the way out, as an earlier version may have written them.
@router.get("/history", response_model=None, responses={200: {"model": Page[Call]}})
def list_history(store: Records, _: Viewer, which: Filter, limit: Limit = 100, offset: Offset = 0) -> Any:
    """Newest first."""
    return store.calls.search(which, limit, offset)


@router.get("/history.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}})
def export_history(store: Records, who: Operator, which: Filter) -> StreamingResponse:
    store.audit.add(who.actor, "history_exported")

    def chunks() -> Iterator[str]:
        yield "\ufeff" + _csv([_COLUMNS])  # without the mark, Excel does not take it for UTF-8
        for batch in store.calls.scan(which):
            yield _csv([_cell(call.get(name)) for name in _COLUMNS] for call in batch)

    headers = {"Content-Disposition": 'attachment; filename="calls.csv"'}
    return StreamingResponse(chunks(), media_type="text/csv", headers=headers)


@router.put("/calls/{id:path}/mark", response_model=None, responses={200: {"model": Call}})
async def mark_call(id: str, body: Marking, service: Live, who: Operator) -> Any:
    """Says whether an ended call truly came from the person claimed.

    `genuine` vouches for its speech to be learned, and `fraudulent` erases any that was taken from it.
    """
    marked = await asyncio.to_thread(service.store.calls.mark, id, body.mark, actor=who.actor)
    await service.speakers.refresh()
    return marked


@router.get("/rates")
def get_rates(store: Records, _: Viewer, which: Filter, period: Literal["hour", "day"] = "hour") -> Rates:
    return rates(store.database, which, period)


@router.get("/thresholds")
async def get_thresholds(service: Live, _: Viewer) -> Thresholds:
    """Those in force, as the site has measured them on its own voices."""
    return Thresholds(
        service.settings.false_accept_rate, [_kind(kind) for kind in await service.thresholds()]
    )


def _kind(kind: KindThreshold) -> Kind:
    pairs = kind.voices * (kind.voices - 1) // 2
    measured = rate_of(kind.false_accepts, kind.trials, independent=pairs)
    return Kind(kind.voices, kind.callers, kind.calibrated, kind.threshold, measured)


def _csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """Text that no spreadsheet takes for a formula, also when it splits the line at semicolons."""
    if isinstance(value, list):
        value = " ".join(value)
    if not isinstance(value, str):
        return value
    parts = "".join(char if char.isprintable() else " " for char in value).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(tuple("=+-@")) else part for part in parts)
