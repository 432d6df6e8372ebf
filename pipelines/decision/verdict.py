"""The verdict on a call: one pure function of its state, the evidence and the registry."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from . import reasons, thresholds
from .evidence import EVIDENCE_SECONDS, Evidence, Score
from .policy import ASSURANCE_STEPS
from .reasons import Decision
from .registry import Registry
from .state import CallState, Match

CANDIDATES = 3
_CLEARING_SECONDS = 3  # of speech; with less, a listed voice often scores below zero


class Verdict(NamedTuple):
    decision: Decision
    reason: str | None  # why it is undecided
    assurance: float | None  # the smallest of a few false-accept rates that the claim has met
    llr: float | None
    accept_at: float | None
    reject_at: float | None
    systems: tuple[tuple[str, float], ...]
    own_number: bool | None  # whether the call is from one of the claimed speaker's, if they have any
    match: str | None
    candidates: tuple[Score, ...]
    alerts: tuple[str, ...]
    reduced: bool  # the call is settled and the node overloaded, so less of its speech is scored
    watchlist_open: bool  # more speech may yet raise the watchlist alert


def decide(
    state: CallState, evidence: Evidence | None, registry: Registry, rate: float
) -> tuple[CallState, Verdict]:
    """The state after this evidence, and the verdict. Deciding again on the same evidence changes neither."""
    if evidence is not None and state.has_lost(evidence.start):
        evidence = None
    # Only the present sender's evidence can count in a caller's favour, and only against present voiceprints.
    present = evidence if evidence is not None and evidence.sender == state.sender else None
    scores = [_for_number(score, state, registry) for score in reasons.valid_scores(present, registry)]
    claimed = None
    if present is not None and present.claim == state.claim:
        claimed = next((score for score in scores if score.speaker == state.claim), None)

    if state.voiceprint != (voiceprint := registry.voiceprint_id(state.claim)):
        state = replace(state.withdrawn(), voiceprint=voiceprint)
    if present is not None:
        state = _follow_voice(_judge_answer(state, present, registry, rate), present)
    if evidence is not None:
        state = _check_watchlist(state, evidence, registry, rate)
        if evidence.replayed and not state.replayed:
            state = replace(state, replayed=True)
    state = _identify(state, present, scores, registry, rate)
    state, accept_at = _test_claim(state, present, claimed, rate)

    distrust = reasons.distrust(state, present, registry)
    decision, reason = reasons.unscored(state, evidence, claimed, registry) or (state.decision, None)
    scored = present if claimed and decision == state.decision and reason is None else None
    lapse = reasons.lapsed(state, present, claimed)
    withheld = distrust or reasons.withheld(state, registry) or lapse
    if scored and claimed and decision == "undecided":
        earned, reached = bool(state.assurance or state.replayed), claimed.llr >= (accept_at or 0)
        reason = (earned and withheld) or scored.doubt or (reached and withheld) or "not enough evidence"
    elif decision == "accept" and withheld:
        decision, reason = "undecided", withheld

    def may_be_named(speaker: str) -> bool:
        return decision != "opted_out" and registry.standing(speaker) == "enrolled"

    matched = next((s for s in scores if state.match and s.speaker == state.match.speaker), None)
    match = None
    if (
        matched
        and may_be_named(matched.speaker)
        and not (distrust or reasons.lapsed(state, present, matched))
    ):
        match = matched.speaker
    shown = (s for s in scores[:CANDIDATES] if s.speaker in registry.watchlist or may_be_named(s.speaker))
    return state, Verdict(
        decision,
        reason,
        state.assurance if scored and not withheld else None,
        (min(claimed.llr, 0) if state.replayed else claimed.llr) if scored and claimed else None,
        accept_at if scored else None,
        scored.reject_at if scored else None,
        scored.systems if scored else (),
        registry.is_own_number(state.claim, state.number) if state.live else None,
        match,
        tuple(shown),
        _alerts(state, evidence, registry),
        state.overloaded and not (lapse and state.decision == "accept") and _is_settled(state, present),
        bool(registry.watchlist) and not state.watchlisted and not _is_cleared(present, registry),
    )


def _may_earn(state: CallState, evidence: Evidence, score: Score) -> bool:
    """Whether an LLR at its threshold would be believed just now."""
    return not (evidence.doubt or state.replayed or reasons.lapsed(state, evidence, score))


def _alerts(state: CallState, evidence: Evidence | None, registry: Registry) -> tuple[str, ...]:
    others = state.other_calls
    raised = {
        "watchlist": state.watchlisted,
        "speaker_changed": state.speaker_changed,
        "replay": state.replayed,
        "number_validation_failed": state.number_failed,
        "detector": state.detected,
        "poor_audio": evidence is not None and evidence.poor_audio,
        "repeated_failed_claims": others is not None and others.speaker == state.claim and others.repeated,
        "locked": state.claim is not None and registry.standing(state.claim) == "locked",
    }
    return tuple(alert for alert, on in raised.items() if on)


def _for_number(score: Score, state: CallState, registry: Registry) -> Score:
    """A lowered threshold helps clones most, so it is only for calls from the speaker's own numbers."""
    if score.lowered and state.is_from_other_number(score.speaker, registry):
        return score._replace(threshold=score.threshold + score.lowered, lowered=0.0)
    return score


def _judge_answer(state: CallState, evidence: Evidence, registry: Registry, rate: float) -> CallState:
    answer, challenge = evidence.answer, state.pending_challenge
    if answer is None or challenge is None or answer.challenge != challenge.number:
        return state
    score = answer.score and _for_number(answer.score, state, registry)
    passed = (
        score is not None
        and not (evidence.replayed or state.replayed)
        and (score.speaker, score.voiceprint) == (state.claim, state.voiceprint)
        and score.llr >= thresholds.challenge_threshold(score, evidence, rate, challenge.number)
    )
    return state.challenge_ended("passed" if passed else answer.unless_passed)


def _follow_voice(state: CallState, evidence: Evidence) -> CallState:
    if evidence.voice_start == state.voice_start:
        return state
    changed = state.speaker_changed or state.voice_start is not None
    return replace(state.with_voice(evidence.voice_start), speaker_changed=changed)


def _check_watchlist(state: CallState, evidence: Evidence, registry: Registry, rate: float) -> CallState:
    """An earlier sender's voice counts too."""
    if state.watchlisted or evidence.doubt or not (listed := reasons.listed(evidence, registry)):
        return state
    found = listed[0].llr >= thresholds.watchlist_threshold(listed[0], evidence, rate)
    return replace(state, watchlisted=True) if found else state


def likeliest(scores: Iterable[Score], registry: Registry) -> list[Score]:
    """Of the speakers who could be given the match."""
    return [score for score in scores if score.llr > 0 and score.speaker not in registry.watchlist]


def _identify(
    state: CallState, evidence: Evidence | None, scores: list[Score], registry: Registry, rate: float
) -> CallState:
    """The likeliest speaker is matched at their threshold, and stays so until their LLR lapses."""
    match = None
    others = likeliest(scores, registry)
    if evidence is not None and others:
        best, *_ = others
        left = rate * (state.account_share if best.speaker == state.claim else 1)
        threshold = thresholds.identification_threshold(best, evidence, left, state.voices, evidence.speakers)
        earlier = next((score for score in others if (score.speaker, score.voiceprint) == state.match), None)
        if best.llr >= threshold and _may_earn(state, evidence, best):
            match = Match(best.speaker, best.voiceprint)
        elif earlier and earlier.llr > thresholds.lapse_threshold(earlier, evidence, rate):
            match = state.match
    return state if match == state.match else replace(state, match=match)


def _test_claim(
    state: CallState, evidence: Evidence | None, score: Score | None, rate: float
) -> tuple[CallState, float | None]:
    """An accept or an assurance stands until the LLR lapses, and a reject until it crosses zero."""
    decision, assurance, accept_at = "undecided", None, None
    if evidence is not None and score is not None:
        if score.speaker not in state.attempts:
            state = replace(state, attempts=(*state.attempts, score.speaker))
        attempt, share = state.attempt(score.speaker), state.account_share
        accept_at = thresholds.claim_threshold(score, evidence, rate * share, attempt)
        may_earn = _may_earn(state, evidence, score)

        def meets(step: float, earned: bool) -> bool:
            if earned:
                return score.llr > thresholds.lapse_threshold(score, evidence, step)
            return may_earn and score.llr >= thresholds.claim_threshold(
                score, evidence, step * share, attempt
            )

        if meets(rate, state.decision == "accept"):
            decision = "accept"
        elif (
            score.llr < 0
            if state.decision == "reject"
            else score.llr <= evidence.reject_at and not evidence.doubt
        ):
            decision = "reject"
        for step in ASSURANCE_STEPS if score.llr > 0 else ():
            if not meets(step, step >= (state.assurance or 1)):
                break
            assurance = step
    if (decision, assurance) != (state.decision, state.assurance):
        state = replace(state, decision=decision, assurance=assurance)
    return state, accept_at


def _is_cleared(evidence: Evidence | None, registry: Registry) -> bool:
    if evidence is None or evidence.embedding_seconds < _CLEARING_SECONDS:
        return False
    return all(score.llr <= 0 for score in reasons.listed(evidence, registry))


def _is_settled(state: CallState, evidence: Evidence | None) -> bool:
    if evidence is None or evidence.doubt or state.liveness == "pending":
        return False
    if state.claim is None and state.match:
        return True
    return state.decision != "undecided" or evidence.embedding_seconds >= EVIDENCE_SECONDS / 2
