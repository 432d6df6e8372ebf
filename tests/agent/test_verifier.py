import json

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from support.service import check_event, llrs
from support.voices import PROFILE

from callprint.agent import Verifier
from callprint.agent.calls import stream as module
from callprint.agent.cli import main
from callprint.models.errors import CallprintError


@pytest.fixture
def verifier(voices, tmp_path):
    with Verifier(home=voices.home(tmp_path), **PROFILE) as verifier:
        yield verifier


@pytest.fixture
def verify(verifier, voices, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("alice", "bob"):
        soundfile.write(f"{name}.wav", voices.call(name), 8000)
    soundfile.write("both.wav", np.stack([voices.call("bob"), voices.call("alice")], axis=1), 8000)
    monkeypatch.setenv("CALLPRINT_ALLOW_REPLAYS", str(PROFILE.get("allow_replays", False)))
    options = [f"--{name}={value}" for name, value in PROFILE.items() if name != "allow_replays"]
    options += ["--home", str(verifier.settings.home)]
    return lambda line: CliRunner().invoke(main, ["verify", *options, *line.split()], catch_exceptions=False)


def test_bytes_in_odd_pieces_give_the_same_events_as_an_array(verifier, voices):
    samples = voices.call("alice")
    data = samples.astype("<i2").tobytes()
    whole = list(verifier.stream("alice").events([samples]))
    pieces = list(verifier.stream("alice").events(data[at : at + 333] for at in range(0, len(data), 333)))
    assert llrs(pieces) == pytest.approx(llrs(whole), abs=0.05)
    assert [whole[0]["type"], whole[-1]["type"], whole[-1]["decision"]] == [
        "call.started",
        "call.ended",
        "accept",
    ]


@pytest.mark.parametrize("length", [0, 200, 40_000])
def test_no_speech_is_undecided_with_a_reason(verifier, length):
    event = verifier.verify(np.zeros(length, np.int16), "alice")
    check_event(json.loads(json.dumps(event, allow_nan=False)))
    assert (event["decision"], bool(event["reason"])) == ("undecided", True)


@pytest.mark.parametrize("audio", [np.zeros(800), np.zeros((800, 2), np.int16), [0, 0]])
def test_samples_of_another_kind_are_refused(verifier, audio):
    with pytest.raises(CallprintError, match="int16"):
        verifier.verify(audio)


def test_a_stream_follows_its_claim_and_the_store(verifier, voices):
    stream = verifier.stream()
    assert stream.feed(voices.call("alice"))[-1]["decision"] == "no_claim"
    assert stream.set_claim("alice")["decision"] == "accept"
    verifier.store.privacy.erase("alice", actor="test")
    assert stream.finish()["decision"] == "not_enrolled"


def test_a_stream_withdraws_its_accept_in_silence(verifier, voices, monkeypatch):
    monkeypatch.setattr(module, "REFRESH_SECONDS", 0)
    stream = verifier.stream("alice")
    assert stream.feed(voices.call("alice"))[-1]["decision"] == "accept"
    verifier.store.speakers.lock("alice", True, actor="test")
    assert [event["decision"] for event in stream.feed(np.zeros(160, np.int16))] == ["undecided"]


def test_a_verified_file_is_audited_and_its_speaker_is_in_use(verifier, voices):
    before = verifier.store.speakers.get("alice").last_used_at
    verifier.verify(voices.call("alice"), "alice")
    entry = verifier.store.audit.search(action="file_verified").items[0]
    assert (entry.actor, entry.speaker, entry.detail["decision"]) == ("python", "alice", "accept")
    assert verifier.store.speakers.get("alice").last_used_at > before


def test_voiceprints_of_other_models_are_rebuilt(verifier, verify, voices):
    verifier.store.voices.prune(keep=["other models"])
    assert verifier.verify(voices.call("alice"), "alice")["decision"] == "accept"
    verifier.store.voices.prune(keep=["other models"])
    assert verify("alice.wav --claim alice").exit_code == 0


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("alice.wav --claim alice", 0, "alice.wav: accept, this is alice (LLR +"),
        ("bob.wav alice.wav --claim alice", 1, "alice.wav: accept"),
        ("alice.wav --claim \x1b[2J", 1, r"\x1b[2J is not enrolled"),
        ("bob.wav", 0, "sounds like bob"),
        (
            "missing.wav alice.wav --claim alice",
            2,
            "Error: missing.wav: No such file or directory\nalice.wav: accept",
        ),
        ("both.wav --claim alice", 2, "--channel"),
        ("both.wav --claim alice --channel 2", 0, "accept"),
        ("alice.wav --profile fast --models nowhere", 2, "callprint models download"),
    ],
)
def test_the_command_says_its_verdict_and_exits_by_it(verify, line, status, said):
    result = verify(line)
    assert said in result.output
    assert result.exit_code == status


def test_json_is_each_calls_events_one_a_line(verify):
    events = [json.loads(line) for line in verify("alice.wav bob.wav --json").stdout.splitlines()]
    for event in events:
        check_event(event)
    ends = [(event["type"], event["external_id"]) for event in events if event["type"] != "call.updated"]
    assert ends == [
        (f"call.{kind}", f"{name}.wav") for name in ("alice", "bob") for kind in ("started", "ended")
    ]
    assert len({event["call_id"] for event in events}) == 2
