"""A running site with its default replay check."""

import asyncio

from support.redis import eventually
from support.scripted import Scripted
from support.service import Line, serving
from support.voices import PROFILE

from callprint.agent import Verifier
from callprint.agent.bus import requests
from callprint.agent.node.service import Service
from callprint.agent.settings import load_settings
from callprint.pipelines.decision.evidence import HOLD_SECONDS


async def test_live_calls_are_remembered_and_files_only_checked(real_voices, voices, tmp_path):
    home, speech = voices.home(tmp_path), voices.call("alice", 8)

    def verify_twice():
        with Verifier(home=home, **PROFILE) as verifier:
            return [verifier.verify(speech, "alice")["reason"] for _ in range(2)]

    assert await asyncio.to_thread(verify_twice) == [None, None]
    async with serving(home, allow_replays=False, learn_after_hours=0) as (service, heard):
        first = await Line(service, claim="alice").say(speech).finish(heard)
        await service._history.flush(30)
        assert (first["decision"], first["alerts"]) == ("accept", [])
        for audio in (speech[777:], voices.enrollment("alice")[: 6 * 8000]):
            again = await Line(service, claim="alice").say(audio).finish(heard)
            await service._history.flush(30)
            assert again["alerts"] == ["replay"]
            assert not service.store.calls.get(again["call_id"])["ever_accepted"]
        assert list(service.store.call_fingerprints.of("alice")) == [first["call_id"]]

        line = Line(service, claim="carol").say(voices.whole["carol"][: 30 * 8000])
        call_id = (await line.caught_up())["call_id"]
        await service.calls.control(call_id, requests.Enroll("carol", "for the test", "tester"))
        line.say(voices.call("carol", 60)[10 * 8000 :])
        await eventually(lambda: "carol" in service._directory.summaries)
        await line.heard(heard, decision="accept")
        assert (await line.finish(heard))["alerts"] == []
    assert await asyncio.to_thread(verify_twice) == ["the audio is a replay"] * 2


async def test_the_log_says_when_replays_are_allowed(tmp_path, caplog):
    for allowed in (False, True):
        Service(load_settings(home=tmp_path, **PROFILE | {"allow_replays": allowed}))
        assert ("allow_replays is on" in caplog.text) == allowed


async def test_an_accept_lapses_on_a_hold_that_sends_no_audio(monkeypatch, tmp_path):
    async with Scripted(monkeypatch, tmp_path) as scripted:
        for _ in range(2):
            await scripted.talk()
            await scripted.wait(HOLD_SECONDS - 1)
            assert scripted.event["decision"] == "accept"
        await scripted.wait(2)
        assert scripted.event["reason"] == "no speech since a long hold"
        await scripted.talk()
        assert scripted.event["decision"] == "accept"
