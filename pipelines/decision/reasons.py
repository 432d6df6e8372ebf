"""Every reason for which a call is undecided, or an accept that it has earned is withheld."""

from typing import Literal

from . import thresholds
from .evidence import Evidence, Score
from .registry import Registry
from .state import CallState

Decision = Literal["undecided", "accept", "reject", "no_claim", "not_enrolled", "opted_out"]


def unscored(
    state: CallState, evidence: Evidence | None, claimed: Score | None, registry: Registry
) -> tuple[Decision, str | None] | None:
    """The decision and its reason, where no score of the voice has a say in it."""
    if state.claim is None:
        return "no_claim", None
    standing = registry.standing(state.claim)
    if standing == "not_enrolled" or standing == "opted_out":
        return standing, None
    if standing == "locked":
        return "undecided", "the speaker is locked"
    if state.voiceprint is None:
        return "undecided", "the voiceprint is being rebuilt"
    if claimed is not None:
        return None
    if evidence is None:
        return "undecided", "no speech yet"
    if evidence.sender != state.sender:
        return "undecided", "the speaker changed"
    if state.claim in evidence.unreadable:
        return "undecided", "the voiceprint cannot be read"
    if evidence.scores is None:
        return "undecided", evidence.doubt or ("too little speech" if evidence.voice_seconds else "no speech")
    return "undecided", "the claim has not been scored yet"


def distrust(state: CallState, evidence: Evidence | None, registry: Registry) -> str | None:
    """Every reason to withhold both an accept and a match that the voice has earned."""
    if state.watchlisted:
        return "the voice is on the watchlist"
    if evidence and any(thresholds.may_be_listed(score, evidence) for score in listed(evidence, registry)):
        return "the voice may be on the watchlist"
    if registry.unscored_watchlist or (evidence and not registry.watchlist.isdisjoint(evidence.unreadable)):
        return "a listed voice cannot be checked yet"
    if state.replayed:
        return "the audio is a replay"
    if state.detected:
        return "the site's detector raised an alert"
    if state.stalled:
        return "scoring has fallen behind"
    return None


def withheld(state: CallState, registry: Registry) -> str | None:
    """Every further reason to withhold an accept."""
    if state.claim in registry.watchlist:
        return "the speaker is on the watchlist"
    if state.liveness not in ("unchecked", "passed"):
        return f"challenge {state.liveness}"
    return None


def lapsed(state: CallState, evidence: Evidence | None, score: Score | None) -> str | None:
    """Why what the voice has earned may not be owed to whoever is speaking now."""
    if evidence is None or score is None:
        return None
    if evidence.lapse == "hold" or evidence.holds != state.holds:
        return "no speech since a long hold"
    if evidence.lapse == "noise" or evidence.poor_audio:
        return "the latest speech is too poor to judge"
    if not score.supported:
        return "the latest speech does not support the claim"
    return "the replay check needs more speech" if score.may_be_replay else None


def valid_scores(evidence: Evidence | None, registry: Registry) -> list[Score]:
    scores = (evidence and evidence.scores) or ()
    return [score for score in scores if score.voiceprint == registry.voiceprint_id(score.speaker)]


def listed(evidence: Evidence | None, registry: Registry) -> list[Score]:
    if not registry.watchlist:
        return []
    return [score for score in valid_scores(evidence, registry) if score.speaker in registry.watchlist]
