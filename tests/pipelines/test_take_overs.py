"""An accept covers the voice that is speaking now."""

import numpy as np
import pytest
from support.core import RATE, Call, gallery_of, scaled, usual_engine
from support.voices import cast, second_recording

from callprint.pipelines.frontend.audio import read_audio


@pytest.fixture(scope="module")
def gallery(real_voices):
    return gallery_of(usual_engine(), cast(6))


@pytest.fixture(params=[0, 3])
def accepted(request, gallery):
    """A call that has been accepted, more of its caller's speech, and someone else's."""
    speaker, other = gallery.ids[request.param], gallery.ids[request.param + 2]
    call, own = Call(gallery, speaker, shortlist=1), second_recording(speaker)
    assert call.feed(own[: 7 * RATE])[-1].decision == "accept"
    return call, own[7 * RATE :], second_recording(other)


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.int16)


def decision_after(call, *parts):
    call.feed(np.concatenate(parts))
    return call.state().decision


def test_short_turns_of_another_voice_end_it(accepted):
    call, _, other = accepted
    turns = other[RATE:][: 3 * 10_000].reshape(3, -1)
    assert decision_after(call, turns[0], silence(1), turns[1], silence(1.25), turns[2]) != "accept"


def test_two_voices_in_alternation_end_it(accepted):
    call, own, other = accepted
    seconds = np.stack([voice[: 6 * RATE].reshape(6, -1) for voice in (own, other)], 1)
    assert decision_after(call, seconds.ravel()) != "accept"


def test_a_voice_that_noise_hides_ends_it_until_the_caller_is_heard_again(accepted):
    call, own, other = accepted
    voice = other[: 5 * RATE]
    noisy = scaled(voice + np.random.default_rng(0).normal(0, 2 * voice.std(), len(voice)), own.std())
    assert decision_after(call, noisy) == "undecided"
    assert call.state().reason == "the latest speech is too poor to judge"
    assert decision_after(call, own[: 4 * RATE]) == "accept"


def test_it_outlasts_a_pause_and_after_a_long_hold_comes_back_only_for_its_caller(accepted):
    call, own, other = accepted
    assert decision_after(call, silence(45)) == "accept"
    assert decision_after(call, silence(20)) == "undecided"
    assert call.state().reason == "no speech since a long hold"
    assert decision_after(call, own[: 9 * RATE // 2]) == "accept"
    assert decision_after(call, silence(62)) == "undecided"
    assert "accept" not in [event.decision for event in call.feed(other[: 5 * RATE])]


def test_one_lucky_moment_does_not_stand(real_voices, speech):
    gallery = gallery_of(usual_engine(), ["ls-2035", *cast(6)])
    call = Call(gallery, "ls-2035", false_accept_rate=0.03, allow_replays=True)
    events = call.feed(read_audio(speech / "dev/ls-4323/call-6.opus"))
    assert "accept" in [event.decision for event in events]
    assert events[-1].llr > 3 and events[-1].decision == "undecided"


def test_a_few_words_from_another_voice_count_though_silence_follows(gallery):
    speaker = gallery.ids[3]
    call = Call(gallery, speaker)
    assert call.feed(second_recording(speaker)[: 7 * RATE])[-1].decision == "accept"
    assert decision_after(call, second_recording(gallery.ids[5])[: 2 * RATE], silence(6)) == "undecided"
