import importlib
from pathlib import Path

import numpy as np
import pytest

from callprint.pipelines.evaluation.manifest import Row


@pytest.fixture
def papers(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "benchmarks")
    return importlib.import_module("papers")


def key_of(papers, callers):
    calls = [Row(0, "", Path(), speaker, "test", "F", "matched") for speaker in callers]
    return papers.Key(calls, dict.fromkeys(callers, "F"))


def test_the_1996_measure_gives_each_target_its_own_threshold_and_weight(papers):
    scores = np.array([[1, 10], [1, 10], [1, 10], [-1, 10], [0, 11]], float)
    assert key_of(papers, "aaaab").false_rejection(scores) == pytest.approx((25 + 0) / 2)


def test_cross_validation_learns_nothing_from_the_speakers_it_scores(papers):
    key = key_of(papers, "abcdefghij" * 2)
    inputs = np.random.default_rng(0).normal(size=(1, 20, 10, 2)) + key.genuine[..., None]
    changed = inputs.copy()
    changed[:, 10], changed[:, 1:, 0] = 50, -50  # all that involves a, but for the first call
    before, after = key.cross_validated(inputs), key.cross_validated(changed)
    np.testing.assert_allclose(after[:, 0], before[:, 0])
    assert not np.allclose(after[:, 1, 1:], before[:, 1, 1:])
