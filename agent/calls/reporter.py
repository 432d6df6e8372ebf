"""One call's verdicts as events. Live calls, files and Python streams all report through this."""

import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from ...models.spectra import RATE
from ...pipelines.decision.evidence import Evidence
from ...pipelines.decision.state import CallState
from ...pipelines.decision.verification import Verification
from ..events import Event, EventType
from ..store.calls import CallSummary

UPDATE_SECONDS, REDUCED_UPDATE_SECONDS = 0.5, 2.0  # of speech

_ALWAYS_NEW = ("type", "seq", "time", "audio_seconds")
_NO_EVIDENCE = Evidence()


class Reporter:
    """`facts` are the fields that do not come from the voice. `on_change` gets each old and new state."""

    def __init__(
        self,
        verification: Verification,
        publish: Callable[[Event, CallSummary], None],
        on_change: Callable[[CallState, CallState], None] = lambda old, new: None,
        **facts: Any,
    ) -> None:
        self.verification = verification
        self._publish, self._on_change = publish, on_change
        self._facts = {
            "call_id": str(uuid.uuid4()),
            "caller": None,
            "callee": None,
            "verstat": None,
            "attestation": None,
            "detector_reason": None,
            "node": None,
            "headers": {},
            "participants": [],
            "controls": [],
            "paused": False,
            "enrollment": None,
            "screening": None,
            "priority": None,
            "end_reason": None,
            **facts,
        }
        self._seq = 0
        self.event = self._event("call.started")
        self.summary = CallSummary(self.event)

    @property
    def state(self) -> CallState:
        return self.verification.state

    @property
    def ended(self) -> bool:
        return self.event["type"] == "call.ended"

    def start(self) -> None:
        self._send(self.event)

    def take(self, evidence: Evidence) -> None:
        """Reports each half second of speech, and at once any change that someone would act on."""
        if self.verification.take_silence(evidence):
            return
        self.absorb(evidence)
        period = REDUCED_UPDATE_SECONDS if self.verification.verdict.reduced else UPDATE_SECONDS
        due = evidence.speech_seconds // period > self.event["speech_seconds"] // period
        if not self.ended and (due or self._headline() != self._told):
            self._send(self._event("call.updated"))

    def absorb(self, evidence: Evidence) -> None:
        """Takes the evidence, and leaves it to the next event to report."""
        before = self.state
        self.verification.take(evidence)
        self._note(before)

    def change(self, state: CallState, **facts: Any) -> None:
        """Reports what has changed, there or in the registry, if anything has."""
        before = self.state
        self._facts |= facts
        self.verification.change(state)
        self._note(before)
        event = self._event("call.updated")
        if not self.ended and any(
            event[name] != self.event[name] for name in event if name not in _ALWAYS_NEW
        ):
            self._send(event)

    def update(self, **facts: Any) -> None:
        self.change(self.state, **facts)

    def repeat(self) -> None:
        self._send(self._event("call.updated"))

    def end(self, **facts: Any) -> None:
        self._facts |= facts
        self.verification.change(self.state)
        self._send(self._event("call.ended"))

    def _note(self, before: CallState) -> None:
        if self.state is not before:
            self._on_change(before, self.state)

    def _headline(self) -> tuple[object, ...]:
        state, verdict = self.state, self.verification.verdict
        voice = state.voice_start or 0
        return (
            verdict.decision,
            verdict.assurance,
            verdict.match,
            verdict.alerts,
            verdict.reduced,
            state.liveness,
            voice,
        )

    def _send(self, event: Event) -> None:
        self.event, self._seq, self._told = event, event["seq"], self._headline()
        self.summary.add(event)
        self._publish(event, self.summary)

    def _event(self, kind: EventType) -> Event:
        state, verdict, evidence = self.state, self.verification.verdict, self.verification.evidence
        if evidence is None or state.has_lost(evidence.start):
            evidence = _NO_EVIDENCE
        challenge = state.pending_challenge
        event: Any = {
            "v": 1,
            "type": kind,
            "call_id": self._facts["call_id"],
            "seq": self._seq + 1,  # near the start, where the publisher's script reads it
            "time": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "audio_seconds": round(max(evidence.end, state.since) / RATE, 3),
            "speech_seconds": round(evidence.speech_seconds, 3),
            "claim": state.claim,
            "decision": verdict.decision,
            "reason": verdict.reason,
            "assurance": verdict.assurance,
            "llr": _rounded(verdict.llr),
            "accept_at": _rounded(verdict.accept_at),
            "reject_at": _rounded(verdict.reject_at),
            "systems": {name: _rounded(share) for name, share in verdict.systems},
            "own_number": verdict.own_number,
            "match": verdict.match,
            "candidates": [
                {"speaker": each.speaker, "llr": _rounded(each.llr), "frame_llr": _rounded(each.frame_llr)}
                for each in verdict.candidates
            ],
            "alerts": list(verdict.alerts),
            "reduced": verdict.reduced,
            "snr_db": evidence.snr_db,
            "transcript": None if verdict.decision == "opted_out" else evidence.transcript,
            "liveness": state.liveness,
            "challenge": challenge and challenge.digits,
            **self._facts,
        }
        return event


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 3)
