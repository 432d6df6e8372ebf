"""What a running process must know of the speakers, held in memory and kept current cheaply."""

import logging
from collections import defaultdict
from typing import Any

import sqlalchemy as sa

from ...pipelines.decision.registry import Registry
from ..numbers import to_e164
from .database import Database
from .keys import DamagedError, Keyring
from .privacy import Erasure
from .schema import erasures, numbers, speakers, state, voiceprints
from .voiceprints import is_voiceprint, open_summary

logger = logging.getLogger(__name__)


class Directory(Registry):
    """Look-ups touch no database, and are safe while one other thread refreshes.

    With a fingerprint it also holds the `summaries` of the speakers to score.
    """

    def __init__(self, database: Database, keyring: Keyring, region: str, fingerprint: str | None) -> None:
        super().__init__()
        self._database = database
        self._keyring = keyring
        self._region = region
        self._fingerprint = fingerprint
        self._change = -1
        self._owners: dict[str, frozenset[str]] = {}
        self.erasure = Erasure()
        """Of those whom the last refresh found erased or opted out."""

    def owner_of(self, caller: str | None) -> str | None:
        """The speaker whose number this is, if it is nobody else's."""
        owners = self._owners.get(to_e164(caller or "", self._region) or "", frozenset())
        return next(iter(owners)) if len(owners) == 1 else None

    def refresh(self) -> set[str]:
        """Reads what changed since last time, and names those speakers. One tiny query when nothing did."""
        with self._database.read() as sql:
            change = sql.execute(sa.select(state.c.change)).scalar_one()
            if change == self._change:
                self.erasure = Erasure()
                return set()
            changed = speakers.c.change > self._change
            erased = set(sql.scalars(sa.select(erasures.c.speaker).where(erasures.c.change > self._change)))
            theirs = defaultdict(list)
            for speaker, number in sql.execute(sa.select(numbers).join(speakers).where(changed)):
                theirs[speaker].append(number)
            ours = is_voiceprint(speakers.c.id, self._fingerprint)
            columns = speakers.c["id", "enrolled", "locked", "opted_out", "legal_basis", "wrapped_key"]
            query = sa.select(*columns, *voiceprints.c["summary", "from_calls"]).outerjoin_from(
                speakers, voiceprints, ours
            )
            present, opted_out = set(), set()
            earlier = {
                number: self._owners[number] for each in erased for number in self.numbers.get(each, ())
            }
            for row in sql.execute(query.where(changed)):
                self._set(row, theirs[row.id])
                present.add(row.id)
                opted_out |= {row.id} if row.opted_out else set()
        for speaker in erased - present:
            self._set_numbers(speaker, [])
            self.summaries.pop(speaker, None)
            self.standings.pop(speaker, None)
            self.watchlist.discard(speaker)
            self.unscored_watchlist.discard(speaker)
        # The first refresh finds every erasure ever made, also of those who have enrolled again since.
        gone = (erased - present if self._change < 0 else erased) | opted_out
        owners = {number: self._owners[number] for each in opted_out for number in theirs[each]} | earlier
        self.erasure = Erasure(gone, {number for number in owners if owners[number] <= gone}, self._region)
        self._change = change
        return present | erased

    def _set(self, row: sa.Row[Any], phone_numbers: list[str]) -> None:
        watched = row.legal_basis is not None
        usual = "enrolled" if row.enrolled else "not_enrolled"
        self.standings[row.id] = "opted_out" if row.opted_out else "locked" if row.locked else usual
        self._set_numbers(row.id, phone_numbers)
        (self.watchlist.add if watched else self.watchlist.discard)(row.id)
        if (watched or self.standings[row.id] == "enrolled") and (summary := self._open(row)):
            self.summaries[row.id] = summary
        else:
            self.summaries.pop(row.id, None)
        unscored = watched and row.enrolled and row.id not in self.summaries
        (self.unscored_watchlist.add if unscored else self.unscored_watchlist.discard)(row.id)

    def _open(self, row: sa.Row[Any]) -> bytes | None:
        if not (self._fingerprint and row.summary):
            return None
        try:
            return open_summary(self._keyring.cipher(row.id, row.wrapped_key), row, self._fingerprint)
        except DamagedError as error:
            logger.error("%s", error)
            return None

    def _set_numbers(self, speaker: str, phone_numbers: list[str]) -> None:
        for number in phone_numbers:
            self._owners[number] = self._owners.get(number, frozenset()) | {speaker}
        for number in set(self.numbers.pop(speaker, ())).difference(phone_numbers):
            self._owners[number] -= {speaker}
            if not self._owners[number]:
                del self._owners[number]
        if phone_numbers:
            self.numbers[speaker] = phone_numbers
