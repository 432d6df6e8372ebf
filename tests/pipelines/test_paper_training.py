import csv
import shutil

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from support.core import accumulate

from callprint.agent.cli import main
from callprint.models.acoustics import Acoustics
from callprint.models.calibration import read_calibrations
from callprint.models.errors import CallprintError
from callprint.models.lexicon import Lexicon, words_of
from callprint.models.shipped import SHIPPED, load_arrays
from callprint.pipelines.engine import Engine
from callprint.pipelines.enrollment import derive
from callprint.pipelines.evaluation.manifest import Row, read_manifest
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.frontend.blocks import load_gate
from callprint.pipelines.speakers.voiceprint import Recording
from callprint.pipelines.systems.fused import load_perceptron
from callprint.pipelines.training.corpus import Corpus
from callprint.pipelines.training.fusion import train_fusions
from callprint.pipelines.training.languages import prepared, read_pronunciations
from callprint.pipelines.training.monophones import transcribed_utterances
from callprint.pipelines.training.papers import train_paper_systems

needs_sox = pytest.mark.skipif(not shutil.which("sox"), reason="needs SoX, for its AMR codec")


@pytest.fixture(scope="module")
def rows(speech):
    speakers = {}
    for row in read_manifest(speech / "train.csv"):
        if row.speaker.startswith("ls-") and row.text:
            speakers.setdefault(row.speaker, []).append(row)
    return [row for own in list(speakers.values())[:8] for row in own[:4]]


def train(*arguments):
    return CliRunner().invoke(main, ["train", *map(str, arguments)])


def margins(weights, speech, scoring):
    """How much better each system scores a recording against its own voiceprint than against another's."""
    engine = Engine("builtin", weights, weights, scoring, weights)
    own, other = (read_audio(speech / "dev" / speaker / "enroll.opus") for speaker in ("ls-116", "ls-1462"))
    models = {at: engine.load(derive(engine, [Recording(s)]).detail) for at, s in enumerate((own, other))}
    scores = accumulate(engine, models, own[:80000])[-1].statistics.scores
    return scores[0] - scores[1]


@needs_sox
@pytest.mark.slow
def test_every_system_is_rebuilt_from_a_manifest(rows, speech, tmp_path):
    for path in SHIPPED.glob("*.npz"):
        if path.stem in ("gate", "acoustics", "lexicon", "speaker", "speaker-backend"):
            shutil.copyfile(path, tmp_path / path.name)
    corpus, gate = Corpus(rows), load_gate(SHIPPED)
    utterances = transcribed_utterances(corpus, Lexicon(load_arrays(SHIPPED, "lexicon")), gate)
    train_paper_systems(corpus, utterances, Acoustics.of(load_arrays(SHIPPED, "acoustics")), gate, tmp_path)
    missing = {path.stem for path in SHIPPED.glob("*.npz") if not (tmp_path / path.name).exists()}
    assert missing <= {"campplus-backend", "fusion-map", "fusion-ml"}
    assert (margins(tmp_path, speech, ["gmm"]) > 0).all()
    assert np.isfinite(margins(tmp_path, speech, ["phonetic"])).all()


def test_the_fusions_are_fitted_to_labelled_calls(speech, models_dir, tmp_path):
    weights = shutil.copytree(
        SHIPPED, tmp_path / "weights", ignore=shutil.ignore_patterns("fusion-*", "*.json")
    )
    with pytest.raises(CallprintError, match="train --calibrate"):
        Engine("full", models_dir, tmp_path, ["fusion"])
    trials = []
    for speaker in ("ls-116", "ls-1462", "ls-1673"):
        samples = read_audio(speech / "dev" / speaker / "enroll.opus")
        for role, seconds in (("enroll", 8), ("test", 4)):  # the call repeats the enrollment's words
            soundfile.write(path := tmp_path / f"{speaker}-{role}.wav", samples[: 8000 * seconds], 8000)
            trials.append(Row(0, path.name, path, speaker, role))
    train_fusions(weights, models_dir, trials)
    for name in ("fusion-map", "fusion-ml"):
        fused = load_perceptron(weights, name)
        assert fused(fused.centres + fused.spreads) > 0 > fused(fused.centres - fused.spreads)


@needs_sox
@pytest.mark.slow
def test_a_stream_is_added_from_a_manifest_and_a_lexicon(rows, speech, tmp_path):
    manifest, lexicon, out = tmp_path / "speech.csv", tmp_path / "letters.txt", tmp_path / "weights"
    with manifest.open("w", newline="") as file:
        csv.writer(file).writerows(
            [("audio", "speaker", "text"), *((r.path, r.speaker, r.text) for r in rows)]
        )
    words = {word for row in rows for word in words_of(row.text)}
    lexicon.write_text("".join(f"{word} {' '.join(word)}\n" for word in words))
    result = train(manifest, "--stream", "letters", "--lexicon", lexicon, "--out", out)
    assert result.exit_code == 0, result.output
    assert "phones, units-24, units-48, letters" in result.output
    assert Engine("builtin", out, out, ["phonetic"], out).systems["phonetic"].width == 4
    assert np.isfinite(margins(out, speech, ["phonetic"])).all()
    selections = [set(calibration.systems) for calibration in read_calibrations(out)]
    assert {"embedding", "frames"} in selections
    assert not any("phonetic" in systems for systems in selections)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--stream", "es"], "go together"),
        (["--lexicon", __file__], "go together"),
        (["--stream", "es", "--lexicon", __file__, "--effort", "0.5"], "takes no"),
    ],
)
def test_options_that_a_stream_would_ignore_are_refused(tmp_path, options, cause):
    result = train("speech.csv", "--out", tmp_path / "weights", *options)
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "año a J o\nsí s i\n",
        "\ufeff;;; a comment\r\n\r\nAÑO  a J o # a note\r\nSÍ\ts i\r\nsí z i",
        'an\u0303o,"a J o"\nsi\u0301;s i\n',
        "año\t0.99\t0.1\ta J o\nsí\t1.0\ts i\n",
    ],
)
def test_a_lexicon_reads_the_same_however_it_is_saved(tmp_path, text):
    (path := tmp_path / "lexicon").write_bytes(text.encode())
    assert read_pronunciations(path) == {"año": ["a", "J", "o"], "sí": ["s", "i"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [("año a J o".encode("cp1252"), "UTF-8"), (b"a\nb\n", "phones"), (b"no,n o,adverb", "line 1")],
)
def test_an_unreadable_lexicon_names_the_cause(tmp_path, content, cause):
    (path := tmp_path / "lexicon").write_bytes(content)
    with pytest.raises(CallprintError, match=cause):
        read_pronunciations(path)


def test_words_in_any_script_reach_the_aligner_whole(tmp_path):
    rows = [Row(at, "a.wav", tmp_path, speaker=str(at), text="हिंदी, 7।") for at in range(4)]
    kept, lexicon = prepared(rows, {"हिंदी": ["h", "i"], "7": ["s"], "unused": ["x"]})
    assert [lexicon.units(word) for word in words_of(kept[0].text)] == [[1, 2], [3]]
    with pytest.raises(CallprintError, match="it lacks '7'"):
        prepared(rows, {"हिंदी": ["h", "i"]})
