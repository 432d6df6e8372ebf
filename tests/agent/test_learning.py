"""A running site that learns from its calls, and counts those that fail."""

import asyncio
from contextlib import asynccontextmanager

import httpx
import pytest
from support.redis import eventually
from support.service import REPEATING, Line, serving
from support.voices import PROFILE, call_from, cast, enrollment

from callprint.agent import Verifier
from callprint.agent.bus import requests


@asynccontextmanager
async def site(home, **settings):
    async with serving(home, **{"learn_after_hours": 0, "api_token": "secret", **settings}) as (
        service,
        heard,
    ):

        async def call(claim, samples):
            ended = await Line(service, claim=claim).say(samples).finish(heard)
            await service._history.flush(30)
            return ended

        url, headers = f"http://{service.addresses['http']}/v1", {"Authorization": "Bearer secret"}
        async with httpx.AsyncClient(base_url=url, headers=headers) as http:
            yield service, heard, call, http


def statuses(service, speaker="alice"):
    return [each.status for each in service.store.voices.recordings(speaker)]


async def llr_of_file(home, samples):
    def verify():
        with Verifier(home=home, **PROFILE | REPEATING) as verifier:
            return verifier.verify(samples, "alice")["llr"]

    return await asyncio.to_thread(verify)


async def test_an_accepted_call_is_learned_until_it_is_marked_fraudulent(real_voices, voices, tmp_path):
    home, speech = voices.home(tmp_path), voices.call("alice", 20)
    async with site(home) as (service, _, call, http):
        before = await llr_of_file(home, speech)
        assert statuses(service) == ["enrolled"]  # a file teaches nothing
        ended = await call("alice", speech)
        assert ended["decision"] == "accept" and ended["assurance"] <= 0.001
        await eventually(lambda: statuses(service) == ["enrolled", "learned"])
        await service.speakers.refresh()
        learned = await llr_of_file(home, speech)
        assert learned > before + 0.5

        (await http.put(f"/calls/{ended['call_id']}/mark", json={"mark": "fraudulent"})).raise_for_status()
        assert statuses(service) == ["enrolled"]
        await eventually(lambda: "alice" in service._directory.summaries)
        assert await llr_of_file(home, speech) == before


@pytest.mark.parametrize(
    ("settings", "held"), [({"learn_after_hours": 24}, ["accepted"]), ({"learn": False}, [])]
)
async def test_by_default_speech_waits_and_with_learning_off_none_is_kept(voices, tmp_path, settings, held):
    async with site(voices.home(tmp_path), **settings) as (service, _, call, http):
        assert (await http.delete("/speakers/bob/learning")).json()["learn"] is False
        for name in ("alice", "bob"):
            assert (await call(name, voices.call(name, 10)))["decision"] == "accept"
        await call("alice", voices.call("carol"))
        await asyncio.sleep(1.5)
        assert (statuses(service), statuses(service, "bob")) == (["enrolled", *held], ["enrolled"])
        assert (await http.put("/speakers/bob/learning")).json()["learn"] is True


async def test_a_refusal_during_a_call_stands_though_nothing_is_enrolled(voices, tmp_path):
    async with site(voices.home(tmp_path)) as (service, heard, _, _):
        line = Line(service, claim="alice")
        await line.caught_up()
        await service.calls.control(line.external_id, requests.Enroll("alice", "said yes", "desk", False))
        assert service.store.speakers.get("alice").learn is False
        await line.finish(heard)


def short_of_an_accept(home, speech):
    """A false-accept rate so strict that the speech meets an assurance, and is not accepted."""
    with Verifier(home=home, **PROFILE) as verifier:
        ended = verifier.verify(speech, "alice")
    with Verifier(home=home, false_accept_rate=1e-6, **PROFILE) as verifier:
        strict = verifier.verify(speech, "alice")
    assert ended["assurance"] and strict["decision"] == "undecided", strict
    return {"false_accept_rate": 1e-6}


@pytest.mark.parametrize("vouch", ["mark", "enrollment"])
async def test_an_operators_word_lets_in_speech_that_met_one_percent(voices, real_voices, tmp_path, vouch):
    home = tmp_path / "home"
    with Verifier(home=home, **PROFILE) as verifier:
        verifier.enroll("alice", enrollment(cast(1)[0]).samples, consent="for the tests")
    speech, stranger = call_from(cast(1)[0]), call_from(cast(2)[1])
    async with site(home, **short_of_an_accept(home, speech)) as (service, heard, _, http):
        for samples, expected in ((stranger, ["enrolled"]), (speech, ["enrolled", "learned"])):
            line = Line(service, claim="alice").say(samples)
            await line.caught_up()
            if vouch == "enrollment":
                await service.calls.control(line.external_id, requests.Enroll("alice", "said yes", "desk"))
            ended = await line.finish(heard)
            await service._history.flush(30)
            if vouch == "mark":
                assert statuses(service) == ["enrolled", "unvouched"][: len(expected)]
                await http.put(f"/calls/{ended['call_id']}/mark", json={"mark": "genuine"})
            else:
                assert ended["enrollment"]["state"] == ("failed" if samples is stranger else "enrolled")
            await eventually(lambda expected=expected: statuses(service) == expected)


async def test_failed_calls_raise_the_accounts_threshold_until_its_owner_is_accepted(voices, tmp_path):
    home = voices.home(tmp_path)
    async with site(home, learn=False) as (_, _, call, _):
        usual = {name: await call(name, voices.call(name, 20)) for name in ("alice", "bob")}
        for _ in range(2):
            await call("alice", voices.call("carol"))
    async with site(home, learn=False) as (_, _, call, _):
        other, raised, cleared = [
            await call(name, voices.call(name, 20)) for name in ("bob", "alice", "alice")
        ]
    assert raised["accept_at"] - usual["alice"]["accept_at"] > 1 and raised["decision"] == "accept"
    assert (other["accept_at"], cleared["accept_at"]) == (
        usual["bob"]["accept_at"],
        usual["alice"]["accept_at"],
    )


@pytest.mark.slow
async def test_new_voices_move_the_thresholds_with_no_restart_and_alike_everywhere(real_voices, tmp_path):
    home, speakers = tmp_path / "home", cast(25)
    speech = call_from(speakers[0])
    with Verifier(home=home, **PROFILE) as verifier:
        async with site(home, learn=False) as (service, _, call, http):
            assert (await http.get("/thresholds")).json() == {"false_accept_rate": 0.001, "kinds": []}
            for speaker in speakers:
                await asyncio.to_thread(verifier.enroll, speaker, enrollment(speaker).samples, consent="yes")
            await service.speakers.refresh()
            kind = max((await http.get("/thresholds")).json()["kinds"], key=lambda each: each["voices"])
            assert kind["threshold"] < kind["calibrated"] - 0.3
            assert kind["false_accepts"]["rate"] < kind["false_accepts"]["high"] < 0.03
            await eventually(lambda: service.store.audit.search(action="thresholds_changed").total)

            expected = verifier.verify(speech, speakers[0])["accept_at"]
            assert (await call(speakers[0], speech))["accept_at"] == expected < kind["calibrated"]
        async with site(home, learn=False) as (_, _, _, http):
            kinds = (await http.get("/thresholds")).json()["kinds"]
        assert sum(each["callers"] for each in kinds) == 1
        assert [each["threshold"] for each in kinds] == [
            each.threshold for each in Verifier(home=home, **PROFILE).roster.gallery.thresholds.kinds
        ]
