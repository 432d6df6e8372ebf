import hashlib
import io
import json
import socket
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from click.testing import CliRunner

from callprint.agent.cli import main
from callprint.models import download as downloading
from callprint.models import pretrained
from callprint.models.download import DownloadError, download
from callprint.models.pretrained import CAMPPLUS, VOSK

WEIGHTS = bytes(range(256)) * 1000


def archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        file.writestr(f"{VOSK.name}/am/final.mdl", WEIGHTS)
    return buffer.getvalue()


FILES = {"/weights": WEIGHTS, "/words.zip": archive(), "/tampered": WEIGHTS[::-1], "/cut": WEIGHTS}


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = FILES.get(self.path, b"")
        self.send_response(302 if self.path == "/moved" else 200 if body else 404)
        self.send_header("Location", "/weights")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000] if self.path == "/cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def served(model, site, path):
    content = FILES["/words.zip"] if model is VOSK else WEIGHTS
    url = f"http://127.0.0.1:{site.server_port}{path}"
    return replace(model, url=url, sha256=hashlib.sha256(content).hexdigest())


def test_models_are_fetched_once_and_unpacked(site, tmp_path):
    folder, models = (
        tmp_path / "new" / "models",
        [served(CAMPPLUS, site, "/moved"), served(VOSK, site, "/words.zip")],
    )
    download(folder, models)
    download(folder, models)
    assert {path.name for path in folder.iterdir()} == {CAMPPLUS.name, VOSK.name}
    assert CAMPPLUS.path(folder).read_bytes() == (VOSK.path(folder) / "am/final.mdl").read_bytes() == WEIGHTS
    assert site.requests == ["/moved", "/weights", "/words.zip"]


@pytest.mark.parametrize(("path", "cause"), [("/tampered", "checksum"), ("/cut", "closed"), ("/gone", "404")])
def test_a_failed_download_leaves_nothing_and_spares_the_other_model(site, tmp_path, path, cause):
    with pytest.raises(DownloadError, match=f"CAM.. from 127.0.0.1 .*{cause}"):
        download(tmp_path, [served(CAMPPLUS, site, path), served(VOSK, site, "/words.zip")])
    assert [path.name for path in tmp_path.iterdir()] == [VOSK.name]


def test_an_oversized_download_is_stopped(site, tmp_path, monkeypatch):
    monkeypatch.setattr(downloading, "MAX_BYTES", 1000)
    with pytest.raises(DownloadError, match="larger than the limit"):
        download(tmp_path, [served(CAMPPLUS, site, "/weights")])
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_written(site, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DownloadError, match="Cannot write"):
        download(tmp_path / "file", [served(CAMPPLUS, site, "/weights")])


@pytest.mark.parametrize("listening", [False, True], ids=["refused", "silent"])
def test_offline_the_command_fails_in_one_line(tmp_path, monkeypatch, listening):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloading, "TIMEOUT", httpx.Timeout(0.1))
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listening:
            dead.listen()
        url = f"http://127.0.0.1:{dead.getsockname()[1]}/"
        monkeypatch.setattr(pretrained, "MODELS", [replace(model, url=url) for model in pretrained.MODELS])
        result = CliRunner().invoke(main, ["models", "download", "--models", str(tmp_path)])
    assert result.exit_code == 2
    [line] = result.output.splitlines()
    assert line.startswith("Error: Could not download 3D-Speaker CAM++") and "Vosk" in line


def test_the_commands_show_the_profile_that_a_download_brings(site, tmp_path, monkeypatch):
    def run(*arguments):
        result = CliRunner().invoke(main, ["models", *arguments, "--home", str(tmp_path)])
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.setattr(
        pretrained, "MODELS", [served(CAMPPLUS, site, "/weights"), served(VOSK, site, "/words.zip")]
    )
    assert run("list").count("missing") == 2 and "Default profile: builtin" in run("list")
    assert "Default profile: fast\n" in run("download")
    listed = json.loads(run("list", "--json"))
    assert [model["installed"] for model in listed["models"]] == [True, True]
    assert listed["folder"] == str(tmp_path / "models")


def test_the_pinned_checksum_is_that_of_the_real_checkpoint(models_dir):
    assert hashlib.sha256(CAMPPLUS.path(models_dir).read_bytes()).hexdigest() == CAMPPLUS.sha256
