"""The verdict function, on evidence that is written out here."""

import math
import random
from dataclasses import replace

import pytest

from callprint.pipelines.decision.evidence import Answer, Evidence, Score
from callprint.pipelines.decision.registry import Registry
from callprint.pipelines.decision.state import CallState, OtherCalls
from callprint.pipelines.decision.verdict import decide
from callprint.pipelines.decision.verification import Verification

RATE = 0.001
REGISTRY = Registry({name: name.encode() for name in ("alice", "bob", "eve")}, {"eve"})


def evidence(claim="alice", answer=None, sender=0, voice_start=0, poor_audio=False, **llrs):
    scores = sorted(
        (Score(name, name.encode(), llr, 7.0) for name, llr in llrs.items()), key=lambda s: -s.llr
    )
    facts = {"voice_start": voice_start, "poor_audio": poor_audio, "answer": answer}
    return Evidence(claim, sender, voice_seconds=5, scores=tuple(scores), reject_at=-4, **facts)


def call(claim="alice"):
    return Verification(REGISTRY, RATE, CallState(claim))


def test_an_accept_stands_until_the_llr_is_well_under_its_threshold_and_a_reject_until_zero():
    alice = call()
    assert [alice.take(evidence(alice=llr)).decision for llr in (7, 8, 6, 5.5, 7, -3, -4, -0.1, 0, -3)] == [
        *("undecided", "accept", "accept", "undecided", "undecided"),
        *("undecided", "reject", "reject", "undecided", "undecided"),
    ]


def changed(given, **fields):
    """With these fields of the evidence, or of its one score."""
    own = {name: fields.pop(name) for name in list(fields) if name in Score._fields}
    return given._replace(scores=(given.scores[0]._replace(**own),), **fields)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"supported": False}, "the latest speech does not support the claim"),
        ({"lapse": "noise"}, "the latest speech is too poor to judge"),
        ({"poor_audio": True}, "the latest speech is too poor to judge"),
        ({"lapse": "hold"}, "no speech since a long hold"),
    ],
)
def test_an_accept_lapses_with_its_assurance_and_match_and_comes_back(fields, reason):
    alice, good = call(), evidence(alice=12)
    assert alice.take(changed(good, **fields)).decision == "undecided"
    before, lapsed = alice.take(good), alice.take(changed(good, **fields))
    assert (before.decision, before.assurance, before.match) == ("accept", 0.0001, "alice")
    assert (lapsed.decision, lapsed.reason, lapsed.assurance, lapsed.match) == (
        "undecided",
        reason,
        None,
        None,
    )
    assert alice.take(evidence(alice=7)).decision == "accept"


def test_nothing_is_earned_before_the_replay_check_has_cleared_it():
    alice, unchecked = call(), changed(evidence(alice=30), may_be_replay=True)
    verdict = alice.take(unchecked)
    assert (verdict.reason, verdict.assurance, verdict.match) == (
        "the replay check needs more speech",
        None,
        None,
    )
    assert alice.take(evidence(alice=30)).decision == "accept"


def test_a_replay_withdraws_everything_for_the_rest_of_the_call():
    alice = call()
    alice.take(evidence(alice=30))
    alice.take(evidence(alice=30)._replace(replayed=True))
    verdict = alice.take(evidence(alice=30, voice_start=8000))
    assert (verdict.decision, verdict.reason, verdict.llr) == ("undecided", "the audio is a replay", 0)
    assert (verdict.assurance, verdict.match, "replay" in verdict.alerts) == (None, None, True)
    assert alice.sample_request() is None


@pytest.mark.parametrize(
    ("numbers", "state", "decision"),
    [
        (["+1"], {"live": True, "number": "+1"}, "accept"),
        (["+1"], {"live": True, "number": "+2"}, "undecided"),
        (["+1"], {"live": True}, "undecided"),
        ([], {"live": True, "number": "+2"}, "accept"),
        (["+1"], {}, "accept"),
    ],
)
def test_a_lowered_threshold_is_only_for_the_speakers_own_numbers(numbers, state, decision):
    state = CallState("alice", other_calls=OtherCalls("alice", 0, False), **state)
    alice = Verification(replace(REGISTRY, numbers={"alice": numbers}), RATE, state)
    assert alice.take(changed(evidence(alice=8), lowered=1)).decision == decision
    assert alice.take(changed(evidence(alice=8.5), lowered=1)).decision == "accept"


def test_nothing_is_newly_decided_on_a_poor_line():
    for llr in (30, -30):
        verdict = call().take(evidence(alice=llr, poor_audio=True))
        assert (verdict.decision, verdict.reason, verdict.match) == ("undecided", "poor audio", None)


@pytest.mark.parametrize(
    "other",
    [
        evidence("bob", alice=30),
        evidence(sender=1, alice=30),
        evidence()._replace(scores=(Score("alice", b"an earlier voiceprint", 30, 7),)),
    ],
    ids=["claim", "sender", "voiceprint"],
)
def test_evidence_for_something_else_is_no_evidence(other):
    verdict = call().take(other)
    assert (verdict.decision, verdict.llr) == ("undecided", None)


def test_a_watchlisted_voice_ends_all_favour_for_the_call():
    alice = call()
    alice.take(evidence(alice=-9, eve=30))
    verdict = alice.take(evidence(voice_start=8000, alice=30, eve=-9))
    assert (verdict.decision, verdict.match, verdict.alerts) == (
        "undecided",
        None,
        ("watchlist", "speaker_changed"),
    )


def test_a_challenge_is_passed_only_by_its_own_digits_in_the_claimed_voice():
    def liveness(challenge, speaker, llr):
        alice = call()
        alice.take(evidence(alice=30))
        alice.change(alice.state.challenged("111111", 0, 20).challenged("222222", 0, 20))
        answer = Answer(challenge, "failed", Score(speaker, speaker.encode(), llr, 7))
        return alice.take(evidence(alice=30, answer=answer)).decision, alice.state.liveness

    assert liveness(2, "alice", 30) == ("accept", "passed")
    assert liveness(1, "alice", 30) == ("undecided", "pending")
    assert liveness(2, "bob", 30) == liveness(2, "alice", 2) == ("undecided", "failed")


@pytest.mark.parametrize("seed", range(10))
def test_all_of_a_calls_attempts_spend_no_more_than_the_rate(seed):
    """By the tail that the thresholds assume, an attempt passes with chance RATE * exp(7 - accept_at)."""
    rng, state, chances, voice = random.Random(seed), CallState("alice"), {}, 0
    for sample in range(1, 400):
        match rng.choice(["claim", "claim", "sender", "voice", "loss"]):
            case "claim":
                state = state.with_claim(rng.choice(["alice", "bob"]), assigned=True)
            case "sender":
                state, voice = state.with_sender(state.sender + 1), sample
            case "voice":
                voice = sample
            case "loss":
                state, voice = state.evidence_lost(sample), sample
        scored = evidence(state.claim, None, state.sender, voice, **{state.claim: rng.uniform(-9, 20)})
        state, verdict = decide(state, scored := scored._replace(start=state.since), REGISTRY, RATE)
        assert decide(state, scored, REGISTRY, RATE) == (state, verdict)
        chances[voice, state.claim] = RATE * math.exp(7 - verdict.accept_at)
    assert 0.99 * RATE < sum(chances.values()) < RATE


@pytest.mark.parametrize(
    ("listed", "llr", "claim_llr", "decision"),
    [
        *[(1, -0.1, 20, "accept"), (1, 0.1, None, "undecided")],
        *[(100, 4, -9, "accept"), (100, 5, -9, "undecided"), (100, 4, 6, "undecided")],
    ],
)
def test_an_accept_is_withheld_while_a_listed_voice_explains_the_call(listed, llr, claim_llr, decision):
    alice, scores = (
        call(),
        (Score("alice", b"alice", 30, 7), Score("eve", b"eve", llr, 7, claim_llr=claim_llr)),
    )
    verdict = alice.take(evidence()._replace(scores=scores, listed=listed))
    assert (verdict.decision, bool(verdict.match), verdict.alerts) == (decision, decision == "accept", ())
    assert alice.take(evidence(alice=30, eve=-1)).decision == "accept"


def test_no_favour_is_given_while_a_listed_voice_cannot_be_scored():
    rebuilding = Verification(replace(REGISTRY, unscored_watchlist={"mallory"}), RATE, CallState("alice"))
    for verdict in (
        rebuilding.take(evidence(alice=30)),
        call().take(evidence(alice=30)._replace(unreadable=("eve",))),
    ):
        assert (verdict.reason, verdict.match) == ("a listed voice cannot be checked yet", None)
    assert call().take(evidence(alice=30)._replace(unreadable=("bob",))).decision == "accept"


def test_nothing_that_raises_the_accept_threshold_makes_the_watchlist_alert_harder():
    alice = call()
    alice.take(evidence())
    alice.change(alice.state.with_sender(1))
    scores = (Score("eve", b"eve", 8, 7, margin=3), Score("alice", b"alice", 8, 7, margin=3))
    verdict = alice.take(evidence(sender=1)._replace(scores=scores))
    assert (verdict.alerts[0], verdict.accept_at > 10) == ("watchlist", True)


def test_a_match_does_not_pass_to_a_new_voiceprint():
    registry = Registry({"alice": b"alice"})
    unclaimed = Verification(registry, RATE, CallState())
    assert unclaimed.take(evidence(None, alice=30)).match == "alice"
    registry.summaries["alice"] = b"new"
    assert unclaimed.take(evidence(None)._replace(scores=(Score("alice", b"new", 0.5, 7),))).match is None


def test_assurance_is_the_smallest_rate_met_and_each_lapses_in_turn():
    alice = call()
    verdicts = [alice.take(evidence(alice=llr)) for llr in (4.8, 5, 4, 7.3, 9.6, 8.5, 5, 3, 4)]
    assert [each.assurance for each in verdicts] == [
        None,
        0.01,
        0.01,
        0.001,
        0.0001,
        0.0001,
        0.01,
        None,
        None,
    ]
    assert [each.decision == "accept" for each in verdicts] == [False] * 3 + [True] * 3 + [False] * 3


def test_whatever_withholds_an_accept_withholds_assurance():
    assert call().take(evidence(alice=6, poor_audio=True)).assurance is None
    listed = call().take(evidence(alice=6, eve=3))
    assert (listed.assurance, listed.reason) == (None, "the voice may be on the watchlist")
    for change in (
        lambda state: state.challenged("123456", 0, 10),
        lambda state: state.with_sender(1),
        lambda state: state.with_claim("bob", assigned=True),
        lambda state: state.evidence_lost(1),
        lambda state: replace(state, stalled=True),
    ):
        alice = call()
        assert alice.take(evidence(alice=6)).assurance == 0.01
        assert alice.change(change(alice.state)).assurance is None


def after(failures, llr=8, speaker="alice"):
    state = CallState("alice", live=True, other_calls=OtherCalls(speaker, failures, False))
    return Verification(REGISTRY, RATE, state).take(evidence(alice=llr))


def test_fifty_calls_on_one_claim_get_the_chances_of_about_three():
    chances = [math.exp(after(0).accept_at - after(failures).accept_at) for failures in range(50)]
    assert chances == sorted(chances, reverse=True) and 1 < sum(chances) < 3.5
    assert [(each.decision, each.assurance, each.match) for each in (after(0), after(50))] == [
        ("accept", 0.001, "alice"),
        ("undecided", None, None),
    ]
    assert after(5000, llr=11.5).decision == "accept"


def test_a_live_call_gets_the_least_budget_until_its_claims_other_calls_are_known():
    assert after(0, speaker="bob").accept_at == after(50).accept_at


def test_a_call_teaches_unvouched_only_if_it_was_accepted_and_never_raised_an_alert():
    def request(*steps):
        alice = call()
        for step in steps:
            alice.take(step)
        found = alice.sample_request()
        return found and (found.accept_rate, found.vouched_rate)

    assert request(evidence(alice=9)) == (RATE, 0.01)
    assert request(evidence(alice=6)) == (None, 0.01)
    assert request(evidence(alice=1, poor_audio=True), evidence(alice=9)) == (None, 0.01)
    assert request(evidence(alice=4)) is None
    assert request(evidence(alice=9), evidence(alice=-1)) is None
    assert request(evidence(alice=30, eve=30)) is None
    assert request(evidence(alice=-5), evidence(alice=30, voice_start=8000)) is None
