from dataclasses import replace

import pytest
import sqlalchemy as sa
from support.records import MODELS, add, ended, noise, voiceprint

from callprint.agent.store import Store, schema, voices
from callprint.agent.store.errors import ConflictError, NotFoundError, UnavailableError, VoiceChangedError
from callprint.agent.store.keys import DamagedError, generate_key
from callprint.agent.store.voices import Enrollment
from callprint.models.errors import CallprintError


def test_speech_and_consent_read_back_exactly_and_in_order(store):
    add(store, "alice", noise(1, "hello there"), noise(2))
    add(store, "alice", noise(3), consent="by phone")
    heard = store.voices.read("alice").recordings
    assert [r.samples.tobytes() for r in heard] == [noise(n).samples.tobytes() for n in (1, 2, 3)]
    assert [r.transcript for r in heard] == ["hello there", None, None]
    records = [(r.recorded_by, r.consent) for r in store.voices.recordings("alice")]
    assert records == [("tester", "signed form")] * 2 + [("tester", "by phone")]
    assert store.voices.voiceprint("alice", MODELS) == voiceprint("alice")


def test_a_file_name_or_consent_that_is_not_utf8_is_stored_as_text(sqlite):
    add(sqlite, "alice", replace(noise(1), name="caf\udce9.wav"), consent="s\udced")
    [stored] = sqlite.voices.recordings("alice")
    assert (stored.name, stored.consent) == ("caf\ufffd.wav", "s\ufffd")


def test_nothing_of_the_voice_is_readable_on_disk(sqlite):
    add(sqlite, "alice", noise(1, "my own words"))
    on_disk = b"".join(path.read_bytes() for path in sqlite.home.glob("callprint.db*"))
    assert b"alice" in on_disk
    for secret in (b"fLaC", b"my own words", b"signed form", b"summary of", b"detail of"):
        assert secret not in on_disk


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"consent": None}, "no consent"),
        ({"consent": " \t"}, "no consent"),
        ({"numbers": ["12"]}, "not a phone number"),
        ({"name": "x" * 5000}, "name is longer"),
    ],
)
def test_a_refused_enrollment_creates_nobody(sqlite, terms, cause):
    with pytest.raises(CallprintError, match=cause):
        add(sqlite, "alice", **terms)
    assert sqlite.speakers.search().total == 0


@pytest.mark.parametrize("speaker", ["", " alice", "a/b", "..", "a\nb", "\x1b[2J", "x" * 129, "\ud800"])
def test_unusable_ids_are_refused(sqlite, speaker):
    with pytest.raises(CallprintError, match="cannot be an id"):
        add(sqlite, speaker)


def test_too_much_speech_leaves_even_a_replaced_voice_as_it_was(store, monkeypatch):
    add(store, "alice", noise(1), name="Alice")
    monkeypatch.setattr(voices, "MAX_VOICE_SECONDS", 0.3)
    with pytest.raises(ConflictError, match="more than"):
        add(store, "alice", noise(2), noise(3), replace=True, name="Mallory")
    assert [r.name for r in store.voices.read("alice").recordings] == ["take-1.wav"]
    assert store.speakers.get("alice").name == "Alice"


def test_replacing_is_audited_and_drops_the_old_speech(store):
    add(store, "alice", noise(1))
    add(store, "alice", noise(2), replace=True)
    assert [r.name for r in store.voices.read("alice").recordings] == ["take-2.wav"]
    assert [entry.action for entry in store.audit.search(speaker="alice").items] == [
        "voice_replaced",
        "enrolled",
    ]


def test_the_slower_of_two_enrollments_must_start_again(store):
    request = Enrollment("alice", [noise(1)], "tester", "signed form")
    version = store.voices.admit(request).version
    add(store, "alice", noise(2))
    with pytest.raises(VoiceChangedError):
        store.voices.save(request, version, 1.0, (MODELS, voiceprint("alice")))


def test_an_opt_out_overtakes_an_enrollment_under_way(store):
    request = Enrollment("alice", [noise(1)], "tester", "signed form")
    version = store.voices.admit(request).version
    store.privacy.opt_out("alice", actor="tester")
    with pytest.raises(ConflictError, match="opted out"):
        store.voices.save(request, version, 1.0, (MODELS, voiceprint("alice")))


def test_one_speakers_voice_cannot_be_put_under_another(store):
    add(store, "alice")
    add(store, "mallory")
    with store.database.change() as change:
        for table, column, owner in (
            (schema.speakers, "wrapped_key", schema.speakers.c.id),
            (schema.voiceprints, "summary", schema.voiceprints.c.speaker),
        ):
            stolen = change.sql.scalar(sa.select(table.c[column]).where(owner == "mallory"))
            change.sql.execute(table.update().where(owner == "alice").values({column: stolen}))
    with pytest.raises(DamagedError, match="alice"):
        store.voices.voiceprint("alice", MODELS)
    assert list(store.directory(MODELS).summaries) == ["mallory"]


def test_new_models_rebuild_the_watchlist_then_the_latest(store):
    for speaker in ("regular", "idle"):
        add(store, speaker)
    add(store, "watched", legal_basis="fraud")
    store.calls.record(ended("regular", "accept"))
    assert store.voices.stale(MODELS) == []
    assert store.voices.stale("models-2") == ["watched", "regular", "idle"]
    store.voices.cache("idle", store.voices.read("idle").version, "models-2", voiceprint("new"))
    assert "idle" not in store.voices.stale("models-2")
    assert store.voices.voiceprint("idle", MODELS) == voiceprint("idle")
    old = store.directory(MODELS)
    assert store.voices.prune(["models-2"]) == 3
    assert len(old.refresh()) == 3
    assert old.summaries == {}


def test_a_voiceprint_of_speech_that_has_since_changed_is_dropped(store):
    add(store, "alice")
    version = store.voices.read("alice").version
    store.privacy.erase("alice", actor="tester")
    add(store, "alice", noise(2))
    store.voices.cache("alice", version, "models-2", voiceprint("the erased voice"))
    assert store.voices.stale("models-2") == ["alice"]


def test_removing_recordings_drops_what_came_from_them(store):
    add(store, "alice", noise(1), noise(2))
    add(store, "bob")
    first, second = store.voices.recordings("alice")
    with pytest.raises(NotFoundError):
        store.voices.remove("bob", first.id, actor="tester")
    store.voices.remove("alice", first.id, actor="tester")
    assert store.voices.stale(MODELS) == ["alice"]
    store.voices.remove("alice", second.id, actor="tester")
    assert store.speakers.get("alice").status == "not_enrolled"


def test_a_missing_or_wrong_key_is_an_error_and_no_new_key_is_made(sqlite):
    add(sqlite, "alice")
    key = sqlite.keyring.path.read_text()
    sqlite.keyring.path.unlink()
    with pytest.raises(UnavailableError, match="is missing"):
        Store(sqlite.home)
    assert not sqlite.keyring.path.exists()
    for wrong, cause in ((generate_key(), "holds another key"), ("hunter2", "does not hold a key")):
        with pytest.raises(UnavailableError, match=cause):
            Store(sqlite.home, key=wrong)
    with Store(sqlite.home, key=key) as store:
        assert store.voices.read("alice").enrolled


def test_rotation_is_followed_by_a_running_process(store, url):
    add(store, "alice")
    old = store.keyring.path.read_text()
    with Store(store.home, url) as other:
        other.rotation.rotate(actor="tester")
        assert len(other.rotation.retire(actor="tester")) == 1
    add(store, "bob")
    assert store.directory(MODELS).summaries.keys() == {"alice", "bob"}
    assert old not in store.keyring.path.read_text()
    with pytest.raises(UnavailableError, match="another key"):
        Store(store.home, url, old)


def test_a_supplied_key_rotates_to_the_first_of_the_list(tmp_path):
    old, new = generate_key(), generate_key()
    with Store(tmp_path, key=old) as store:
        add(store, "alice")
        with pytest.raises(ConflictError, match="NEW,OLD"):
            store.rotation.rotate(actor="tester")
    with Store(tmp_path, key=f"{new}, {old}") as store:
        store.rotation.rotate(actor="tester")
    with Store(tmp_path, key=new) as store:
        assert store.voices.voiceprint("alice", MODELS) == voiceprint("alice")
    assert not (tmp_path / "key").exists()
