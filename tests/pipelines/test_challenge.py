"""Real speakers whom the digit network has not heard, through the harsh random line."""

import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from support.core import engine_of

from callprint.models.digits import FILE, DigitNetwork, save_digit_network
from callprint.models.shipped import SHIPPED, weights_digest
from callprint.pipelines.decision.state import Challenge
from callprint.pipelines.evaluation.manifest import read_manifest
from callprint.pipelines.frontend.blocks import BLOCK, FrontEnd
from callprint.pipelines.frontend.lines import narrowband
from callprint.pipelines.speakers.challenge import ChallengeRecognizer
from callprint.pipelines.training.sounds import noise


@pytest.fixture(scope="module")
def bench():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
        return import_module("challenges")


@pytest.fixture(scope="module")
def engine():
    return engine_of("builtin")


@pytest.fixture(scope="module")
def callers(bench, engine, speech):
    rows = read_manifest(speech / "train.csv")
    return [bench.caller(engine, rows, speaker) for speaker in bench.held_out(rows, "an4-")[::4]]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def sayings(bench, engine):
    """How many are found, on a clean line."""

    def count(digits, *parts):
        blocks = FrontEnd(engine.gate).whole(np.concatenate([bench.quiet(0.5), *parts]))
        return len(bench.sayings(engine, blocks, digits))

    return count


@pytest.mark.skipif(not shutil.which("sox"), reason="needs SoX")
def test_the_right_digits_are_found_through_harsh_lines_and_others_are_not(bench, engine, callers, rng):
    right, wrong = [], []
    for caller in callers:
        for answer in bench.KINDS.values():
            speech, digits = answer(caller, rng)
            blocks = FrontEnd(engine.gate).whole(bench.over_a_line(bench.quiet(0), speech, rng, noise))
            right.append(bool(bench.sayings(engine, blocks, digits)))
            wrong += bench.sayings(engine, blocks, bench.random_digits(rng))
    assert np.mean(right) >= 0.9
    assert wrong == []


def test_one_digit_may_be_wrong_and_three_may_not(bench, callers, sayings, rng):
    answers = [caller.with_pauses(rng) for caller in callers]
    one, three = (
        [sayings(bench.changed(digits, count, rng), speech) for speech, digits in answers] for count in (1, 3)
    )
    assert np.mean(one) >= 0.75
    assert not any(three)


def test_one_digit_may_be_lost_or_doubled(bench, callers, sayings, rng):
    lost, doubled = [], []
    for caller in callers:
        samples, digits, spans = max(caller.strings, key=lambda string: len(string.digits))
        cut, at = [samples[start:end] for start, end in (spans * 2)[:6]], rng.integers(6)
        lost.append(sayings((digits * 2)[:6], *cut[:at], *cut[at + 1 :]))
        doubled.append(sayings((digits * 2)[:6], *cut[: at + 1], *cut[at:]))
    assert min(np.mean(lost), np.mean(doubled)) >= 0.75


def test_oh_is_zero(bench, callers, sayings, speech):
    """With two of them, so that they cannot be the one slip."""
    texts = {}
    for row in filter(bench.is_digit_string, read_manifest(speech / "train.csv")):
        texts.setdefault(row.speaker, []).append(row.text)
    found = [
        sayings(
            (string.digits[max(0, at - 2) :][:3]) * 2, string.samples[start:end], string.samples[start:end]
        )
        for caller in callers
        for string, text in zip(caller.strings, texts[caller.name], strict=True)
        for at, word in enumerate(text.split())
        if word == "OH" and at >= 2
        for start, end in [(string.spans[at - 2][0], string.spans[at][1])]
    ]
    assert len(found) >= 3
    assert all(found)


def test_each_repeat_is_a_saying_up_to_three(bench, callers, sayings, rng):
    speech, digits = callers[0].fluently(rng)
    assert [sayings(digits, *[speech, bench.quiet(0.5)] * times) for times in (1, 2, 4)] == [1, 2, 3]


def test_a_recording_that_runs_through_many_digits_does_not_pass(bench, callers, sayings, rng):
    for caller in callers[:3]:
        speech, digits = caller.with_pauses(rng)  # not fluently, as the callers' numbers share prefixes
        others = [other.fluently(rng)[0] for other in callers[-4:]]
        assert (sayings(digits, others[0], speech), sayings(digits, *others, speech)) == (1, 0)


def test_other_speech_is_no_answer(bench, callers, sayings, rng):
    assert not any(
        sayings(bench.random_digits(rng), caller.enrollment[: 10 * 8000]) for caller in callers[:6]
    )


def test_a_saying_waits_for_its_last_digit_and_leaves_out_the_pauses(bench, engine, callers):
    for caller in callers[:4]:
        samples, digits, spans = max(caller.strings, key=lambda string: len(string.digits))
        cut = [samples[start:end] for start, end in (spans * 2)[:6]]
        parts = [part for digit in cut for part in (bench.quiet(1), digit)]
        recognizer = ChallengeRecognizer(engine, Challenge(1, (digits * 2)[:6], 2 * BLOCK, 25))
        blocks = FrontEnd(engine.gate).feed(np.concatenate([bench.quiet(1), *parts, bench.quiet(1.5)]))
        voices = [voice for at, b in enumerate(blocks, 1) for voice in recognizer.feed(b, at * BLOCK, False)]
        assert (len(voices), recognizer.progress) == (1, "pending")
        assert len(voices[0].digits) == 6
        assert voices[0].seconds == pytest.approx(sum(map(len, cut)) / 8000, abs=0.9)


def test_an_answer_spliced_from_a_remembered_call_is_a_replay_and_a_fresh_one_is_not(
    bench, engine, callers, rng
):
    callers = [each for each in callers if len(each.strings) > 1][:6]
    site, replays = bench.Site(engine, callers), {}
    for kind in ("Spliced from the remembered call", "Random order, with pauses"):
        answers = [(each, *bench.trials(callers)[kind](each, rng)) for each in callers]
        replays[kind[0]] = sum(
            site.challenge(each.name, bench.quiet(0.5), narrowband(speech), digits).replay
            for each, speech, digits in answers
        )
    assert replays["S"] >= 5 and replays["R"] == 0


def test_a_challenge_fails_when_its_time_is_up(engine):
    block = FrontEnd(engine.gate).finish()
    recognizer, progress = ChallengeRecognizer(engine, Challenge(1, "123456", 0, 1.5)), []
    for count in (1, 2, 3):
        assert recognizer.feed(block, count * BLOCK, False) == []
        progress.append(recognizer.progress)
    assert progress == ["pending", "pending", "failed"]


def test_a_sites_weights_need_no_digit_network_and_keep_their_digest_with_one(tmp_path, rng):
    mels, digest = rng.normal(size=(150, 40)).astype(np.float32), weights_digest(tmp_path)
    shipped = DigitNetwork(SHIPPED).scores(mels)
    assert np.array_equal(DigitNetwork(tmp_path).scores(mels), shipped)
    record = np.load(SHIPPED / FILE)
    arrays = {name: record[name] for name in record.dtype.names}
    save_digit_network(tmp_path, arrays | {"out.bn.bias": arrays["out.bn.bias"] + 1})
    assert DigitNetwork(tmp_path).scores(mels) == pytest.approx(shipped + 1, abs=1e-4)
    assert weights_digest(tmp_path) == digest
