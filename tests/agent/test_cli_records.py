import json
import zipfile

import pytest
import soundfile
from click.testing import CliRunner
from support.records import add
from support.voices import ANOTHER, PEOPLE, PROFILE, TWICE_RECORDED, enrollment, second_recording

from callprint.agent.cli import main
from callprint.agent.speakers import importing
from callprint.agent.store import Store
from callprint.agent.store.tokens import digest
from callprint.pipelines.frontend.audio import RATE


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("CALLPRINT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    with Store(tmp_path / "home") as store:
        yield store


@pytest.fixture
def audio(tmp_path, monkeypatch):
    for name, value in PROFILE.items():
        monkeypatch.setenv(f"CALLPRINT_{name.upper()}", value)
    for name, samples, seconds in (
        ("bob", enrollment(TWICE_RECORDED).samples, 20),
        ("bob2", second_recording(TWICE_RECORDED), 20),
        ("eve", enrollment(ANOTHER).samples, 20),
        ("short", enrollment(PEOPLE["dave"]).samples, 1),
    ):
        soundfile.write(tmp_path / f"{name}.wav", samples[: seconds * RATE], RATE)


def run(line, *more, status=0):
    result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_enroll_show_and_remove_a_recording(store, audio, tmp_path):
    (tmp_path / "words.txt").write_text("\ufeffMister Quilter\r\n")
    first = "enroll bob bob.wav --consent yes --name Bob --number 415-555-0100 --transcript words.txt"
    assert "Enrolled bob: 1 recording added" in run(first).stdout
    assert "already enrolled" in run(first).stdout
    assert json.loads(run("enroll bob bob2.wav --consent again --json").stdout)["added"] == 1
    shown = json.loads(run("speakers show bob --json").stdout)
    assert (shown["name"], shown["numbers"]) == ("Bob", ["+14155550100"])
    assert [(r["consent"], r["transcript"]) for r in shown["recordings"]] == [
        ("yes", "Mister Quilter"),
        ("again", None),
    ]
    run("speakers remove-recording bob --yes", shown["recordings"][0]["id"])
    assert 0 < store.speakers.get("bob").speech_seconds < shown["speech_seconds"]
    assert "Rebuilt 0 voiceprints" in run("speakers rebuild --prune").stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("enroll bob bob.wav", "consent"),
        ("enroll bob --consent yes", "AUDIO"),
        ("enroll bob bob.wav missing.wav --consent yes", "missing.wav"),
        ("enroll bob short.wav --consent yes", "speech"),
        ("enroll bob bob.wav --consent yes --number 12", "phone number"),
        ("enroll bob bob.wav --consent yes --transcript bob.wav", "UTF-8"),
        ("enroll bob --manifest x.csv --consent yes", "--manifest"),
    ],
)
def test_a_failed_enrollment_is_one_line_and_stores_nothing(store, audio, line, cause):
    [error] = run(line, status=2).stderr.splitlines()
    assert cause in error
    assert store.speakers.search().total == 0


def test_an_import_lists_the_failed_rows_and_can_be_run_again(store, audio, tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "_SPEAKERS_PER_WORKER", 1)
    rows = """audio;speaker;role;name;number;consent;channel
        bob.wav;bob;enroll;Bob;+14155550100;form 1;
        missing.wav;bob;enroll;;;form 2;
        eve.wav;eve;enroll;;;;
        short.wav;sam;enroll;;;form 3;
        bob.wav;;enroll;;;form 4;
        bob.wav;tim;enroll;;;form 5;left
        bob2.wav;bob;test;;;;"""
    (tmp_path / "people.csv").write_text(rows)
    line = "enroll --manifest people.csv --json --workers 2"
    first = json.loads(run(line, status=2).stdout)
    assert first["speakers"] == ["bob"]
    assert sorted(failure.split(":")[0][-1] for failure in first["failures"]) == list("34567")
    second = json.loads(run(line, "--consent", "terms", "--workers", "1", status=2).stdout)
    assert (second["speakers"], second["unchanged"], len(second["failures"])) == (["eve"], 1, 4)
    assert [store.voices.recordings(each)[0].consent for each in ("bob", "eve")] == ["form 1", "terms"]
    assert store.speakers.get("bob").numbers == ["+14155550100"]


def test_neither_a_stranger_nor_an_erased_speaker_gets_enrolled(store, audio, tmp_path):
    (tmp_path / "mixed.csv").write_text("audio,speaker\neve.wav,bob\nbob.wav,bob\nbob2.wav,bob\n")
    assert "3 rows failed" in run("enroll --manifest mixed.csv --consent yes", status=2).stderr
    run("enroll bob bob.wav --consent yes")
    assert "--replace" in run("enroll bob eve.wav --consent yes", status=2).stderr
    assert [entry.action for entry in store.audit.search().items] == ["speech_refused", "enrolled"]
    run("speakers remove bob --yes")
    assert "bob has been erased" in run("enroll --manifest mixed.csv --consent yes", status=2).stderr


def test_expiring_asks_first(store):
    add(store, "alice", legal_basis="fraud", watchlist_days=-1)
    asked = run("speakers expire", status=2).stderr
    assert "0 speakers unused for 1095 days" in asked and "1 lapsed watchlist" in asked
    assert "watchlist 1" in run("speakers expire --yes").stdout


def test_an_import_replaces_no_voice_with_part_of_its_rows(store, audio, tmp_path):
    add(store, "bob")
    (tmp_path / "people.csv").write_text("audio,speaker\nbob.wav,bob\nmissing.wav,bob\n")
    assert "2 rows failed" in run("enroll --manifest people.csv --consent yes --replace", status=2).stderr
    assert [each.name for each in store.voices.recordings("bob")] == ["take-0.wav"]


def test_names_cannot_act_on_the_terminal(store):
    add(store, "alice", name="\x1b[2JAlice\u202e")
    for line in ("speakers list", "speakers show alice", "speakers list --json"):
        output = CliRunner().invoke(main, line.split(), color=True).stdout
        assert "Alice" in output
        assert output.replace("\n", "").isprintable()


def test_the_standing_of_a_speaker(store):
    add(store, "alice", numbers=["+14155550100"])
    for line, status in (
        ("lock alice", "locked"),
        ("unlock alice", "enrolled"),
        ("watch alice --basis fraud", "watchlisted"),
        ("unwatch alice -y", "enrolled"),
        ("opt-out alice -y", "opted_out"),
        ("opt-in alice", "not_enrolled"),
    ):
        run(f"speakers {line}")
        assert [each["id"] for each in json.loads(run("speakers list --json --status", status).stdout)] == [
            "alice"
        ]
    assert "Alice, no number" in run("speakers edit alice --name Alice --number", "").stdout
    assert "never enrolled" in run("speakers opt-out ali -y").stdout
    assert "speakers 0" in run("speakers expire").stdout


def test_export_then_erase_with_an_audit_trail(store):
    add(store, "alice")
    run("speakers export alice alice.zip")
    assert "record.json" in zipfile.ZipFile("alice.zip").namelist()
    assert "--yes" in run("speakers remove alice", status=2).stderr
    run("speakers remove alice --yes")
    assert "no speaker" in run("speakers show alice", status=2).stderr
    entries = json.loads(run("audit --speaker alice --since 2020-01-01 --json").stdout)
    assert [entry["action"] for entry in entries] == ["erased", "exported", "enrolled"]
    assert "latest 1 of 3" in run("audit --limit 1").stderr


def test_tokens(store):
    secret = run("tokens create crm --role Operator").stdout.strip()
    assert store.tokens.find(digest(secret)).role == "operator"
    assert "crm" in run("tokens list").stdout
    run("tokens revoke crm")
    assert run("tokens list --json").stdout == "[]\n"


def test_a_backup_needs_the_key_it_was_made_with(store, monkeypatch):
    add(store, "alice")
    assert "does not hold the encryption key" in run("backup old.db").stdout
    run("keys rotate")
    assert run("keys list").stdout.count("in use") == 2
    run("keys retire --yes")
    run("backup new.db")
    monkeypatch.setenv("CALLPRINT_KEY", store.keyring.path.read_text())
    assert "holds another key" in run("restore old.db --home second", status=2).stderr
    assert "Restored 1 speaker." in run("restore new.db --home second").stdout
