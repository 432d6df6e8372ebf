"""Speech from calls in the store: how it waits, joins a voiceprint, and goes again."""

import io
import json
import zipfile
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from support.records import MODELS, ended, noise

from callprint.agent.store import Store, retention, schema
from callprint.agent.store.backup import back_up, restore
from callprint.agent.store.errors import NotFoundError
from callprint.agent.store.export import export_speaker
from callprint.agent.store.schema import now
from callprint.agent.store.thresholds import audit_thresholds
from callprint.agent.store.voices import Enrollment
from callprint.models.cohort import voice_of
from callprint.models.embedding import unit
from callprint.pipelines.decision.thresholds import KindThreshold
from callprint.pipelines.speakers.learning import MOST_LEARNED, CallSample, CallSpeech, Learned
from callprint.pipelines.speakers.voiceprint import NARROWBAND_KEY, Summary, Voiceprint

AT_ONCE, A_DAY = timedelta(0), timedelta(1)


def voice(seed):
    return voice_of(unit(np.random.default_rng(seed).standard_normal(192, np.float32)), 0)


def enroll(store, speaker="alice", seed=0, fingerprint=MODELS, **terms):
    np.savez(detail := io.BytesIO(), **{NARROWBAND_KEY: [voice(seed)] * 3})
    request = Enrollment(speaker, [noise(seed)], "tester", "signed form", **terms)
    made = Voiceprint(voice(seed).tobytes(), detail.getvalue(), 12.5)
    store.voices.save(request, store.voices.admit(request).version, 12.5, (fingerprint, made))


def sample(seed, accepted=True, speaker="alice"):
    speech = CallSpeech(noise(seed).samples, Learned(voice(seed), 20), accepted)
    return CallSample(speaker, MODELS, voice(0), np.array([5, -1, -2], np.float32), speech)


def call(store, seed, accepted=True, speaker="alice"):
    event = ended(speaker, "accept" if accepted else "undecided")
    store.learning.hold(event["call_id"], sample(seed, accepted, speaker))
    store.calls.record(event)
    return event["call_id"]


def statuses(store, speaker="alice"):
    return [each.status for each in store.voices.recordings(speaker)]


def summary(store):
    return Summary.read(store.directory(MODELS).summaries["alice"])


def test_speech_waits_and_then_joins_the_voiceprint(store):
    enroll(store)
    call_id = call(store, 1)
    assert not store.learning.hold(call_id, sample(1))
    assert (
        store.learning.learn_due(A_DAY, MODELS) == store.learning.learn_due(AT_ONCE, MODELS, ["alice"]) == 0
    )
    assert (statuses(store), len(store.voices.read("alice").recordings)) == (["enrolled", "accepted"], 1)
    assert np.array_equal(summary(store).voice, voice(0))

    assert store.learning.learn_due(AT_ONCE, MODELS) == 1
    _, info = store.voices.recordings("alice")
    assert (info.status, info.call_id, info.consent) == ("learned", call_id, "signed form")
    _, stored = store.voices.read("alice").recordings
    assert stored.learned and np.array_equal(stored.samples, noise(1).samples)
    assert summary(store).voice @ voice(1) > 0.5 and np.array_equal(summary(store).enrolled, voice(0))
    assert store.audit.search(action="speech_learned").items[0].detail["recordings"] == [info.id]


def test_unaccepted_speech_joins_only_while_it_is_marked_genuine(store):
    enroll(store)
    call_id = call(store, 1, accepted=False)
    for mark, status in ((None, "unvouched"), ("genuine", "vouched"), (None, "unvouched")):
        store.calls.mark(call_id, mark, actor="desk")
        assert statuses(store) == ["enrolled", status]
    assert store.learning.learn_due(AT_ONCE, MODELS) == 0
    store.calls.mark(call_id, "genuine", actor="desk")
    assert [store.learning.learn_due(wait, MODELS) for wait in (A_DAY, AT_ONCE)] == [0, 1]


def test_a_fraud_mark_removes_the_speech_then_or_later(store):
    enroll(store)
    kept, later = call(store, 1), call(store, 2)
    store.learning.learn_due(AT_ONCE, MODELS)
    store.calls.mark(call(store, 3), "fraudulent", actor="desk")
    assert (statuses(store), store.voices.stale(MODELS)) == (["enrolled", "learned", "learned"], [])
    store.calls.mark(later, "fraudulent", actor="desk")
    assert [each.call_id for each in store.voices.recordings("alice")] == [None, kept]
    assert (store.directory(MODELS).summaries, store.voices.stale(MODELS)) == ({}, ["alice"])


def test_a_fraud_mark_removes_what_was_added_in_the_call_but_never_the_first_enrollment(store):
    first, second = ended("alice"), ended("alice")
    for seed, event in enumerate((first, second)):
        enroll(store, seed=seed, call=event["call_id"])
        store.calls.record(event)
    for event, left in ((first, 2), (second, 1)):
        store.calls.mark(event["call_id"], "fraudulent", actor="desk")
        assert statuses(store) == ["enrolled"] * left


def test_it_is_bounded_however_often_they_call(store):
    enroll(store)
    for day in range(3):
        first, *_ = (call(store, 100 * day + seed, accepted=seed % 2) for seed in range(1, 15))
        waiting = [each.call_id for each in store.voices.recordings("alice") if each.status == "accepted"]
        assert (len(waiting), waiting[0], statuses(store).count("unvouched")) == (4, first, 2)
        store.learning.learn_due(AT_ONCE, MODELS)
        learned = [each for each in store.voices.read("alice").recordings if each.learned]
        rows = np.load(io.BytesIO(store.voices.voiceprint("alice", MODELS).detail))["learned.voices"]
        seeds = [
            next(n for n in range(300) if np.array_equal(noise(n).samples, each.samples)) for each in learned
        ]
        assert len(seeds) == 4 and np.array_equal(rows[:, :-1], [voice(seed) for seed in seeds])


@pytest.mark.parametrize(
    "change",
    [
        lambda store: store.learning.allow("alice", False, actor="desk"),
        lambda store: store.speakers.lock("alice", True, actor="desk"),
        lambda store: store.watchlist.watch("alice", "fraud", actor="desk"),
        lambda store: store.privacy.opt_out("alice", actor="desk"),
        lambda store: store.privacy.erase("alice", actor="desk"),
        lambda store: enroll(store, seed=7, replace=True),
        lambda store: enroll(store, seed=7, learn=False),
    ],
)
def test_nothing_is_held_or_learned_after(sqlite, change):
    enroll(sqlite)
    call(sqlite, 1)
    change(sqlite)
    assert not sqlite.learning.hold("later", sample(2))
    assert sqlite.learning.learn_due(AT_ONCE, MODELS) == 0


def test_learned_speech_goes_with_the_consent_or_the_enrolled_speech_that_let_it_in(store):
    def remove_enrolled():
        store.voices.remove("alice", store.voices.recordings("alice")[0].id, actor="admin")

    enroll(store)
    for undo, left in ((lambda: store.learning.allow("alice", False, actor="desk"), 1), (remove_enrolled, 0)):
        enroll(store, replace=True)
        store.learning.allow("alice", True, actor="admin")
        call(store, 1)
        store.learning.learn_due(AT_ONCE, MODELS)
        call(store, 2)
        undo()
        assert (statuses(store), store.directory(MODELS).summaries) == (["enrolled"] * left, {})


def test_only_a_new_voice_or_an_admin_turns_learning_on(store):
    for speaker, learn in (("earlier", True), ("unwilling", False), ("alice", True)):
        enroll(store, speaker, learn=learn)
    with store.database.write() as sql:
        sql.execute(schema.speakers.update().where(schema.speakers.c.id == "earlier").values(learn=None))
    for speaker in ("earlier", "unwilling"):
        enroll(store, speaker, seed=1, replace=speaker == "unwilling")
    assert [each.learn for each in store.speakers.search().items] == [True, False, False]
    assert store.learning.allow_many(actor="admin") == 1
    assert [each.learn for each in store.speakers.search().items] == [True, True, False]


def test_speech_that_waited_through_a_change_of_models_is_learned_by_a_rebuild(sqlite):
    enroll(sqlite)
    call(sqlite, 1)
    assert sqlite.learning.learn_due(AT_ONCE, "models-2") == 0
    sqlite.voices.cache(
        "alice", sqlite.voices.read("alice").version, "models-2", sqlite.voices.voiceprint("alice", MODELS)
    )
    assert sqlite.learning.learn_due(AT_ONCE, "models-2") == 1
    assert (statuses(sqlite), sqlite.voices.stale("models-2")) == (["enrolled", "learned"], ["alice"])


def test_it_is_encrypted_exported_backed_up_and_erased(sqlite, tmp_path):
    enroll(sqlite)
    call(sqlite, 1)
    sqlite.learning.learn_due(AT_ONCE, MODELS)
    call(sqlite, 2)
    export_speaker(sqlite, "alice", file := io.BytesIO(), actor="admin")
    with zipfile.ZipFile(file) as archive:
        listed = json.loads(archive.read("record.json"))["recordings"]
        flacs = [archive.read(f"recordings/{each['id']}.flac") for each in listed]
    assert [each["status"] for each in listed] == ["enrolled", "learned", "accepted"]
    back_up(sqlite, backup := tmp_path / "backup.db", actor="admin")
    secrets = [
        flacs[1][-64:],
        flacs[2][-64:],
        voice(1).tobytes()[:32],
        voice(2).tobytes()[:32].hex().encode(),
    ]
    assert not any(secret in backup.read_bytes() for secret in secrets)
    with Store(tmp_path / "new", key=sqlite.keyring.path.read_text()) as new:
        restore(new, backup, actor="admin")
        assert new.directory(MODELS).summaries == sqlite.directory(MODELS).summaries
        assert new.learning.learn_due(AT_ONCE, MODELS) == 1
    sqlite.privacy.erase("alice", actor="admin")
    with sqlite.database.read() as sql:
        assert sql.execute(schema.recordings.select()).all() == []


def test_speech_that_is_not_learned_in_a_week_is_deleted(store, monkeypatch):
    enroll(store)
    call(store, 1)
    store.learning.learn_due(AT_ONCE, MODELS)
    call(store, 2), call(store, 3, accepted=False)
    for days, waiting in ((6.5, ["accepted", "unvouched"]), (7.5, ["accepted"]), (8.5, [])):
        monkeypatch.setattr(retention, "now", lambda days=days: schema.now() + timedelta(days))
        store.retention.apply(retention.Periods())
        assert statuses(store) == ["enrolled", "learned", *waiting]


def test_trials_are_kept_with_the_voiceprint_and_change_no_verdict_on_it(store):
    enroll(store)
    directory = store.directory(MODELS)
    before = directory.voiceprint_id("alice")
    store.learning.add_trials([sample(1), replace(sample(1), enrolled=voice(9)), sample(2)])
    assert (directory.refresh(), directory.voiceprint_id("alice")) == ({"alice"}, before)
    assert summary(store).trials.tolist() == [5, -1, -2, -1, -2]


def test_each_move_of_the_thresholds_is_audited_once(store):
    for threshold in (6.5, 6.45, 5.9, 5.9, 5.85, 7.0):
        audit_thresholds(store.database, MODELS, [KindThreshold(30, 6.5, threshold)])
    entries = store.audit.search(action="thresholds_changed").items
    assert sorted(each.detail["kinds"][0]["threshold"] for each in entries) == [5.9, 7.0]


def test_erasing_a_caller_takes_their_speech_from_the_account_that_they_claimed(store):
    enroll(store)
    enroll(store, "bob", 5)
    call(store, 1)
    event = ended("alice", "accept", match="bob")
    store.learning.hold(event["call_id"], sample(2))
    store.calls.record(event)
    store.privacy.erase("bob", actor="tester")
    assert statuses(store) == ["enrolled", "accepted"]


def test_only_the_latest_vouched_calls_wait(store):
    enroll(store)
    calls = []
    for seed in range(1, MOST_LEARNED + 3):
        calls.append(call(store, seed, accepted=False))
        store.calls.mark(calls[-1], "genuine", actor="desk")
    assert [each.call_id for each in store.voices.recordings("alice")[1:]] == calls[-MOST_LEARNED:]


def test_consent_is_recorded_for_all_who_are_named_or_for_none(store):
    enroll(store, learn=False)
    with pytest.raises(NotFoundError):
        store.learning.allow_many(["alice", "typo"], actor="admin")
    assert not store.speakers.get("alice").learn
    assert store.learning.allow_many(["alice", "alice"], actor="admin") == 1
    assert store.speakers.get("alice").learn


def test_a_failed_call_keeps_its_assurance_unless_it_was_a_fraud(store):
    events = [ended("alice", "undecided", llr=5, assurance=each) for each in (None, 0.01, 0.01)]
    for event in events:
        store.calls.record(event)
    store.calls.mark(events[2]["call_id"], "fraudulent", actor="desk")
    claims = store.calls.claims("alice", now() - A_DAY)
    assert [claims[event["call_id"]].assured for event in events] == [False, True, False]
