import shutil
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from callprint.agent.cli import main
from callprint.models.calibration import read_calibrations, write_calibrations
from callprint.models.errors import CallprintError
from callprint.models.pretrained import CAMPPLUS, VOSK
from callprint.models.shipped import SHIPPED, lineage, load_arrays, save_arrays, weights_digest, write_lineage
from callprint.pipelines.engine import Engine
from callprint.pipelines.profiles import default_profile


def calibrate(home, *profiles):
    shipped = read_calibrations(SHIPPED)
    own = [next(entry for entry in shipped if entry.profile == profile) for profile in profiles]
    write_calibrations(home, [replace(entry, reject_at=-7.5) for entry in own])


@pytest.mark.parametrize(
    ("models", "calibrated", "profile"),
    [
        ([], [], "builtin"),
        ([VOSK], [], "builtin"),
        ([CAMPPLUS], [], "fast"),
        ([CAMPPLUS, VOSK], [], "fast"),
        ([CAMPPLUS, VOSK], ["builtin"], "builtin"),
        ([CAMPPLUS, VOSK], ["builtin", "fast"], "fast"),
        ([CAMPPLUS, VOSK], ["full"], "full"),
        ([CAMPPLUS], ["full"], "fast"),
    ],
)
def test_the_default_is_fast_unless_the_site_has_calibrated_another(tmp_path, models, calibrated, profile):
    for model in models:
        model.path(tmp_path).touch()
    calibrate(tmp_path, *calibrated)
    assert default_profile(tmp_path, tmp_path) == profile
    assert default_profile(tmp_path, tmp_path, ["lexical"]) == "full"
    listed = CliRunner().invoke(main, ["models", "list", "--home", tmp_path, "--models", tmp_path])
    assert f"Default profile: {profile}" in listed.output


def test_a_download_keeps_the_profile_and_its_calibration(models_dir, tmp_path, caplog):
    calibrate(tmp_path, "fast")
    for model in (CAMPPLUS, VOSK):
        model.path(tmp_path).symlink_to(model.path(models_dir))
        engine = Engine(None, tmp_path, tmp_path)
        assert (engine.profile, engine.calibration.reject_at) == ("fast", -7.5)
    assert not caplog.text
    assert Engine("builtin", tmp_path, tmp_path).calibration.reject_at != -7.5
    assert "calibrated fast, but not builtin" in caplog.text


def alter(weights, name):
    save_arrays(weights, name, load_arrays(weights, name) | {f"more{len(lineage(weights))}": np.zeros(1)})


def retrain_builtin(weights):
    earlier = lineage(weights)
    alter(weights, "speaker")
    write_lineage(weights, earlier)


def test_the_shipped_weights_keep_the_released_digest_for_fast_and_full():
    assert weights_digest(SHIPPED, "fast") == weights_digest(SHIPPED, "full") == "e7aba036297edbce"
    for entry in read_calibrations(SHIPPED):
        assert entry.fingerprint == weights_digest(SHIPPED, entry.profile)


def test_only_retraining_builtin_keeps_the_digest_of_fast(tmp_path):
    weights = shutil.copytree(SHIPPED, tmp_path / "weights")
    fast, seen = weights_digest(weights, "fast"), {weights_digest(weights, "builtin")}
    for _ in range(2):
        retrain_builtin(weights)
        seen.add(weights_digest(weights, "builtin"))
        assert weights_digest(weights, "fast") == fast
    assert len(seen) == 3
    alter(weights, "gate")
    assert weights_digest(weights, "fast") == weights_digest(weights, "builtin") not in {fast, *seen}
    (weights / "lineage.json").write_text("[")
    with pytest.raises(CallprintError, match="damaged"):
        weights_digest(weights, "fast")


def test_a_site_stays_on_builtin_when_that_is_retrained(tmp_path, caplog):
    CAMPPLUS.path(tmp_path).touch()
    calibrate(tmp_path, "builtin")
    retrain_builtin(shutil.copytree(SHIPPED, tmp_path / "weights"))
    engine = Engine(None, tmp_path, tmp_path)
    assert engine.profile == "builtin" and engine.calibration.reject_at != -7.5
    assert "calibrate again" in caplog.text
