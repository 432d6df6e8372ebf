"""Putting an enrolled voice on the watchlist, and taking it off."""

import sqlalchemy as sa

from ...models.errors import CallprintError
from .audit import note
from .database import Change, Database
from .errors import ConflictError
from .privacy import erase
from .recordings import drop_recordings
from .schema import recordings
from .speakers import Speaker, clean_text, describe, update
from .voices import WATCHLIST_DAYS, watch


class Watchlist:
    def __init__(self, database: Database) -> None:
        self._database = database

    def watch(self, speaker: str, legal_basis: str, days: int = WATCHLIST_DAYS, *, actor: str) -> Speaker:
        """Puts an enrolled voice on the watchlist, or renews its entry."""
        if not (basis := clean_text(legal_basis, "legal basis")):
            raise CallprintError("a watchlist entry needs a legal basis")
        with self._database.change() as change:
            if not describe(change.sql, speaker).enrolled:
                raise ConflictError(f"{speaker} has no voice to watch for: enroll one on the watchlist")
            watch(change, speaker, basis, days, actor)
            return describe(change.sql, speaker)

    def unwatch(self, speaker: str, *, actor: str) -> None:
        """Also erases what only the watchlist allowed us to hold, which may be the whole speaker."""
        with self._database.change() as change:
            if not describe(change.sql, speaker).legal_basis:
                raise ConflictError(f"{speaker} is not on the watchlist")
            unwatch(change, speaker, actor)
        self._database.scrub()


def unwatch(change: Change, speaker: str, actor: str) -> None:
    opted_out = describe(change.sql, speaker).opted_out
    update(change, speaker, legal_basis=None, watched_until=None)
    drop_recordings(change, speaker, sa.true() if opted_out else ~recordings.c.consented)
    note(change.sql, actor, "unwatchlisted", speaker)
    if not opted_out and not describe(change.sql, speaker).enrolled:
        erase(change, speaker, actor)
