import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr

from callprint.models import campplus
from callprint.models.checkpoint import read_checkpoint
from callprint.models.embedding import Head, moments, unit
from callprint.models.errors import CallprintError
from callprint.models.pretrained import CAMPPLUS
from callprint.models.runtime import Network
from callprint.pipelines.systems.embedding import campplus_embedder


@pytest.fixture(scope="module")
def reference(shared):
    return np.load(shared / "campplus-reference.npz")


def test_filterbanks_match_the_reference(speech, reference):
    sound = soundfile.read(speech / "dev/ls-116/enroll.opus", dtype="float32")[0]
    filterbanks = campplus.filterbanks(soxr.resample(sound, 8000, 16000))[:400]
    assert np.abs(filterbanks - reference["fbank"]).max() < 0.02


@pytest.mark.parametrize("frames", [200, 220, 300, 400])
def test_embeddings_match_pytorch(models_dir, reference, frames):
    weights = read_checkpoint(CAMPPLUS.path(models_dir), CAMPPLUS.sha256)
    filterbanks = reference["fbank"][:frames]
    network = Network(campplus.campplus_trunk, weights, (frames, 80), exact=True)
    head = Head(weights, "xvector.dense.linear", "xvector.dense.nonlinear.batchnorm")
    embedding = head(moments(*network(filterbanks - filterbanks.mean(0))))
    assert unit(embedding) @ unit(reference[f"embedding_{frames}"].ravel()) > 0.9999


def test_the_live_embedder_matches_too(models_dir, reference):
    embedder, filterbanks = campplus_embedder(models_dir), reference["fbank"][:200]
    embedding = embedder.head(embedder.pool(filterbanks - filterbanks.mean(0), 200))
    assert unit(embedding) @ unit(reference["embedding_200"].ravel()) > 0.999


def test_a_checkpoint_with_another_hash_is_not_opened(tmp_path):
    CAMPPLUS.path(tmp_path).write_bytes(b"not the makers' file")
    with pytest.raises(CallprintError, match="fails its checksum"):
        campplus_embedder(tmp_path)


def test_the_runtime_loads_neither_telemetry_nor_pytorch(tmp_path):
    script = """
import sys
from callprint.models.shipped import SHIPPED
from callprint.pipelines.frontend.blocks import load_gate
load_gate(SHIPPED)
print([name for name, module in sys.modules.items() if module and name.startswith(("openvino_tel", "torch"))])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env={"HOME": tmp_path}
    )
    assert done.stdout == "[]\n", done.stderr
    assert not list(tmp_path.iterdir())
