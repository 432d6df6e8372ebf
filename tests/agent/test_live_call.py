"""What happens to a live call's verdict while its worker is slow, or lost."""

import asyncio
import threading
from unittest.mock import AsyncMock, Mock

import numpy as np
import pytest
from support.records import MODELS, voiceprint
from support.scripted import HALF_SECOND, Scripted, settle

from callprint.agent.calls import challenges
from callprint.agent.calls.enrollment import GOAL_SECONDS, UNSURE_SECONDS, CallEnrollment
from callprint.agent.calls.scoring import STALL_SECONDS
from callprint.agent.speakers.enrolling import Enrolled, Prepared
from callprint.agent.store import Store
from callprint.agent.store.voices import Enrollment
from callprint.telephony.call import MAX_BACKLOG_SAMPLES, RATE, Call, Details, SenderChanged

SECOND = np.ones(RATE, np.int16)


@pytest.fixture
async def accepted(monkeypatch, tmp_path):
    async with Scripted(monkeypatch, tmp_path) as call:
        await call.talk(2)
        assert (call.event["decision"], call.event["match"]) == ("accept", "alice")
        yield call


async def new_sender(call):
    call.call.put(SenderChanged())


async def new_claim_from_the_source(call):
    call.call.update(claim="bob")


async def new_voiceprint(call):
    call.speakers.summaries["alice"] = b"another voice"
    await call.speakers_changed()


@pytest.mark.parametrize(
    "change",
    [
        new_sender,
        new_claim_from_the_source,
        new_voiceprint,
        lambda call: call.live.set_claim("bob"),
        lambda call: call.live.challenge(speak=False),
    ],
    ids=["sender", "source's claim", "voiceprint", "operator's claim", "challenge"],
)
async def test_an_accept_is_withdrawn_at_once_whatever_the_backlog(accepted, change):
    await accepted.say(24)
    await accepted.begin(change(accepted))
    assert accepted.event["decision"] == "undecided"


async def test_the_backlog_of_an_earlier_sender_brings_no_accept_back(accepted):
    await accepted.say(24)
    await accepted.begin(new_sender(accepted))
    since = len(accepted.heard) - 1
    for _ in range(24):
        await accepted.answer()
    assert accepted.event["audio_seconds"] == 13
    assert {(each["decision"], each["match"], each["llr"]) for each in accepted.heard[since:]} == {
        ("undecided", None, None)
    }
    assert accepted.heard[since]["alerts"] == ["speaker_changed"]
    await accepted.talk()
    assert accepted.event["decision"] == "accept"


async def test_an_earlier_senders_voice_still_raises_the_watchlist_alert(accepted):
    await accepted.say()
    await accepted.begin(new_sender(accepted))
    await accepted.answer(also=["eve"])
    await accepted.talk()
    assert (accepted.event["decision"], accepted.event["alerts"][0]) == ("undecided", "watchlist")


async def test_an_accept_is_withheld_while_any_audio_has_waited_too_long(accepted):
    await accepted.say(10)
    for _ in range(4):  # no one request is slow
        await accepted.wait(STALL_SECONDS / 4 + 0.01)
        await accepted.answer()
    assert (accepted.event["reason"], accepted.event["match"]) == ("scoring has fallen behind", None)
    await accepted.catch_up()
    assert accepted.event["decision"] == "accept"


async def test_a_call_that_ends_long_after_its_last_audio_keeps_its_verdict(accepted):
    accepted.call.put_audio(HALF_SECOND[:2000])
    await accepted.wait(10 * STALL_SECONDS)
    accepted.call.end("peer_hangup")
    await settle()
    await accepted.catch_up()
    assert (accepted.live.reporter.verification.evidence.end, accepted.event["decision"]) == (
        10_000,
        "accept",
    )


async def test_the_watchlist_alert_outlives_the_worker(accepted):
    await accepted.talk(also=["eve"])
    accepted.worker.die()
    await accepted.talk(4)
    assert accepted.event["llr"] > accepted.event["accept_at"]
    assert (accepted.event["decision"], accepted.event["match"]) == ("undecided", None)
    assert accepted.event["alerts"] == ["watchlist"]


async def test_the_spent_budget_outlives_the_worker(accepted):
    thresholds = [accepted.event["accept_at"]]
    for _ in range(3):
        accepted.worker.die()
        assert (accepted.event["decision"], accepted.event["alerts"]) == ("undecided", [])
        await accepted.talk()
        thresholds.append(accepted.event["accept_at"])
    assert (np.diff(thresholds) > 0.5).all()


async def test_a_challenge_runs_out_though_no_audio_comes(accepted):
    await accepted.begin(accepted.live.challenge(speak=False))
    await accepted.wait(challenges.SHOWN_SECONDS + challenges.GRACE_SECONDS + 0.1)
    await accepted.catch_up(digits=True)
    assert [accepted.event[name] for name in ("decision", "liveness", "challenge")] == [
        "undecided",
        "failed",
        None,
    ]
    await accepted.begin(accepted.live.challenge(speak=False))
    await accepted.talk(digits=True)
    assert (accepted.event["decision"], accepted.event["liveness"]) == ("accept", "passed")


async def test_a_pause_holds_for_the_samples_that_came_during_it(accepted):
    await accepted.say()
    for paused in (True, False):
        accepted.live.pause(paused)
        await accepted.say(2)
    await accepted.catch_up()
    assert [int(each.max()) for each in accepted.worker.audio[2:]] == [1, 0, 0, 1, 1]


async def test_dropped_audio_is_marked_where_it_was_dropped():
    call = Call("sip", "1", Details())
    for samples in (np.zeros(MAX_BACKLOG_SAMPLES, np.int16), SECOND, SECOND):
        call.put_audio(samples)
    assert (call.sender, call.changed.is_set()) == (1, True)
    assert len(await anext(call)) == MAX_BACKLOG_SAMPLES
    call.put_audio(SECOND)
    call.end("peer_hangup")
    gap, after = [item async for item in call]
    assert (gap, len(after)) == (SenderChanged(), RATE)


class SlowJobs:
    """Prepares an enrollment once it is let."""

    see_through = staticmethod(asyncio.create_task)

    def __init__(self):
        self.started, self.may_finish = asyncio.Event(), asyncio.Event()

    async def run(self, _, request, collect, assured):
        self.started.set()
        await self.may_finish.wait()
        return Prepared(request, 0, (MODELS, voiceprint("dave")), Enrolled("dave", 1, True, 20.0))


@pytest.mark.parametrize("interrupted", [False, True])
async def test_the_watchlist_alert_stops_an_enrollment_whose_job_is_running(
    monkeypatch, tmp_path, interrupted
):
    jobs = SlowJobs()
    with Store(tmp_path) as store:
        async with Scripted(monkeypatch, tmp_path, jobs, store) as call:
            call.live.enroll(Enrollment("dave", [], "desk", "said yes"))
            await call.talk(round(2 * (GOAL_SECONDS + UNSURE_SECONDS)))
            assert jobs.started.is_set()
            await call.talk(also=["eve"] * interrupted)
            jobs.may_finish.set()
            await call.live._enrollment.finish()
        reported = {each["enrollment"]["state"] for each in call.heard[1:]}
        assert reported == {"collecting", "failed" if interrupted else "enrolled"}
        assert (store.speakers.count(), len(store.voices.recordings("dave"))) == (
            ({}, 0) if interrupted else ({"enrolled": 1}, 1)
        )


async def test_nothing_is_enrolled_until_the_call_is_scored_as_far_as_the_vouch(monkeypatch, tmp_path):
    jobs = SlowJobs()
    async with Scripted(monkeypatch, tmp_path, jobs) as call:
        await call.talk(60)
        await call.say(20)
        call.live.enroll(Enrollment("dave", [], "desk", "said yes"))
        for _ in range(19):
            await call.answer()
        assert not jobs.started.is_set()
        await call.answer()
        assert jobs.started.is_set()
        call.live._enrollment._saving.cancel()


async def test_too_little_speech_is_not_stored_before_the_call_ends():
    jobs, reported = Mock(), []
    enrollment = CallEnrollment(
        jobs, None, lambda progress: reported.append(progress["state"]), lambda _: False
    )
    enrollment.begin(Enrollment("dave", [], "desk", "said yes"), 0)
    for second in range(90):
        enrollment.add(second, 0.1, SECOND)
    enrollment.interrupt("this voice is on the watchlist")
    await enrollment.finish()
    assert (reported[-1], jobs.mock_calls) == ("failed", [])


async def test_an_enrollment_that_is_already_being_committed_is_not_reported_as_failed():
    committing, go_on, reported = threading.Event(), threading.Event(), []

    def save(_, confirm):
        confirm()
        committing.set()
        go_on.wait()
        return Enrolled("dave", 1, True, 20.0)

    jobs = Mock(see_through=asyncio.create_task, run=AsyncMock(return_value=Mock(save=save)))
    enrollment = CallEnrollment(
        jobs, None, lambda progress: reported.append(progress["state"]), lambda _: False
    )
    enrollment.begin(Enrollment("dave", [], "desk", "said yes"), 0)
    enrollment.add(0, GOAL_SECONDS, HALF_SECOND)
    enrollment.add(1, UNSURE_SECONDS, HALF_SECOND)
    await asyncio.to_thread(committing.wait)
    enrollment.interrupt("the speaker changed")
    await settle()
    go_on.set()
    await enrollment.finish()
    assert set(reported) == {"collecting", "enrolled"}


async def test_the_last_words_before_a_hangup_are_not_enrolled_however_long_the_silence():
    jobs = Mock(
        see_through=asyncio.create_task,
        run=AsyncMock(return_value=Mock(save=lambda *_: Enrolled("dave", 1, False, 3.0))),
    )
    enrollment = CallEnrollment(jobs, None, Mock(), lambda _: False)
    enrollment.begin(Enrollment("dave", [], "desk", "said yes"), 0)
    for second, speech in enumerate([1] * (3 + UNSURE_SECONDS) + [0] * 10):
        enrollment.add(second, speech, SECOND)
    await enrollment.finish()
    (stored,) = jobs.run.call_args.args[1].recordings
    assert len(stored.samples) == 3 * RATE
