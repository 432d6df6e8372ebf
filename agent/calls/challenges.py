"""Puts a spoken challenge to a live call, and ends it when its time is up."""

import asyncio
import secrets

from ...telephony.call import RATE, Samples
from .prompts import Prompts
from .reporter import Reporter
from .scoring import CallScoring

DIGITS = 6
SHOWN_SECONDS = 25.0  # the operator has to read the digits out first
SPOKEN_SECONDS = 12.0
GRACE_SECONDS = 5.0  # for the audio to arrive and be scored


class Challenger:
    def __init__(self, reporter: Reporter, scoring: CallScoring, prompts: Prompts) -> None:
        self._reporter, self._scoring, self._prompts = reporter, scoring, prompts
        self._deadline: asyncio.TimerHandle | None = None

    async def demand(self, speak: bool) -> Samples | None:
        """Demands fresh digits. With `speak`, returns the prompt for the caller, if it is still wanted."""
        reporter = self._reporter
        digits = "".join(secrets.choice("0123456789") for _ in range(DIGITS))
        prompt = self._prompts.challenge(digits) if speak else None
        seconds = SHOWN_SECONDS if prompt is None else len(prompt) / RATE + SPOKEN_SECONDS
        state = reporter.state.challenged(digits, self._scoring.received, seconds)
        self.close()
        # The session's clock is the audio, which stops while a call is on hold.
        self._deadline = asyncio.get_running_loop().call_later(seconds + GRACE_SECONDS, self._time_out)
        reporter.change(state)
        await self._scoring.rescore()
        return prompt if reporter.state.pending_challenge == state.challenge else None

    def close(self) -> None:
        if self._deadline:
            self._deadline.cancel()

    def _time_out(self) -> None:
        self._reporter.change(self._reporter.state.challenge_ended("failed"))
