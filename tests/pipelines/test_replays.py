"""Recordings and loops, played to the core."""

import numpy as np
import pytest
import soxr
from support.core import RATE, Call, gallery_of, run, usual_engine
from support.voices import call_from, cast, enrollment, second_recording

from callprint.agent.calls.prompts import Prompts
from callprint.pipelines.decision.evidence import ScoreRequest
from callprint.pipelines.frontend.lines import coded, narrowband
from callprint.pipelines.speakers.gallery import Gallery


@pytest.fixture(scope="module")
def gallery(real_voices):
    return gallery_of(usual_engine(), cast(6))


def is_accepted(events):
    return any(event.decision == "accept" or event.assurance or event.match for event in events)


def with_calls(gallery, load_calls):
    return Gallery(gallery.engine, gallery.registry.summaries, gallery._load_detail, (), load_calls)


@pytest.mark.parametrize(("who", "speed"), [(0, 1), (3, 0.97), (5, 1.03), (2, 1.012)])
def test_the_enrollment_is_not_accepted_through_another_line_at_another_speed(gallery, who, speed):
    speaker = gallery.ids[who]
    part = enrollment(speaker).samples[31_337 * (who + 1) :][: 7 * RATE]
    played = coded(narrowband(soxr.resample(part, RATE * speed, RATE)), "GSM610")
    assert is_accepted(run(gallery, played, speaker, allow_replays=True))
    for claim in (speaker, None):
        events = run(gallery, played, claim)
        assert not is_accepted(events) and "replay" in events[-1].alerts


def test_a_claim_that_comes_late_is_checked_against_what_was_said_before(gallery):
    speaker = gallery.ids[1]
    call = Call(gallery, shortlist=1)
    call.feed(enrollment(speaker).samples[: 4 * RATE])
    assert (call.set_claim(speaker).reason, call.state().alerts) == ("the audio is a replay", ["replay"])


def test_a_recording_is_noticed_long_after_an_accept(gallery):
    speaker = gallery.ids[0]
    call = Call(gallery, speaker)
    assert call.feed(second_recording(speaker)[: 20 * RATE])[-1].decision == "accept"
    assert call.feed(enrollment(speaker).samples[: 14 * RATE])[-1].reason == "the audio is a replay"


def test_no_accept_comes_until_the_earlier_calls_have_been_read(gallery):
    speaker, stored = gallery.ids[0], {}
    site, speech = with_calls(gallery, stored.get), second_recording(speaker)[: 8 * RATE]
    call = Call(site, speaker)
    waiting = call.feed(speech)
    assert not is_accepted(waiting) and waiting[-1].reason == "the replay check needs more speech"
    stored[speaker] = b""
    assert call.state().decision == "accept"

    steps = Call(site, speaker).session.score(ScoreRequest(speech))
    stored[speaker] = b"".join(evidence.audio_fingerprint for evidence in steps)
    assert len(stored[speaker]) <= len(speech) * 2 / 40
    again = run(site, narrowband(speech[1234:]), speaker)
    assert not is_accepted(again) and again[-1].alerts == ["replay"]


@pytest.mark.parametrize("seconds", [1.013, 2.2, 3.97])
def test_a_loop_of_speech_that_was_never_stored_does_not_end_accepted(gallery, seconds):
    speaker = gallery.ids[0]
    looped = np.resize(second_recording(speaker)[RATE:][: round(seconds * RATE)], 12 * RATE)
    last = run(gallery, narrowband(looped), speaker)[-1]
    assert (last.decision, last.alerts) == ("undecided", ["replay"])


def test_fresh_speech_raises_no_alert(gallery):
    for speaker in gallery.ids:
        assert "replay" not in run(gallery, call_from(speaker)[: 10 * RATE], speaker)[-1].alerts


@pytest.mark.parametrize("who", [0, 3, 5])
def test_a_recording_does_not_bring_back_an_accept_that_has_lapsed(gallery, who):
    speaker = gallery.ids[who]
    call = Call(gallery, speaker)
    assert call.feed(second_recording(speaker)[: 17 * RATE])[-1].decision == "accept"
    call.feed(np.zeros(62 * RATE, np.int16))
    assert not is_accepted([*call.feed(enrollment(speaker).samples[: 4 * RATE]), call.finish()])


@pytest.mark.parametrize("who", [0, 3, 5])
def test_an_announcement_on_the_line_is_no_replay_though_it_repeats(gallery, who):
    speaker, announcement = gallery.ids[who], Prompts().greeting[: 4 * RATE]
    own = second_recording(speaker)
    earlier = Call(gallery).session.score(ScoreRequest(np.concatenate([announcement, own[-5 * RATE :]])))
    site = with_calls(gallery, lambda _: b"".join(evidence.audio_fingerprint for evidence in earlier))
    parts = announcement, own[: 14 * RATE], announcement, own[14 * RATE : 20 * RATE]
    events = run(site, np.concatenate(parts), speaker)
    assert is_accepted(events) and "replay" not in events[-1].alerts
