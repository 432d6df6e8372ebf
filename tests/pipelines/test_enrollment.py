import numpy as np
import pytest
from support.core import RATE, gallery_of, run, usual_engine, voiceprint
from support.voices import ANYONE, call_from, cast, enrollment

from callprint.pipelines.decision.policy import Policy
from callprint.pipelines.enrollment import EnrollmentError, add_speech, derive, enroll, similar_voices
from callprint.pipelines.speakers.gallery import Gallery
from callprint.pipelines.speakers.voiceprint import Recording


@pytest.fixture(scope="module")
def engine():
    return usual_engine()


def last_update(engine, made, samples):
    return run(Gallery(engine, {"x": made.summary}, lambda _: made.detail), samples, "x")[-1]


def test_too_little_speech_is_refused(engine):
    samples = np.pad(enrollment(ANYONE).samples[: 3 * RATE], (0, 20 * RATE))
    for recording in (samples, samples[:0]):
        with pytest.raises(EnrollmentError, match="too little speech"):
            enroll(engine, [Recording(recording)])


def test_many_short_recordings_add_up(engine):
    speaker = cast(2)[1]
    made = enroll(engine, [Recording(piece) for piece in np.array_split(enrollment(speaker).samples, 25)])
    assert last_update(engine, made, call_from(speaker)).llr > 3


@pytest.mark.parametrize("turn", [15, 4])
def test_two_voices_in_one_recording_are_refused(engine, turn):
    sides = [enrollment(speaker).samples for speaker in cast(3)[1:]]
    turns = [side[at * RATE : (at + turn) * RATE] for at in range(0, 15, turn) for side in sides]
    with pytest.raises(EnrollmentError, match=r"chat\.wav: there seem to be two voices"):
        enroll(engine, [Recording(np.concatenate(turns), name="chat.wav")])


def added(engine, speaker, samples, site=8, **policy):
    gallery = gallery_of(engine, list(dict.fromkeys([speaker, *cast(site)]))[:site])
    return add_speech(gallery, Policy(**policy), speaker, [enrollment(speaker)], [Recording(samples)])


def test_added_speech_must_be_the_same_voice(engine):
    own, other = cast(3)[1:]
    with pytest.raises(EnrollmentError, match="does not match the enrolled one"):
        added(engine, own, enrollment(other).samples)
    with pytest.raises(EnrollmentError, match="does not match the other recordings"):
        enroll(engine, [enrollment(other), enrollment(own)])


def test_speech_that_falls_just_short_of_an_accept_is_added_only_at_a_looser_rate(real_voices, engine):
    speaker = cast(2)[1]
    samples = call_from(speaker)
    call = run(gallery_of(engine, cast(8)), samples, speaker)[-1]
    assert 4 < call.llr < call.accept_at
    with pytest.raises(EnrollmentError, match="would not be accepted as a call"):
        added(engine, speaker, samples)
    with pytest.raises(EnrollmentError, match="surely enough"):
        added(engine, speaker, samples, false_accept_rate=0.0001)
    assert added(engine, speaker, samples, false_accept_rate=0.05).speech_seconds > 35


def test_speech_is_added_only_if_it_would_be_accepted_as_a_call_at_the_sites_rate(engine):
    speaker = cast(3)[2]
    assert added(engine, speaker, call_from(speaker)).speech_seconds > 35
    with pytest.raises(EnrollmentError, match="surely enough"):
        added(engine, speaker, call_from(speaker), false_accept_rate=1e-6)


def test_speech_that_no_call_would_be_accepted_on_is_not_added(engine):
    speaker = cast(3)[2]
    samples = enrollment(speaker).samples
    broken = samples * (np.arange(len(samples)) // 160 % 4 > 0)
    with pytest.raises(EnrollmentError, match=r"would not be accepted as a call \((poor audio|.* too poor)"):
        added(engine, speaker, broken)

    twice = {"account": speaker, "listed": speaker}
    existing, new = [enrollment(speaker)], [Recording(call_from(speaker))]
    gallery, policy = gallery_of(engine, twice, ["listed"]), Policy(false_accept_rate=0.05)
    with pytest.raises(EnrollmentError, match="on the watchlist"):
        add_speech(gallery, policy, "account", existing, new)
    assert add_speech(gallery, policy, "listed", existing, new).speech_seconds > 35


def test_more_recordings_make_a_better_voiceprint(real_voices, engine):
    gains = []
    for speaker in cast(5)[1:]:
        grown = derive(engine, [enrollment(speaker), Recording(call_from(speaker))])
        call = call_from(speaker, "mismatched")[: 10 * RATE]
        gains.append(
            last_update(engine, grown, call).llr - last_update(engine, voiceprint(engine, speaker), call).llr
        )
    assert np.mean(gains) > 0.5


def test_a_transcript_changes_the_adapted_models_and_must_fit(engine):
    recording = enrollment(ANYONE)
    unsupervised, supervised = derive(engine, [Recording(recording.samples)]), voiceprint(engine, ANYONE)
    assert (unsupervised.summary, unsupervised.detail != supervised.detail) == (supervised.summary, True)
    with pytest.raises(EnrollmentError, match="more words than the speech could hold"):
        enroll(engine, [Recording(recording.samples, recording.transcript * 10)])


def test_a_voice_that_is_already_enrolled_is_recognized(engine):
    speakers = cast(9)
    gallery = gallery_of(engine, speakers[:8])
    assert similar_voices(gallery, derive(engine, [Recording(call_from(speakers[2]))]).summary) == [
        speakers[2]
    ]
    assert similar_voices(gallery, voiceprint(engine, speakers[8]).summary) == []
