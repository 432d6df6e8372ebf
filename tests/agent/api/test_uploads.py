"""Uploaded speech stays in memory, where a web framework would spool it to a temporary file."""

import io
import tempfile

import numpy as np
import pytest
import soundfile

from callprint.pipelines.frontend.audio import RATE, read_audio


@pytest.fixture
def large_wav(clip):
    """Several times the megabyte at which Starlette turns to the disk."""
    file = io.BytesIO()
    soundfile.write(file, np.repeat(read_audio(clip("bob-enroll")), 6), 6 * RATE, "PCM_32", format="WAV")
    assert file.tell() > 4 << 20
    return file.getvalue()


def test_no_route_puts_an_upload_in_a_temporary_file(admin, large_wav, tmp_path, monkeypatch):
    paths = [
        path.format(id="uploaded")
        for path, operations in admin.get("/openapi.json").json()["paths"].items()
        if "multipart/form-data" in operations.get("post", {}).get("requestBody", {}).get("content", {})
    ]
    assert {"/v1/verify", "/v1/speakers/uploaded/enrollments"} <= set(paths)
    admin.post("/v1/verify", files={"audio": b"starts the worker, which may use temporary files"})
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no such folder"))
    for path in paths:
        answer = admin.post(path, files={"audio": large_wav}, data={"consent": "by phone"})
        assert answer.is_success, (path, answer.text)
    admin.delete("/v1/speakers/uploaded")
