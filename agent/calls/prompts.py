"""What Callprint says to a caller."""

from pathlib import Path

import numpy as np

from ...pipelines.frontend.audio import read_audio
from ...telephony.call import RATE, Samples

CLIPS = Path(__file__).parents[1] / "clips"
MAX_GREETING_SECONDS = 60


class Prompts:
    """Read at start, so that a missing greeting stops the service and not a call."""

    def __init__(self, greeting: Path | None = None) -> None:
        self.greeting = read_audio(greeting or CLIPS / "greeting.opus", max_seconds=MAX_GREETING_SECONDS)
        self.ringing = _ringing()
        self._request = read_audio(CLIPS / "challenge.opus")
        self._digits = [read_audio(CLIPS / f"digit-{digit}.opus") for digit in range(10)]

    def challenge(self, digits: str) -> Samples:
        pause = np.zeros(RATE // 5, np.int16)
        spoken = (part for digit in digits for part in (pause, self._digits[int(digit)]))
        return np.concatenate([self._request, *spoken])


def _ringing() -> Samples:
    """One cycle of a ringing tone: a second of 425 Hz, then three of quiet."""
    time = np.arange(4 * RATE) / RATE
    return (4000 * np.sin(2 * np.pi * 425 * time) * (time < 1)).astype(np.int16)
