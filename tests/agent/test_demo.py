import socket
from dataclasses import replace

import pytest
from click.testing import CliRunner

from callprint.agent.cli import main
from callprint.models import pretrained


@pytest.mark.slow
def test_offline_the_demo_goes_on_and_leaves_the_users_state_alone(tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        unreachable = [replace(model, url=f"http://{nowhere}/") for model in pretrained.MODELS]
        monkeypatch.setattr(pretrained, "MODELS", unreachable)
        environment = {
            "no_proxy": "127.0.0.1",
            "CALLPRINT_HOME": str(tmp_path / "home"),
            "CALLPRINT_DATABASE_URL": f"sqlite:///{tmp_path}/mine.db",
            "CALLPRINT_REDIS_URL": f"redis://{nowhere}",
            "CALLPRINT_SIP_LISTEN": nowhere,
        }
        result = CliRunner().invoke(main, ["demo"], env=environment)
    assert result.exit_code == 0, result.output
    offline, profile, *_ = result.stdout.splitlines()
    assert offline.startswith("Could not download") and offline.endswith("going on with builtin.")
    assert profile.startswith("Profile: builtin") and "synthetic" in profile
    genuine, impostors = result.stdout.split("Alice calls")[1].split("Bob calls")
    assert "LLR +" in genuine and "reject, this is not alice" not in genuine
    assert "LLR" in impostors and "accept, this is alice" not in impostors
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
