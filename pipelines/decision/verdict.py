"""What a site asks of the decisions, and what it is told about a call."""

from dataclasses import dataclass, field
from typing import Literal

Decision = Literal["undecided", "accept", "reject", "no_claim", "not_enrolled"]
Liveness = Literal["unchecked", "pending", "passed", "failed", "unavailable"]


@dataclass(frozen=True)
class Policy:
    false_accept_rate: float = 0.001  # per call
    shortlist: int = 100  # above so many speakers, only the claim and the likeliest few get frame LLRs
    transcripts: bool = False
    thorough: bool = False  # put all speech through the speaker network, even once the voice is known


@dataclass(frozen=True)
class Candidate:
    speaker: str
    llr: float
    frame_llr: float | None  # the 1996 paper's speaker score: the mean per speech frame


@dataclass(frozen=True)
class Update:
    """The whole state of a call's verdict."""

    audio_seconds: float = 0.0
    speech_seconds: float = 0.0
    claim: str | None = None
    decision: Decision = "no_claim"
    reason: str | None = None  # why it is undecided
    llr: float | None = None
    accept_at: float | None = None
    reject_at: float | None = None
    match: str | None = None
    candidates: tuple[Candidate, ...] = ()
    alerts: tuple[str, ...] = ()
    systems: dict[str, float] = field(default_factory=dict)  # each one's share of `llr`
    snr_db: float | None = None
    speaker_since: float = 0.0  # the audio second at which the present voice began
    liveness: Liveness = "unchecked"
    transcript: str | None = None
    reduced: bool = False  # the call is being looked at less often, to save CPU
