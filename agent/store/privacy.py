"""What a speaker may ask for: erasure, and opting out."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from ..numbers import to_e164
from . import schema
from .audit import note
from .calls import mentioning
from .database import Change, Database
from .errors import ConflictError, NotFoundError
from .recordings import drop_recordings
from .schema import call_fingerprints, calls, erasures, mentions, now, recordings, speakers, state
from .speakers import Speaker, clean_numbers, describe, find, find_or_create, set_details, update

_BATCH = 500


class Privacy:
    def __init__(self, database: Database, region: str) -> None:
        self._database = database
        self._region = region

    def erase(self, speaker: str, *, actor: str) -> bool:
        """Erases the voice, details and calls, and keeps an opt-out. False if the files await a scrub."""
        with self._database.change() as change:
            row = find(change.sql, speaker)
            if row is None and not change.sql.scalar(sa.select(sa.exists().where(their_calls(speaker)))):
                raise NotFoundError(f"there is no speaker {speaker[:128]!r}")
            if row and row.legal_basis:
                raise ConflictError(f"{speaker} is on the watchlist: take them off it first")
            erase(change, speaker, actor)
        return self._database.scrub()

    def opt_out(self, speaker: str, *, actor: str, numbers: Iterable[str] = ()) -> Speaker:
        """Erases the voice, unless the watchlist holds it. The numbers stay, to know their calls by."""
        with self._database.change() as change:
            row = find_or_create(change, speaker)
            set_details(change, speaker, None, clean_numbers(numbers, self._region))
            update(change, speaker, opted_out=True)
            if not row.legal_basis:
                drop_recordings(change, speaker)
            note(change.sql, actor, "opted_out", speaker)
            result = describe(change.sql, speaker)
        self._database.scrub()
        return result

    def opt_in(self, speaker: str, *, actor: str) -> Speaker:
        with self._database.change() as change:
            if describe(change.sql, speaker).opted_out:
                # Speech that the watchlist kept through the opt-out does not get its consent back.
                change.sql.execute(
                    recordings.update().where(recordings.c.speaker == speaker).values(consented=False)
                )
                update(change, speaker, opted_out=False, last_used_at=now())
                note(change.sql, actor, "opted_in", speaker)
            return describe(change.sql, speaker)


@dataclass(frozen=True)
class Erasure:
    """The calls that go with some speakers, wherever they are held.

    A call is a speaker's if they are one of its subjects, or it came from a number that is theirs alone. Its
    subjects are whoever it claimed, matched or enrolled, and whoever alone had its number at the time.
    """

    speakers: Collection[str] = frozenset()
    numbers: Collection[str] = frozenset()
    region: str = ""
    calls: Collection[str] = frozenset()  # that an earlier erasure covered while they were still going on

    def __bool__(self) -> bool:
        return bool(self.speakers or self.calls)

    def covers(self, event: Mapping[str, Any], subjects: Iterable[str]) -> bool:
        return (
            event["call_id"] in self.calls
            or any(speaker in self.speakers for speaker in subjects)
            or (bool(self.numbers) and to_e164(event["caller"] or "", self.region) in self.numbers)
        )


def their_calls(speaker: str) -> sa.ColumnElement[bool]:
    """`Erasure.covers`, for the history."""
    owned, other = schema.numbers.c, schema.numbers.alias()
    shared = sa.exists().where(other.c.number == owned.number, other.c.speaker != speaker)
    from_their_number = calls.c.caller_number.in_(
        sa.select(owned.number).where(owned.speaker == speaker, ~shared)
    )
    return mentioning(speaker, mentions.c.subject) | from_their_number


def erase(change: Change, speaker: str, actor: str) -> None:
    row = find(change.sql, speaker)
    # Speech from their calls may be held under the account that those claimed.
    theirs = recordings.c.call.in_(sa.select(calls.c.id).where(their_calls(speaker))) & (
        recordings.c.status != "enrolled"
    )
    for holder in set(change.sql.scalars(sa.select(recordings.c.speaker).where(theirs))) - {speaker}:
        dropped = drop_recordings(change, holder, theirs)
        note(change.sql, actor, "recording_removed", holder, recordings=dropped)
    forget_calls(change.sql, speaker)
    delete_speaker(change, speaker)
    change.sql.execute(erasures.delete().where(erasures.c.speaker == speaker))
    change.sql.execute(erasures.insert().values(speaker=speaker, erased_at=now(), change=change.number))
    if row and row.opted_out:
        find_or_create(change, speaker)
        update(change, speaker, opted_out=True)
    note(change.sql, actor, "erased", speaker)


def delete_speaker(change: Change, speaker: str) -> None:
    for table in schema.OF_A_SPEAKER:
        change.sql.execute(table.delete().where(table.c.speaker == speaker))
    change.sql.execute(speakers.delete().where(speakers.c.id == speaker))
    change.sql.execute(state.update().values(needs_scrub=True))


def forget_calls(sql: sa.Connection, speaker: str, *which: sa.ColumnElement[bool]) -> None:
    """Deletes the speaker's calls, and their scores from other people's."""
    theirs = sa.select(calls.c.id).where(their_calls(speaker), *which)
    sql.execute(call_fingerprints.delete().where(call_fingerprints.c.call.in_(theirs)))
    while delete_calls(sql, their_calls(speaker), *which):
        pass
    for call, event in sql.execute(
        sa.select(calls.c.id, calls.c.event).where(mentioning(speaker), *which)
    ).all():
        event["candidates"] = [c for c in event["candidates"] if c["speaker"] != speaker]
        sql.execute(calls.update().where(calls.c.id == call).values(event=event))
        sql.execute(mentions.delete().where(mentions.c.speaker == speaker, mentions.c.call == call))


def delete_calls(sql: sa.Connection, *which: sa.ColumnElement[bool]) -> int:
    ids = sql.scalars(sa.select(calls.c.id).where(*which).limit(_BATCH)).all()
    # Without its call, a fingerprint could no longer be erased for anyone but the speaker who holds it.
    held = call_fingerprints.c
    shared = sa.exists().where(
        mentions.c.call == held.call, mentions.c.subject, mentions.c.speaker != held.speaker
    )
    sql.execute(call_fingerprints.delete().where(held.call.in_(ids), shared))
    sql.execute(mentions.delete().where(mentions.c.call.in_(ids)))
    sql.execute(calls.delete().where(calls.c.id.in_(ids)))
    return len(ids)
