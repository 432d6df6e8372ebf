"""One call's state and latest evidence, with the verdict that they give."""

import numpy as np
from numpy.typing import NDArray

from .evidence import NO_SAMPLES, Evidence, SampleRequest, ScoreRequest
from .policy import VOUCHED_RATE
from .registry import Registry
from .state import CallState
from .verdict import Verdict, decide


class Verification:
    def __init__(self, registry: Registry, rate: float, state: CallState) -> None:
        self._registry, self._rate = registry, rate
        self.evidence: Evidence | None = None
        self._alerted = False
        self.change(state)

    def change(self, state: CallState) -> Verdict:
        """Also takes up any change in the registry."""
        self.state, self.verdict = decide(state, self.evidence, self._registry, self._rate)
        self._alerted |= bool(self.verdict.alerts)
        return self.verdict

    def take(self, evidence: Evidence) -> Verdict:
        self.evidence = evidence
        return self.change(self.state)

    def take_silence(self, evidence: Evidence) -> bool:
        """Takes the evidence if only time has passed, which changes no verdict."""
        if same := self.evidence is not None and self.evidence._replace(end=evidence.end) == evidence:
            self.evidence = evidence
        return same

    def sample_request(self) -> SampleRequest | None:
        """At the call's end: the terms on which it may teach the voiceprint, if it may at all."""
        state, accepted = self.state, self.verdict.decision == "accept"
        if state.claim is None or state.speaker_changed or not (accepted or self.verdict.assurance):
            return None
        if state.replayed or state.detected or state.number_failed:
            return None
        if state.match and state.match.speaker != state.claim:
            return None
        share, attempt = state.account_share, state.attempt(state.claim)
        accept_rate = self._rate * share if accepted and not self._alerted else None
        other_number = state.is_from_other_number(state.claim, self._registry)
        return SampleRequest(state.claim, attempt, accept_rate, VOUCHED_RATE * share, other_number)

    def request(
        self, samples: NDArray[np.int16] = NO_SAMPLES, *, sender: int = 0, final: bool = False
    ) -> ScoreRequest:
        """With no samples, it asks for what was already scored, against the present claim and gallery."""
        state = self.state
        return ScoreRequest(
            samples,
            state.claim,
            sender,
            state.pending_challenge,
            self.verdict.reduced,
            final,
            state.holds,
            state.enrolled,
        )
