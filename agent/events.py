"""The event: the whole state of one call, as files and live calls both report it."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

from pydantic import TypeAdapter
from typing_extensions import TypedDict

if TYPE_CHECKING:
    from ..pipelines.decision.verdict import Update
    from .store.directory import Directory

EventType = Literal["call.started", "call.updated", "call.ended"]
Decision = Literal["undecided", "accept", "reject", "no_claim", "not_enrolled", "opted_out"]
Liveness = Literal["unchecked", "pending", "passed", "failed", "unavailable"]

_ALWAYS_NEW = ("type", "seq", "time", "audio_seconds")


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


class Reporter:
    """Makes one call's events. The core knows only voices; a speaker's standing is applied here."""

    def __init__(
        self, directory: Directory, profile: str, source: str, external_id: str, claim: str | None
    ) -> None:
        self.call_id = str(uuid.uuid4())
        self.claim = claim
        self.start_seconds = 0.0
        """The call's audio before the present session began."""
        self.facts: dict[str, Any] = {}
        """Values for the fields that do not come from the voice."""
        self.challenge: str | None = None
        self.suspect: str | None = None
        """A speaker whose claims have failed too often of late."""
        self.doubts: set[str] = set()
        """Why the latest update may no longer hold for the person on the line."""
        self._directory = directory
        self._profile = profile
        self._source = source
        self._external_id = external_id
        self._seq = 0

    def event(self, kind: EventType, update: Update | None) -> Event:
        """With no update, the state of a call of which nothing has been heard."""
        event = self._next(kind, update)
        self._seq += 1
        return event

    def differs(self, last: Event, update: Update | None) -> bool:
        """Whether another event would say anything that `last` did not."""
        event = self._next("call.updated", update)
        return any(event[name] != last[name] for name in event if name not in _ALWAYS_NEW)

    def _next(self, kind: EventType, update: Update | None) -> Event:
        event: Any = {
            "v": 1,
            "type": kind,
            "call_id": self.call_id,
            "seq": self._seq + 1,
            "time": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "source": self._source,
            "external_id": self._external_id,
            "caller": None,
            "callee": None,
            "profile": self._profile,
            "audio_seconds": round(self.start_seconds + (update.audio_seconds if update else 0), 3),
            **(_heard(update) if update else _unheard(self.claim)),
            "challenge": None,
            "node": None,
            "headers": {},
            "participants": [],
            "controls": [],
            "paused": False,
            "enrollment": None,
            "screening": None,
            "priority": None,
            "end_reason": None,
            **self.facts,
        }
        self._apply_doubts(event)
        self._apply_standing(event)
        self._apply_challenge(event)
        return event

    def _apply_doubts(self, event: Event) -> None:
        """The call may be ahead of its session."""
        if event["claim"] != self.claim:
            event["claim"], event["accept_at"], event["reject_at"] = self.claim, None, None
            if self.claim is None:
                _unscored(event, "no_claim")
            else:
                _unscored(event, "undecided", "the claim has not been scored yet")
        if self.doubts:
            event["match"] = None
            if event["decision"] == "accept":
                event["decision"], event["reason"] = "undecided", min(self.doubts)

    def _apply_standing(self, event: Event) -> None:
        """The directory may be ahead of the session's gallery, so it has the last word."""
        standing, watchlist, claim = self._directory.standing, self._directory.watchlist, event["claim"]
        opted_out = claim is not None and standing(claim) == "opted_out"

        def may_pass(speaker: str) -> bool:
            return not opted_out and standing(speaker) == "enrolled" and speaker not in watchlist

        event["candidates"] = [
            each for each in event["candidates"] if may_pass(each["speaker"]) or each["speaker"] in watchlist
        ]
        if event["match"] and not may_pass(event["match"]):
            event["match"] = None
        if claim is None:
            return
        if claim == self.suspect:
            event["alerts"].append("repeated_failed_claims")
        match standing(claim):
            case "opted_out":
                _unscored(event, "opted_out")
                event["transcript"] = None
            case "not_enrolled":
                _unscored(event, "not_enrolled")
            case "locked":
                _unscored(event, "undecided", "the speaker is locked")
                event["alerts"].append("locked")
            case _ if event["decision"] == "not_enrolled":
                _unscored(event, "undecided", "the voiceprint is being rebuilt")
            case _ if event["decision"] == "accept" and claim in watchlist:
                event["decision"], event["reason"] = "undecided", "the speaker is on the watchlist"

    def _apply_challenge(self, event: Event) -> None:
        """A demand outlives the session that it was made in."""
        if self.challenge is None or event["liveness"] == "passed":
            return
        if event["liveness"] == "unchecked":
            event["liveness"] = "unavailable"
        elif event["liveness"] == "pending":
            event["challenge"] = self.challenge
        if event["decision"] == "accept" or event["reason"] == "challenge pending":
            event["decision"], event["reason"] = "undecided", "the challenge has not been passed"


def _unscored(event: Event, decision: Decision, reason: str | None = None) -> None:
    event["decision"], event["reason"], event["llr"], event["systems"] = decision, reason, None, {}


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 3)


def _heard(update: Update) -> dict[str, Any]:
    return {
        "reduced": update.reduced,
        "speech_seconds": _rounded(update.speech_seconds),
        "claim": update.claim,
        "decision": update.decision,
        "llr": _rounded(update.llr),
        "match": update.match,
        "candidates": [
            {"speaker": each.speaker, "llr": _rounded(each.llr), "frame_llr": _rounded(each.frame_llr)}
            for each in update.candidates
        ],
        "alerts": list(update.alerts),
        "reason": update.reason,
        "accept_at": _rounded(update.accept_at),
        "reject_at": _rounded(update.reject_at),
        "systems": {name: _rounded(share) for name, share in update.systems.items()},
        "snr_db": _rounded(update.snr_db),
        "transcript": update.transcript,
        "liveness": update.liveness,
    }


def _unheard(claim: str | None) -> dict[str, Any]:
    return {
        "reduced": False,
        "speech_seconds": 0.0,
        "claim": claim,
        "decision": "no_claim" if claim is None else "undecided",
        "llr": None,
        "match": None,
        "candidates": [],
        "alerts": [],
        "reason": None if claim is None else "no speech yet",
        "accept_at": None,
        "reject_at": None,
        "systems": {},
        "snr_db": None,
        "transcript": None,
        "liveness": "unchecked",
    }
