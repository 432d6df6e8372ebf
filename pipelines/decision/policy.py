"""What a site asks of the scoring and the decisions."""

from dataclasses import dataclass

ASSURANCE_STEPS = (0.01, 0.001, 0.0001)
VOUCHED_RATE = ASSURANCE_STEPS[0]  # at which an operator's word lets a call's speech be learned


@dataclass(frozen=True)
class Policy:
    false_accept_rate: float = 0.001  # per call
    shortlist: int = 100  # above so many speakers, only the claim and the likeliest few get frame LLRs
    transcripts: bool = False
    thorough: bool = False  # put all speech through the speaker network, even once the voice is known
    learn: bool = False  # keep the start of a call's speech, so that it can join the voiceprint
    allow_replays: bool = False  # make no replay check
