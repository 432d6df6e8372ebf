"""Accept thresholds, under one false-accept budget for the call, and one for the account."""

import math
from typing import NamedTuple

from ...models.calibration import REFERENCE_RATE
from .evidence import EVIDENCE_SECONDS, Evidence, Score

_FIRST_SHARE = 0.8
_STRANGERS_MATCHED = 10  # the share of strangers given a match or a watchlist alert, in false-accept rates
_LAPSE = 1.25
_CHALLENGE_LENIENCY, _LEAST_CHALLENGE = 5.7, 0.5  # a few digits are too little speech for the call's rate


class KindThreshold(NamedTuple):
    """The accept threshold, at the reference rate, for one kind of voice and line at a site."""

    voices: int  # distinct ones
    calibrated: float  # before they were measured
    threshold: float
    callers: int = 0  # the voices that were tried by their calls, and not only by their enrollments
    trials: int = 0
    false_accepts: int = 0  # the trials that reached the threshold


def attempt_share(attempt: int) -> float:
    """The part of the budget for a call's nth attempt. The parts sum to 1."""
    return _FIRST_SHARE if attempt == 1 else (1 - _FIRST_SHARE) / (attempt * (attempt - 1))


def at_rate(threshold: float, tail: float, rate: float) -> float:
    """Moves a threshold from the reference rate, by the measured or theoretical slope, whichever is safer."""
    folds = math.log(REFERENCE_RATE / rate)
    return max(threshold + max(folds * tail, folds), 1.0)


def claim_threshold(score: Score, evidence: Evidence, rate: float, attempt: int) -> float:
    """A long call renews its evidence, and each renewal is another chance to cross."""
    renewals = max(1, evidence.voice_seconds / EVIDENCE_SECONDS)
    return at_rate(score.threshold + score.margin, evidence.tail, rate * attempt_share(attempt) / renewals)


def lapse_threshold(score: Score, evidence: Evidence, rate: float) -> float:
    """Under this, what was earned at the rate is lost. A lucky moment's LLR soon falls so far."""
    return max(0, at_rate(score.threshold + score.margin, evidence.tail, rate) - _LAPSE)


def identification_threshold(score: Score, evidence: Evidence, rate: float, voice: int, among: int) -> float:
    """For a match, when the call's nth voice is tried against so many speakers."""
    rivals = max(1, among * evidence.same_gender)
    return claim_threshold(score, evidence, rate * min(1, _STRANGERS_MATCHED / rivals), voice)


def watchlist_threshold(score: Score, evidence: Evidence, rate: float) -> float:
    """A missed alert is the unsafe error, so only the length of the list and of the call raise this."""
    return identification_threshold(score._replace(margin=0.0), evidence, rate, 1, evidence.listed)


def may_be_listed(score: Score, evidence: Evidence) -> bool:
    """Whether the listed voice explains the call, though perhaps too weakly for an alert.

    It does if its likelihood ratio exceeds the length of the list. Where the claimed voiceprint is more like
    the listed one than the call is, the two LLRs are averaged.
    """
    llr = score.llr if score.claim_llr is None else max(score.llr, (score.llr + score.claim_llr) / 2)
    return score.llr > 0 and llr > math.log(max(1, evidence.listed))


def challenge_threshold(score: Score, evidence: Evidence, rate: float, challenge: int) -> float:
    """The call must still be accepted, so this only has to tell the digits from another person's."""
    accept_at = at_rate(score.threshold, evidence.tail, rate * attempt_share(challenge))
    return max(accept_at - _CHALLENGE_LENIENCY, _LEAST_CHALLENGE)
