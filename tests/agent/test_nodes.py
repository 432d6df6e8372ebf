"""Services that share a store, and what they do when a part of it fails."""

import asyncio
import secrets
import shutil
import socket

import numpy as np
import pytest
from support.postgres import postgres
from support.records import MODELS, add
from support.redis import decisions, eventually, redis_server, state
from support.service import NUMBERS, Line, serving
from support.voices import PROFILE

from callprint.agent import Verifier
from callprint.agent.bus import cluster, requests
from callprint.agent.bus.cluster import CallError
from callprint.agent.speakers import rebuilding
from callprint.agent.speakers.sync import DetailReader
from callprint.agent.store import Store
from callprint.agent.store.calls import CallFilter
from callprint.agent.store.schema import voiceprints
from callprint.models.shipped import SHIPPED
from callprint.pipelines.workers.messages import LoadDetail


async def test_two_nodes_act_as_one_and_outlast_redis(voices, tmp_path):
    home = voices.home(tmp_path)
    async with (
        redis_server() as redis,
        serving(home, redis_url=redis.url) as (a, heard),
        serving(home, redis_url=redis.url) as (b, _),
    ):

        async def both_seen():
            return len(await a.nodes()) == 2

        await eventually(both_seen)
        with a.calls.subscribe() as events:
            assert await a.calls.claim("ticket-1", "alice") is None
            line = Line(b, headers=(("X-Ticket", "ticket-1"),), busy=["100"]).say(voices.call("alice"))
            await line.heard(heard, decision="accept", node=b.node)
            assert [event["node"] for event in await a.calls.find()] == [b.node]
            assert (await a.calls.control("ticket-1", requests.Pause()))["paused"]
            assert (await anext(events))["node"] == b.node
        with pytest.raises(CallError, match="486"):
            await a.calls.control(line.external_id, requests.Transfer(target="100"))
        assert (await a.calls.view(line.external_id))["timeline"][-1]["decision"] == "accept"

        redis.kill()
        during = Line(a, claim="bob").say(voices.call("bob"))
        during.end("peer_hangup")
        await during.answering
        (live,) = await b.calls.find()
        await redis.start()
        (*_, verdict) = await eventually(lambda: ended_calls(redis.url))
        assert (verdict["external_id"], verdict["decision"]) == (during.external_id, "accept")
        assert (await eventually(lambda: state(redis.url, live["call_id"])))["decision"] == "accept"
        await eventually(both_seen)
        alerted = await a.calls.control(line.external_id, requests.RaiseAlert("a clone"))
        assert (alerted["decision"], alerted["detector_reason"]) == ("undecided", "a clone")
        await a.calls.control(line.external_id, requests.Transfer(target="200"))
        await line.answering


async def ended_calls(url):
    return [event for event in await decisions(url) if event["type"] == "call.ended"]


async def test_known_speakers_verify_while_the_database_is_down(voices, tmp_path):
    database = postgres()
    settings = {"home": tmp_path, "database_url": database.new_database()}
    with Verifier(**settings, **PROFILE) as verifier:
        verifier.enroll("alice", voices.enrollment("alice"), consent="for the tests")
    async with serving(**settings) as (service, heard):
        await Line(service).finish(heard)
        await asyncio.to_thread(database.stop)
        try:
            await service.speakers.refresh()
            assert not (await service.nodes())[0]["database"]
            ended = await Line(service, claim="alice").say(voices.call("alice")).finish(heard)
        finally:
            await asyncio.to_thread(database.start)
        assert ended["decision"] == "accept"
        await service._history.flush(60)
        assert service.store.calls.get(ended["call_id"])["decision"] == "accept"


async def test_voiceprints_are_rebuilt_after_a_model_change_claimed_first(voices, tmp_path, monkeypatch):
    home = voices.home(tmp_path)
    with Store(home) as store:
        store.voices.prune(keep=["other models"])
    calling, rebuilt, rebuild_all = asyncio.Event(), [], rebuilding.Rebuilder._rebuild_all
    rebuild = rebuilding.Rebuilder._rebuild

    async def held(self):
        await calling.wait()
        await rebuild_all(self)

    monkeypatch.setattr(rebuilding.Rebuilder, "_rebuild_all", held)
    monkeypatch.setattr(
        rebuilding.Rebuilder, "_rebuild", lambda self, id: rebuilt.append(id) or rebuild(self, id)
    )
    async with serving(home) as (service, heard):
        assert service.store.voices.stale(service.fingerprint) == ["bob", "alice"]
        line = Line(service, claim="alice").say(voices.call("alice"))
        waiting = await line.caught_up()
        assert (waiting["decision"], waiting["reason"]) == ("undecided", "the voiceprint is being rebuilt")
        calling.set()
        await eventually(lambda: not service.store.voices.stale(service.fingerprint))
        await service.speakers.refresh()
        assert (await line.say(voices.call("alice")).finish(heard))["decision"] == "accept"
    assert rebuilt == ["alice", "bob"]


async def test_retention_and_earlier_erasures_are_applied_at_the_start(voices, tmp_path):
    home = voices.home(tmp_path)
    async with redis_server() as redis:
        async with serving(home, redis_url=redis.url) as (service, heard):
            ended = [await Line(service, claim=name).finish(heard) for name in ("alice", "bob")]
            await Line(service, caller=NUMBERS["alice"], claim="bob").finish(heard)
        with Store(home) as store:
            store.privacy.erase("alice", actor="test")
            store.calls.record(ended[1] | {"call_id": "old", "time": "2001-01-01T00:00:00Z"})
        async with serving(home, redis_url=redis.url) as (service, _):
            await service._publisher.flush(60)
            assert [event["claim"] for event in await decisions(redis.url)] == ["bob"]
            await eventually(lambda: service.store.calls.search(CallFilter()).total == 1)


def mirrored_weights(folder):
    """Models as good as ours, to which each of our voiceprints is the opposite of its speaker."""
    shutil.copytree(SHIPPED, folder)
    for path in folder.glob("*-backend.npz"):
        arrays = dict(np.load(path))
        np.savez(path, **arrays | {name: -arrays[name] for name in ("matrix", "cohort")})


async def test_nodes_with_old_and_new_models_serve_side_by_side(voices, tmp_path):
    old_home, new_home = voices.home(tmp_path), tmp_path / "new"
    mirrored_weights(new_home / "weights")
    store = {"database_url": f"sqlite:///{old_home}/callprint.db", "key": (old_home / "key").read_text()}
    async with serving(old_home) as (old, heard):
        going_on = Line(old, claim="alice").say(voices.call("alice"))
        first = await going_on.heard(heard, decision="accept")
        async with serving(new_home, redis_url=old.redis_url, **store) as (new, _):
            assert new.fingerprint != old.fingerprint
            early = Line(new, claim="bob").say(voices.call("bob"))
            with Verifier(home=old_home, **PROFILE) as verifier:
                await asyncio.to_thread(verifier.enroll, "carol", voices.enrollment("carol"), consent="yes")
            await eventually(lambda: not new.store.voices.stale(new.fingerprint))
            await asyncio.gather(old.speakers.refresh(), new.speakers.refresh())
            assert (await early.say(voices.call("bob")).finish(heard))["decision"] == "accept"
            for node in (old, new):
                ended = await Line(node, claim="carol").say(voices.call("carol")).finish(heard)
                assert (ended["node"], ended["decision"]) == (node.node, "accept")
            await going_on.say(voices.call("alice")).finish(heard)
    assert not heard.where(decision="reject")
    since = [event for event in heard.where(call_id=first["call_id"]) if event["seq"] > first["seq"]]
    assert {event["decision"] for event in since} == {"accept"}


async def test_a_stalled_browser_or_subscriber_holds_up_nobody(voices, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "MAX_UNREAD", 50)
    async with serving(voices.home(tmp_path), api_token="let-me-in") as (service, heard):
        with (
            socket.create_connection(service.addresses["http"]) as browser,
            socket.socket(socket.AF_UNIX) as redis,
        ):
            browser.sendall(b"GET /v1/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer let-me-in\r\n\r\n")
            redis.connect(service.redis_url.removeprefix("unix://"))
            redis.sendall(b"SUBSCRIBE callprint:events\r\n")
            (stalled,) = await eventually(lambda: service._cluster._subscriptions)
            line = Line(service, claim="alice")
            while stalled._open:  # until the sockets' buffers and then the queue are full
                line.update(headers=(("X-Bulk", padding := secrets.token_hex(50_000)),))
                await line.heard(heard, headers={"X-Bulk": padding})
            ended = await line.say(voices.call("alice")).finish(heard)
            assert ended["decision"] == "accept"
            assert stalled._unread.qsize() == 1


async def test_a_damaged_voiceprint_holds_up_no_other(tmp_path):
    with Store(tmp_path) as store:
        for speaker in ("alice", "bob"):
            add(store, speaker)
        with store.database.write() as sql:
            sql.execute(voiceprints.update().where(voiceprints.c.speaker == "bob").values(detail=bytes(64)))
        read = DetailReader(store, 1)
        for _ in range(3):
            assert [await read(LoadDetail(speaker, MODELS)) for speaker in ("bob", "alice")] == [
                None,
                b"detail of alice",
            ]
