"""Who is known: names, numbers and standing. Their voices are in `voices`."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from ...models.errors import CallprintError
from ..numbers import require_e164
from . import schema
from .audit import note
from .database import Change, Database
from .errors import NotFoundError
from .paging import Page, page
from .schema import now, speakers

MAX_ID_LENGTH = 128
MAX_TEXT_LENGTH = 2000
MAX_NUMBERS = 50

Status = Literal["watchlisted", "opted_out", "locked", "enrolled", "not_enrolled"]

_STATUS = sa.case(
    (speakers.c.legal_basis.is_not(None), "watchlisted"),
    (speakers.c.opted_out, "opted_out"),
    (speakers.c.locked, "locked"),
    (speakers.c.enrolled, "enrolled"),
    else_="not_enrolled",
)
_DESCRIBED = sa.select(
    speakers,
    _STATUS.label("status"),
    sa.select(sa.func.aggregate_strings(schema.numbers.c.number, " "))
    .where(schema.numbers.c.speaker == speakers.c.id)
    .scalar_subquery()
    .label("numbers"),
)


@dataclass(frozen=True)
class Speaker:
    id: str
    name: str | None
    numbers: list[str]
    status: Status
    enrolled: bool
    locked: bool
    opted_out: bool
    legal_basis: str | None
    watched_until: datetime | None
    speech_seconds: float
    created_at: datetime
    last_used_at: datetime
    learn: bool  # whether their consent covers learning from calls


class Speakers:
    def __init__(self, database: Database, region: str) -> None:
        self._database = database
        self._region = region

    def get(self, speaker: str) -> Speaker:
        with self._database.read() as sql:
            return describe(sql, speaker)

    def is_enrolled(self, speaker: str) -> bool:
        with self._database.read() as sql:
            return bool((row := find(sql, speaker)) and row.enrolled)

    def search(
        self, text: str = "", *, status: Status | None = None, limit: int | None = None, offset: int = 0
    ) -> Page[Speaker]:
        """By any part of the id, the name or a number."""
        query = _DESCRIBED.order_by(speakers.c.id)
        if text := text.strip():
            found = speakers.c.search.contains(_folded(text), autoescape=True)
            if not any(map(str.isalpha, text)) and (digits := "".join(filter(str.isdigit, text)).lstrip("0")):
                owners = sa.select(schema.numbers.c.speaker).where(schema.numbers.c.number.contains(digits))
                found |= speakers.c.id.in_(owners)
            query = query.where(found)
        if status:
            query = query.where(_STATUS.in_([status]))
        with self._database.read() as sql:
            return page(sql, query, limit, offset, _speaker)

    def count(self) -> dict[str, int]:
        """Speakers by status."""
        statuses = sa.select(_STATUS.label("status")).subquery()
        with self._database.read() as sql:
            rows = sql.execute(sa.select(statuses, sa.func.count().label("n")).group_by(statuses.c.status))
            return {row.status: row.n for row in rows}

    def edit(
        self, speaker: str, *, actor: str, name: str | None = None, numbers: Iterable[str] | None = None
    ) -> Speaker:
        """None keeps a field, and an empty value clears it."""
        with self._database.change() as change:
            describe(change.sql, speaker)
            if numbers is not None:
                change.sql.execute(schema.numbers.delete().where(schema.numbers.c.speaker == speaker))
            set_details(change, speaker, name, clean_numbers(numbers or (), self._region))
            note(change.sql, actor, "edited", speaker)
            return describe(change.sql, speaker)

    def lock(self, speaker: str, locked: bool, *, actor: str) -> Speaker:
        """A locked speaker is never accepted or matched, and takes no more recordings."""
        with self._database.change() as change:
            update(change, speaker, locked=locked)
            note(change.sql, actor, "locked" if locked else "unlocked", speaker)
            return describe(change.sql, speaker)


def clean_id(speaker: str) -> str:
    if (
        not 0 < len(speaker) <= MAX_ID_LENGTH
        or not speaker.isprintable()
        or speaker != speaker.strip()
        or "/" in speaker
        or speaker in (".", "..")
    ):
        raise CallprintError(
            f"{speaker[:40]!r} cannot be an id: use 1 to {MAX_ID_LENGTH} printable characters, "
            "with no slash and no space at either end"
        )
    return speaker


def clean_text(text: str | None, what: str) -> str | None:
    if text and len(text) > MAX_TEXT_LENGTH:
        raise CallprintError(f"the {what} is longer than {MAX_TEXT_LENGTH} characters")
    return " ".join(schema.storable(text or "").split()) or None


def clean_numbers(numbers: Iterable[str], region: str) -> set[str]:
    return {require_e164(number, region) for number in numbers}


def describe(sql: sa.Connection, speaker: str) -> Speaker:
    row = sql.execute(_DESCRIBED.where(speakers.c.id == speaker)).first()
    if row is None:
        raise NotFoundError(f"there is no speaker {speaker[:MAX_ID_LENGTH]!r}")
    return _speaker(row)


def find(sql: sa.Connection, speaker: str) -> sa.Row[Any] | None:
    return sql.execute(speakers.select().where(speakers.c.id == speaker)).first()


def find_or_create(change: Change, speaker: str) -> sa.Row[Any]:
    if row := find(change.sql, clean_id(speaker)):
        return row
    times = dict.fromkeys(("created_at", "updated_at", "last_used_at"), now())
    insert = speakers.insert().values(id=speaker, search=_folded(speaker), change=change.number, **times)
    return change.sql.execute(insert.returning(speakers)).one()


def update(change: Change, speaker: str, **values: Any) -> None:
    values |= {"change": change.number, "updated_at": now()}
    change.sql.execute(speakers.update().where(speakers.c.id == speaker).values(values))


def set_details(change: Change, speaker: str, name: str | None, numbers: set[str]) -> None:
    """Sets the name, if given, and adds the numbers."""
    named = {"name": clean_text(name, "name"), "search": _folded(f"{speaker}\n{name}")}
    update(change, speaker, **({} if name is None else named))
    held = set(describe(change.sql, speaker).numbers)
    if len(held | numbers) > MAX_NUMBERS:
        raise CallprintError(f"a speaker can have at most {MAX_NUMBERS} phone numbers")
    for number in numbers - held:
        change.sql.execute(schema.numbers.insert().values(speaker=speaker, number=number))


def _folded(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))


def _speaker(row: sa.Row[Any]) -> Speaker:
    values = {name: getattr(row, name) for name in Speaker.__dataclass_fields__}
    values["learn"] = bool(row.learn)
    values["numbers"] = sorted((row.numbers or "").split())
    return Speaker(**values)
