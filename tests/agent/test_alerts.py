"""What a replay, the site's detector or a failed number does to a live call, and where screening sends it."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace
from unittest.mock import AsyncMock, Mock

import pytest
from support.scripted import Scripted, settle

from callprint.agent.bus.cluster import CallError
from callprint.agent.calls.screening import Screener
from callprint.agent.rules import Rule, Screening
from callprint.agent.store.voices import Enrollment
from callprint.pipelines.decision.evidence import Evidence, Score
from callprint.telephony.call import TelephonyError

FLAGS = {"replay": "replayed", "detector": "detected", "number_validation_failed": "number_failed"}
ACCEPTED = {"claim": "alice", "match": "alice", "decision": "accept", "alerts": [], "liveness": "unchecked"}


async def flag(call, alert):
    call.live.reporter.change(replace(call.live.reporter.state, **{FLAGS[alert]: True}))
    for _ in range(2):
        await settle()


async def score(call, llr=40, seconds=4, eve=-9):
    scores = (Score("alice", b"alice", llr, 7), Score("eve", b"eve", eve, 7))
    evidence = Evidence(
        "alice", speech_seconds=seconds, embedding_seconds=seconds, scores=scores, reject_at=-4
    )
    call.live.reporter.take(evidence)
    for _ in range(2):
        await settle()


@pytest.fixture
def screened(monkeypatch, tmp_path):
    @asynccontextmanager
    async def screened(*rules, greeting=None):
        async with Scripted(monkeypatch, tmp_path) as call:
            call.call.play = AsyncMock(side_effect=greeting)
            screening = Screening(default={"transfer": "100"}, rules=[{"transfer": "200"} | r for r in rules])
            await call.begin(Screener(screening, Mock(), call.live).run())
            yield call

    return screened


async def endless(_):
    await asyncio.Event().wait()


async def test_the_detector_withholds_the_accept_at_once_and_for_good(monkeypatch, tmp_path):
    async with Scripted(monkeypatch, tmp_path) as call:
        await call.talk(2)
        assert call.event["decision"] == "accept"
        await call.say(4)
        call.live.raise_alert("a clone")
        assert [call.event[name] for name in ("decision", "assurance", "match")] == ["undecided", None, None]
        call.live.raise_alert("another")
        call.worker.die()
        await call.begin(call.live.set_claim("bob"))
        await call.talk(4)
        assert call.event["llr"] > call.event["accept_at"]
        assert (call.event["decision"], call.event["alerts"]) == ("undecided", ["detector"])
        assert call.event["detector_reason"] == "a clone"


@pytest.mark.parametrize("alert", FLAGS)
async def test_no_speech_is_kept_for_a_mark_to_vouch_for(monkeypatch, tmp_path, alert):
    async with Scripted(monkeypatch, tmp_path) as call:
        await call.talk(2)
        assert call.live.reporter.verification.sample_request()
        await flag(call, alert)
        assert call.live.reporter.verification.sample_request() is None


@pytest.mark.parametrize("alert", ["replay", "detector"])
async def test_an_enrollment_is_interrupted_and_then_refused(monkeypatch, tmp_path, alert):
    request = Enrollment("dave", [], "desk", "said yes")
    async with Scripted(monkeypatch, tmp_path) as call:
        call.live.enroll(request)
        await call.talk(2)
        await flag(call, alert)
        assert call.event["enrollment"]["state"] == "failed"
        with pytest.raises(CallError, match=alert):
            call.live.enroll(request)


@pytest.mark.parametrize("alert", FLAGS)
async def test_an_alerts_rule_takes_the_call_even_during_the_greeting(screened, alert):
    async with screened({"when": "accept"}, {"when": alert}, greeting=endless) as call:
        await score(call)
        assert (call.event["decision"], call.event["screening"]["rule"]) == ("accept", None)
        await flag(call, alert)
        assert call.event["screening"]["rule"] == alert


async def test_an_alerts_rule_takes_the_call_from_a_challenge(screened):
    async with screened({"when": "accept", "challenge": True}, {"when": "detector"}) as call:
        call.live.challenge, call.call.play = AsyncMock(), AsyncMock(side_effect=endless)
        await score(call)
        assert call.live.challenge.called
        await flag(call, "detector")
        assert call.event["screening"]["rule"] == "detector"


async def test_an_alerts_rule_takes_the_call_when_a_favoured_transfer_fails(screened):
    async with screened({"when": "accept"}, {"when": "detector", "transfer": "fraud"}) as call:
        tried = []

        async def transfer(target):
            tried.append(target)
            if target == "200":
                call.live.raise_alert(None)
                raise TelephonyError("486 Busy Here")

        call.call.can_transfer, call.call.transfer = True, transfer
        await score(call)
        assert tried == ["200", "fraud"]


@pytest.mark.parametrize(("eve", "rule"), [(40, "watchlist"), (-9, "number_validation_failed")])
async def test_a_lesser_alerts_rule_waits_for_the_watchlist(screened, eve, rule):
    async with screened({"when": "number_validation_failed"}, {"when": "watchlist"}) as call:
        await flag(call, "number_validation_failed")
        assert call.event["screening"]["rule"] is None
        await score(call, eve=eve)
        assert call.event["screening"]["rule"] == rule


async def test_an_accept_that_lapsed_during_the_greeting_counts_when_it_is_back(screened):
    greeted = asyncio.Event()

    async def greeting(_):
        await greeted.wait()

    async with screened({"when": "accept"}, greeting=greeting) as call:
        await score(call)
        greeted.set()
        await score(call, llr=-1, seconds=5)
        assert call.event["screening"]["rule"] is None
        await score(call, seconds=6)
        assert call.event["screening"]["rule"] == "accept"


@pytest.mark.parametrize("when", ["accept", "known"])
@pytest.mark.parametrize(
    ("asks", "facts", "applies"),
    [
        ({}, {"alerts": ["replay"]}, False),
        ({}, {"alerts": ["detector"]}, False),
        ({}, {"alerts": ["number_validation_failed"]}, True),
        ({"own_number": True}, {"own_number": True}, True),
        ({"own_number": True}, {"own_number": False}, False),
        ({"own_number": True}, {"own_number": None}, False),
        ({"own_number": False}, {"own_number": None}, True),
        ({"own_number": False}, {"own_number": True}, False),
        ({"verstat": "passed"}, {"verstat": "passed"}, True),
        ({"verstat": "passed"}, {"verstat": "unvalidated"}, False),
        ({"verstat": "passed"}, {"verstat": None}, False),
        *(({"attestation": "B"}, {"attestation": each}, each in ("A", "B")) for each in (*"ABC", None)),
    ],
)
def test_what_a_favourable_rule_can_ask_of_a_call(when, asks, facts, applies):
    assert Rule(when=when, transfer="200", **asks).applies(ACCEPTED | facts) is applies


def test_the_claimed_speakers_number_says_nothing_for_another_match():
    event = ACCEPTED | {"own_number": True, "match": "bob"}
    assert not Rule(when="known", own_number=True, transfer="200").applies(event)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"when": "reject", "own_number": False}, "own_number goes only with"),
        ({"when": "accept", "verstat": "failed"}, "should be 'passed'"),
        ({"when": "accept", "attestation": "D"}, "'A', 'B' or 'C'"),
        ({"when": "replay", "speakers": ["alice"]}, "speakers does not go"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(rule, cause):
    with pytest.raises(ValueError, match=cause):
        Rule(hangup=True, **rule)
