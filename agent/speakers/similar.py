"""One voice under two ids: a warning for whoever enrolls it, and a flag on an account like a listed voice."""

from collections.abc import Iterable
from typing import NamedTuple

from ...pipelines.enrollment import similar_voices
from ...pipelines.speakers.voiceprint import Voiceprint
from .roster import Roster


class Similar(NamedTuple):
    speaker: str
    listed: bool
    other: str
    other_listed: bool

    @property
    def warning(self) -> str:
        standing = "on the watchlist" if self.other_listed else "already enrolled"
        return f"{self.speaker} sounds like {self.other}, who is {standing}"


def find_similar(
    roster: Roster, speaker: str, voiceprint: Voiceprint, listing: bool = False
) -> list[Similar]:
    """`listing` says that the speaker is about to go on the watchlist."""
    roster.refresh()
    watchlist = roster.directory.watchlist
    listed = listing or speaker in watchlist
    others = similar_voices(roster.gallery, voiceprint.summary, listed)
    return [Similar(speaker, listed, other, other in watchlist) for other in others if other != speaker]


def accounts_like_listed(similar: Iterable[Similar]) -> list[str]:
    return [
        each.other if each.listed else each.speaker for each in similar if each.listed != each.other_listed
    ]


def check_stored(roster: Roster, speaker: str, actor: str) -> list[str]:
    """Flags and warnings for a speaker who has just been imported or listed."""
    voiceprint = roster.store.voices.voiceprint(speaker, roster.engine.fingerprint)
    if voiceprint is None:
        return [f"{speaker} was not compared with the others, as their voiceprint is still to be rebuilt"]
    similar = find_similar(roster, speaker, voiceprint)
    if accounts := accounts_like_listed(similar):
        roster.store.voices.flag(accounts, actor=actor)
    return [each.warning for each in similar]
