"""The audio fingerprints of the latest calls that were taken for each speaker's, to know a replay by."""

import logging
from collections.abc import Collection
from itertools import accumulate

import sqlalchemy as sa

from ...pipelines.speakers.voiceprint import SPEAKER_BYTES
from .database import Database
from .keys import DamagedError, Keyring
from .schema import call_fingerprints, calls, speakers

log = logging.getLogger(__name__)

_PURPOSE = "call fingerprint"


class CallFingerprints:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database, self._keyring = database, keyring

    def remember(self, call: str, recognized: Collection[str], fingerprint: bytes) -> None:
        """Only of a call that is in the history, which an erasure keeps it out of. The oldest make room."""
        column = call_fingerprints.c
        holders = sa.select(speakers.c.id, speakers.c.wrapped_key, calls.c.ended_at).where(
            speakers.c.id.in_(recognized), speakers.c.enrolled, ~speakers.c.opted_out
        )
        with self._database.change() as change:
            sql = change.sql
            for speaker, key, ended_at in sql.execute(holders.join(calls, calls.c.id == call)).all():
                sealed = self._keyring.cipher(speaker, key).seal(fingerprint, _PURPOSE, call)
                theirs, delete = column.speaker == speaker, call_fingerprints.delete()
                sql.execute(delete.where(theirs, column.call == call))
                values = {"speaker": speaker, "call": call, "ended_at": ended_at, "fingerprint": sealed}
                sql.execute(call_fingerprints.insert(), values)
                sizes = sa.select(column.call, sa.func.length(column.fingerprint).label("size")).where(theirs)
                held = sql.execute(sizes.order_by(column.ended_at.desc())).all()
                totals = zip(held, accumulate(row.size for row in held), strict=True)
                surplus = [row.call for row, total in totals if total > SPEAKER_BYTES]
                sql.execute(delete.where(theirs, column.call.in_(surplus)))

    def of(self, speaker: str) -> dict[str, bytes]:
        """By call."""
        query = sa.select(call_fingerprints, speakers.c.wrapped_key).join(speakers)
        with self._database.read() as sql:
            rows = sql.execute(query.where(speakers.c.id == speaker).order_by("ended_at")).all()
        found = {}
        for row in rows:
            try:
                cipher = self._keyring.cipher(speaker, row.wrapped_key)
                found[row.call] = cipher.open(row.fingerprint, _PURPOSE, row.call)
            except DamagedError as error:
                log.error("%s", error)
        return found

    def joined(self, speaker: str) -> bytes:
        return b"".join(self.of(speaker).values())
