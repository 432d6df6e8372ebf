"""Thresholds from a site's own voices, on embeddings that are made up here."""

import numpy as np
import pytest
from support.core import engine_of

from callprint.models.cohort import voice_of
from callprint.models.embedding import unit
from callprint.models.tails import extrapolate
from callprint.pipelines.speakers.gallery import Gallery
from callprint.pipelines.speakers.voiceprint import Summary


def voices(count, dimensions=150, gender=1, seed=0):
    """In fewer dimensions, more of them sound alike."""
    embeddings = np.zeros((count, 192), np.float32)
    embeddings[:, 1 : 1 + dimensions] = unit(np.random.default_rng(seed).normal(size=(count, dimensions)))
    embeddings[:, 0] = 0.2 * gender
    return [voice_of(each, 0) for each in unit(embeddings)]


def site(enrolled, trials=None):
    """With `trials`, each voice's calls have had those scores."""
    tails = [np.append(len(enrolled), each) for each in trials or ()]
    summaries = [Summary(voice, voice, tail).to_bytes() for voice, tail in zip(enrolled, tails, strict=False)]
    summaries += [voice.tobytes() for voice in enrolled[len(summaries) :]]
    return Gallery(
        engine_of("builtin"), {str(at): each for at, each in enumerate(summaries)}, None
    ).thresholds


def shift(thresholds, voice):
    return float(thresholds.shifts(voice[None])[0])


def test_they_fall_where_voices_differ_and_rise_where_they_sound_alike():
    varied, alike = voices(30), voices(30, dimensions=20)
    assert shift(site(varied), varied[0]) < -0.5 and shift(site(alike), alike[0]) > 0.5


def test_two_voices_move_nothing_and_nobody_is_no_fault():
    assert shift(site(voices(2)), voices(1)[0]) == shift(site([]), voices(1)[0]) == 0


def test_they_depend_on_the_voices_alone():
    enrolled = voices(300)
    assert site(enrolled).kinds == site(enrolled[::-1]).kinds
    assert sum(kind.voices for kind in site(enrolled).kinds) == 128


def test_a_majority_does_not_lower_a_minoritys():
    majority, minority = voices(100), voices(12, dimensions=20, gender=-1)
    together = site(majority + minority)
    assert shift(together, majority[0]) < 0 < shift(together, minority[0])


def test_calls_can_raise_them_but_never_lower_them():
    enrolled, rng = voices(30, dimensions=70), np.random.default_rng(0)
    (before,) = site(enrolled).kinds
    (quiet,) = site(enrolled, [np.full(120, -30.0)] * 30).kinds
    (loud,) = site(enrolled, list(rng.normal(1, 2.5, (30, 120)))).kinds
    assert quiet.threshold == before.threshold < loud.threshold - 1
    assert (before.callers, before.trials, loud.callers, loud.trials) == (0, 30 * 29, 30, 30 * 120)


def test_one_person_under_twenty_ids_counts_once():
    enrolled = voices(20)
    copies = [voice_of(unit(enrolled[0] + 0.6 * other)[:-1], 0) for other in voices(19, seed=1)]
    (plain,), (crowded,) = site(enrolled).kinds, site(enrolled + copies).kinds
    assert crowded.voices == 20 and crowded.threshold == pytest.approx(plain.threshold, abs=0.4)


def test_the_margin_narrows_with_voices_and_not_with_trials():
    rng = np.random.default_rng(0)

    def found(voices, trials):
        return extrapolate(list(rng.normal(-3, 2.5, (voices, trials))), tail=0.74)

    assert found(5, 4)[1] == pytest.approx(found(5, 4000)[1], rel=0.15)
    assert found(40, 39)[1] < found(5, 4000)[1] / 2.5
    assert found(40, 4000)[0] == pytest.approx(-3 + 3.09 * 2.5, abs=0.1)


def test_one_voice_weighs_no_more_for_ringing_500_times():
    usual = list(np.random.default_rng(0).normal(-3, 2.5, (20, 19)))
    once, often = (extrapolate([*usual, np.full(count, -20.0)], 0.74) for count in (19, 500 * 19))
    assert often == pytest.approx(once, abs=0.05)


@pytest.mark.parametrize("count", [4, 8, 30])
def test_the_rate_holds_on_average_over_sites(count):
    rng, strangers = np.random.default_rng(0), np.random.default_rng(1).normal(-1, 2.5, 200_000)
    rates = []
    for _ in range(200):
        pairs = np.triu(rng.normal(-1, 2.5, (count, count)), 1)
        trials = [np.delete(row, at) for at, row in enumerate(pairs + pairs.T)]
        rates.append(np.mean(strangers >= sum(extrapolate(trials, 0.74))))
    assert 0.0002 < np.mean(rates) < 0.0012
