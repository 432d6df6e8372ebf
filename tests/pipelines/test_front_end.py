from types import SimpleNamespace

import numpy as np
import pytest
from support.core import RATE, engine_of, scaled
from support.voices import ANYONE, call_from, enrollment

from callprint.models.spectra import band_limit
from callprint.pipelines.frontend import words
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.frontend.blocks import FrontEnd
from callprint.pipelines.frontend.recognizers import Alignment, Word

TIME = np.arange(10 * RATE) / RATE


def tone(*hz):
    return sum(np.sin(2 * np.pi * np.asarray(each) * TIME) for each in hz)


def melody():
    notes = 220 * 2 ** (np.array([0, 4, 7, 12, 9, 7, 5, 2])[(TIME / 0.4).astype(int) % 8] / 12)
    return sum(tone(notes * k, notes * k * 0.75) / k for k in range(1, 6)) * np.exp(-(TIME % 0.4) * 5)


def speech_share(samples):
    return np.mean([block.speech for block in FrontEnd(engine_of("builtin").gate).whole(samples)])


def test_the_band_ends_at_3400_hz():
    passed, stopped = (band_limit(scaled(tone(hz))).std() * 32768 / 3000 for hz in (3100, 3700))
    assert passed == pytest.approx(1, abs=0.01)
    assert stopped < 0.01


@pytest.mark.parametrize(
    "sound",
    [
        np.random.default_rng(0).standard_normal(len(TIME)),
        np.cumsum(np.random.default_rng(0).standard_normal(len(TIME))) % 40 - 20,
        tone(1000),
        tone(440, 480) * (TIME % 6 < 2),
        tone(np.array([697, 770, 852])[(TIME * 5).astype(int) % 3], 1336) * (TIME % 0.2 < 0.1),
        melody(),
    ],
    ids=["hiss", "rumble", "tone", "ringing", "dtmf", "music"],
)
def test_other_sounds_are_not_speech(sound):
    assert speech_share(scaled(sound)) == 0


def test_speech_is_found_loud_or_quiet():
    call = call_from(ANYONE).astype(float)
    assert speech_share(scaled(call)) > 0.65
    assert speech_share(scaled(call, 150)) > 0.6


def test_ambient_recordings_are_hardly_ever_speech(speech):
    assert (
        np.mean([speech_share(read_audio(path)) for path in sorted(speech.glob("noise/*.opus"))[::8]]) < 0.01
    )


def test_a_filled_gap_is_not_speech():
    samples = call_from(ANYONE)[: 8 * RATE].copy()
    samples[np.arange(len(samples)) // 160 % 10 == 0] = 0
    blocks = FrontEnd(engine_of("builtin").gate).whole(samples)
    spoken = np.concatenate([block.samples.reshape(-1, 80)[block.speech] for block in blocks])
    assert len(spoken) > 300
    assert spoken.any(1).all()


@pytest.mark.parametrize(("profile", "most_lag"), [("builtin", 12), ("full", 312)])
def test_recognizers_settle_every_frame_once_without_waiting(engine_for, profile, most_lag):
    engine, recording = engine_for(profile), enrollment(ANYONE)
    blocks, recognizer, settled = (
        FrontEnd(engine.gate).whole(recording.samples[: 15 * RATE]),
        engine.recognizer(),
        [],
    )
    for count, block in enumerate(blocks, 1):
        settled.append(recognizer.feed(block, count == len(blocks)))
        assert 50 * count - sum(len(part.states) for part in settled) <= most_lag
    heard = Alignment.joined(settled)
    frames = np.concatenate([block.parameters for block in blocks]) @ engine.acoustics.imelda
    assert heard.frames.shape == (50 * len(blocks), 44)
    assert heard.frames == pytest.approx(frames, abs=1e-3)
    assert len(set(heard.states[heard.spoken] // 3)) > 25
    if profile == "full":
        assert [word.start for word in heard.words] == sorted({word.start for word in heard.words})
        assert np.mean([word.text.upper() in recording.transcript.split() for word in heard.words]) > 0.5
        word = max(heard.words, key=lambda word: word.end - word.start)
        assert set(heard.states[word.start + 8 : word.end] // 3) <= set(engine.lexicon.units(word.text))


def test_a_word_that_vosk_revises_is_given_once(monkeypatch):
    readings = iter(
        [
            [Word("a", 5, 15), Word("bow", 15, 30)],
            [Word("about", 5, 45), Word("time", 44, 70), Word("to", 70, 80)],
        ]
    )
    decoder = SimpleNamespace(feed=lambda *_: (next(readings), False))
    monkeypatch.setattr(words, "Decoder", lambda _: decoder)
    engine = engine_of("builtin")
    recognizer = words.WordRecognizer(engine.acoustics, engine.lexicon, None)
    blocks = FrontEnd(engine.gate).feed(scaled(melody())[:RATE])
    assert [word.text for block in blocks for word in recognizer.feed(block).words] == ["a", "time"]
