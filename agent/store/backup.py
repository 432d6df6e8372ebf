"""A backup is one SQLite file, whichever database it came from. Restoring merges it in."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from tqdm import tqdm

from ...models.errors import CallprintError
from . import Store, schema
from .audit import note
from .database import Change, Database
from .errors import ConflictError, UnavailableError
from .files import private_file
from .privacy import delete_speaker, forget_calls
from .recordings import drop_recordings
from .schema import calls, erasures, speakers, state, tokens
from .speakers import find, find_or_create, update
from .voices import active_key

_BLOB_BATCH = 20
_BATCH = 500


@dataclass(frozen=True)
class Backup:
    speakers: int
    key_id: str | None


@dataclass
class Restored:
    """The backup's speakers, by what became of them."""

    restored: int = 0
    already_current: int = 0
    erased_since: int = 0
    opted_out_since: int = 0


def back_up(store: Store, path: Path, *, actor: str) -> Backup:
    """Takes one consistent snapshot, while the store is in use."""
    if path.exists():
        raise ConflictError(f"{path} exists already: a backup never overwrites a file")
    with private_file(path) as draft, _opened(draft) as copy:
        copy.migrate(journal="DELETE")  # so that a commit leaves everything in the one file
        with store.database.read() as source, copy.write() as target:
            target.execute(state.delete())
            counts = {
                table: source.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()
                for table in schema.metadata.sorted_tables
                if table is not schema.sessions
            }
            with tqdm(
                total=sum(counts.values()), desc="Backing up", unit="row", disable=None, leave=False
            ) as bar:
                for table in counts:
                    for rows in _batches(source, table):
                        target.execute(table.insert(), rows)
                        bar.update(len(rows))
            made = Backup(counts[speakers], source.scalar(sa.select(state.c.key_id)))
    store.audit.add(actor, "backed_up", speakers=made.speakers)
    return made


def restore(store: Store, path: Path, *, actor: str) -> Restored:
    """All or nothing. Each speaker's later state wins, so no erasure, opt-out or enrollment is undone."""
    result = Restored()
    with _readable(store, path) as backup, backup.read() as source, store.database.change() as change:
        _merge_erasures(source, change)
        rows = source.execute(speakers.select()).all()
        for row in tqdm(rows, desc="Restoring", unit="speaker", disable=None, leave=False):
            _merge_speaker(store, source, change, row, result)
        _merge_history(source, change.sql)
        _merge_tokens(source, change.sql)
        for erasure in change.sql.execute(erasures.select()).all():
            forget_calls(change.sql, erasure.speaker, calls.c.ended_at <= erasure.erased_at)
        note(change.sql, actor, "restored", **vars(result))
    store.database.scrub()
    return result


@contextmanager
def _opened(path: Path) -> Iterator[Database]:
    database = Database(sa.URL.create("sqlite", database=str(path)))
    try:
        yield database
    finally:
        database.close()


@contextmanager
def _readable(store: Store, path: Path) -> Iterator[Database]:
    """A working copy, as an older backup must be migrated, less what has been erased since."""
    store.home.mkdir(0o700, parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=store.home, prefix=".restore-") as folder,
        _opened(shutil.copyfile(path, Path(folder, "backup"))) as backup,
    ):
        try:
            whole = backup.revision() is not None
            with backup.read() as sql:
                whole &= sql.exec_driver_sql("PRAGMA quick_check").scalar() == "ok"
        except UnavailableError:
            whole = False
        if not whole:
            raise CallprintError(f"{path} is not a Callprint backup, or is damaged")
        backup.migrate()
        with store.database.read() as live, backup.write() as sql:
            for erasure in live.execute(erasures.select()):
                forget_calls(sql, erasure.speaker, calls.c.ended_at <= erasure.erased_at)
        yield backup


def _batches(sql: sa.Connection, table: sa.Table, *which: Any) -> Iterator[list[dict[str, Any]]]:
    size = _BLOB_BATCH if table in schema.SEALED else _BATCH
    key = list(table.primary_key)
    query = first = table.select().where(*which).order_by(*key).limit(size)
    while rows := [dict(row) for row in sql.execute(query).mappings()]:
        yield rows
        if len(rows) < size:
            return
        query = first.where(sa.tuple_(*key) > tuple(rows[-1][column.name] for column in key))


def _merge_erasures(source: sa.Connection, change: Change) -> None:
    for speaker, erased_at, _ in source.execute(erasures.select()).all():
        theirs = erasures.c.speaker == speaker
        known = change.sql.scalar(sa.select(erasures.c.erased_at).where(theirs))
        if known and known >= erased_at:
            continue
        forget_calls(change.sql, speaker, calls.c.ended_at <= erased_at)
        live = find(change.sql, speaker)
        if live and live.created_at < erased_at:
            delete_speaker(change, speaker)
            if live.opted_out:
                find_or_create(change, speaker)
                update(change, speaker, opted_out=True)
        change.sql.execute(erasures.delete().where(theirs))
        change.sql.execute(
            erasures.insert().values(speaker=speaker, erased_at=erased_at, change=change.number)
        )


def _merge_speaker(
    store: Store, source: sa.Connection, change: Change, row: sa.Row[Any], result: Restored
) -> None:
    sql, live = change.sql, find(change.sql, row.id)
    opted_out = bool(live and live.opted_out and not row.opted_out)
    # A store started afresh may have taken an opt-out, knowing nothing of the backup's watchlist entry.
    unseen_watch = opted_out and row.legal_basis and live and live.created_at > row.created_at
    if sql.scalar(
        sa.select(sa.exists().where(erasures.c.speaker == row.id, erasures.c.erased_at > row.created_at))
    ):
        result.erased_since += 1
    elif opted_out and not unseen_watch:
        result.opted_out_since += 1
    elif live and live.updated_at >= row.updated_at and not unseen_watch:
        if row.opted_out and not live.opted_out and live.created_at > row.created_at:
            # Enrolled in a store that had lost the opt-out.
            update(change, row.id, opted_out=True)
            if not live.legal_basis:
                drop_recordings(change, row.id)
        result.already_current += 1
    else:
        values = row._asdict() | {"change": change.number, "voice_change": change.number}
        values["opted_out"] |= opted_out
        if row.wrapped_key:
            key = store.keyring.unwrap(row.id, row.wrapped_key)
            values["wrapped_key"] = store.keyring.wrap(active_key(change, store.keyring), row.id, key)
        if live:
            delete_speaker(change, row.id)
        sql.execute(speakers.insert().values(values))
        for table in schema.OF_A_SPEAKER:
            for rows in _batches(source, table, table.c.speaker == row.id):
                sql.execute(table.insert(), rows)
        result.restored += 1


def _merge_history(source: sa.Connection, sql: sa.Connection) -> None:
    for table in (calls, schema.audit):
        for rows in _batches(source, table):
            held = set(sql.scalars(sa.select(table.c.id).where(table.c.id.in_([row["id"] for row in rows]))))
            if not (new := [row for row in rows if row["id"] not in held]):
                continue
            sql.execute(table.insert(), new)
            if table is calls:
                of_new = schema.mentions.c.call.in_([row["id"] for row in new])
                for named in _batches(source, schema.mentions, of_new):
                    sql.execute(schema.mentions.insert(), named)


def _merge_tokens(source: sa.Connection, sql: sa.Connection) -> None:
    """A token revoked on either side stays revoked, and a name in use keeps its present token."""
    held = sql.execute(tokens.select()).all()
    digests, names = {token.digest for token in held}, {token.name for token in held if not token.revoked_at}
    for token in source.execute(tokens.select()).all():
        if token.digest not in digests and (token.revoked_at or token.name not in names):
            sql.execute(tokens.insert().values(token._asdict()))
        elif token.revoked_at:
            sql.execute(
                tokens.update().where(tokens.c.digest == token.digest).values(revoked_at=token.revoked_at)
            )
