import numpy as np
import pytest
from support.core import engine_of, voiceprint
from support.voices import ANYONE

from callprint.models.cohort import voice_of
from callprint.models.embedding import unit
from callprint.pipelines.decision.policy import Policy
from callprint.pipelines.speakers.accumulator import Accumulator
from callprint.pipelines.speakers.gallery import Gallery
from callprint.pipelines.speakers.shortlist import Shortlist


@pytest.fixture(scope="module")
def engine():
    return engine_of("builtin")


@pytest.fixture(scope="module")
def voices(engine):
    size = (3000, len(engine.space.background.emphasis))
    return unit(np.random.default_rng(0).standard_normal(size, np.float32))


def gallery_with(engine, voices, loaded, watchlist=()):
    def load(speaker):
        loaded.append(speaker)
        return voiceprint(engine, ANYONE).detail

    summaries = {str(row): voice_of(voice, 0).tobytes() for row, voice in enumerate(voices)}
    return Gallery(engine, summaries, load, watchlist)


def test_the_nearest_is_listed_all_the_way_from_one_voice_to_another(engine, voices):
    shortlist = Shortlist(
        gallery_with(engine, voices, [], ["5", "6", "7", "8"]), Accumulator(engine, Policy()), 100
    )
    for first, second in ((100, 2000), (2000, 8), (8, 1500)):
        for share in np.linspace(0, 1, 30, dtype=np.float32):
            voice = unit((1 - share) * voices[first] + share * voices[second])
            shortlist.choose("42", voice_of(voice, 0))
            assert {"42", str((voices @ voice).argmax())} <= set(shortlist.ids)
            assert len({"5", "6", "7", "8"} & set(shortlist.ids)) == 3


def test_a_steady_voice_loads_no_more_models_even_when_others_enroll(engine, voices):
    loaded, rng = [], np.random.default_rng(1)
    shortlist = Shortlist(gallery_with(engine, voices[:2000], loaded), Accumulator(engine, Policy()), 100)
    for count in (2001, 2002):
        for noise in unit(rng.standard_normal((20, voices.shape[1]), np.float32)):
            shortlist.choose(None, voice_of(unit(voices[9] + noise / 10), 0))
        shortlist.set_gallery(gallery_with(engine, voices[:count], loaded))
    assert len(loaded) == 3


def test_an_erased_speaker_leaves_the_list(engine, voices):
    shortlist = Shortlist(gallery_with(engine, voices, []), Accumulator(engine, Policy()), 100)
    shortlist.choose(None, voice_of(voices[2999], 0))
    assert "2999" in shortlist.ids
    shortlist.set_gallery(gallery_with(engine, voices[:2999], []))
    shortlist.choose(None, None)
    assert "2999" not in shortlist.ids
