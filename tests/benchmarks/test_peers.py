from pathlib import Path

import numpy as np
import pytest

from callprint.pipelines.evaluation.manifest import read_manifest

onnxruntime = pytest.importorskip("onnxruntime", reason="needs the bench extra")


@pytest.fixture(autouse=True)
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")


def test_the_peers_network_matches_the_reference(shared, models_dir, tmp_path):
    from campplus_onnx import export

    export(models_dir, tmp_path / "campplus.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "campplus.onnx")
    reference = np.load(shared / "campplus-reference.npz")
    for frames in (200, 220, 300, 400):
        fbank = reference["fbank"][:frames]
        [embedding] = session.run(None, {"x": (fbank - fbank.mean(0))[None]})
        assert embedding[0] == pytest.approx(reference[f"embedding_{frames}"].ravel(), abs=1e-3)


def test_sherpa_onnx_tells_real_speakers_apart(speech, models_dir):
    from peers import SherpaOnnx, score, some_speakers

    trials, _ = score(SherpaOnnx(models_dir), some_speakers(read_manifest(speech / "dev.csv"), 3), [5])
    assert len(trials.targets) == 3
    assert trials.genuine[np.arange(len(trials.calls)), trials.llr[0].argmax(axis=1)].mean() > 0.85
