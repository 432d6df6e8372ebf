"""What a session is asked to score, and the evidence that it gives back."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .state import Challenge

NO_SAMPLES = np.empty(0, np.int16)
EVIDENCE_SECONDS = 30  # of speech; older speech no longer counts in the embedding
HOLD_SECONDS = 60  # with no speech, after which anyone may have the phone

Lapse = Literal["hold", "noise"]


class ScoreRequest(NamedTuple):
    """The call's next samples, if any, with all that a session needs to know of its state."""

    samples: NDArray[np.int16]
    claim: str | None = None
    sender: int = 0  # of these samples
    challenge: Challenge | None = None
    reduced: bool = False
    final: bool = False
    holds: int = 0
    enrolled: frozenset[str] = frozenset()


class SampleRequest(NamedTuple):
    """Asks what an ended call can teach of the speaker, at the false-accept rates that were left to it."""

    speaker: str
    attempt: int
    accept_rate: float | None  # if it was accepted, and never raised an alert
    vouched_rate: float
    other_number: bool = False  # than those that the speaker has on record


class Score(NamedTuple):
    """The present voice against one voiceprint."""

    speaker: str
    voiceprint: bytes | None  # its id in the registry
    llr: float
    threshold: float  # at which the LLR is accepted, at the reference false-accept rate
    margin: float = 0.0  # added to that for an accept or a match, where the cohort is unlike the voice
    lowered: float = 0.0  # how far the site's own voices have taken the threshold under the calibration's
    frame_llr: float | None = None  # the 1996 paper's speaker score: the mean per speech frame
    supported: bool = True  # by the latest speech alone
    may_be_replay: bool = False  # the replay check has not cleared the speech yet
    claim_llr: float | None = None  # of a listed speaker: the claim's voiceprint against theirs


class Answer(NamedTuple):
    """How a challenge is going."""

    challenge: int
    unless_passed: Literal["pending", "failed"]
    score: Score | None = None  # of the digits alone against the claim, if they have just been said


class Evidence(NamedTuple):
    """What the samples from `start` to `end` say of the voice that `sender` is sending, and of `claim`."""

    claim: str | None = None
    sender: int = 0
    start: int = 0
    end: int = 0

    speech_seconds: float = 0.0
    voice_start: int = 0  # the sample at which the present voice was first noticed
    voice_seconds: float = 0.0  # its speech
    embedding_seconds: float = 0.0  # the part of that which is behind the scores
    voice_in_doubt: bool = False
    lapse: Lapse | None = None  # since which there has been too little speech to judge
    seconds_since_lapse: float = math.inf  # of speech
    look: int = -1  # the number of the last look at the latest speech alone
    holds: int = 0  # as the request said
    replayed: bool = False
    audio_fingerprint: bytes = b""  # of the last half second
    poor_audio: bool = False
    snr_db: float | None = None
    transcript: str | None = None

    # Best first: the three best, the claim, and all with a positive LLR. None until there is enough speech.
    scores: tuple[Score, ...] | None = None
    systems: tuple[tuple[str, float], ...] = ()  # each one's share of the claim's LLR
    unreadable: tuple[str, ...] = ()  # speakers who should have been scored, but whose models did not load
    answer: Answer | None = None

    speakers: int = 0  # how many the voice was tried against, outside the watchlist
    listed: int = 0  # and on it
    same_gender: float = 1.0  # the part of those that a stranger could be mistaken for
    reject_at: float = 0.0
    tail: float = 1.0  # how far a threshold moves when its rate changes by a factor of e

    @property
    def doubt(self) -> str | None:
        """Why nothing may be newly decided just now."""
        if self.poor_audio:
            return "poor audio"
        return "the voice may have changed" if self.voice_in_doubt else None
