from dataclasses import replace
from math import exp, log

import numpy as np
import pytest
from support.core import accumulate

from callprint.models.acoustics import Acoustics
from callprint.models.errors import CallprintError
from callprint.models.lexicon import Lexicon
from callprint.models.mixtures import Mixtures
from callprint.models.ngrams import END, START, Estimate, key
from callprint.models.shipped import SHIPPED, load_arrays
from callprint.pipelines.decision.policy import Policy
from callprint.pipelines.engine import SYSTEMS, Engine
from callprint.pipelines.enrollment import derive, recognize
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.frontend.recognizers import Alignment, Word
from callprint.pipelines.speakers.accumulator import Accumulator
from callprint.pipelines.speakers.voiceprint import Recording
from callprint.pipelines.systems import Speech, gmm
from callprint.pipelines.systems.frames import FrameSystem
from callprint.pipelines.systems.lexical import Words
from callprint.pipelines.systems.ngrams import NgramSystem
from callprint.pipelines.systems.phonetic import Phones
from callprint.pipelines.training.sessions import mean_scores

SPEAKERS = ("ls-116", "ls-1462", "ls-1673")


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    home = tmp_path_factory.mktemp("papers")
    return Engine("builtin", home, home, ["gmm", "phonetic"])


@pytest.fixture(scope="module")
def voices(engine, speech):
    """Each speaker's enrollment, and another two minutes over the same line."""
    folders = [speech / "dev" / speaker for speaker in SPEAKERS]
    return [
        [
            recognize(engine, Recording(read_audio(folder / name)))
            for name in ("enroll-more.opus", "enroll.opus")
        ]
        for folder in folders
    ]


def score(system, model, call):
    return system.fuse(mean_scores(system, [model], call, [len(call.blocks)]))[0, 0]


def frame_system(engine, **options):
    return FrameSystem(engine.acoustics, engine.lexicon, SHIPPED, **options)


def test_the_speaker_score_is_the_mean_difference_over_speech_frames():
    shape = (6, 2, 44)
    means = np.zeros(shape, "f")
    means[:, 1, 0] = 1
    acoustics = Acoustics(np.eye(44), Mixtures(np.full((6, 2), 0.5, "f"), means, np.ones(shape, "f")), None)
    system = FrameSystem(acoustics, Lexicon.of({"a": ["A"]}), SHIPPED)
    shifts, weights = np.zeros(shape, "f"), np.full((6, 2), 0.5, "f")
    shifts[:4, 1, 0], weights[:4] = 1, (0.25, 0.75)
    model = system.load({"contextual": np.array(False), "shifts": shifts, "weights": weights})
    frames = np.zeros((3, 44), "f")
    frames[:, 0] = 2
    # Silence is left out, state 3 is adapted, and state 4 is not, so it cancels but still counts.
    call = Speech([None], [Alignment(frames, np.ones(3, bool), np.array([1, 3, 4]))])
    expected = log((0.25 * exp(-2) + 0.75) / (0.5 * exp(-2) + 0.5 * exp(-0.5))) / 2
    assert score(system, model, call) == pytest.approx(expected, rel=1e-4)


def test_iterative_map_realigns_but_keeps_its_prior():
    prior = Mixtures(np.full((1, 2), 0.5, "f"), np.array([[[-1], [1]]], "f"), np.ones((1, 2, 1), "f"))
    means = np.array([-1.0, 1.0])
    for _ in range(gmm.ROUNDS):
        densities = np.exp(-((0.5 - means) ** 2) / 2)
        frames = 40 * densities / densities.sum()
        means = (0.5 * frames + gmm.RELEVANCE * np.array([-1, 1])) / (frames + gmm.RELEVANCE)
    assert gmm.ROUNDS > 1
    np.testing.assert_allclose(
        gmm.iterative_map(prior, np.full((40, 1), 0.5, "f")).means.ravel(), means, 1e-4
    )


def test_phones_run_across_blocks_and_only_a_long_silence_is_a_pause():
    phones = Phones(Acoustics.of(load_arrays(SHIPPED, "acoustics")))
    blocks = [3, 4], [5, 3, 4, 5, *[1] * 5, 6, 7, 8, *[1] * 20], [*[2] * 60, 9]
    assert [phones.symbols(np.array(states)) for states in blocks] == [["1"], ["1", "2"], [None, "3"]]


def test_word_bigrams_are_scored_as_they_settle():
    def said(*words):
        return Speech([None] * len(words), [replace(Alignment.nothing(), words=(Word(*w),)) for w in words])

    background = {key(START, "you"): 100, key("you", "know"): 100, key("know", END): 800}
    system = NgramSystem(Words, 2, background, Estimate(alpha=0.01))
    model = system.load(system.enroll([said(("you", 0, 20), ("know", 25, 50))]))
    call = said(("you", 0, 20), ("know", 20, 50), ("you", 90, 110))
    # The counts become 2, 2 and 9 of 13. The second "you" repeats an n-gram, and ends the first utterance.
    expected = [log(2 / 13 / 0.1), (2 * log(2 / 13 / 0.1) + log(9 / 13 / 0.8)) / 3]
    np.testing.assert_allclose(mean_scores(system, [model], call, [1, 3]).ravel(), expected)


@pytest.mark.parametrize(
    "make",
    [
        *(SYSTEMS[name] for name in ("frames", "gmm", "phonetic", "phonetic-ml")),
        lambda engine: frame_system(engine, context_seconds=0),
        lambda engine: frame_system(engine, compensated=False, tempered=False, dimensions=24),
    ],
    ids=["frames", "gmm", "phonetic", "phonetic-ml", "contexts", "24 dimensions"],
)
def test_each_system_tells_real_voices_apart(engine, voices, make):
    system = make(engine)
    models = [system.load(system.enroll([enrollment])) for enrollment, _ in voices]
    scores = np.array([[score(system, model, call) for model in models] for _, call in voices])
    assert scores.argmax(1).tolist() == [0, 1, 2]


def test_contexts_are_used_once_the_enrollment_is_long_enough(engine, voices):
    system, (long, short) = frame_system(engine, context_seconds=60), voices[0]
    models = [system.load(system.enroll([speech])) for speech in (short, long)]
    assert [len(model.contrast) for model in models] == [120, 730]
    together = mean_scores(system, models, short, [20]).ravel()
    assert together.tolist() == [mean_scores(system, [model], short, [20]).item() for model in models]


def test_a_live_call_accumulates_the_scores_of_the_benchmark(engine, speech):
    folder = speech / "dev" / SPEAKERS[0]
    models = engine.load(derive(engine, [Recording(read_audio(folder / "enroll.opus"))]).detail)
    samples = read_audio(folder / "call-2.opus")[:32000]
    accumulator = Accumulator(engine, Policy())
    steps = list(accumulator.feed(samples[:12345]))
    accumulator.set_targets({"named late": models})
    steps += accumulator.feed(samples[12345:])
    call = recognize(engine, Recording(samples))
    call = Speech(call.blocks[: len(steps)], call.alignments)
    expected = [
        score(system, model, call) for system, model in zip(engine.systems.values(), models, strict=True)
    ]
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(steps[-1].statistics.scores[0], expected, rtol=1e-4)


@pytest.mark.parametrize("name", ["lexical", "fusion"])
def test_words_need_the_full_profile(tmp_path, name):
    with pytest.raises(CallprintError, match="--profile full"):
        Engine("builtin", tmp_path, tmp_path, [name])


def test_the_2004_fusion_runs_on_a_live_call(speech, models_dir, tmp_path):
    engine = Engine("full", models_dir, tmp_path, ["lexical", "fusion", "fusion-ml"])
    own, other = (read_audio(speech / "dev" / speaker / "enroll.opus")[:120000] for speaker in SPEAKERS[:2])
    models = {at: engine.load(derive(engine, [Recording(s)]).detail) for at, s in enumerate((own, other))}
    scores = accumulate(engine, models, own[:80000])[-1].statistics.scores
    assert (scores[0] > scores[1]).all()
