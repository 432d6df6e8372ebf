"""One call's state and latest evidence, with the verdict that they give."""

import numpy as np
from numpy.typing import NDArray

from .evidence import NO_SAMPLES, Evidence, ScoreRequest
from .registry import Registry
from .state import CallState
from .verdict import Verdict, decide


class Verification:
    def __init__(self, registry: Registry, rate: float, state: CallState) -> None:
        self._registry, self._rate = registry, rate
        self.evidence: Evidence | None = None
        self.change(state)

    def change(self, state: CallState) -> Verdict:
        """Also takes up any change in the registry."""
        self.state, self.verdict = decide(state, self.evidence, self._registry, self._rate)
        return self.verdict

    def take(self, evidence: Evidence) -> Verdict:
        self.evidence = evidence
        return self.change(self.state)

    def request(
        self, samples: NDArray[np.int16] = NO_SAMPLES, *, sender: int = 0, final: bool = False
    ) -> ScoreRequest:
        """With no samples, it asks for what was already scored, against the present claim and gallery."""
        state = self.state
        return ScoreRequest(
            samples, state.claim, sender, state.pending_challenge, self.verdict.reduced, final
        )
