import shutil

import pytest
from support.records import MODELS, add, ended, noise, voiceprint

from callprint.agent.store import Store
from callprint.agent.store.backup import Restored, back_up, restore
from callprint.agent.store.calls import CallFilter
from callprint.agent.store.errors import ConflictError, UnavailableError
from callprint.agent.store.tokens import digest
from callprint.models.errors import CallprintError


@pytest.fixture
def file(tmp_path):
    return tmp_path / "backup.db"


def test_a_backup_of_either_database_restores_into_either(store, sqlite, file, tmp_path):
    add(sqlite, "alice", *map(noise, range(25)), name="Alice", numbers=["+14155550100"])
    sqlite.calls.record(ended("alice", "accept"))
    token = sqlite.tokens.create("crm", "operator", actor="tester")
    back_up(sqlite, file, actor="tester")
    shutil.copytree(sqlite.home, store.home, ignore=shutil.ignore_patterns("*.db*"), dirs_exist_ok=True)
    assert restore(store, file, actor="tester") == Restored(restored=1)
    back_up(store, tmp_path / "second.db", actor="tester")
    with Store(tmp_path / "third", key=sqlite.keyring.path.read_text()) as third:
        restore(third, tmp_path / "second.db", actor="tester")
        assert third.speakers.get("alice") == sqlite.speakers.get("alice")
        assert third.voices.recordings("alice") == sqlite.voices.recordings("alice")
        assert (third.voices.read("alice").recordings[24].samples == noise(24).samples).all()
        assert third.calls.search(CallFilter()) == sqlite.calls.search(CallFilter())
        assert third.tokens.find(digest(token)).name == "crm"
        third.privacy.erase("alice", actor="tester")
        assert third.calls.search(CallFilter()).total == 0


def test_the_backup_is_one_private_file_and_useless_without_the_key(sqlite, file, tmp_path):
    add(sqlite, "alice")
    key_id = back_up(sqlite, file, actor="tester").key_id
    assert sorted(path.name for path in tmp_path.iterdir()) == ["backup.db", "sqlite"]
    assert file.stat().st_mode & 0o777 == 0o600
    with pytest.raises(ConflictError, match="exists already"):
        back_up(sqlite, file, actor="tester")
    with Store(tmp_path / "new") as new:
        with pytest.raises(UnavailableError, match=key_id):
            restore(new, file, actor="tester")
        assert new.speakers.search().total == 0
        shutil.copy(sqlite.keyring.path, new.home)
        restore(new, file, actor="tester")
        assert new.voices.voiceprint("alice", MODELS) == voiceprint("alice")


def test_restoring_over_a_live_store_undoes_nothing_done_since(store, file):
    for speaker in ("erased", "declined", "replaced", "returned", "kept"):
        add(store, speaker, noise(1), numbers=["+14155550100"] if speaker == "erased" else [])
    for call in (ended("erased", "accept"), ended(caller="+14155550100"), ended("kept", "accept")):
        store.calls.record(call)
    token = store.tokens.create("crm", "admin", actor="tester")
    back_up(store, file, actor="tester")
    for speaker in ("erased", "returned"):
        store.privacy.erase(speaker, actor="tester")
    store.privacy.opt_out("declined", actor="tester")
    add(store, "replaced", noise(2), replace=True)
    add(store, "returned", noise(2))
    add(store, "newcomer", noise(2))
    store.tokens.revoke("crm", actor="tester")
    store.rotation.rotate(actor="tester")
    assert restore(store, file, actor="tester") == Restored(0, 2, 2, 1)
    held = {s.id: [r.name[5] for r in store.voices.recordings(s.id)] for s in store.speakers.search().items}
    assert held == {"declined": [], "kept": ["1"], "newcomer": ["2"], "replaced": ["2"], "returned": ["2"]}
    assert [call["claim"] for call in store.calls.search(CallFilter()).items] == ["kept"]
    assert store.tokens.find(digest(token)) is None


def test_a_newer_backup_brings_its_erasures_and_opt_outs_to_a_running_store(sqlite, file, tmp_path):
    for speaker in ("erased", "declined", "grown"):
        add(sqlite, speaker)
    back_up(sqlite, file, actor="tester")
    sqlite.privacy.erase("erased", actor="tester")
    sqlite.privacy.opt_out("declined", actor="tester")
    add(sqlite, "grown", noise(2))
    back_up(sqlite, tmp_path / "newer.db", actor="tester")
    with Store(tmp_path / "new", key=sqlite.keyring.path.read_text()) as new:
        restore(new, file, actor="tester")
        directory = new.directory(MODELS)
        restore(new, tmp_path / "newer.db", actor="tester")
        directory.refresh()
        assert list(directory.summaries) == ["grown"]
        assert len(new.voices.recordings("grown")) == 2


def test_a_store_started_afresh_gets_back_opt_outs_and_the_watchlist(sqlite, file, tmp_path):
    sqlite.privacy.opt_out("declined", actor="tester")
    add(sqlite, "mallory", legal_basis="fraud")
    back_up(sqlite, file, actor="tester")
    with Store(tmp_path / "new", key=sqlite.keyring.path.read_text()) as new:
        add(new, "declined")
        new.privacy.opt_out("mallory", actor="tester")
        restore(new, file, actor="tester")
        directory = new.directory(MODELS)
        assert directory.summaries.keys() == directory.watchlist == {"mallory"}
        assert directory.standing("declined") == directory.standing("mallory") == "opted_out"


@pytest.mark.parametrize(
    "spoil", [lambda data: b"", lambda data: b"some text" * 999, lambda data: data[:-9000]]
)
def test_a_file_that_is_no_whole_backup_is_refused(sqlite, file, spoil):
    add(sqlite, "alice")
    back_up(sqlite, file, actor="tester")
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(CallprintError, match="not a Callprint backup, or is damaged"):
        restore(sqlite, file, actor="tester")
