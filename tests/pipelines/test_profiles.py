from dataclasses import replace

import pytest
from click.testing import CliRunner

from callprint.agent.cli import main
from callprint.models.calibration import read_calibrations, write_calibrations
from callprint.models.pretrained import CAMPPLUS, VOSK
from callprint.models.shipped import SHIPPED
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
