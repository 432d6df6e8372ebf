"""What a site asks of the scoring and the decisions."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    false_accept_rate: float = 0.001  # per call
    shortlist: int = 100  # above so many speakers, only the claim and the likeliest few get frame LLRs
    transcripts: bool = False
    thorough: bool = False  # put all speech through the speaker network, even once the voice is known
