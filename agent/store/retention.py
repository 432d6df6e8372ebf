"""Deleting what has outlived its retention period."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import sqlalchemy as sa

from ..settings import Settings
from . import schema
from .database import Database
from .learning import held_too_long
from .privacy import delete_calls, erase
from .schema import calls, now, speakers
from .watchlist import unwatch


@dataclass(frozen=True)
class Periods:
    speaker_days: float = 3 * 365
    history_days: float = 90
    audit_days: float = 6 * 365
    learn_after_hours: float = 24

    @classmethod
    def of(cls, settings: Settings) -> Self:
        days = settings.speaker_retention_days, settings.history_retention_days
        return cls(*days, learn_after_hours=settings.learn_after_hours)

    def due(self) -> dict[str, sa.ColumnElement[bool]]:
        time = now()
        unused = speakers.c.last_used_at < time - timedelta(self.speaker_days)
        return {
            "watchlist": speakers.c.watched_until < time,
            "speakers": unused & speakers.c.legal_basis.is_(None) & ~speakers.c.opted_out,
            "calls": calls.c.ended_at < time - timedelta(self.history_days),
            "audit": schema.audit.c.time < time - timedelta(self.audit_days),
        }


class Retention:
    def __init__(self, database: Database) -> None:
        self._database = database

    def count_due(self, periods: Periods) -> dict[str, int]:
        """What `apply` would delete."""
        with self._database.read() as sql:
            return {
                name: sql.execute(sa.select(sa.func.count()).where(due)).scalar_one()
                for name, due in periods.due().items()
            }

    def apply(self, periods: Periods) -> dict[str, int]:
        """Deletes what has outlived its term, in short transactions, and counts it. Any node may run it."""
        due = periods.due()
        counts = dict.fromkeys(due, 0)
        for name, act in (("watchlist", unwatch), ("speakers", erase)):
            query = sa.select(speakers.c.id).where(due[name])
            with self._database.read() as sql:
                candidates = sql.scalars(query).all()
            for speaker in candidates:
                with self._database.change() as change:
                    if change.sql.scalar(query.where(speakers.c.id == speaker)):
                        act(change, speaker, "retention")
                        counts[name] += 1
        while True:
            with self._database.write() as sql:
                deleted = delete_calls(sql, due["calls"])
            counts["calls"] += deleted
            if not deleted:
                break
        with self._database.write() as sql:
            waited = held_too_long(now(), timedelta(hours=periods.learn_after_hours))
            if sql.execute(schema.recordings.delete().where(waited)).rowcount:
                sql.execute(schema.state.update().values(needs_scrub=True))
            sql.execute(schema.sessions.delete().where(schema.sessions.c.expires_at < now()))
            counts["audit"] = sql.execute(schema.audit.delete().where(due["audit"])).rowcount
        self._database.scrub()
        return counts
