import asyncio

import pytest
from redis.asyncio import Redis
from support.redis import eventually, redis_server

from callprint.agent.bus import cluster as module
from callprint.agent.bus import requests
from callprint.agent.bus.cluster import CallError, Cluster, NoSuchCall
from callprint.agent.bus.requests import Control, FindCalls, GetStatus
from callprint.agent.store.errors import UnavailableError
from callprint.models.errors import CallprintError

REQUESTS = [
    *(GetStatus(), FindCalls(None), requests.ViewCalls("é"), requests.ExpectClaim("1", None)),
    *(Control("1", action) for action in (requests.Pause(), requests.Resume(), requests.HangUp())),
    *(Control("1", action) for action in (requests.SetClaim(None), requests.Challenge(True))),
    *(Control("1", action) for action in (requests.Transfer("100"), requests.Enroll("a", "yes", "desk"))),
    Control("1", requests.RaiseAlert("a clone")),
]
ERRORS = {"missing": NoSuchCall, "down": UnavailableError, "bad": CallprintError}


@pytest.fixture
async def nodes(monkeypatch):
    monkeypatch.setattr(module, "RETRY_SECONDS", 0.02)

    def handler(name):
        async def handle(request):
            if isinstance(request, FindCalls) and request.reference in ERRORS:
                raise ERRORS[request.reference]("the cause")
            return [name, repr(request)]

        return handle

    async with redis_server() as server, Redis.from_url(server.url) as redis:
        a, b = (Cluster(redis, name, handler(name)) for name in "ab")
        tasks = [asyncio.create_task(node.run()) for node in (a, b)]
        await eventually(lambda: both_answer(a))
        yield a, server, redis
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def both_answer(node):
    return [name for name, _ in await node.ask_all(GetStatus())] == ["a", "b"]


async def test_results_and_errors_come_back_from_another_node(nodes):
    a, _, redis = nodes
    await redis.publish("callprint-node:b", "not JSON")
    for request in REQUESTS:
        assert await a.ask("b", request, 30) == ["b", repr(request)]
    for name, kind in ERRORS.items():
        with pytest.raises(CallprintError, match="the cause") as raised:
            await a.ask("b", FindCalls(name), 30)
        assert raised.type is kind
    with pytest.raises(CallError, match="node c did not answer"):
        await a.ask("c", GetStatus(), 0.05)


def test_the_messages_between_nodes_stay_as_released():
    message = {
        "request": "control",
        "arguments": {"call_id": "1", "action": "transfer", "details": {"target": "100"}},
    }
    assert requests.to_message(Control("1", requests.Transfer("100"))) == message
    assert requests.to_message(FindCalls("7")) == {"request": "calls", "arguments": {"reference": "7"}}
    for unknown in ({"request": "dance", "arguments": {}}, {"request": "views", "arguments": {}}, {}):
        with pytest.raises(CallprintError, match="does not know that request"):
            requests.from_message(unknown)


async def test_a_node_answers_for_itself_while_redis_is_away_and_finds_the_others_again(nodes):
    a, server, _ = nodes
    server.kill()
    assert await a.ask_all(GetStatus()) == [["a", "GetStatus()"]]
    await server.start()
    assert await eventually(lambda: both_answer(a))


async def test_a_subscriber_hears_other_nodes_and_this_one_only_once(nodes):
    a, _, redis = nodes
    with a.subscribe() as events:
        await eventually(lambda: redis.publish("callprint:events", '{"node": "a"}'))
        a.deliver({"node": "a"})
        await redis.publish("callprint:events", '{"node": "b"}')
        assert [await anext(events), await anext(events)] == [{"node": "a"}, {"node": "b"}]


async def test_a_stalled_subscriber_is_cut_off(nodes):
    a, _, _ = nodes
    with a.subscribe() as stalled, a.subscribe() as lively:
        waiting = asyncio.create_task(anext(stalled, None))
        await asyncio.sleep(0)
        for seq in range(module.MAX_UNREAD + 10):
            a.deliver({"seq": seq})
            assert await anext(lively) == {"seq": seq}
        assert await waiting is None
