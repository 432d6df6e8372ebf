"""Callprint as it is today or was at a commit, run as its own process on one site's files."""

import contextlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = ("agent", "models", "pipelines", "telephony")
MAIN = "from callprint.agent.cli import main; main()"
LOCAL = ("--workers", "1", "--sip-listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0")


def check_out(commit, folder):
    """Fills `folder` so that it holds the `callprint` package of that commit."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    git = ["git", "-C", ROOT]
    if subprocess.run([*git, "cat-file", "-e", f"{commit}^{{commit}}"], capture_output=True).returncode:
        pytest.skip(f"needs a clone whose history has commit {commit}")
    archive = subprocess.check_output([*git, "archive", "--prefix=callprint/", commit, *PACKAGES])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extraction_filter = lambda member, _: member
        files.extractall(folder)
    return folder


@dataclass(frozen=True)
class Site:
    home: Path
    database_url: str | None = None
    code: Path | None = None  # from `check_out`; None is today's

    @property
    def settings(self):
        return {"home": self.home, "database_url": self.database_url, "profile": "builtin"}

    def python(self, program, *arguments):
        with self._start(program, *arguments) as process:
            output = process.stdout.read()
        assert process.returncode == 0, output
        return output

    def command(self, *arguments):
        return self.python(MAIN, *arguments)

    @contextlib.contextmanager
    def serving(self):
        """Yields an HTTP client with no token, and the SIP URI."""
        with self._start(MAIN, "serve", *LOCAL) as process:
            try:
                said = {}
                while (line := process.stdout.readline()) != "Ready\n":
                    assert line, "`callprint serve` did not start"
                    label, _, said[label] = line.strip().partition(": ")
                with httpx.Client(base_url=said["HTTP"], timeout=120, trust_env=False) as http:
                    yield http, f"sip:{said['SIP']}"
            finally:
                process.terminate()
                process.wait()

    def _start(self, program, *arguments):
        variables = {f"CALLPRINT_{name.upper()}": str(value or "") for name, value in self.settings.items()}
        if self.code:
            variables["PYTHONPATH"] = str(self.code)
        command = [sys.executable, "-P", "-c", program, *map(str, arguments)]
        return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True)
