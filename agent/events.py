"""The event: the whole state of one call, as files and live calls both report it."""

import json
from collections.abc import Mapping
from typing import Any, Literal, NotRequired

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from ..pipelines.decision.reasons import Decision
from ..pipelines.decision.state import Liveness
from ..telephony.verstat import Attestation, Verstat

EventType = Literal["call.started", "call.updated", "call.ended"]

# A call with one of these counts for nothing in its claim's favour, even if it was accepted.
FRAUD_ALERTS = frozenset({"replay", "detector", "number_validation_failed"})


class Candidate(TypedDict):
    speaker: str
    llr: float
    frame_llr: float | None


class Participant(TypedDict):
    aor: str
    name: str | None
    is_caller: bool


class EnrollmentProgress(TypedDict):
    speaker: str
    state: Literal["collecting", "enrolled", "failed"]
    speech_seconds: float
    needed_seconds: float
    reason: str | None


class ScreeningProgress(TypedDict):
    state: Literal["listening", "decided"]
    rule: str | None
    action: Literal["transfer", "hangup"] | None
    target: str | None


class Event(TypedDict):
    """The whole state of one call. More fields and more alerts may be added."""

    v: Literal[1]
    type: EventType
    call_id: str
    seq: int
    time: str
    source: str
    external_id: str
    caller: str | None
    callee: str | None
    profile: Literal["builtin", "fast", "full"]
    reduced: bool
    audio_seconds: float
    speech_seconds: float
    claim: str | None
    decision: Decision
    llr: float | None
    match: str | None
    candidates: list[Candidate]
    alerts: list[str]
    reason: str | None
    assurance: float | None
    accept_at: float | None
    reject_at: float | None
    systems: dict[str, float]
    snr_db: float | None
    transcript: str | None
    liveness: Liveness
    challenge: str | None
    node: str | None
    headers: dict[str, str]
    participants: list[Participant]
    controls: list[str]
    paused: bool
    enrollment: EnrollmentProgress | None
    screening: ScreeningProgress | None
    priority: str | None
    end_reason: str | None
    # Stored calls, and nodes that are yet to be upgraded, may lack these.
    own_number: NotRequired[bool | None]
    verstat: NotRequired[Verstat | None]
    attestation: NotRequired[Attestation | None]
    detector_reason: NotRequired[str | None]


def event_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **TypeAdapter(Event).json_schema()}


def encode(event: Event) -> str:
    return json.dumps(event, separators=(",", ":"))


def subjects_of(event: Mapping[str, Any]) -> set[str]:
    """Whose call it is, or is said to be."""
    enrolling = (event.get("enrollment") or {}).get("speaker")
    return {speaker for speaker in (event["claim"], event["match"], enrolling) if speaker}


def speakers_in(event: Mapping[str, Any]) -> set[str]:
    return subjects_of(event) | {each["speaker"] for each in event["candidates"]}
