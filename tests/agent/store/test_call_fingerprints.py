import io
import zipfile

import pytest
import sqlalchemy as sa
from support.records import add, ended, noise

from callprint.agent.store import Store, schema
from callprint.agent.store.backup import back_up, restore
from callprint.agent.store.export import export_speaker
from callprint.agent.store.retention import Periods
from callprint.pipelines.speakers.voiceprint import CALL_BYTES

CODES = b"an audio fingerprint...."


def remember(store, speaker, codes=CODES, **fields):
    store.calls.record(event := ended(speaker, "accept", **fields))
    store.call_fingerprints.remember(event["call_id"], [speaker], codes)
    return event["call_id"]


def sealed(store):
    with store.database.read() as sql:
        return sql.scalars(sa.select(schema.call_fingerprints.c.fingerprint)).all()


def test_the_latest_calls_are_kept_sealed_and_outlive_the_history(store):
    add(store, "alice")
    calls = [remember(store, "alice", CODES * (CALL_BYTES // 30), days_ago=days) for days in (300, 200, 100)]
    store.retention.apply(Periods())
    assert list(store.call_fingerprints.of("alice")) == calls[1:]
    assert not any(CODES in each for each in sealed(store))


@pytest.mark.parametrize(
    "act",
    [
        lambda store: store.privacy.erase("alice", actor="tester"),
        lambda store: store.privacy.opt_out("alice", actor="tester"),
        lambda store: add(store, "alice", noise(1), replace=True),
        lambda store: store.privacy.erase("bob", actor="tester"),
    ],
    ids=["erased", "opted out", "replaced", "the caller is erased"],
)
def test_they_go_with_the_voice_and_with_whoever_called(store, act):
    add(store, "alice")
    add(store, "bob", numbers=["+14155550100"])
    remember(store, "alice", caller="+14155550100")
    assert len(sealed(store)) == 1
    act(store)
    assert sealed(store) == []


def test_a_call_that_ended_before_an_erasure_is_not_kept_for_whoever_has_the_id_now(store):
    add(store, "alice")
    store.privacy.erase("alice", actor="tester")
    add(store, "alice")
    remember(store, "alice", days_ago=1)
    assert sealed(store) == []


def test_they_are_exported_and_survive_a_new_key_and_a_restore(sqlite, tmp_path):
    add(sqlite, "alice")
    call = remember(sqlite, "alice")
    sqlite.rotation.rotate(actor="tester")
    export_speaker(sqlite, "alice", archive := io.BytesIO(), actor="tester")
    assert zipfile.ZipFile(archive).read(f"calls/{call}.fingerprint") == CODES
    back_up(sqlite, tmp_path / "backup", actor="tester")
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "key").write_bytes((sqlite.home / "key").read_bytes())
    with Store(tmp_path / "new") as new:
        restore(new, tmp_path / "backup", actor="tester")
        assert new.call_fingerprints.of("alice") == {call: CODES}


def test_one_that_is_also_someone_elses_call_goes_with_the_history(store):
    add(store, "alice")
    remember(store, "alice", match="bob", days_ago=100)
    assert len(sealed(store)) == 1
    store.retention.apply(Periods())
    assert sealed(store) == []
