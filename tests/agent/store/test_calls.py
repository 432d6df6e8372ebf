import os
from datetime import timedelta

import pytest
from support.records import ended

from callprint.agent.store import calls
from callprint.agent.store.calls import CallFilter, CallSummary
from callprint.agent.store.errors import NotFoundError
from callprint.agent.store.rates import rates
from callprint.agent.store.schema import now


def test_a_call_is_stored_once_and_found_by_either_id(store):
    call = ended("alice", "accept", caller="\0\ud800", external_id=os.urandom(3000).hex())
    plain = ended()
    for _ in range(2):
        store.calls.record(call, [{"audio_seconds": 2.5, "llr": 9.0, "decision": "accept", "claim": "alice"}])
    store.calls.record(plain)
    found = store.calls.get(call["call_id"])
    assert call.items() <= found.items()
    assert found["decided_seconds"] == 2.5
    assert found["timeline"][0] == {
        "audio_seconds": 2.5,
        "llr": 9.0,
        "decision": "accept",
        "accept_at": None,
        "reject_at": None,
    }
    assert store.calls.get(plain["external_id"])["call_id"] == plain["call_id"]
    assert store.audit.search(action="verdict").total == 1
    with pytest.raises(NotFoundError):
        store.calls.get("nothing")


def test_filters(store):
    old = ended("alice", "reject", days_ago=2, caller="(415) 555-0100", alerts=["poor_audio", "watchlist"])
    new = ended(match="bob", source="webrtc")
    store.calls.record(old)
    store.calls.record(new)
    store.calls.mark(old["call_id"], "fraudulent", actor="tester")
    yesterday = now() - timedelta(1)
    for expected, filters in (
        ([new, old], [{}]),
        ([old], [{"text": "+1415"}, {"speaker": "alice"}, {"decision": "reject"}, {"alert": "watchlist"}]),
        ([old], [{"mark": "fraudulent"}, {"until": yesterday}]),
        ([new], [{"speaker": "bob"}, {"source": "webrtc"}, {"mark": "unmarked"}, {"since": yesterday}]),
        ([], [{"alert": "watch"}, {"text": "%"}, {"speaker": "alice", "decision": "accept"}]),
    ):
        for which in filters:
            found = store.calls.search(CallFilter(**which)).items
            assert [call["call_id"] for call in found] == [call["call_id"] for call in expected], which
    assert store.calls.claims("alice", yesterday) == {}
    assert list(store.calls.claims("alice", now() - timedelta(3))) == [old["call_id"]]


def test_each_decided_claim_of_a_call_is_recorded(store):
    course = CallSummary(ended("alice", "reject"))
    for claim, decision in (("alice", "accept"), ("bob", "reject"), ("bob", "undecided")):
        course.add(ended(claim, decision))
    store.calls.record(ended(), summary=course)
    verdicts = {(each.speaker, each.detail["decision"]) for each in store.audit.search().items}
    assert verdicts == {("alice", "reject"), ("alice", "accept"), ("bob", "reject"), (None, "no_claim")}
    assert store.calls.search(CallFilter(speaker="alice")).total == 1
    outcomes = (store.calls.claims(each, course.started).values() for each in ("alice", "bob"))
    assert [claimed.accepted for (claimed,) in outcomes] == [True, False]


def test_a_claim_fails_if_it_was_scored_and_not_accepted_unless_a_mark_says_otherwise(store):
    def outcome(decision, llr, mark=None):
        store.calls.record(event := ended("alice", decision, llr=llr))
        store.calls.mark(event["call_id"], mark, actor="tester")
        claimed = store.calls.claims("alice", now() - timedelta(1)).get(event["call_id"])
        return claimed and claimed.accepted

    assert [outcome("undecided", llr) for llr in (None, 3)] == [None, False]
    assert [outcome("undecided", 3, mark) for mark in ("genuine", "fraudulent")] == [None, False]
    assert [outcome("accept", 9, mark) for mark in (None, "genuine", "fraudulent")] == [True, True, False]


def test_a_scan_gives_each_call_once_though_they_ended_together(store, monkeypatch):
    monkeypatch.setattr(calls, "_BATCH", 2)
    recorded = [ended(time="2027-01-02T15:04:05.120Z") for _ in range(5)]
    for call in recorded:
        store.calls.record(call)
    scanned = [call["call_id"] for batch in store.calls.scan(CallFilter()) for call in batch]
    assert sorted(scanned) == sorted(call["call_id"] for call in recorded)


def test_rates_follow_the_marks_and_count_a_withdrawn_accept(store):
    assert rates(store.database, CallFilter()).false_accepts.rate is None
    for mark, first, last, seconds in (
        ("fraudulent", "accept", "reject", 1.0),
        ("fraudulent", "reject", "reject", 2.0),
        ("fraudulent", "not_enrolled", "not_enrolled", 9.0),
        ("genuine", "accept", "accept", 2.5),
        ("genuine", "undecided", "undecided", 9.0),
        ("genuine", "reject", "reject", 4.0),
        (None, "accept", "accept", 8.0),
    ):
        call = ended("alice", last, time="2027-01-02T15:04:05Z", alerts=["poor_audio"] * (seconds == 9))
        store.calls.record(call, [{"audio_seconds": seconds, "decision": first}])
        store.calls.mark(call["call_id"], mark, actor="tester")
    found = rates(store.database, CallFilter())
    assert (found.calls, found.alerts) == (7, {"poor_audio": 2})
    assert found.decisions == {"accept": 2, "reject": 3, "undecided": 1, "not_enrolled": 1}
    assert (found.false_accepts.count, found.false_accepts.of) == (1, 2)
    assert (found.false_accepts.low, found.false_accepts.high) == pytest.approx((0.0945, 0.9055), abs=1e-4)
    assert (found.false_rejects.count, found.genuine_accepted.count, found.false_rejects.of) == (1, 1, 3)
    assert (found.median_seconds_to_decision, found.p90_seconds_to_decision) == (2.5, 8.0)
    assert found.decided_by_second == {1: 1, 2: 1, 3: 1, 4: 1, 8: 1}
    assert [period.start for period in found.periods] == ["2027-01-02T15:00:00Z"]
    assert rates(store.database, CallFilter(), "day").periods[0].start == "2027-01-02T00:00:00Z"
