"""The audit of the thresholds that a site measures on its own voices."""

from collections.abc import Sequence

import sqlalchemy as sa

from ...pipelines.decision.thresholds import KindThreshold
from .audit import note
from .database import Database
from .schema import thresholds

_NOTED_CHANGE = 0.1


def audit_thresholds(database: Database, fingerprint: str, kinds: Sequence[KindThreshold]) -> None:
    """Notes them if they have moved since any node last did, or at first from the calibration's."""
    ours = thresholds.c.fingerprint == fingerprint

    def have_moved(sql: sa.Connection) -> bool:
        noted = sql.scalar(sa.select(thresholds.c.kinds).where(ours))
        old = [kind.calibrated for kind in kinds] if noted is None else [kind["threshold"] for kind in noted]
        return len(old) != len(kinds) or any(
            abs(before - kind.threshold) >= _NOTED_CHANGE for before, kind in zip(old, kinds, strict=True)
        )

    with database.read() as sql:
        if not have_moved(sql):
            return
    with database.change() as change:
        if have_moved(change.sql):
            entries = [kind._asdict() for kind in kinds]
            change.sql.execute(thresholds.delete().where(ours))
            change.sql.execute(thresholds.insert().values(fingerprint=fingerprint, kinds=entries))
            note(change.sql, "callprint", "thresholds_changed", models=fingerprint, kinds=entries)
