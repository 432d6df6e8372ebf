"""A live call whose worker accepts everyone, and answers only when the test lets it."""

import asyncio
from unittest.mock import AsyncMock, Mock

import numpy as np
import pytest
from support.records import add
from support.redis import Heard, eventually

from callprint.agent.calls import live_call
from callprint.agent.calls.enrollment import UNSURE_SECONDS, CallEnrollment
from callprint.agent.calls.live_call import Context, LiveCall
from callprint.agent.speakers.enrolling import Enrolled
from callprint.agent.store import Store
from callprint.agent.store.voices import Enrollment
from callprint.pipelines.decision.verdict import Update
from callprint.telephony.call import MAX_BACKLOG_SAMPLES, RATE, Call, Details, SenderChanged

SECOND = np.ones(RATE, np.int16)


class Worker:
    def __init__(self):
        self.running = asyncio.Event()
        self.running.set()
        self.relax = self.close = Mock()
        self.claim, self.liveness = "alice", "unchecked"

    async def call(self, method, *arguments):
        await self.running.wait()
        if method == "set_claim":
            (self.claim,) = arguments
        elif method == "challenge":
            self.liveness = "pending"
        update = Update(claim=self.claim, decision="accept", match=self.claim, liveness=self.liveness)
        return [update] if method == "feed" else update


@pytest.fixture
async def accepted(tmp_path):
    with Store(tmp_path) as store:
        for speaker in ("alice", "bob"):
            add(store, speaker)
        directory = store.directory()
    worker, heard = Worker(), Heard()
    pool, history = Mock(open=lambda *_: worker), Mock(is_suspect=AsyncMock(return_value=False))
    context = Context(
        "node", "full", directory, pool, Mock(), Mock(), history, Mock(), heard.append, lambda _: None
    )
    live = LiveCall(context, Call("sip", "1", Details(claim="alice")), Mock(profile="full"))
    listening = asyncio.create_task(live.listen())
    live.call.put_audio(SECOND)
    await heard.wait(decision="accept")
    yield live, worker
    listening.cancel()
    live.end()


async def new_sender(live):
    live.call.put(SenderChanged())


@pytest.mark.parametrize(
    "change",
    [new_sender, lambda live: live.set_claim("bob"), lambda live: live.challenge(speak=False)],
    ids=["sender", "claim", "challenge"],
)
async def test_an_accept_is_withdrawn_without_waiting_for_the_worker(accepted, change, monkeypatch):
    monkeypatch.setattr(live_call, "STALL_SECONDS", 600)
    live, worker = accepted
    await live.challenge(speak=False)
    worker.liveness = "passed"
    live.call.put_audio(SECOND)
    await eventually(lambda: live.event["decision"] == "accept")
    worker.running.clear()
    changing = asyncio.create_task(change(live))
    await eventually(lambda: live.event["decision"] == "undecided")
    worker.running.set()
    await changing


async def test_an_accept_is_withdrawn_while_audio_waits_for_the_worker(accepted, monkeypatch):
    monkeypatch.setattr(live_call, "STALL_SECONDS", 0.01)
    live, worker = accepted
    worker.running.clear()
    live.call.put_audio(SECOND)
    await eventually(lambda: (live.event["decision"], live.event["match"]) == ("undecided", None))
    worker.running.set()
    await eventually(lambda: live.event["decision"] == "accept")


async def test_a_challenge_runs_out_though_no_audio_comes(accepted, monkeypatch):
    monkeypatch.setattr(live_call, "SHOWN_CHALLENGE_SECONDS", 0.01)
    monkeypatch.setattr(live_call, "CHALLENGE_GRACE_SECONDS", 0)
    live, worker = accepted
    await live.challenge(speak=False)
    await eventually(lambda: live.event["liveness"] == "failed")
    worker.liveness = "passed"
    await live.set_claim("alice")
    assert (live.event["decision"], live.event["challenge"]) == ("undecided", None)
    await live.challenge(speak=False)
    assert live.event["liveness"] == "pending"


async def test_dropped_audio_is_marked_where_it_was_dropped():
    call = Call("sip", "1", Details())
    for samples in (np.zeros(MAX_BACKLOG_SAMPLES, np.int16), SECOND, SECOND):
        call.put_audio(samples)
    assert len(await anext(call)) == MAX_BACKLOG_SAMPLES
    call.put_audio(SECOND)
    call.end("peer_hangup")
    gap, after = [item async for item in call]
    assert (gap, len(after)) == (SenderChanged(), RATE)


async def test_the_last_words_before_a_hangup_are_not_enrolled_however_long_the_silence():
    jobs = Mock(run=AsyncMock(return_value=Enrolled("dave", 1, False, 3.0)))
    enrollment = CallEnrollment(jobs, Mock())
    enrollment.begin(Enrollment("dave", [], "desk", "said yes"))
    for second, speech in enumerate([1] * (3 + UNSURE_SECONDS) + [0] * 10):
        enrollment.hear(second, speech, SECOND)
    await enrollment.finish()
    (stored,) = jobs.run.call_args.args[1].recordings
    assert len(stored.samples) == 3 * RATE
