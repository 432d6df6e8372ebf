"""Two `callprint serve` processes behind the shipped Kamailio, sharing PostgreSQL, Redis and a key."""

import asyncio
import io
from contextlib import AsyncExitStack

import httpx
import numpy as np
import pytest
import soundfile
from support import kamailio
from support.peers import sipp_call
from support.postgres import postgres
from support.redis import PATIENCE_SECONDS, eventually, redis_server, subscriber
from support.service import address_of, serve_command
from support.sip_peer import Phone

from callprint.agent.store.keys import generate_key

TOKEN = "the-cluster-tests-token"


class Node:
    async def start(self, stack, home, shared):
        home.mkdir()
        self.home = home
        self.process, said = await stack.enter_async_context(serve_command(home, **shared))
        self.sip = address_of(said["SIP"])
        options = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "timeout": PATIENCE_SECONDS}
        self.api = await stack.enter_async_context(
            httpx.AsyncClient(base_url=f"{said['HTTP']}/v1", trust_env=False, **options)
        )
        return self

    async def enroll(self, speaker, samples):
        soundfile.write(wav := io.BytesIO(), samples, 8000, format="WAV")
        upload = {"files": {"audio": ("voice.wav", wav.getvalue())}, "data": {"consent": "for the tests"}}
        assert (await self.api.post(f"/speakers/{speaker}/enrollments", **upload)).status_code == 201


@pytest.mark.slow
async def test_two_nodes_share_speakers_and_calls_and_outlast_the_loss_of_one(voices, tmp_path):
    async with AsyncExitStack() as stack:
        redis = await stack.enter_async_context(redis_server())
        heard = await stack.enter_async_context(subscriber(redis.url))
        shared = {"database_url": postgres().new_database(), "redis_url": redis.url}
        shared |= {"key": generate_key(), "api_token": TOKEN}
        a, b = await asyncio.gather(*(Node().start(stack, tmp_path / name, shared) for name in "ab"))
        proxy = await stack.enter_async_context(kamailio.proxy(tmp_path, a.sip, b.sip))
        dialled = []

        @stack.push_async_callback
        async def hang_up():
            for call in dialled:
                call.cancel()
            await asyncio.gather(*dialled, return_exceptions=True)

        async def two_accepted_calls(name):
            callers = [f"+1555010{len(dialled) + n}" for n in range(2)]
            talk = np.tile(voices.call(name), 30)
            for caller in callers:
                dialled.append(
                    asyncio.create_task(sipp_call(proxy, talk, tmp_path, claim=name, caller=caller))
                )
            return [await heard.wait(caller=caller, decision="accept") for caller in callers]

        await a.enroll("alice", voices.enrollment("alice"))
        calls = await two_accepted_calls("alice")
        assert len({call["node"] for call in calls}) == 2
        for node, control in ((a, "pause"), (b, "resume")):
            for call in calls:
                answer = (await node.api.post(f"/calls/{call['external_id']}/{control}")).json()
                assert (answer["node"], answer["paused"]) == (call["node"], control == "pause")

        await a.enroll("bob", voices.enrollment("bob"))
        a.process.kill()
        (survivor,) = {call["node"] for call in await two_accepted_calls("bob")}
        live = (await b.api.get("/calls")).json()["items"]
        assert sorted((call["node"], call["claim"]) for call in live) == [
            (survivor, claim) for claim in ("alice", "bob", "bob")
        ]

        async def draining():
            return not (await b.api.get("/nodes")).json()["items"][0]["ready"]

        b.process.terminate()
        await eventually(draining)
        refusal = await Phone(proxy).invite(ack=False)
        assert (refusal.status, refusal.header("Retry-After")) == (503, "5")
    assert [path.name for node in (a, b) for path in node.home.iterdir()] == ["callprint.toml"] * 2
