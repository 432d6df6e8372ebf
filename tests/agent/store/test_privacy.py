import io
import json
import random
import zipfile
from datetime import timedelta

import pytest
import soundfile
import sqlalchemy as sa
from support.postgres import postgres
from support.records import MODELS, add, ended, noise

from callprint.agent.store import Store, database, schema
from callprint.agent.store.calls import CallFilter, CallSummary
from callprint.agent.store.errors import ConflictError, NotFoundError
from callprint.agent.store.export import export_speaker
from callprint.agent.store.retention import Periods
from callprint.agent.store.voices import Enrollment

NUMBER = "+14155550100"


def candidates(*speakers):
    return [{"speaker": speaker, "llr": 1.0, "frame_llr": 0.1} for speaker in speakers]


def traces(store, speaker):
    """The speaker's key, name and numbers, and pieces of their sealed speech."""
    with store.database.read() as sql:
        key = sql.scalar(sa.select(schema.speakers.c.wrapped_key).where(schema.speakers.c.id == speaker))
        speech = sql.scalar(
            sa.select(schema.recordings.c.speech).where(schema.recordings.c.speaker == speaker)
        )
    found = store.speakers.get(speaker)
    return [key[-32:], found.name.encode(), found.numbers[0].encode()], speech[-16:]


def on_disk(store):
    return b"".join(path.read_bytes() for path in store.home.glob("callprint.db*"))


def test_erasure_leaves_nothing_in_the_sqlite_files_while_they_are_open_elsewhere(sqlite):
    add(sqlite, "alice", name="Alice Example", numbers=[NUMBER])
    add(sqlite, "bob")
    details, speech = traces(sqlite, "alice")
    assert all(trace in on_disk(sqlite) for trace in (*details, speech))
    with Store(sqlite.home) as other:
        assert other.privacy.erase("alice", actor="tester")
    assert not any(trace in on_disk(sqlite) for trace in (*details, speech))
    assert list(sqlite.directory(MODELS).summaries) == ["bob"]


def test_a_scrub_wipes_the_copies_of_rows_that_moved_between_pages(sqlite):
    chance, time = random.Random(1), schema.now()
    keys = {f"s{n}": chance.randbytes(72) for n in range(3000)}
    gone = chance.sample(list(keys), 1500)
    row = {"change": 1, "created_at": time, "updated_at": time, "last_used_at": time}
    theirs = schema.speakers.c.id == sa.bindparam("speaker")
    with sqlite.database.write() as sql:
        sql.execute(
            schema.speakers.insert(), [row | {"id": s, "wrapped_key": key} for s, key in keys.items()]
        )
        renamed = [
            {"speaker": s, "name": "x" * chance.randrange(400)} for s in chance.choices(list(keys), k=9000)
        ]
        sql.execute(schema.speakers.update().where(theirs), renamed)
        sql.execute(schema.speakers.delete().where(theirs), [{"speaker": speaker} for speaker in gone])
        sql.execute(schema.state.update().values(needs_scrub=True))
    assert sqlite.database.scrub()
    files = on_disk(sqlite)
    assert [speaker for speaker in gone if keys[speaker] in files] == []
    assert sqlite.speakers.search(limit=1).total == 1500


def test_erasure_takes_the_key_and_details_out_of_postgres_tables(tmp_path):
    def tables():
        with store.database.write() as sql:
            sql.execute(sa.text("CHECKPOINT"))
            paths = sql.execute(
                sa.text("SELECT pg_relation_filepath('speakers'), pg_relation_filepath('numbers')")
            )
            return b"".join((postgres().data / path).read_bytes() for path in paths.one())

    with Store(tmp_path, postgres().new_database()) as store:
        add(store, "alice", name="Alice Example", numbers=[NUMBER])
        details, _ = traces(store, "alice")
        assert all(trace in tables() for trace in details)
        assert store.privacy.erase("alice", actor="tester")
        assert not any(trace in tables() for trace in details)


def test_a_scrub_that_a_reader_held_up_is_done_later(store, url, monkeypatch):
    monkeypatch.setattr(database, "_SCRUB_WAIT_MS", 50)
    add(store, "alice", name="Alice Example")
    with Store(store.home, url) as other, other.database.read() as reader:
        reader.execute(schema.tokens.select()).all()
        assert not store.privacy.erase("alice", actor="tester")
    assert store.database.scrub()
    assert b"Alice Example" not in on_disk(store)


def test_erasure_reaches_the_history_and_spares_other_peoples_calls(store):
    add(store, "alice", numbers=[NUMBER, "+14155550199"])
    add(store, "bob", numbers=["+14155550199"])
    theirs = [ended("alice", "accept"), ended(match="alice"), ended(caller="415 555 0100")]
    bobs = ended("bob", "accept", caller="+14155550199", candidates=candidates("bob", "alice"))
    theirs.append(ended(enrollment={"speaker": "alice"}))
    late, going_on = ended("alice", "reject"), CallSummary(ended("alice", "accept"))
    for call in (*theirs, bobs):
        store.calls.record(call)
    store.privacy.erase("alice", actor="tester")
    assert store.audit.search(speaker="alice").items[0].action == "erased"
    store.calls.record(late)
    store.calls.record(ended(), summary=going_on)
    [left] = store.calls.search(CallFilter()).items
    assert (left["call_id"], left["candidates"]) == (bobs["call_id"], candidates("bob"))
    with pytest.raises(NotFoundError):
        store.privacy.erase("alice", actor="tester")


def test_an_erasure_overrides_an_enrollment_that_is_under_way(store):
    add(store, "alice")
    request = Enrollment("alice", [noise(1)], "tester", "signed form")
    store.privacy.erase("alice", actor="tester")
    with pytest.raises(ConflictError, match="erased"):
        store.voices.save(request, 0, 1.0, None)
    assert store.speakers.search().total == 0
    add(store, "alice")


@pytest.mark.parametrize("enrolled", [True, False])
def test_an_opt_out_erases_blocks_and_outlasts_erasure(store, enrolled):
    if enrolled:
        add(store, "alice")
    store.privacy.opt_out("alice", actor="tester", numbers=[NUMBER])
    directory = store.directory(MODELS)
    assert (directory.owner_of(NUMBER), directory.standing("alice")) == ("alice", "opted_out")
    assert store.voices.recordings("alice") == []
    assert store.voices.voiceprint("alice", MODELS) is None
    store.privacy.erase("alice", actor="tester")
    with pytest.raises(ConflictError, match="opted out"):
        add(store, "alice", replace=True)
    store.privacy.opt_in("alice", actor="tester")
    add(store, "alice")
    assert store.speakers.get("alice").status == "enrolled"


def test_neither_opt_out_nor_erasure_clears_the_watchlist(store):
    add(store, "mallory")
    store.watchlist.watch("mallory", "fraud case 7", actor="tester")
    store.privacy.opt_out("mallory", actor="tester")
    with pytest.raises(ConflictError, match="watchlist"):
        store.privacy.erase("mallory", actor="tester")
    directory = store.directory(MODELS)
    assert directory.watchlist == directory.summaries.keys() == {"mallory"}
    store.watchlist.unwatch("mallory", actor="tester")
    assert store.speakers.get("mallory").status == "opted_out"
    assert store.voices.recordings("mallory") == []


def test_leaving_the_watchlist_keeps_only_the_speech_given_with_consent(sqlite):
    add(sqlite, "alice", noise(1))
    add(sqlite, "alice", noise(2), legal_basis="fraud")
    sqlite.watchlist.unwatch("alice", actor="tester")
    assert [r.name for r in sqlite.voices.recordings("alice")] == ["take-1.wav"]


def test_retention_deletes_what_is_due_and_nothing_else(store):
    for speaker in ("idle", "regular", "impersonated"):
        add(store, speaker)
    add(store, "watched", legal_basis="fraud")
    add(store, "lapsed", legal_basis="fraud", watchlist_days=-1)
    store.privacy.opt_out("declined", actor="tester")
    with store.database.write() as sql:
        sql.execute(schema.speakers.update().values(last_used_at=schema.now() - timedelta(1100)))
    for call in (ended("regular", "accept"), ended("impersonated", "reject"), ended(days_ago=91)):
        store.calls.record(call)
    due = store.retention.count_due(Periods())
    assert due == store.retention.apply(Periods()) == {"watchlist": 1, "speakers": 2, "calls": 1, "audit": 0}
    assert [speaker.id for speaker in store.speakers.search().items] == ["declined", "regular", "watched"]
    assert store.retention.apply(Periods(audit_days=0))["audit"] > 0


def test_export_gives_all_of_one_person_and_nothing_of_another(store):
    add(store, "alice", noise(1, "hello"), name="Alice", numbers=[NUMBER])
    add(store, "bob")
    bobs = {"caller": "bob", "transcript": "bob", "headers": {"From": "bob"}, "participants": ["bob"]}
    store.calls.record(ended("alice", "reject", match="bob", candidates=candidates("bob", "alice"), **bobs))
    store.calls.record(ended(enrollment={"speaker": "alice", "state": "enrolled", "reason": "like bob"}))
    target = io.BytesIO()
    export_speaker(store, "alice", target, actor="tester")
    archive = zipfile.ZipFile(target)
    record = json.loads(archive.read("record.json"))
    [recording] = record["recordings"]
    samples, _ = soundfile.read(io.BytesIO(archive.read(f"recordings/{recording['id']}.flac")), dtype="int16")
    assert (samples == noise(1).samples).all()
    assert (record["speaker"]["numbers"], recording["consent"]) == ([NUMBER], "signed form")
    assert [len(record[part]) for part in ("calls", "scores", "audit")] == [2, 1, 2]
    assert archive.read("voiceprints/1.summary") == b"summary of alice"
    assert b"bob" not in archive.read("record.json")
    assert store.audit.search(action="exported").total == 1
