import pytest
from support.records import MODELS, add, noise

from callprint.agent.store.errors import ConflictError, NotFoundError


def test_search_by_id_name_number_and_status(store):
    add(store, "c-1", name="Zoë Ångström", numbers=["(415) 555-0100", "+44 20 7946 0018"])
    add(store, "c_2", name="100% Bob")
    add(store, "x", legal_basis="fraud")

    def found(*args, **kwargs):
        return [speaker.id for speaker in store.speakers.search(*args, **kwargs).items]

    assert found("ZOE ang") == found("020 7946") == found("C-1") == ["c-1"]
    assert found("%") == found("c_") == ["c_2"]
    assert found("'; --\0") == []
    assert found(status="watchlisted") == ["x"]
    assert store.speakers.get("c-1").numbers == ["+14155550100", "+442079460018"]
    assert store.speakers.count() == {"enrolled": 2, "watchlisted": 1}
    last = store.speakers.search(limit=2, offset=2)
    assert (len(last.items), last.total) == (1, 3)


def test_editing_keeps_what_is_not_given(sqlite):
    add(sqlite, "alice", name="Alice", numbers=["+14155550100"])
    assert sqlite.speakers.edit("alice", actor="tester", numbers=["+14155550101"]).name == "Alice"
    edited = sqlite.speakers.edit("alice", actor="tester", name="")
    assert (edited.name, edited.numbers) == (None, ["+14155550101"])
    for change in (
        lambda: sqlite.speakers.edit("bob", actor="t"),
        lambda: sqlite.speakers.lock("bob", True, actor="t"),
    ):
        with pytest.raises(NotFoundError):
            change()


def test_a_number_is_a_claim_only_while_it_is_one_speakers(store):
    directory = store.directory()
    add(store, "alice", numbers=["+14155550100"])
    directory.refresh()
    assert directory.owner_of("4155550100") == "alice"
    assert directory.owner_of("anonymous") is directory.owner_of(None) is None
    add(store, "bob", numbers=["415 555 0100"])
    directory.refresh()
    assert directory.owner_of("+14155550100") is None
    store.privacy.erase("alice", actor="tester")
    directory.refresh()
    assert directory.owner_of("+14155550100") == "bob"


def test_the_directory_reads_only_what_changed(store):
    add(store, "alice")
    add(store, "bob")
    directory = store.directory(MODELS)
    assert directory.refresh() == set()
    store.privacy.erase("alice", actor="tester")
    store.privacy.erase("bob", actor="tester")
    add(store, "bob", legal_basis="fraud")
    assert directory.refresh() == {"alice", "bob"}
    assert (directory.erasure.speakers, directory.watchlist) == ({"alice", "bob"}, {"bob"})
    assert directory.summaries == {"bob": b"summary of bob"}
    assert directory.standing("alice") == "not_enrolled"


def test_a_locked_speaker_is_not_scored_and_takes_no_more_speech(sqlite):
    add(sqlite, "alice")
    sqlite.speakers.lock("alice", True, actor="tester")
    directory = sqlite.directory(MODELS)
    assert (directory.standing("alice"), directory.summaries) == ("locked", {})
    with pytest.raises(ConflictError, match="locked"):
        add(sqlite, "alice", noise(1))
    sqlite.speakers.lock("alice", False, actor="tester")
    directory.refresh()
    assert "alice" in directory.summaries
