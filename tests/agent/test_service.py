"""One running service, with calls that have no network behind them."""

import asyncio
import os
import signal

import numpy as np
import psutil
import pytest
import pytest_asyncio
from support.redis import decisions, eventually, state
from support.service import NUMBERS, REPEATING, Line, llrs, serving
from support.voices import PROFILE

from callprint.agent import Verifier
from callprint.agent.bus import requests
from callprint.agent.bus.cluster import CallError, NoSuchCall
from callprint.agent.calls.live_call import LiveCall
from callprint.agent.store.calls import CallFilter
from callprint.agent.store.errors import ConflictError
from callprint.telephony.call import Participant, SenderChanged
from callprint.telephony.verstat import FAILED, Validation

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running(voices, tmp_path_factory):
    async with serving(voices.home(tmp_path_factory.mktemp("service")), workers=2) as running:
        yield running


@pytest.fixture(scope="module")
def elsewhere(running):
    """Another process's view of the same store, as the command line has."""
    with Verifier(home=running[0].settings.home, **PROFILE | REPEATING) as verifier:
        yield verifier


@pytest_asyncio.fixture(loop_scope="module")
async def carol(running, elsewhere, voices, request):
    speaker = f"carol-{request.node.name[-40:]}"
    elsewhere.enroll(speaker, voices.enrollment("carol"), consent="for the tests")
    await running[0].speakers.refresh()
    yield speaker
    if speaker in elsewhere.store.directory().watchlist:
        elsewhere.store.watchlist.unwatch(speaker, actor="test")
    if elsewhere.store.directory().standing(speaker) != "not_enrolled":
        elsewhere.store.privacy.erase(speaker, actor="test")
    await running[0].speakers.refresh()


async def accepted(running, voices, name="alice", claim=None):
    line = Line(running[0], claim=claim or name).say(voices.call(name))
    assert (await line.caught_up())["decision"] == "accept"
    return line


async def test_a_call_from_start_to_history(running, voices):
    service, heard = running
    line = await accepted(running, voices)
    ended = await line.finish(heard)
    events = heard.where(call_id=ended["call_id"])
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert (events[0]["type"], events[0]["decision"], events[0]["llr"]) == ("call.started", "undecided", None)
    assert (ended["decision"], ended["audio_seconds"], ended["profile"]) == ("accept", 6, service.profile)
    assert await state(service.redis_url, ended["call_id"]) == ended
    streamed = [each for each in await decisions(service.redis_url) if each["call_id"] == ended["call_id"]]
    assert [(each["type"], each["decision"]) for each in streamed[-2:]] == [
        ("call.updated", "accept"),
        ("call.ended", "accept"),
    ]
    assert (await service.calls.view(line.external_id))["event"] == ended
    await service._history.flush(30)
    recorded = service.store.calls.get(line.external_id)
    assert (recorded["timeline"][0]["decision"], recorded["decision"]) == ("undecided", "accept")
    labels = f'decision="accept",profile="{service.profile}",source="sip"'
    assert f"callprint_ended_calls_total{{{labels}}}" in service.metrics().decode()


async def test_concurrent_calls_never_mix(running, voices, elsewhere):
    service, heard = running
    pairs = [(name, claim) for name in ("alice", "bob", "dave") for claim in ("alice", "bob")]
    lines = {pair: Line(service, claim=pair[1]) for pair in pairs}
    for start in range(0, 4 * 8000, 1120):
        for (name, _), line in lines.items():
            line.say(voices.call(name, 4)[start : start + 1120])
        await asyncio.sleep(0)
    for (name, claim), line in lines.items():
        await line.finish(heard)
        alone = llrs(elsewhere.stream(claim).events([voices.call(name, 4)]))
        assert alone
        assert llrs(heard.where(external_id=line.external_id)) == pytest.approx(alone, abs=0.05)


@pytest.mark.parametrize(
    ("details", "claim", "decision"),
    [
        ({"caller": "(415) 555-0101"}, "alice", "undecided"),
        ({"caller": NUMBERS["alice"], "claim": "bob"}, "bob", "undecided"),
        ({"caller": "+14155550177"}, None, "no_claim"),
        ({}, None, "no_claim"),
        ({"claim": "nobody"}, "nobody", "not_enrolled"),
    ],
)
async def test_the_claim_comes_from_the_header_or_the_number(running, details, claim, decision):
    service, heard = running
    line = Line(service, **details).say(np.zeros(8000, np.int16))
    await line.finish(heard)
    events = heard.where(external_id=line.external_id)
    assert {(event["claim"], event["decision"], event["match"]) for event in events} == {
        (claim, decision, None)
    }


@pytest.mark.parametrize(
    ("caller", "claim", "verstat", "expected"),
    [
        ("(415) 555-0101", None, "passed", ("alice", True, "passed", [])),
        (NUMBERS["bob"], "alice", None, ("alice", False, None, [])),
        (None, "alice", None, ("alice", False, None, [])),
        (NUMBERS["alice"], None, "failed", (None, None, "failed", ["number_validation_failed"])),
        (NUMBERS["alice"], "alice", "failed", ("alice", False, "failed", ["number_validation_failed"])),
    ],
)
async def test_whose_number_it_is_and_the_carriers_word(running, caller, claim, verstat, expected):
    service, heard = running
    line = Line(service, caller=caller, claim=claim, validation=Validation(verstat))
    await line.finish(heard)
    events = heard.where(external_id=line.external_id)
    for event in events[0], events[-1]:
        assert (event["claim"], event["own_number"], event["verstat"], event["alerts"]) == expected
    counted = f'number_validations_total{{attestation="none",verstat="{verstat or "none"}"}}'
    assert counted in service.metrics().decode()


async def test_a_number_that_fails_during_the_call_loses_its_claim_and_the_alert_stays(running):
    service, heard = running
    line = Line(service, caller=NUMBERS["alice"])
    await line.heard(heard, claim="alice")
    line.update(validation=FAILED)
    await line.heard(heard, claim=None, verstat="failed")
    line.update(caller=NUMBERS["bob"], validation=Validation("passed", "A"))
    later = await line.heard(heard, claim="bob", own_number=True, attestation="A")
    assert later["alerts"] == ["number_validation_failed"]
    await line.finish(heard)


async def test_a_claim_for_a_number_does_not_go_to_a_call_on_which_it_failed(running):
    service, heard = running
    number = "+14155550166"
    details = {
        "caller": number,
        "participants": (Participant(f"sip:{number}@sbc", is_caller=True), Participant("sip:266@pbx")),
        "headers": (("X-ANI", "4155550166"),),
    }
    names = (number, f"sip:{number}@sbc", "4155550166")
    for name in names:
        await service.calls.claim(name, "bob")
    forged = Line(service, validation=FAILED, **details)
    await forged.heard(heard, type="call.started")
    assert [await service.calls.claim(name, "bob") for name in names] == [None] * 3
    assert {event["claim"] for event in heard.where(external_id=forged.external_id)} == {None}
    assert (await service.calls.claim("266", "alice"))["claim"] == "alice"
    await forged.finish(heard)
    assert (await Line(service, **details).finish(heard))["claim"] == "bob"


async def test_a_new_claim_is_scored_on_what_was_already_heard(running, voices):
    service, heard = running
    line = await accepted(running, voices)
    changed = await service.calls.claim(line.external_id, "bob")
    assert changed["claim"] == "bob"
    assert changed["llr"] < 0
    line.update(caller=NUMBERS["alice"])
    assert (await line.heard(heard, caller=NUMBERS["alice"]))["claim"] == "bob"
    assert (await service.calls.claim(changed["call_id"], None))["decision"] == "no_claim"
    await line.finish(heard)


async def test_a_call_is_found_by_header_or_participant_and_never_guessed(running):
    service, heard = running
    agent = Participant("sip:200@pbx.example.com")
    assert await service.calls.claim("ticket-7", "bob") is None
    first = Line(service, headers=(("User-to-User", "ticket-7"),), participants=(agent,))
    assert (await first.heard(heard, type="call.started"))["claim"] == "bob"
    assert (await service.calls.claim("200", "alice"))["external_id"] == first.external_id
    second = Line(service, headers=(("User-to-User", "ticket-7"),))
    assert (await second.heard(heard, type="call.started"))["claim"] is None
    with pytest.raises(CallError, match="2 live calls"):
        await service.calls.control("ticket-7", requests.HangUp())
    await service.calls.control(agent.aor, requests.HangUp())
    assert (await first.heard(heard, type="call.ended"))["end_reason"] == "hangup"
    with pytest.raises(NoSuchCall):
        await service.calls.control(first.external_id, requests.Pause())
    with pytest.raises(CallError, match="has ended"):
        await service.calls.claim((await second.finish(heard))["call_id"], "alice")


async def test_nothing_is_heard_during_a_pause(running, voices):
    service, heard = running
    line = Line(service, claim="alice")
    await line.heard(heard, type="call.started")
    assert (await service.calls.control(line.external_id, requests.Pause()))["paused"]
    line.say(voices.call("alice"))
    await service.calls.control(line.external_id, requests.Resume())
    ended = await line.finish(heard)
    assert (ended["audio_seconds"], ended["speech_seconds"], ended["paused"]) == (6, 0, False)

    line = Line(service, claim="alice")
    await line.heard(heard, type="call.started")
    for action in (requests.Pause(), requests.Resume()):
        await service.calls.control(line.external_id, action)
    assert (await line.say(voices.call("alice")).finish(heard))["decision"] == "accept"


async def test_another_sender_withdraws_the_accept(running, voices):
    line = await accepted(running, voices)
    line.put(SenderChanged())
    ended = await line.finish(running[1])
    assert (ended["decision"], ended["match"]) == ("undecided", None)


async def test_an_enrollment_made_elsewhere_reaches_a_call_in_progress(running, voices, elsewhere):
    service, heard = running
    line = Line(service, claim="dave").say(voices.call("dave"))
    assert (await line.caught_up())["decision"] == "not_enrolled"
    await asyncio.to_thread(elsewhere.enroll, "dave", voices.enrollment("dave"), consent="for the tests")
    await eventually(lambda: heard.where(external_id=line.external_id)[-1]["decision"] != "not_enrolled")
    assert (await line.say(voices.enrollment("dave")).finish(heard))["decision"] == "accept"
    elsewhere.store.privacy.erase("dave", actor="test")
    await service.speakers.refresh()


async def test_an_erasure_reaches_calls_in_progress_and_redis(running, voices, elsewhere, carol):
    service, heard = running
    earlier = await (await accepted(running, voices, "carol", carol)).finish(heard)
    line = await accepted(running, voices, "carol", carol)
    elsewhere.store.privacy.erase(carol, actor="test")
    after = await line.heard(heard, decision="not_enrolled")
    assert (after["llr"], after["match"]) == (None, None)
    assert carol not in str(after["candidates"])
    await service._publisher.flush(30)
    assert carol not in str(await decisions(service.redis_url))
    assert await state(service.redis_url, earlier["call_id"]) is None
    with pytest.raises(NoSuchCall):
        await service.calls.view(earlier["call_id"])
    ended = await line.finish(heard)
    await service._flush()
    assert ended["call_id"] not in str(await decisions(service.redis_url))
    assert await state(service.redis_url, ended["call_id"]) is None
    assert service.store.calls.search(CallFilter(text=ended["call_id"])).total == 0


@pytest.mark.parametrize("change", ["erase", "opt_out"])
async def test_calls_from_an_erased_speakers_own_number_go_whatever_they_claimed(running, carol, change):
    service, heard = running
    own, later, shared = (f"+1415555{end + len(change):04}" for end in (110, 120, 130))
    service.store.speakers.edit(carol, actor="test", numbers=[own, shared])
    service.store.speakers.edit("bob", actor="test", numbers=[NUMBERS["bob"], shared])
    await service.speakers.refresh()
    ended = [await Line(service, caller=each, claim="alice").finish(heard) for each in (own, later, shared)]
    service.store.speakers.edit(carol, actor="test", numbers=[own, later, shared])
    await service.speakers.refresh()
    await service._flush()
    live = Line(service, caller=own, claim="alice")
    await live.heard(heard, type="call.started")

    getattr(service.store.privacy, change)(carol, actor="test")
    await service.speakers.refresh()
    ended.append(await live.finish(heard))
    await service._flush()
    streamed = {event["call_id"] for event in await decisions(service.redis_url)}
    for event in ended:
        held = [event["call_id"] in streamed, bool(await state(service.redis_url, event["call_id"]))]
        held.append(bool(service._switchboard._views(event["call_id"])))
        if change == "erase":
            held.append(service.store.calls.search(CallFilter(text=event["call_id"])).total == 1)
        assert set(held) == {event["caller"] == shared}
    service.store.speakers.edit("bob", actor="test", numbers=[NUMBERS["bob"]])


@pytest.mark.parametrize(
    ("change", "decision", "alerts"),
    [
        (lambda store, id: store.speakers.lock(id, True, actor="test"), "undecided", ["locked"]),
        (lambda store, id: store.privacy.opt_out(id, actor="test"), "opted_out", []),
        (lambda store, id: store.watchlist.watch(id, "fraud", actor="test"), "undecided", None),
    ],
    ids=["lock", "opt-out", "watchlist"],
)
async def test_a_change_of_standing_withdraws_the_accept(running, voices, carol, change, decision, alerts):
    service, heard = running
    line = await accepted(running, voices, "carol", carol)
    change(service.store, carol)
    await service.speakers.refresh()
    (now,) = await service.calls.find(line.external_id)
    assert (now["decision"], now["match"]) == (decision, None)
    ended = await line.say(voices.call("carol")).finish(heard)
    assert ended["decision"] != "accept"
    assert ended["alerts"] == (["watchlist"] if alerts is None else alerts)


async def test_repeated_failed_claims_raise_an_alert(running, carol):
    service, heard = running
    for attempt in range(service.settings.failed_claims_limit):
        line = Line(service, claim=carol)
        await line.heard(heard, type="call.started")
        assert (await service.calls.claim(line.external_id, carol))["alerts"] == []
        ended = await line.finish(heard)
        failed = {"decision": "undecided" if attempt else "reject", "llr": -1.0}
        service.store.calls.record(ended | {"call_id": f"failed-{attempt}", **failed})
    line = Line(service, claim=carol)
    await line.heard(heard, alerts=["repeated_failed_claims"])
    assert (await service.calls.claim(line.external_id, "alice"))["alerts"] == []
    await line.finish(heard)


async def killed_and_replaced(service):
    killed = set(service._pool.pids)
    for pid in killed:
        os.kill(pid, signal.SIGKILL)
    await eventually(lambda: len(set(service._pool.pids) - killed) == 2)


async def test_no_worker_opens_the_database(running, voices):
    service, heard = running
    await (await accepted(running, voices)).finish(heard)

    def has_database(pid):
        return any("callprint.db" in file.path for file in psutil.Process(pid).open_files())

    assert [has_database(pid) for pid in (os.getpid(), *service._pool.pids)] == [True, False, False]


async def test_an_accept_goes_with_its_sender_while_the_workers_are_frozen(running, voices):
    service, heard = running
    line = await accepted(running, voices)
    for pid in (pids := service._pool.pids):
        os.kill(pid, signal.SIGSTOP)
    try:
        line.say(voices.call("alice")).put(SenderChanged())
        withdrawn = await line.heard(heard, reason="the speaker changed")
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
    await line.finish(heard)
    events = heard.where(external_id=line.external_id)[withdrawn["seq"] - 2 :]
    assert [each["decision"] for each in events] == ["accept"] + ["undecided"] * (len(events) - 1)


async def test_a_killed_worker_is_replaced_and_its_calls_keep_their_state(running, voices, carol):
    service, heard = running
    service.store.watchlist.watch(carol, "fraud", actor="test")
    await service.speakers.refresh()
    line, challenged = await accepted(running, voices), await accepted(running, voices)
    before = await line.caught_up()
    await service.calls.control(challenged.external_id, requests.Challenge())
    listed = Line(service, claim="alice").say(voices.call("carol"))
    assert (await listed.caught_up())["alerts"] == ["watchlist"]

    await killed_and_replaced(service)
    reset = await line.heard(heard, decision="undecided", llr=None, audio_seconds=6)
    assert reset["match"] is None
    ended = await line.say(voices.enrollment("alice")).finish(heard)
    assert (ended["decision"], ended["audio_seconds"], ended["alerts"]) == ("accept", 26, [])
    assert ended["accept_at"] > before["accept_at"] + 1
    ended = await challenged.say(voices.enrollment("alice")).finish(heard)
    assert (ended["decision"], ended["liveness"]) == ("undecided", "unavailable")
    ended = await listed.say(voices.enrollment("alice")).finish(heard)
    assert (ended["decision"], ended["alerts"]) == ("undecided", ["watchlist"])


async def test_a_fault_costs_one_call_its_verdict_and_no_more(running, voices, monkeypatch):
    line, other = await accepted(running, voices), await accepted(running, voices)
    monkeypatch.setattr(LiveCall, "_read_source", lambda *_: 1 / 0)
    line.update(caller="+14155550177")
    ended = await line.heard(running[1], type="call.ended")
    assert (ended["decision"], ended["end_reason"]) == ("undecided", "fault")
    assert (await other.finish(running[1]))["decision"] == "accept"


async def vouched(running, speaker, before):
    service, _ = running
    line = Line(service, claim=speaker).say(before)
    await line.caught_up()
    await service.calls.control(
        line.external_id, requests.Enroll(speaker=speaker, consent="said yes", actor="desk-4")
    )
    return line


async def test_a_caller_is_enrolled_across_two_calls(running, voices):
    service, heard = running
    speech = voices.whole["dave"]
    first = await (await vouched(running, "newcomer", speech[: 10 * 8000])).finish(heard)
    assert (first["enrollment"]["state"], first["decision"]) == ("collecting", "not_enrolled")
    second = await vouched(running, "newcomer", speech[10 * 8000 : 14 * 8000])
    progress = (await second.say(speech[14 * 8000 : 32 * 8000]).finish(heard))["enrollment"]
    assert progress["state"] == "enrolled"
    assert 0 < first["enrollment"]["speech_seconds"] < progress["speech_seconds"]
    held = service.store.voices.recordings("newcomer")
    assert [(each.recorded_by, each.consent) for each in held] == [("desk-4", "said yes")] * 2
    await service.speakers.refresh()
    again = Line(service, claim="newcomer").say(voices.call("dave", 20))
    assert (await again.finish(heard))["decision"] == "accept"
    service.store.privacy.erase("newcomer", actor="test")
    await service.speakers.refresh()


async def test_a_long_call_enrolls_while_it_goes_on_and_only_from_the_present_speaker(running, voices):
    service, heard = running
    line = Line(service, claim="second").say(voices.call("bob"))
    line.put(SenderChanged())
    line.say(voices.call("carol"))
    await line.caught_up()
    await service.calls.control(
        line.external_id, requests.Enroll(speaker="second", consent="said yes", actor="desk-4")
    )
    line.say(voices.whole["carol"])
    await eventually(
        lambda: (heard.where(external_id=line.external_id)[-1]["enrollment"] or {}).get("state") == "enrolled"
    )
    (stored,) = service.store.voices.read("second").recordings
    assert np.array_equal(stored.samples[: 10 * 8000], voices.call("carol"))
    await line.finish(heard)
    service.store.privacy.erase("second", actor="test")
    await service.speakers.refresh()


async def test_nobody_is_enrolled_after_a_change_of_speaker_an_erasure_or_an_opt_out(running, voices):
    service, heard = running
    line = await vouched(running, "vouched", voices.call("dave"))
    line.put(SenderChanged())
    progress = (await line.say(voices.whole["carol"]).finish(heard))["enrollment"]
    assert (progress["state"], progress["reason"]) == ("failed", "the speaker changed")
    assert service.store.voices.recordings("vouched") == []

    await service._history.flush(30)
    line = await vouched(running, "vouched", voices.call("dave"))
    service.store.privacy.erase("vouched", actor="test")
    await service.speakers.refresh()
    assert (await line.say(voices.whole["dave"]).finish(heard))["enrollment"]["state"] == "failed"
    assert service.store.voices.recordings("vouched") == []

    service.store.privacy.opt_out("unwilling", actor="test")
    line = Line(service)
    await line.heard(heard, type="call.started")
    with pytest.raises(ConflictError, match="opted out"):
        await service.calls.control(
            line.external_id, requests.Enroll(speaker="unwilling", consent="yes", actor="desk-4")
        )
    await line.finish(heard)
