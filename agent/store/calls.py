"""The history of ended calls, the operators' marks on them, and the rates that both imply."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

import sqlalchemy as sa

from ..events import FRAUD_ALERTS, speakers_in, subjects_of
from ..numbers import to_e164
from .audit import note
from .database import Database
from .errors import NotFoundError
from .learning import follow_mark
from .paging import Page, page
from .schema import calls, erasures, mentions, now, speakers

Mark = Literal["genuine", "fraudulent"]
TIMELINE_FIELDS = ("audio_seconds", "llr", "decision", "accept_at", "reject_at")

_BATCH = 1000
_OUTCOMES = {"accepted": "accept", "rejected": "reject", "undecided": "undecided"}
_LISTED = calls.c["id", "ended_at", "mark", "decided_seconds", "ever_accepted", "event"]


class CallSummary:
    """What a call's last event no longer tells: whose call it has been, and each claim's verdicts."""

    def __init__(self, first: Mapping[str, Any]) -> None:
        self.started = datetime.fromisoformat(first["time"])
        self.subjects: set[str] = set()
        self.verdicts: dict[tuple[str, str], None] = {}
        """Each claim with each decision that it got, the latest last."""
        self.scored: set[str] = set()
        self.recognized: set[str] = set()  # by an accept or a match, at any point
        self.suspect = False
        self.add(first)

    def add(self, event: Mapping[str, Any]) -> None:
        if event["decision"] != "not_enrolled" or event.get("enrollment"):  # a caller can make up any number
            self.subjects |= subjects_of(event)
        if event["decision"] in ("accept", "reject"):
            verdict = event["claim"], event["decision"]
            self.verdicts.pop(verdict, None)
            self.verdicts[verdict] = None
        self.recognized |= {event["match"], event["claim"] if event["decision"] == "accept" else None} - {
            None
        }
        if event["llr"] is not None:
            self.scored.add(event["claim"])
        self.suspect |= not FRAUD_ALERTS.isdisjoint(event["alerts"])

    def outcomes(self) -> dict[str, str]:
        """Each claim that was scored, with its last accept or reject, or else `undecided`.

        An accept on a call with an alert of fraud does not count.
        """
        counted = [(claim, each) for claim, each in self.verdicts if each == "reject" or not self.suspect]
        return dict.fromkeys(self.scored, "undecided") | dict(counted)


class Claimed(NamedTuple):
    """An ended call on which a claim was scored."""

    ended_at: datetime
    accepted: bool
    assured: bool = False  # at its end

    @classmethod
    def of(cls, speaker: str, ended_at: datetime, accepted: bool, last: Mapping[str, Any]) -> Self:
        """`last` holds the claim and assurance with which the call ended."""
        return cls(ended_at, accepted, last["claim"] == speaker and bool(last.get("assurance")))


@dataclass(frozen=True)
class CallFilter:
    """`text` is part of a number or a call id, and `speaker` is one whose call it was at any point."""

    text: str | None = None
    speaker: str | None = None
    decision: str | None = None
    alert: str | None = None
    source: str | None = None
    mark: Mark | Literal["unmarked"] | None = None
    since: datetime | None = None
    until: datetime | None = None

    def conditions(self) -> Iterator[sa.ColumnElement[bool]]:
        if self.text:
            searched = calls.c["id", "external_id", "caller", "caller_number", "callee"]
            yield sa.or_(*(column.icontains(self.text, autoescape=True) for column in searched))
        if self.speaker:
            yield mentioning(self.speaker, mentions.c.subject)
        if self.decision:
            yield calls.c.decision == self.decision
        if self.alert:
            yield calls.c.alerts.contains(f" {self.alert} ", autoescape=True)
        if self.source:
            yield calls.c.source == self.source
        if self.mark:
            yield calls.c.mark == (None if self.mark == "unmarked" else self.mark)
        if self.since:
            yield calls.c.ended_at >= self.since
        if self.until:
            yield calls.c.ended_at < self.until


class Calls:
    """A call reads back as its last event, with `mark`, `decided_seconds` and `ever_accepted` added."""

    def __init__(self, database: Database, region: str) -> None:
        self._database = database
        self._region = region

    def record(
        self,
        event: Mapping[str, Any],
        timeline: Sequence[Mapping[str, Any]] = (),
        summary: CallSummary | None = None,
    ) -> None:
        """Stores a `call.ended` event, and audits its verdicts. Recording it again changes nothing.

        Of each point of `timeline`, TIMELINE_FIELDS are kept. Put every change of decision in it.
        """
        points = [{name: point.get(name) for name in TIMELINE_FIELDS} for point in (*timeline, event)]
        decided = [point for point in points if point["decision"] in ("accept", "reject")]
        call, summary = event["call_id"], summary or CallSummary(event)
        subjects = summary.subjects | subjects_of(event)
        named = subjects | speakers_in(event)
        outcomes = summary.outcomes()
        # An index takes only so much, and these are the caller's to choose. The event keeps them whole.
        columns = {
            name: _cut(event.get(name)) for name in ("external_id", "caller", "callee", "claim", "match")
        }
        insert = calls.insert().values(
            id=call,
            ended_at=datetime.fromisoformat(event["time"]),
            source=event["source"],
            caller_number=to_e164(event.get("caller") or "", self._region),
            decision=event["decision"],
            ever_accepted=any(point["decision"] == "accept" for point in decided),
            decided_seconds=decided[0]["audio_seconds"] if decided else None,
            alerts=f" {' '.join(event.get('alerts', ()))} ",
            timeline=points,
            **columns,
        )
        with self._database.write() as sql:
            if sql.scalar(sa.select(sa.exists().where(calls.c.id == call))):
                return
            if subjects or event["alerts"]:
                _note_verdicts(sql, "callprint", "verdict", event, summary)
            # During the call, or while its record waited out a database fault.
            since = erasures.c.speaker.in_(named), erasures.c.erased_at >= summary.started
            erased = set(sql.scalars(sa.select(erasures.c.speaker).where(*since)))
            if erased & subjects:
                return
            candidates = [each for each in event["candidates"] if each["speaker"] not in erased]
            sql.execute(insert.values(event={**event, "candidates": candidates}))
            for speaker, whole in {_cut(name): name for name in named - erased}.items():
                roles = {column: outcomes.get(whole) == outcome for column, outcome in _OUTCOMES.items()}
                sql.execute(
                    mentions.insert(),
                    {"speaker": speaker, "call": call, "subject": whole in subjects, **roles},
                )

    def record_verdicts(self, event: Mapping[str, Any], summary: CallSummary, *, actor: str) -> None:
        """For a file or a stream from Python, which the history does not keep."""
        with self._database.write() as sql:
            action = "file_verified" if event["source"] == "file" else "verdict"
            _note_verdicts(sql, actor, action, event, summary)

    def get(self, call: str) -> dict[str, Any]:
        """By our id or, failing that, the latest call with that external id. Includes `timeline`."""
        query = sa.select(*_LISTED, calls.c.timeline).where(
            (calls.c.id == call) | (calls.c.external_id == call)
        )
        with self._database.read() as sql:
            row = sql.execute(query.order_by(calls.c.id != call, calls.c.ended_at.desc()).limit(1)).first()
        if row is None:
            raise NotFoundError(f"there is no call {call[:128]!r}")
        return _call(row) | {"timeline": row.timeline}

    def search(self, which: CallFilter, limit: int | None = None, offset: int = 0) -> Page[dict[str, Any]]:
        """Newest first."""
        with self._database.read() as sql:
            return page(sql, _newest_first(which), limit, offset, _call)

    def scan(self, which: CallFilter) -> Iterator[list[dict[str, Any]]]:
        """Every call that fits, in batches, holding no transaction between them."""
        query = first = _newest_first(which).limit(_BATCH)
        while True:
            with self._database.read() as sql:
                rows = sql.execute(query).all()
            if not rows:
                return
            yield [_call(row) for row in rows]
            query = first.where(sa.tuple_(calls.c.ended_at, calls.c.id) < (rows[-1].ended_at, rows[-1].id))

    def mark(self, call: str, mark: Mark | None, *, actor: str) -> dict[str, Any]:
        found = self.get(call)
        call = found["call_id"]
        with self._database.change() as change:
            change.sql.execute(calls.update().where(calls.c.id == call).values(mark=mark))
            note(change.sql, actor, "call_marked", _cut(found.get("claim")), call_id=call, mark=mark)
            follow_mark(change, call, mark, actor)
        self._database.scrub()
        return found | {"mark": mark}

    def claims(self, speaker: str, since: datetime) -> dict[str, Claimed]:
        """By call. A failure that was marked genuine is left out, and an accept marked fraudulent is none."""
        assurance = calls.c.event["assurance"].as_float().label("assurance")
        columns = *calls.c["id", "ended_at", "mark", "claim"], mentions.c.accepted, assurance
        query = sa.select(*columns).join_from(calls, mentions)
        scored = mentions.c.subject & sa.or_(*mentions.c[tuple(_OUTCOMES)])
        with self._database.read() as sql:
            rows = sql.execute(query.where(mentions.c.speaker == speaker, scored, calls.c.ended_at >= since))
            return {
                row.id: Claimed(row.ended_at, False)
                if row.mark == "fraudulent"
                else Claimed.of(speaker, row.ended_at, row.accepted, row._asdict())
                for row in rows
                if row.accepted or row.mark != "genuine"
            }


def mentioning(speaker: str, *how: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    return calls.c.id.in_(sa.select(mentions.c.call).where(mentions.c.speaker == speaker, *how))


def _note_verdicts(
    sql: sa.Connection, actor: str, action: str, last: Mapping[str, Any], summary: CallSummary
) -> None:
    """Audits them, and keeps from expiring whoever was recognized."""
    final = last["claim"] or last["match"], last["decision"]
    for speaker, decision in dict.fromkeys((*summary.verdicts, final)):
        note(
            sql,
            actor,
            action,
            _cut(speaker),
            call_id=last["call_id"],
            decision=decision,
            alerts=last["alerts"],
        )
    if not summary.suspect and summary.recognized:
        sql.execute(speakers.update().where(speakers.c.id.in_(summary.recognized)).values(last_used_at=now()))


def _newest_first(which: CallFilter) -> sa.Select[Any]:
    return sa.select(*_LISTED).where(*which.conditions()).order_by(calls.c.ended_at.desc(), calls.c.id.desc())


def _call(row: sa.Row[Any]) -> dict[str, Any]:
    return row.event | {name: getattr(row, name) for name in ("mark", "decided_seconds", "ever_accepted")}


def _cut(text: str | None) -> str | None:
    return text and text[:256]
