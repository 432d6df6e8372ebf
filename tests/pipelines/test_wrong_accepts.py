"""Callers whom the site's usual threshold would let in."""

import shutil

import numpy as np
import pytest
from support.core import RATE, engine_of, run, voiceprint
from support.voices import dev_rows, men

from callprint.pipelines.enrollment import derive
from callprint.pipelines.evaluation.manifest import read_manifest
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.speakers.gallery import Gallery
from callprint.pipelines.speakers.voiceprint import Recording
from callprint.pipelines.training.channel import band_pass


def site(engine, others, watchlist=()):
    prints = {speaker: voiceprint(engine, speaker) for speaker in men(15)} | others
    return Gallery(
        engine,
        {name: made.summary for name, made in prints.items()},
        lambda name: prints[name].detail,
        watchlist,
    )


@pytest.mark.skipif(not shutil.which("sox"), reason="needs sox")
@pytest.mark.parametrize(("profile", "alike"), [("builtin", 0), ("fast", 0), ("fast", 4)])
@pytest.mark.slow
def test_strangers_who_are_like_an_account_and_unlike_the_site_are_not_accepted(
    speech, models_dir, profile, alike
):
    engine, paths = engine_of(profile, models_dir), {}
    for row in read_manifest(speech / "train.csv"):
        if row.speaker.startswith("an4-") and row.gender == "F":
            paths.setdefault(row.speaker, []).append(row.path)
    voices = [
        band_pass(np.concatenate([read_audio(path) for path in theirs]), (300, 3400))
        for theirs in paths.values()
    ]
    usual = engine.calibration.accept_threshold(np.array(15), 12)
    over_usual = 0
    minority = {f"alike-{at}": derive(engine, [Recording(voices[13 + at])]) for at in range(alike)}
    for account in range(3):
        gallery = site(engine, {"account": derive(engine, [Recording(voices[account])]), **minority})
        for stranger in voices[3:13]:
            updates = run(gallery, stranger[: 15 * RATE], "account")
            assert not any(update.decision == "accept" or update.match for update in updates)
            over_usual += max(update.llr or 0 for update in updates) > usual
        assert (
            run(gallery, voices[account][: 15 * RATE], "account", allow_replays=True)[-1].decision == "accept"
        )
    assert over_usual


@pytest.mark.slow
def test_a_voice_that_is_also_listed_from_another_call_is_not_accepted(speech, models_dir):
    engine, reasons = engine_of("fast", models_dir), []
    for speaker in men(15):
        calls = [read_audio(row.path) for row in dev_rows() if (row.speaker, row.role) == (speaker, "test")]
        gallery = site(engine, {"listed": derive(engine, [Recording(calls[0])])}, ["listed"])
        updates = run(gallery, calls[-1][: 15 * RATE], speaker)
        assert not any(update.decision == "accept" or update.match for update in updates)
        reasons += [update.reason for update in updates]
    assert "the voice may be on the watchlist" in reasons


@pytest.mark.skipif(not shutil.which("sox"), reason="needs sox")
@pytest.mark.slow
def test_whoever_enrolled_with_no_filter_is_accepted_through_a_sharp_one_and_nobody_else(speech, models_dir):
    engine, paths = engine_of("fast", models_dir), {}
    for row in read_manifest(speech / "train.csv"):
        if row.speaker.startswith("so-") and row.gender == "F":
            paths.setdefault(row.speaker, []).append(row.path)
    halves = [
        np.array_split(np.concatenate([*map(read_audio, theirs)]), 2) for theirs in [*paths.values()][:8]
    ]
    calls, accepted = [band_pass(second[: 20 * RATE], (300, 3400)) for _, second in halves], []
    for at, (first, _) in enumerate(halves):
        gallery = site(engine, {"account": derive(engine, [Recording(first)])})
        accepted.append(
            [run(gallery, calls[at - back], "account")[-1].decision == "accept" for back in (0, 1)]
        )
    genuine, impostors = np.sum(accepted, 0)
    assert genuine >= 7 and impostors == 0
