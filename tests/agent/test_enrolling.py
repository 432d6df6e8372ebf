import pytest
from support.core import usual_engine
from support.voices import ANOTHER, REAL, TWICE_RECORDED, enrollment, second_recording

from callprint.agent.speakers import enrolling
from callprint.agent.speakers.enrolling import enroll_speaker
from callprint.agent.speakers.rebuilding import rebuild, rebuild_speaker
from callprint.agent.speakers.roster import Roster
from callprint.agent.speakers.similar import check_stored
from callprint.agent.store import Store
from callprint.agent.store.voices import Enrollment
from callprint.pipelines.decision.policy import Policy
from callprint.pipelines.engine import Engine
from callprint.pipelines.enrollment import EnrollmentError, derive
from callprint.pipelines.frontend.audio import RATE
from callprint.pipelines.speakers.voiceprint import MIN_SPEECH_SECONDS, Recording


@pytest.fixture(scope="module")
def engine():
    return usual_engine()


@pytest.fixture(scope="module")
def voices():
    """A man's two recordings, and a woman's."""
    takes = enrollment(TWICE_RECORDED).samples, second_recording(TWICE_RECORDED), enrollment(ANOTHER).samples
    return [Recording(samples[: 25 * RATE], name=f"take-{at}.wav") for at, samples in enumerate(takes)]


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as store:
        yield store


def roster_of(store, engine, **policy):
    return Roster(store, engine, Policy(**policy))


def request(speaker, *recordings, **terms):
    return Enrollment(speaker, recordings, "tester", "signed form", **terms)


def test_speech_adds_up_and_the_same_audio_adds_nothing(store, engine, voices):
    first = enroll_speaker(roster_of(store, engine), request("bob", voices[0], voices[0]))
    again = enroll_speaker(roster_of(store, engine), request("bob", voices[0], name="Bob"))
    more = enroll_speaker(roster_of(store, engine), request("bob", voices[0], voices[1]))
    assert [each.added for each in (first, again, more)] == [1, 0, 1]
    assert first.speech_seconds == again.speech_seconds < more.speech_seconds
    assert store.speakers.get("bob").name == "Bob"


def test_another_voice_is_refused_unless_it_replaces(store, engine, voices):
    enroll_speaker(roster_of(store, engine), request("bob", voices[0]))
    before = store.voices.voiceprint("bob", engine.fingerprint)
    scrap = Recording(voices[2].samples[:RATE])
    for refused in (request("bob", voices[2], name="Eve"), request("bob", scrap, replace=True)):
        with pytest.raises(EnrollmentError):
            enroll_speaker(roster_of(store, engine), refused)
    assert store.voices.voiceprint("bob", engine.fingerprint) == before
    assert store.speakers.get("bob").name is None
    enroll_speaker(roster_of(store, engine), request("bob", voices[2], replace=True))
    assert [each.name for each in store.voices.recordings("bob")] == [voices[2].name]


def test_a_known_voice_under_a_new_id_gets_a_warning(store, engine, voices):
    roster = roster_of(store, engine)

    def warnings(*args, **terms):
        return enroll_speaker(roster, request(*args, **terms)).warnings

    assert warnings("bob", voices[0]) == warnings("eve", voices[2], legal_basis="fraud") == []
    assert warnings("robert", voices[1]) == ["robert sounds like bob, who is already enrolled"]
    assert warnings("new", voices[2]) == ["new sounds like eve, who is on the watchlist"]


def test_speech_collected_over_several_calls_enrolls_once_there_is_enough(store, engine, voices):
    step = int(MIN_SPEECH_SECONDS * 0.7 * RATE)
    results = []
    while not (results and results[-1].enrolled):
        assert roster_of(store, engine).directory.standing("bob") == "not_enrolled"
        piece = Recording(voices[0].samples[step * len(results) :][:step])
        results.append(enroll_speaker(roster_of(store, engine), request("bob", piece), collect=True))
    assert 0 < results[0].speech_seconds < results[0].needed_seconds <= results[-1].speech_seconds
    assert list(roster_of(store, engine).directory.summaries) == ["bob"]


def test_an_enrollment_that_is_overtaken_is_checked_against_the_winner(store, engine, voices, monkeypatch):
    check = enrolling.enroll

    def overtaken(*args):
        monkeypatch.setattr(enrolling, "enroll", check)
        enroll_speaker(roster_of(store, engine), request("bob", voices[0]))
        return check(*args)

    monkeypatch.setattr(enrolling, "enroll", overtaken)
    with pytest.raises(EnrollmentError):
        enroll_speaker(roster_of(store, engine), request("bob", voices[2]))
    assert [each.name for each in store.voices.recordings("bob")] == [voices[0].name]


def test_other_models_rebuild_from_the_speech_and_resume(store, engine, voices, tmp_path):
    for speaker, voice in (("bob", voices[0]), ("eve", voices[2])):
        enroll_speaker(roster_of(store, engine), request(speaker, voice))
    other = Engine("builtin", tmp_path, tmp_path, None if REAL else ["gmm"])
    roster = roster_of(store, other)
    assert roster.directory.summaries == {}
    assert rebuild_speaker(roster, "bob")
    assert rebuild(roster) == 1
    assert roster.refresh() == {"bob", "eve"}
    assert roster.directory.summaries["bob"] == derive(other, voices[:1]).summary


def test_a_speaker_left_with_a_scrap_of_speech_is_no_longer_enrolled(store, engine, voices):
    enroll_speaker(
        roster_of(store, engine), request("bob", voices[0], Recording(voices[1].samples[: 3 * RATE]))
    )
    store.voices.remove("bob", store.voices.recordings("bob")[0].id, actor="tester")
    assert (rebuild(roster_of(store, engine)), store.voices.stale(engine.fingerprint)) == (0, [])
    assert store.speakers.get("bob").status == "not_enrolled"


def test_an_account_that_sounds_like_a_watchlist_entry_is_flagged(store, engine, voices):
    roster = roster_of(store, engine)

    def flagged():
        return [entry.speaker for entry in store.audit.search(action="sounds_watchlisted").items]

    for speaker, voice in (("bob", voices[0]), ("eve", voices[2]), ("robert", voices[1])):
        enroll_speaker(roster, request(speaker, voice))
    assert flagged() == []
    store.watchlist.watch("robert", "fraud", actor="tester")
    assert check_stored(roster, "robert", "tester") == ["robert sounds like bob, who is already enrolled"]
    enroll_speaker(roster, request("listed", voices[2], legal_basis="fraud"))
    assert flagged() == ["eve", "bob"]
