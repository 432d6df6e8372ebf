import asyncio
import uuid
from unittest.mock import AsyncMock, Mock

import numpy as np
import pytest
import pytest_asyncio
from support.calls import likeness
from support.redis import eventually
from support.scripted import Scripted, settle
from support.service import LOCAL, Line, serving
from support.sip_peer import Phone, receive
from support.streams import audiosocket_bytes
from support.voices import PROFILE

from callprint.agent import Verifier
from callprint.agent.calls import screening
from callprint.agent.calls.prompts import Prompts
from callprint.agent.calls.scoring import CallScoring
from callprint.agent.node.service import Service
from callprint.agent.rules import Rule, Screening
from callprint.agent.settings import load_settings
from callprint.models.errors import CallprintError
from callprint.pipelines.decision.evidence import Evidence, Score
from callprint.telephony.media.codecs import MU_LAW

in_module_loop = pytest.mark.asyncio(loop_scope="module")

RULES = {
    "default": {"transfer": "100", "priority": "normal"},
    "listen_seconds": 120,
    "rules": [
        {"when": "watchlist", "transfer": "fraud-desk"},
        {"when": "accept", "speakers": ["alice"], "name": "board", "transfer": "200", "priority": "high"},
        {"when": "accept", "speakers": ["bob"], "hangup": True},
        {"when": "known", "speakers": ["dave"], "priority": "low"},
    ],
}
QUIET = np.zeros(8000, np.int16)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running(voices, tmp_path_factory):
    home = voices.home(tmp_path_factory.mktemp("screening"))
    with Verifier(home=home, **PROFILE) as verifier:
        for name in ("carol", "dave"):
            verifier.enroll(name, voices.enrollment(name), consent="for the tests")
        verifier.store.watchlist.watch("carol", "fraud", actor="test")
    async with serving(home, screening=RULES, audiosocket_listen="127.0.0.1:0") as running:
        yield running


@pytest.fixture
def impatient(running, monkeypatch):
    monkeypatch.setitem(vars(running[0].settings.screening), "listen_seconds", 0.05)


async def screened(running, samples, **options):
    line = Line(running[0], **options)
    await eventually(lambda: line.played)
    return await line.say(QUIET).say(samples).heard(running[1], type="call.ended"), line


@in_module_loop
@pytest.mark.parametrize(
    ("voice", "claim", "rule", "tried", "priority"),
    [
        ("alice", "alice", "board", ["200"], "high"),
        ("dave", None, "known", ["100"], "low"),
        ("carol", None, "watchlist", ["fraud-desk"], None),
        ("bob", "bob", "accept", [], None),
    ],
)
async def test_a_call_goes_where_its_verdict_says(running, voices, voice, claim, rule, tried, priority):
    ended, line = await screened(running, voices.enrollment(voice), claim=claim)
    assert (ended["screening"]["rule"], line.tried, ended["priority"]) == (rule, tried, priority)
    assert ended["end_reason"] == ("transferred" if tried else "hangup")
    assert np.array_equal(line.played[0], Prompts().greeting)


@in_module_loop
async def test_a_silent_caller_takes_the_default_at_the_time_limit(running, impatient):
    ended, line = await screened(running, QUIET, claim="alice")
    assert (ended["screening"]["rule"], line.tried, ended["priority"]) == ("default", ["100"], "normal")


@in_module_loop
async def test_failed_transfers_fall_to_the_default_and_ring_until_it_answers(running, voices, monkeypatch):
    monkeypatch.setattr(screening, "RETRY_SECONDS", 0.01)
    line = Line(running[0], claim="alice", busy=["200", "100"])
    await eventually(lambda: line.played)
    line.say(QUIET).say(voices.call("alice"))
    await eventually(lambda: len(line.tried) > 3)
    assert line.tried[:3] == ["200", "100", "100"]
    assert not line.ended
    assert np.array_equal(line.played[1], Prompts().ringing)
    line.busy.clear()
    ended = await line.heard(running[1], type="call.ended")
    assert (ended["screening"]["target"], ended["end_reason"]) == ("100", "transferred")


@in_module_loop
@pytest.mark.parametrize(
    "broken", [(CallScoring, "_send"), (Rule, "applies"), (screening.Screener, "_announce")]
)
async def test_any_fault_of_ours_takes_the_default(running, voices, monkeypatch, broken):
    monkeypatch.setattr(*broken, lambda *_: 1 / 0)
    ended, line = await screened(running, voices.call("alice"), claim="alice")
    assert (line.tried, ended["end_reason"]) == (["100"], "transferred")


@in_module_loop
async def test_an_echo_of_the_greeting_is_not_the_callers_speech(running, impatient):
    class Echoing(Line):
        async def _play(self, samples):
            self.say(samples[:-2000])
            asyncio.get_running_loop().call_soon(self.say, samples[-2000:])

    ended = await Echoing(running[0]).heard(running[1], type="call.ended")
    assert ended["audio_seconds"] > 1
    assert ended["speech_seconds"] == 0


@in_module_loop
async def test_a_recorded_call_is_left_alone(running, voices):
    line = Line(running[0], "siprec", claim="alice").say(voices.call("alice"))
    ended = await line.finish(running[1])
    assert (ended["decision"], ended["screening"], line.played, line.tried) == ("accept", None, [], [])


@in_module_loop
async def test_sip_is_greeted_and_referred_and_audiosocket_is_handed_back(running, impatient):
    service, heard = running
    call_id = uuid.uuid4()
    reader, writer = await asyncio.open_connection(*service.addresses["audiosocket"])
    writer.write(audiosocket_bytes(QUIET, call_id))
    phone = Phone(service.addresses["sip"])
    await phone.invite()
    greeting = Prompts().greeting[:8000]
    packets = [MU_LAW.decode((await receive(phone.rtp.socket))[12:]) for _ in range(55)]
    assert likeness(np.concatenate(packets), greeting) > 0.8
    assert (await phone.take("REFER", "202 Accepted")).header("Refer-To") == f"<sip:100@{phone.location}>"
    await phone.request("NOTIFY", "Event: refer", body="SIP/2.0 200 OK\r\n", kind="message/sipfrag")
    await phone.take("BYE")
    await heard.wait(external_id=phone.call_id, end_reason="transferred")

    assert len(await reader.read()) > 2 * len(greeting)
    writer.close()
    outcome = (await service.calls.view(str(call_id)))["event"]["screening"]
    assert (outcome["action"], outcome["target"]) == ("transfer", "100")


@in_module_loop
async def test_a_node_that_stops_hands_its_calls_to_the_default(running):
    service, heard = running
    line = Line(service)
    await eventually(lambda: line.played)
    await service.drain(0)
    service._taking_calls = True
    assert (await line.heard(heard, type="call.ended"))["screening"]["target"] == "100"


@pytest.mark.parametrize(
    ("facts", "applies"),
    [
        ({}, True),
        ({"liveness": "passed"}, True),
        ({"liveness": "pending"}, False),
        ({"liveness": "failed"}, False),
        ({"alerts": ["watchlist"]}, False),
    ],
)
def test_the_watchlist_or_an_unmet_challenge_rules_out_a_favour(facts, applies):
    event = {"match": "alice", "alerts": [], "liveness": "unchecked"} | facts
    assert Rule(when="known", transfer="200").applies(event) is applies
    rejected = event | {"claim": "bob", "decision": "reject"}
    assert Rule(when="reject", hangup=True).applies(rejected)
    assert not Rule(when="reject", speakers=["alice"], hangup=True).applies(rejected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"greeting": "missing.wav"}, "missing.wav: No such file"),
    ],
)
async def test_rules_that_cannot_work_stop_the_start(tmp_path, change, message):
    with pytest.raises(CallprintError, match=message):
        async with Service(load_settings(home=tmp_path, screening=RULES | change, **LOCAL)):
            pass


@pytest.mark.parametrize(("listed_llr", "rule"), [(40, "watchlist"), (-9, "reject"), (1, "reject")])
async def test_a_reject_rule_waits_while_the_voice_may_be_a_listed_one(
    monkeypatch, tmp_path, listed_llr, rule
):
    rules = [{"when": "reject", "hangup": True}, {"when": "watchlist", "hangup": True}]
    rules = Screening(default={"transfer": "100"}, rules=rules)
    async with Scripted(monkeypatch, tmp_path) as call:
        call.call.play = AsyncMock()
        await call.begin(screening.Screener(rules, Mock(), call.live).run())

        async def decided(seconds, eve):
            scores = (Score("eve", b"eve", eve, 7), Score("alice", b"alice", -9, 7))
            call.live.reporter.take(
                Evidence(
                    "alice", speech_seconds=seconds, embedding_seconds=seconds, scores=scores, reject_at=-4
                )
            )
            await settle()
            return call.event["screening"]["rule"]

        assert (await decided(1, -1), call.event["decision"]) == (None, "reject")
        if await decided(4, listed_llr) is None:
            assert listed_llr == 1
            await call.wait(rules.listen_seconds + 1)
        assert call.event["screening"]["rule"] == rule


@pytest.mark.parametrize(
    ("speakers", "llr", "rule"), [(None, 9, "accept"), (None, 6, "ask"), (["bob"], 6, "ask")]
)
async def test_a_rule_for_assurance_waits_for_an_accept_rule_above_it(
    monkeypatch, tmp_path, speakers, llr, rule
):
    ask = {"when": "accept", "assurance": 0.01, "name": "ask", "hangup": True}
    rules = Screening(
        default={"transfer": "100"}, rules=[{"when": "accept", "speakers": speakers, "hangup": True}, ask]
    )
    async with Scripted(monkeypatch, tmp_path) as call:
        call.call.play = AsyncMock()
        await call.begin(screening.Screener(rules, Mock(), call.live).run())
        for seconds, each in enumerate((3, 6, llr), 1):
            taken = call.event["screening"]["rule"]
            call.live.reporter.take(
                Evidence(
                    "alice", speech_seconds=seconds, scores=(Score("alice", b"alice", each, 7),), reject_at=-4
                )
            )
            await settle()
        assert taken == ("ask" if speakers else None)
        await call.wait(rules.listen_seconds + 1)
        assert call.event["screening"]["rule"] == rule


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"when": "known", "assurance": 0.01}, "only with"),
        ({"when": "accept", "assurance": 1}, "one of 0.01"),
    ],
)
def test_a_rule_takes_only_a_step_of_assurance(rule, cause):
    with pytest.raises(ValueError, match=cause):
        Rule(hangup=True, **rule)
