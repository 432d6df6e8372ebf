import os

import pytest
from support.service import Voices
from support.voices import MODELS, PROFILE, REAL, SHARED


@pytest.fixture(scope="session")
def shared():
    if not SHARED:
        pytest.skip("needs the real speech in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def speech(shared):
    return shared / "speech"


@pytest.fixture(scope="session")
def models_dir():
    if not MODELS:
        pytest.skip("needs CALLPRINT_TEST_MODELS, a folder filled by `callprint models download`")
    return MODELS


@pytest.fixture(scope="session")
def real_voices(speech, models_dir):
    """Skips a test that would otherwise get the demo's clips from `support.voices`."""


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    return Voices(tmp_path_factory.mktemp("enrolled"))


def isolate(monkeypatch, home):
    for name in list(os.environ):
        if name.startswith(("CALLPRINT_", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))


@pytest.fixture(scope="session", autouse=True)
def clean_session_environment(tmp_path_factory):
    """Keeps fixtures that outlive one test away from the developer's own settings and speakers."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate(monkeypatch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory):
    isolate(monkeypatch, tmp_path_factory.mktemp("home"))


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test is skipped")


def pytest_report_header():
    return f"voices: {'real speech' if REAL else 'synthetic clips'}, with the {PROFILE['profile']} profile"


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which --no-skips does not allow.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
