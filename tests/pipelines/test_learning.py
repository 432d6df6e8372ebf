"""From an ended call to a better voiceprint, with no store."""

import io
from dataclasses import replace

import numpy as np
import pytest
from support.core import RATE, gallery_of, run, usual_engine, voiceprint
from support.voices import call_from, cast, dev_rows, enrollment

from callprint.models.cohort import cosines, voice_of
from callprint.models.embedding import unit
from callprint.pipelines.decision.evidence import SampleRequest, ScoreRequest
from callprint.pipelines.decision.policy import Policy
from callprint.pipelines.enrollment import derive
from callprint.pipelines.evaluation import traffic
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.session import Session
from callprint.pipelines.speakers.learning import MOST_LEARNED, Learned, learn, with_learned
from callprint.pipelines.speakers.voiceprint import NARROWBAND_KEY, Recording, Summary, Voiceprint

LEARNING = Policy(learn=True)


def voice(seed, near=None):
    embedding = unit(np.random.default_rng(seed).normal(size=192))
    return voice_of(unit(embedding if near is None else near[:-1] + 0.6 * embedding).astype(np.float32), 0)


def test_only_a_few_recordings_stay_and_of_two_alike_the_older_goes():
    np.savez(detail := io.BytesIO(), other=np.arange(3), **{NARROWBAND_KEY: [voice(0)] * 3})
    made, dropped = Voiceprint(voice(0).tobytes(), detail.getvalue(), 20), []
    for new in (voice(0), voice(1), voice(2), voice(2), voice(3), voice(4), voice(5, near=voice(3))):
        made, gone = learn(made, Learned(new, 20))
        dropped.append(gone)
    assert dropped == [0, None, None, 1, None, None, 2]
    arrays, summary = np.load(io.BytesIO(made.detail)), Summary.read(made.summary)
    assert (len(arrays["learned.voices"]), arrays["other"].tolist()) == (MOST_LEARNED, [0, 1, 2])
    assert np.array_equal(summary.enrolled, voice(0))
    assert (
        cosines(summary.voice, voice(0)) > cosines(summary.voice, voice(1)) > cosines(summary.voice, voice(9))
    )


def sampled(gallery, samples, claim, policy=LEARNING):
    session = Session(gallery, policy)
    session.score(ScoreRequest(samples, claim, final=True))
    return session.sample(SampleRequest(claim, 1, 0.001, 0.01))


def test_the_start_of_a_genuine_call_is_kept_and_a_rebuild_finds_the_same_voice_in_it():
    engine, (speaker, other, *_) = usual_engine(), cast(8)
    gallery, call = gallery_of(engine, cast(8)), call_from(speaker)
    speech = sampled(gallery, np.concatenate([call, call]), speaker).speech
    assert speech.accepted and 3 <= speech.embedding.seconds <= 21 and len(speech.samples) <= 30 * RATE
    learned, _ = learn(voiceprint(engine, speaker), speech.embedding)
    rebuilt = derive(engine, [enrollment(speaker), Recording(speech.samples, learned=True)])
    assert cosines(*(Summary.read(each.summary).voice for each in (learned, rebuilt))) > 0.99
    assert rebuilt.speech_seconds == voiceprint(engine, speaker).speech_seconds
    assert getattr(sampled(gallery, call_from(other), speaker), "speech", None) is None
    assert getattr(sampled(gallery, call, speaker, Policy()), "speech", None) is None


def test_a_voice_that_only_the_learned_speech_accepts_does_not_teach_by_itself():
    engine, (speaker, other, *rest) = usual_engine(), cast(8)
    prints = {each: voiceprint(engine, each) for each in (speaker, *rest)}
    intruder = Summary.read(voiceprint(engine, other).summary).voice
    prints[speaker] = with_learned(prints[speaker], [Learned(intruder, 20)] * MOST_LEARNED)
    assert not sampled(traffic.gallery_of(engine, prints), enrollment(other).samples, speaker).speech.accepted


@pytest.mark.usefixtures("speech", "models_dir")
def test_traffic_raises_the_scores_of_later_calls_and_an_impostors_teaches_nothing():
    engine, speakers = usual_engine(), cast(15)
    enrolled = {each: voiceprint(engine, each) for each in speakers}
    calls = {
        each: [row for row in dev_rows() if (row.speaker, row.role) == (each, "test")] for each in speakers
    }
    genuine = [row for each in speakers[:4] for row in calls[each][:4]]
    impostor = [replace(row, speaker=speakers[5]) for row in calls[speakers[6]]]
    learned = traffic.take_traffic(engine, LEARNING, enrolled, genuine + impostor, {})
    assert learned[speakers[5]] == enrolled[speakers[5]]

    def mean_llr(prints):
        gallery = traffic.gallery_of(engine, prints)
        return np.mean(
            [run(gallery, read_audio(calls[each][-1].path), each)[-1].llr for each in speakers[:4]]
        )

    assert mean_llr(learned) > mean_llr(enrolled) + 1
    assert 0 < sum(kind.callers for kind in traffic.gallery_of(engine, learned).thresholds.kinds) <= 4
    unlearned = traffic.take_traffic(engine, Policy(), enrolled, genuine[:4], {})
    assert unlearned[speakers[0]].detail == enrolled[speakers[0]].detail
