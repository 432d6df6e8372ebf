import csv
import json
import shutil

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from support.core import RATE, engine_of, gallery_of, run
from support.voices import dev_rows, men

from callprint.agent.cli import main
from callprint.models.calibration import FILE
from callprint.pipelines.engine import Engine
from callprint.pipelines.evaluation.manifest import read_manifest
from callprint.pipelines.frontend.audio import read_audio


def callprint(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def write_manifest(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["audio", "speaker", "role", "gender", "text"])
        writer.writerows(rows)
    return path


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def calls(speech, tmp_path_factory):
    """Eleven speakers, each with an enrollment and three calls of 7 s."""
    folder, rows = tmp_path_factory.mktemp("calls"), []
    for speaker in men(11):
        enrolling, *tests = (row for row in dev_rows() if row.speaker == speaker)
        rows.append([enrolling.path, speaker, "enroll", "M", enrolling.text])
        for at, row in enumerate(tests[:3]):
            soundfile.write(folder / f"{speaker}-{at}.wav", read_audio(row.path)[: 7 * RATE], RATE)
            rows.append([f"{speaker}-{at}.wav", speaker, "test", "M", ""])
    return folder, rows


def test_evaluated_figures_are_those_of_live_calls(calls, models_dir, tmp_path):
    folder, rows = calls
    soundfile.write(folder / "silence.wav", np.zeros(4 * RATE), RATE)
    manifest = write_manifest(folder / "four.csv", [*rows[:16], ["silence.wav", "", "test", "", ""]])
    outputs = [part for name in ("scores", "decisions", "report") for part in (f"--{name}", tmp_path / name)]
    result = callprint(
        "evaluate",
        manifest,
        "--models",
        models_dir,
        "--profile",
        "fast",
        "--seconds",
        "3,30",
        "--json",
        *outputs,
    )
    summary = json.loads(result.stdout)
    assert (summary["genuine_trials"], summary["impostor_trials"], summary["impostor_accepts"]) == (12, 36, 0)
    assert summary["cuts"][-1]["eer"] < 0.15
    assert "<svg" in (tmp_path / "report").read_text()

    scores = {(r["audio"], r["target"], r["seconds"]): float(r["llr"]) for r in table(tmp_path / "scores")}
    decided = {
        (r["audio"], r["target"]): (r["decision"], float(r["seconds"])) for r in table(tmp_path / "decisions")
    }
    speakers, engine = men(4), engine_of("fast", models_dir)
    assert len(scores) == 13 * 4 * 2
    assert (scores["silence.wav", speakers[0], "3"], decided["silence.wav", speakers[0]]) == (
        0,
        ("undecided", 4),
    )
    audio = f"{speakers[1]}-1.wav"
    samples, stranger = read_audio(folder / audio), [s for s in speakers if s != speakers[1]]
    for target, enrolled in ((speakers[1], speakers), (speakers[2], stranger)):
        updates = run(gallery_of(engine, enrolled), samples, target)
        assert scores[audio, target, "30"] == pytest.approx(updates[-1].llr, abs=0.05)
        cut = run(gallery_of(engine, enrolled), samples[: 3 * RATE], target)[-1]
        assert scores[audio, target, "3"] == pytest.approx(cut.llr, abs=0.05)
        first = next((update for update in updates if update.decision != "undecided"), updates[-1])
        assert decided[audio, target] == (first.decision, first.audio_seconds)


def test_traffic_rows_teach_and_are_not_judged(calls, models_dir, tmp_path):
    folder, rows = calls
    traffic = [
        [row.path, row.speaker, "Traffic", "", ""]
        for row in dev_rows()
        if (row.speaker, row.role) == (men(1)[0], "test")
    ][4:7]
    traffic.append([traffic[0][0], "not enrolled", "traffic", "", ""])

    def genuine_llrs(rows):
        manifest = write_manifest(folder / "traffic.csv", rows)
        callprint(
            "evaluate", manifest, "--models", models_dir, "--seconds", "30", "--scores", tmp_path / "scores"
        )
        scores = [row for row in table(tmp_path / "scores") if row["audio"].startswith(row["target"])]
        return np.array([float(row["llr"]) for row in scores])

    gain = genuine_llrs(rows[:8] + traffic) - genuine_llrs(rows[:8])
    assert gain[:3].mean() > 0.5 and gain[3:] == pytest.approx([0] * 3, abs=0.05)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([["x.wav", "", "traffic", "", ""]], [], "needs the speaker that it claims"),
        ([["gone.wav", "a", "enroll", "", ""]], [], "gone.wav is not a file"),
        ([["x.wav", "a", "", "", ""]], [], "needs a role"),
        ([["x.wav", "a", "enroll", "", ""]], [], "no row whose role is test"),
        (
            [["x.wav", "a", "enroll", "", ""], ["x.wav", "a", "test", "", ""]],
            [],
            "cannot enroll a: too little speech",
        ),
        ([["x.wav", "a", "test", "", ""]], ["--system", "magic"], "no system is called magic"),
        ([["x.wav", "a", "test", "", ""]], ["--seconds", "0,nan"], "positive numbers"),
        ([["x.wav", "a", "test", "", ""]], ["--profile", "fast"], "callprint models download"),
    ],
)
def test_evaluate_names_what_is_wrong(tmp_path, rows, options, cause):
    soundfile.write(tmp_path / "x.wav", np.zeros(RATE), RATE)
    result = callprint("evaluate", write_manifest(tmp_path / "m.csv", rows), *options)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_calibrate_fits_a_site_until_the_models_change(calls, tmp_path, caplog):
    folder, rows = calls
    few = callprint("calibrate", write_manifest(folder / "few.csv", rows[:8]), "--home", tmp_path)
    assert (few.exit_code, "needs 30 labelled calls" in few.stderr, (tmp_path / FILE).exists()) == (
        2,
        True,
        False,
    )

    result = callprint("calibrate", write_manifest(folder / "all.csv", rows), "--home", tmp_path)
    assert "Before" in result.stdout and "After" in result.stdout
    shipped, fitted = engine_of("builtin").calibration, Engine("builtin", tmp_path, tmp_path).calibration
    assert fitted.weights != shipped.weights
    assert min(fitted.accept_at) >= 6.9  # 330 impostor trials cannot show that a lower line is safe

    (tmp_path / FILE).write_text((tmp_path / FILE).read_text().replace(fitted.fingerprint, "older"))
    assert Engine("builtin", tmp_path, tmp_path).calibration == shipped
    assert "calibrate again" in caplog.text


@pytest.mark.slow
def test_train_builds_weights_that_verify_calls(speech, calls, tmp_path):
    pytest.importorskip("torch", reason="needs the train extra")
    if not shutil.which("sox"):
        pytest.skip("needs SoX")
    folder, rows = calls
    by_speaker = {}
    for row in read_manifest(speech / "train.csv"):
        by_speaker.setdefault(row.speaker, []).append([row.path, row.speaker, "", row.gender, row.text])
    chosen = [name for name in by_speaker if name.startswith("ls-")][:8]
    manifest = write_manifest(
        tmp_path / "train.csv", [row for name in chosen for row in by_speaker[name][:5]]
    )
    trials, out = write_manifest(folder / "all.csv", rows), tmp_path / "home" / "weights"

    assert "in both manifests" in callprint("train", trials, "--out", out, "--calibrate", trials).stderr
    result = callprint("train", manifest, "--out", out, "--effort", "0.001", "--calibrate", trials)
    assert result.exit_code == 0, result.stderr
    assert "builtin, calibration calls, 11 enrolled" in result.stdout
    assert [path.name for path in out.parent.iterdir()] == ["weights"]
    engine = Engine("builtin", tmp_path, out.parent)
    assert engine.fingerprint != engine_of("builtin").fingerprint
    assert engine.acoustics.mixtures.means.shape == (120, 16, 44)
    speaker = men(2)[1]
    assert (
        run(gallery_of(engine, [speaker]), read_audio(folder / f"{speaker}-0.wav"), speaker)[-1].llr
        is not None
    )
