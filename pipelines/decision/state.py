"""All that is known of one call. It stays in the node, so it outlives the worker that scores the call."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from .registry import Registry

Liveness = Literal["unchecked", "pending", "passed", "failed", "unavailable"]

MOST_FAILURES = 10  # more do not count, so that ringing an account cannot shut its owner out


class Challenge(NamedTuple):
    """Digits that must be said in time, and in the claimed voice."""

    number: int  # counted from 1 within the call
    digits: str
    start: int  # the sample from which an answer counts
    seconds: float


class Match(NamedTuple):
    speaker: str
    voiceprint: bytes | None


class OtherCalls(NamedTuple):
    """The calls of late that claimed a speaker, and were not accepted."""

    speaker: str
    failures: float  # each counts less as it ages
    repeated: bool  # whether they are enough for an alert


@dataclass(frozen=True)
class CallState:
    """The methods are what can happen to a call besides its speech. `decide` applies the evidence."""

    claim: str | None = None
    claim_assigned: bool = False  # by an operator or a rule, so the source no longer decides it
    live: bool = False  # only live calls share an account's budget
    other_calls: OtherCalls | None = None
    number: str | None = None  # the caller's, in E.164, unless it is withheld or its validation failed
    sender: int = 0  # how many times the source has said that someone else is sending
    since: int = 0  # evidence that began before this sample was lost
    stalled: bool = False  # audio has waited too long to be scored
    overloaded: bool = False
    holds: int = 0  # how many times no audio has come for long
    enrolled: frozenset[str] = frozenset()  # the speakers whom the call's own speech has enrolled

    challenge: Challenge | None = None
    liveness: Liveness = "unchecked"

    # Alerts that stay for the rest of the call.
    watchlisted: bool = False
    speaker_changed: bool = False
    replayed: bool = False
    number_failed: bool = False  # the carrier's validation of it
    detected: bool = False  # by the site's own detector

    # The false-accept budget that has been spent. An attempt is one claim, tried on one voice.
    voices: int = 0
    earlier_attempts: int = 0
    attempts: tuple[str, ...] = ()  # the claims tried on the present voice

    # What has been decided, and about which voice and voiceprint.
    voice_start: int | None = None
    voiceprint: bytes | None = None
    decision: Literal["undecided", "accept", "reject"] = "undecided"
    assurance: float | None = None
    match: Match | None = None

    def with_claim(self, claim: str | None, *, assigned: bool) -> Self:
        if self.claim_assigned and not assigned:
            return self
        state = self if claim == self.claim else self.withdrawn()
        return replace(state, claim=claim, claim_assigned=assigned)

    def with_sender(self, sender: int) -> Self:
        """A challenge was put to the earlier sender, so the new one cannot finish it."""
        if sender == self.sender:
            return self
        return replace(self.challenge_ended("failed").with_voice(None), sender=sender, speaker_changed=True)

    def with_voice(self, start: int | None) -> Self:
        """The voice that began at this sample is judged alone. None stands for one that is still to come."""
        return replace(
            self.withdrawn(),
            voice_start=start,
            voices=self.voices + (start is not None),
            earlier_attempts=self.earlier_attempts + len(self.attempts),
            attempts=(),
            match=None,
        )

    def evidence_lost(self, sample: int) -> Self:
        """Nothing ties the voice from this sample on to the earlier one, or to its challenge."""
        lost = self.liveness in ("pending", "passed")
        return replace(self.with_voice(None), since=sample, liveness="unavailable" if lost else self.liveness)

    def challenged(self, digits: str, start: int, seconds: float) -> Self:
        number = self.challenge.number + 1 if self.challenge else 1
        return replace(self, challenge=Challenge(number, digits, start, seconds), liveness="pending")

    def challenge_ended(self, liveness: Liveness) -> Self:
        return replace(self, liveness=liveness) if self.liveness == "pending" else self

    def withdrawn(self) -> Self:
        """A decision, and a passed challenge, belong to the voice, claim and voiceprint that earned them."""
        liveness = "failed" if self.liveness == "passed" else self.liveness
        return replace(self, decision="undecided", assurance=None, liveness=liveness)

    @property
    def account_share(self) -> float:
        """What other calls have left of the rate, or the least until they are known. Fifty get 3.3 in all."""
        failures = MOST_FAILURES if self.live else 0
        if self.other_calls and self.other_calls.speaker == self.claim:
            failures = min(self.other_calls.failures, MOST_FAILURES)
        return 1 / (1 + failures**2 / 2)

    def is_from_other_number(self, speaker: str, registry: Registry) -> bool:
        return self.live and registry.is_own_number(speaker, self.number) is False

    def has_lost(self, start: int) -> bool:
        """Whether the evidence that began at this sample is gone."""
        return start < self.since

    def attempt(self, speaker: str) -> int:
        return self.earlier_attempts + self.attempts.index(speaker) + 1

    @property
    def pending_challenge(self) -> Challenge | None:
        return self.challenge if self.liveness == "pending" else None
