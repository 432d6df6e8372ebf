import shutil

import numpy as np
import pytest

from callprint.models.spectra import RATE
from callprint.pipelines.training import channel, strangers


def hiss(length, rng):
    return rng.standard_normal(length, np.float32)


@pytest.fixture
def edges(monkeypatch):
    """Those of each sharp filter that a line has applied."""
    if not shutil.which("sox"):
        pytest.skip("needs SoX")
    applied = []
    monkeypatch.setattr(channel, "band_passed", lambda sound, *how: applied.append(how) or sound)
    return applied


def test_sharp_edges_cut_the_band_and_delay_nothing():
    time = np.arange(RATE) / RATE
    low, middle, high = (np.sin(2 * np.pi * hz * time) for hz in (200, 1000, 3500))
    filtered = channel.band_passed(low + middle + high, 300, 3400, 200)
    assert len(filtered) == RATE
    assert np.abs(filtered - middle)[200:-200].max() < 0.001


def test_some_lines_have_sharp_edges(edges):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        channel.transmit(hiss(800, rng), rng, hiss)
    assert 10 <= len(set(edges)) <= 30


def test_the_strangers_one_line_has_none(edges):
    sound = hiss(800, np.random.default_rng(0))
    channel.transmit(sound, np.random.default_rng(strangers._QUIET_LINE), hiss, strangers._HANDSET)
    assert not edges
