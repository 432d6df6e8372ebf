"""What a node gives up, and in which order, when its calls need more than its workers have."""

import asyncio
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from support.redis import eventually
from support.service import Line, serving
from support.sip_peer import Phone
from support.voices import PROFILE

from callprint.agent import Verifier
from callprint.agent.bus import requests
from callprint.agent.node.overload import Overload

COSTS = {"full": 0.1, "fast": 0.01}


class Node:
    """Two workers and some calls, on a clock of the test's own."""

    def __init__(self, monkeypatch, stack, calls):
        self.now = 1.0
        monkeypatch.setattr("callprint.agent.node.overload.time", SimpleNamespace(monotonic=lambda: self.now))
        self.overload = Overload(SimpleNamespace(size=2, costs=COSTS), "full")
        self.admitted = [stack.enter_context(self.overload.admit()) for _ in range(calls)]

    def after(self, busy, speed=1):
        """What a new caller meets after half a minute of audio at `speed` times real time."""
        for _ in range(120):
            self.now += 0.25
            for admission in self.admitted:
                admission.scored(0.25 * speed)
            self.overload.measure(0.25, 0.25 * busy * 2)
        with self.overload.admit() as new:
            return new.profile, self.overload.reduced, self.overload.refusing


@pytest.fixture
def node(monkeypatch):
    with ExitStack() as stack:
        yield lambda calls: Node(monkeypatch, stack, calls)


def test_words_go_first_then_some_speech_then_new_calls_and_all_come_back(node):
    busy = node(10)
    assert [busy.after(share) for share in (0.4, 0.6, 0.8, 1, 0.6, 0.2)] == [
        ("full", False, False),
        ("fast", False, False),
        ("fast", True, False),
        ("fast", True, True),
        ("fast", True, False),
        ("full", False, False),
    ]


def test_neither_audio_sent_faster_than_it_was_spoken_nor_a_stall_is_overload(node):
    assert node(10).after(1, speed=10) == node(1).after(1, speed=0) == ("full", False, False)


def test_a_rush_of_calls_counts_before_its_cost_can_be_measured(node):
    overload = node(0).overload
    with ExitStack() as calls:
        admitted = [calls.enter_context(overload.admit()) for _ in range(200)]
        assert [admission.profile for admission in admitted] == ["full"] * 17 + ["fast"] * 183
        assert not overload.refusing
        for admission in admitted:
            admission.scored(0.5)
        assert overload.refusing
    assert overload.load == 0


@pytest.mark.slow
async def test_a_real_node_degrades_in_order_keeps_its_verdicts_and_recovers(real_voices, voices, tmp_path):
    settings = {"home": tmp_path, "profile": "full"}
    with Verifier(**PROFILE | settings) as verifier:
        verifier.enroll("alice", voices.enrollment("alice"), consent="for the tests")
    halves = np.tile(voices.call("alice"), 40).reshape(-1, 4000)
    async with serving(**settings) as (service, heard):

        async def status():
            return (await service.nodes())[0]

        async def talk(line):
            for half in halves:
                line.put_audio(half)
                await asyncio.sleep(0.5)

        first = Line(service, claim="alice").say(voices.call("alice"))
        accepted = await first.heard(heard, decision="accept", profile="full")
        lines, talking = [], [asyncio.create_task(talk(first))]
        while True:
            phone = Phone(service.addresses["sip"])
            if (answer := await phone.request("OPTIONS")).status != 200:
                break
            lines.append(Line(service, claim="alice"))
            talking.append(asyncio.create_task(talk(lines[-1])))
            await asyncio.sleep(0.02)
        assert (answer.status, answer.header("Retry-After")) == (503, "5")
        assert (await status())["reduced"]

        await first.heard(heard, reduced=True)
        for task in talking:
            task.cancel()
        await lines[-1].say(voices.call("alice")).heard(heard, profile="fast", decision="accept")
        assert (await service.calls.control(lines[-1].external_id, requests.Challenge()))[
            "liveness"
        ] == "pending"

        for line in lines:
            line.end("peer_hangup")
        await asyncio.gather(*(line.answering for line in lines))
        await eventually(lambda: service._overload.load < 0.4)
        assert (await Phone(service.addresses["sip"]).request("OPTIONS")).status == 200
        assert (await Line(service).finish(heard))["profile"] == "full"
        await eventually(lambda: not service._overload.reduced)
        ended = await first.finish(heard)
    assert (ended["profile"], ended["reduced"]) == ("full", False)
    since = [event for event in heard.where(call_id=ended["call_id"]) if event["seq"] > accepted["seq"]]
    assert {(event["decision"], event["reason"]) for event in since} == {("accept", None)}
