import asyncio
from contextlib import asynccontextmanager

import pytest
from redis.asyncio import Redis
from support.redis import decisions, eventually, redis_server, state, subscriber

from callprint.agent.bus import publisher as module
from callprint.agent.bus.publisher import Publisher
from callprint.agent.store.privacy import Erasure


def event(seq, kind="updated", decision="undecided", call="c1", claim="alice", candidates=()):
    return {
        "type": f"call.{kind}",
        "call_id": call,
        "seq": seq,
        "claim": claim,
        "decision": decision,
        "match": None,
        "candidates": [{"speaker": speaker, "llr": 1.0} for speaker in candidates],
        "alerts": [],
    }


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr(module, "RETRY_SECONDS", 0.02)
    monkeypatch.setattr(module, "RENEW_SECONDS", 0.05)
    async with redis_server() as server:
        yield server


@asynccontextmanager
async def publishing(server, repeat=lambda: None, timeout=30):
    async with Redis.from_url(server.url, socket_timeout=timeout) as redis:
        publisher = Publisher(redis, repeat)
        task = asyncio.create_task(publisher.run())
        yield publisher
        task.cancel()
        await asyncio.wait([task])


async def test_an_event_reaches_the_channel_the_key_and_on_a_change_the_stream(server):
    sent = [event(1, "started"), event(2), event(3, decision="accept"), event(4, decision="accept")]
    async with subscriber(server.url) as heard, publishing(server) as publisher:
        for each in sent:
            publisher.publish(each)
        await heard.wait(seq=4)
        assert heard == sent
        assert await state(server.url, "c1") == sent[-1]
        assert await decisions(server.url) == [sent[2]]


async def test_the_key_outlives_a_quiet_call_but_not_its_node(server):
    async with Redis.from_url(server.url) as redis:
        async with publishing(server) as publisher:
            publisher.publish(event(1, "started"))
            await publisher.flush(30)
            await redis.persist("callprint:call:c1")

            async def renewed():
                return await redis.ttl("callprint:call:c1") > 0

            await eventually(renewed)
        assert 0 < await redis.ttl("callprint:call:c1") <= 10


async def test_the_stream_is_capped(server):
    async with publishing(server) as publisher, Redis.from_url(server.url) as redis:
        for number in range(module.STREAM_LENGTH + 1000):
            publisher.publish(event(1, "ended", call=str(number)))
        await publisher.flush(60)
        assert module.STREAM_LENGTH <= await redis.xlen(module.STREAM) <= module.STREAM_LENGTH + 100


async def test_verdicts_and_current_state_arrive_once_redis_is_back(server):
    async with publishing(server, lambda: publisher.publish(event(99_999, call="live"))) as publisher:
        server.kill()
        publisher.publish(event(1, "started", call="over"))
        publisher.publish(event(2, "ended", "reject", call="over"))
        for seq in range(1, 3 * module.MAX_PASSING):
            publisher.publish(event(seq, call="live"))
        await eventually(lambda: not publisher.connected)
        await server.start()
        await publisher.flush(60)
        assert [(each["call_id"], each["decision"]) for each in await decisions(server.url)] == [
            ("over", "reject")
        ]
        assert (await state(server.url, "live"))["seq"] == 99_999


async def test_a_batch_sent_again_after_a_timeout_is_not_published_twice(server):
    async with subscriber(server.url) as heard, publishing(server, timeout=0.3) as publisher:
        await publisher.flush(30)
        with server.frozen():
            publisher.publish(event(1, "started"))
            publisher.publish(event(2, decision="accept"))
            await eventually(lambda: not publisher.connected)
        publisher.publish(event(3, "ended", "accept"))
        await heard.wait(seq=3)
        assert [each["seq"] for each in heard] == [1, 2, 3]
        assert [each["seq"] for each in await decisions(server.url)] == [2, 3]


async def test_the_backlog_is_bounded_and_losses_are_counted(server, monkeypatch):
    monkeypatch.setattr(module, "MAX_KEPT", 10)
    async with publishing(server) as publisher:
        for number in range(15):
            publisher.publish(event(1, "ended", call=str(number)))
        await publisher.flush(30)
        assert publisher.lost == 5
        assert [each["call_id"] for each in await decisions(server.url)] == [str(n) for n in range(5, 15)]


async def test_forgetting_a_speaker_leaves_no_trace_and_keeps_other_peoples_verdicts(server):
    async with publishing(server) as publisher, Redis.from_url(server.url) as redis:
        publisher.publish(event(1, "started", call="hers"))
        publisher.publish(event(2, decision="accept", call="hers"))
        publisher.publish(event(3, "ended", "no_claim", call="hers", claim=None))
        publisher.publish(event(1, "ended", "accept", call="his", claim="bob", candidates=["bob", "alice"]))
        publisher.publish(event(1, "ended", "no_claim", call="unnamed", claim=None))
        publisher.forget(Erasure({"alice"}))
        publisher.forget(Erasure(calls={"unnamed"}))
        await publisher.flush(30)
        assert [each["call_id"] for each in await decisions(server.url)] == ["his"]
        assert [await state(server.url, call) for call in ("hers", "unnamed")] == [None, None]
        held = [await redis.get(key) for key in await redis.keys("callprint:call:*")]
        assert "alice" not in str(held) + str(await decisions(server.url))
