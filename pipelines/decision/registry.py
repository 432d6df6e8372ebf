"""What a verdict needs to know of the enrolled speakers."""

from dataclasses import dataclass, field
from typing import Literal

Standing = Literal["enrolled", "not_enrolled", "opted_out", "locked"]

_ID_BYTES = 16


@dataclass
class Registry:
    """A speaker who stands `enrolled` and has no summary is waiting for their voiceprint to be rebuilt."""

    summaries: dict[str, bytes] = field(default_factory=dict)  # of the voiceprints to score
    watchlist: set[str] = field(default_factory=set)
    standings: dict[str, Standing] = field(default_factory=dict)  # where a summary does not say it all
    unscored_watchlist: set[str] = field(default_factory=set)  # listed voices that have no summary just now
    numbers: dict[str, list[str]] = field(default_factory=dict)  # of those who have any on record

    def standing(self, speaker: str) -> Standing:
        return self.standings.get(speaker) or ("enrolled" if speaker in self.summaries else "not_enrolled")

    def is_own_number(self, speaker: str | None, number: str | None) -> bool | None:
        """None where there is no number on record to compare it with."""
        return number in theirs if (theirs := self.numbers.get(speaker or "")) else None

    def voiceprint_id(self, speaker: str | None) -> bytes | None:
        """Changes whenever the speaker's voiceprint does."""
        summary = None if speaker is None else self.summaries.get(speaker)
        return summary and summary[:_ID_BYTES]
