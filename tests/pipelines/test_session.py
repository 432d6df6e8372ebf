import json
import tracemalloc

import numpy as np
import pytest
from support.core import RATE, Call, accumulate, gallery_of, run, scaled, usual_engine, voiceprint
from support.voices import call_from, cast, dev_rows, enrollment

from callprint.pipelines.decision.evidence import ScoreRequest
from callprint.pipelines.decision.thresholds import attempt_share
from callprint.pipelines.enrollment import derive
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.speakers.gallery import Gallery
from callprint.pipelines.speakers.voiceprint import Recording


@pytest.fixture(scope="module")
def engine():
    return usual_engine()


@pytest.fixture(scope="module")
def speakers():
    return cast(12)


@pytest.fixture(scope="module")
def gallery(engine, speakers):
    return gallery_of(engine, speakers[:8])


@pytest.fixture(scope="module")
def ann(speakers):
    return speakers[2]


@pytest.fixture(scope="module")
def ben(speakers):
    return speakers[3]


def decisions(updates):
    return [update.decision for update in updates]


def test_the_verdict_firms_up_while_the_caller_talks(gallery, ann):
    updates = run(gallery, call_from(ann), ann)
    first = next(update for update in updates if update.llr is not None)
    assert 1 <= first.speech_seconds < 1.5
    assert decisions(updates)[0] == "undecided"
    assert updates[decisions(updates).index("accept")].audio_seconds < 15
    last = updates[-1]
    assert (last.decision, last.match, last.alerts, last.candidates[0]["speaker"]) == ("accept", ann, [], ann)
    assert last.llr > first.llr
    assert sum(last.systems.values()) == pytest.approx(last.llr, abs=0.01)
    assert last.candidates[0]["frame_llr"] > last.candidates[1]["frame_llr"]
    assert np.diff([update.speech_seconds for update in updates]).max() <= 1


@pytest.mark.parametrize("index", range(8))
def test_every_speaker_is_accepted_on_some_call_and_mistaken_on_none(real_voices, gallery, speakers, index):
    speaker = speakers[index]
    for row in (row for row in dev_rows() if (row.speaker, row.role) == (speaker, "test")):
        updates = run(gallery, read_audio(row.path), speaker)
        assert {update.match for update in updates} <= {None, speaker}
        assert updates[-1].decision != "reject"
        if updates[-1].decision == "accept":
            return
    pytest.fail(f"no call by {speaker} was accepted")


@pytest.mark.parametrize("profile", ["builtin", "fast"])
@pytest.mark.parametrize("enrolled", [1, 5])
def test_strangers_are_neither_accepted_nor_matched(engine_for, speakers, profile, enrolled):
    gallery = gallery_of(engine_for(profile), speakers[:enrolled])
    for stranger in speakers[8:]:
        updates = run(gallery, call_from(stranger), speakers[0])
        assert updates[-1].llr is not None
        assert "accept" not in decisions(updates)
        assert not any(update.match for update in updates)


def test_an_impostor_is_rejected(gallery, ann, speakers):
    last = run(gallery, call_from(speakers[5]), ann)[-1]
    assert (last.decision, last.match) == ("reject", speakers[5])


def test_a_stranger_stays_unknown_among_500(real_voices, engine, speakers):
    detail, background = voiceprint(engine, speakers[0]).detail, engine.space.background.embeddings[:499]
    summaries = {f"s{at}": np.append(vector, np.float32(0)).tobytes() for at, vector in enumerate(background)}
    summaries["known"] = voiceprint(engine, speakers[2]).summary
    loaded = []
    gallery = Gallery(engine, summaries, lambda name: loaded.append(name) or detail)
    assert not any(update.match for stranger in speakers[8:] for update in run(gallery, call_from(stranger)))
    assert run(gallery, call_from(speakers[2]))[-1].match == "known"
    assert len(loaded) < 100


def test_any_chunking_gives_the_same_updates(gallery, ann):
    samples, session, rng = (
        call_from(ann)[: 8 * RATE + 37],
        Call(gallery, ann),
        np.random.default_rng(0),
    )
    pieces = np.split(samples, np.sort([0, 1, *rng.integers(len(samples), size=200)]))
    updates = [update for piece in pieces for update in session.feed(piece)]
    assert [*updates, session.finish()] == run(gallery, samples, ann)


@pytest.mark.parametrize("samples", [0, 200, 5 * RATE])
def test_nothing_to_hear_is_undecided_with_a_reason(gallery, ann, samples):
    (update,) = run(gallery, np.zeros(samples, np.int16), ann)
    assert (update.decision, update.reason, update.llr) == ("undecided", "no speech", None)
    assert json.loads(json.dumps(vars(update), allow_nan=False))["audio_seconds"] == samples / RATE


def test_claims_that_cannot_be_judged(engine, gallery, ann):
    samples = call_from(ann)[: 6 * RATE]
    assert set(decisions(run(gallery, samples))) == {"no_claim"}
    assert set(decisions(run(gallery_of(engine, []), samples, ann))) == {"not_enrolled"}
    unreadable = Gallery(engine, {ann: voiceprint(engine, ann).summary}, lambda _: None)
    assert set(decisions(run(unreadable, samples, ann))) == {"undecided"}


@pytest.mark.parametrize("shortlist", [100, 1])
def test_a_late_claim_is_scored_on_the_speech_already_heard(gallery, ann, ben, shortlist):
    samples, session = call_from(ann)[: 10 * RATE], Call(gallery, shortlist=shortlist)
    session.feed(samples)
    for claim in (ben, ann):
        session.set_claim(claim)
        early = Call(gallery, claim)
        early.feed(samples)
        assert session.state().llr == pytest.approx(early.state().llr, abs=0.01)


def test_the_claims_of_a_call_share_one_budget(gallery, speakers):
    session = Call(gallery)
    session.feed(call_from(speakers[8])[: 5 * RATE])
    thresholds = [session.set_claim(speaker).accept_at for speaker in (*speakers[:4], speakers[0])]
    assert thresholds[0] < thresholds[1] < thresholds[2] < thresholds[3]
    assert thresholds[4] == thresholds[0]
    assert 0.99 < sum(map(attempt_share, range(1, 1000))) < 1


def test_a_stricter_rate_raises_the_threshold_and_so_does_a_smaller_site(engine, gallery, ann):
    def threshold(gallery, rate):
        return run(gallery, call_from(ann)[: 3 * RATE], ann, false_accept_rate=rate)[-1].accept_at

    assert threshold(gallery, 0.01) < threshold(gallery, 0.001) < threshold(gallery, 0.0001) - 2.2
    assert threshold(gallery, 0.001) < threshold(gallery_of(engine, [ann]), 0.001)


def test_an_accept_is_withdrawn_when_someone_else_takes_the_phone(gallery, ann, speakers):
    updates = run(gallery, np.concatenate([call_from(ann)[: 15 * RATE], call_from(speakers[8])]), ann)
    changed = next(at for at, update in enumerate(updates) if "speaker_changed" in update.alerts)
    assert 15 < updates[changed].audio_seconds <= 21
    assert updates[changed - 1].decision == "accept"
    assert all(update.decision != "accept" and update.match is None for update in updates[changed:])


def test_an_accept_ends_with_a_new_sender_a_new_voiceprint_or_erasure(engine, gallery, ann, ben):
    def accepted():
        session = Call(gallery, ann)
        assert session.feed(call_from(ann)[: 15 * RATE])[-1].decision == "accept"
        return session

    assert accepted().set_gallery(gallery_of(engine, [ann])).decision == "accept"
    assert accepted().set_gallery(gallery_of(engine, {ann: ben})).decision != "accept"
    erased = accepted().set_gallery(gallery_of(engine, [ben]))
    assert (erased.decision, erased.match) == ("not_enrolled", None)
    restarted = accepted().new_sender()
    assert (restarted.decision, restarted.llr, restarted.match) == ("undecided", None, None)


def test_one_person_under_several_ids_changes_nothing(engine, gallery, speakers, ann):
    copies = gallery_of(engine, {**{s: s for s in speakers[:8]}, **{f"copy{at}": ann for at in range(6)}})
    once, often = (run(each, call_from(ann)[: 10 * RATE], ann)[-1] for each in (gallery, copies))
    assert (often.llr, often.accept_at) == pytest.approx((once.llr, once.accept_at), abs=0.05)


def test_a_watchlisted_voice_raises_the_alert_and_is_never_accepted(engine, speakers, ann, ben):
    gallery = gallery_of(engine, speakers[:8], watchlist=[ann])
    updates = run(gallery, call_from(ann), ann)
    assert updates[-1].alerts == ["watchlist"]
    assert not any(update.decision == "accept" or update.match for update in updates)
    assert run(gallery, call_from(ben), ben)[-1].alerts == []


def test_a_watchlisted_voice_is_not_accepted_on_an_account_that_it_enrolled(engine, speakers, ann):
    prints = {name: voiceprint(engine, name) for name in speakers[:8]}
    prints["victim"] = derive(engine, [Recording(call_from(ann))])
    summaries = {name: made.summary for name, made in prints.items()}
    gallery = Gallery(engine, summaries, lambda name: prints[name].detail, [ann])
    last = run(gallery, call_from(ann), "victim", allow_replays=True)[-1]
    assert last.candidates[0]["speaker"] == "victim"
    assert (last.decision, last.match, last.alerts) == ("undecided", None, ["watchlist"])


@pytest.mark.parametrize("fault", ["noise", "clipping", "loss"])
def test_audio_too_poor_to_judge_says_so_and_is_not_accepted(gallery, ann, fault):
    rng, samples = np.random.default_rng(0), enrollment(ann).samples[: 12 * RATE].astype(float)
    if fault == "noise":
        samples = scaled(samples + rng.normal(0, 1.5 * samples.std(), len(samples)))
    elif fault == "clipping":
        samples = scaled(samples, 150_000)
    else:
        samples = scaled(samples * (rng.random(len(samples) // 160) > 0.4).repeat(160))
    updates = run(gallery, samples, ann)
    assert "poor_audio" in updates[-1].alerts
    assert "accept" not in decisions(updates)


def test_memory_stays_flat_as_a_call_goes_on(gallery, ann):
    session, sizes = Call(gallery, ann), []
    tracemalloc.start()
    for _ in range(6):
        session.session.score(ScoreRequest(call_from(ann), ann))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < sizes[2] + 100_000
    assert sizes[-1] < 2_000_000


def test_words_stop_once_a_voice_is_known_unless_they_are_wanted(engine_for, ann):
    engine, samples = engine_for("full"), np.tile(call_from(ann), 2)[: 52 * RATE]
    gallery = gallery_of(engine, [ann])
    steps = accumulate(engine, {ann: gallery.detail(ann).models}, samples)
    late = [step for step in steps if step.statistics.voice_seconds > 32]
    assert any(step.words for step in steps)
    assert not any(step.words for step in late)
    assert late[0].statistics.scores != late[-1].statistics.scores
    told = [u.transcript for u in run(gallery, samples, ann, transcripts=True) if u.speech_seconds > 32]
    assert told[0] != told[-1]
