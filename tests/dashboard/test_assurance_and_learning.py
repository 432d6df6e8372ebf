"""A site so strict that a genuine call earns an assurance, but no accept."""

import re

import pytest
import soundfile
from dashboard.browsing import answer, enroll, press, row, verdict
from playwright.sync_api import expect
from support.voices import PROFILE, cast, enrollment

LIKELY = re.compile(r"Ask one security question.*but not verified\. About 1 impostor in 1[0,]+ gets this far")


@pytest.fixture(scope="module")
def settings():
    return {
        "profile": PROFILE["profile"],
        "transcripts": "false",
        "false_accept_rate": 1e-6,
        "failed_claims_limit": 1,
        "learn_after_hours": 0,
    }


def reload_until(page, place, text):
    """A speaker's page does not follow what happens in the background."""
    for _ in range(100):
        page.reload()
        expect(page.get_by_role("table")).to_be_visible()
        if place.filter(has_text=text).count():
            break
        page.wait_for_timeout(200)
    expect(place).to_contain_text(text)


def hear(page, site, dial, speaker, caller, seconds):
    """Opens the view of a genuine call, and hangs up once it has had so much speech."""
    page.goto("/#/calls")
    call = dial(speaker, caller, speaker)
    row(page, caller).click()
    expect(page.locator(".banner")).to_contain_text(LIKELY)
    id = page.url.rpartition("/")[2]
    while site.api.get(f"/calls/{id}").json()["speech_seconds"] < seconds:
        page.wait_for_timeout(200)
    call.cancel()
    expect(verdict(page)).to_have_text("Ended")


def test_a_likely_caller_gets_one_question_unless_there_is_an_alert(page, site, dial):
    hear(page, site, dial, "bob", "+14155550170", 0)
    expect(page.locator(".banner")).to_contain_text("Last verdict: undecided.About 1 impostor in")
    press(page, "Fraudulent")  # or a call with an assurance would raise no alert
    expect(page.get_by_role("button", pressed=True)).to_have_text("Fraudulent")

    page.goto("/#/calls")
    dial("bob", "+14155550171", "bob")
    row(page, "0171").click()
    expect(page.get_by_text("ended without being verified")).to_be_visible()
    id = page.url.rpartition("/")[2]
    while not site.api.get(f"/calls/{id}").json()["assurance"]:
        page.wait_for_timeout(200)
    page.reload()
    expect(page.locator(".banner")).to_contain_text("The alert comes first")
    expect(page.locator(".banner")).not_to_contain_text(re.compile("question|impostor"))


def test_the_advice_for_each_decision_assurance_and_alert(page):
    def advice(decision, *alerts, **fields):
        event = {"type": "call.updated", "claim": "al", "decision": decision, "alerts": [*alerts]} | fields
        script = """async (event) => {
            const { verdictOf } = await import("./static/js/parts/verdict.js");
            const { label, advice, detail } = verdictOf(event, true);
            return [`${label}:`, advice, detail].filter(Boolean).join(" ").trim();
        }"""
        return re.sub("[\u2068\u2069]", "", page.evaluate(script, event))

    odds = "About 1 impostor in {} gets this far.".format
    likely = "Likely: Ask one security question. Likely al, but not verified. "
    assert advice("undecided", assurance=0.01) == likely + odds("100")
    assert advice("undecided", "poor_audio", assurance=0.0001) == likely + odds("10,000")
    assert advice("accept", assurance=0.01) == f"Verified: This is al. Go ahead. {odds('100')}"
    for none in ({}, {"assurance": None}):  # an old call has no such field
        assert advice("accept", **none) == "Verified: This is al. Go ahead."
        assert advice("accept", type="call.ended", **none) == "Ended: Last verdict: verified."
        assert advice("undecided", **none).endswith("verify them as usual.")
    for decision in ("accept", "undecided"):
        assert advice(decision, "watchlist", assurance=0.001) == "Watchlist: Follow your fraud procedure."
        assert advice(decision, paused=True, assurance=0.001) == "Paused: Not listening. Resume to go on."
        for alert in ("speaker_changed", "repeated_failed_claims", "one_added_later"):
            said = advice(decision, alert, assurance=0.001)
            assert "The alert comes first" in said
            assert not re.search("Go ahead|question|impostor", said)
    assert "The alert comes first" in advice("accept", "number_validation_failed")
    for alert in ("replay", "detector"):
        assert advice("undecided", "poor_audio", alert) == f"{alert.title()}: Follow your fraud procedure."
    for reason, step in {
        "the replay check needs more speech": "Keep them talking",
        "the latest speech does not support the claim": "Ask who is speaking now",
        "the latest speech is too poor to judge": "Ask them to move somewhere quieter",
        "no speech since a long hold": "Ask them to speak again",
    }.items():
        said = advice("undecided", reason=reason, assurance=0.01)
        assert re.fullmatch(rf"Listening: {step}\..* Wait for Verified before you go on\.", said)


def test_a_calls_speech_is_held_then_learned_on_a_mark_and_erased(page, site, dial):
    hear(page, site, dial, "alice", "+14155550180", 6)
    expect(page.get_by_text("Genuine lets a call's speech be learned")).to_be_visible()
    page.goto("/#/speakers/alice")
    from_call = page.get_by_role("row", name="s of a call")
    reload_until(page, from_call, "learned only if the call is marked genuine")
    from_call.get_by_role("link", name="See the call").click()
    expect(page.locator(".banner")).to_contain_text("0180")
    press(page, "Genuine")
    expect(page.get_by_role("button", pressed=True)).to_have_text("Genuine")
    page.go_back()
    reload_until(page, from_call, re.compile("Learned"))

    dialog = page.get_by_role("dialog")
    press(page.get_by_role("row", name="Enrolled"), "Remove")
    expect(dialog).to_contain_text("with all speech that was learned")
    press(dialog, "Cancel")
    press(page, "Stop learning")
    expect(dialog).to_contain_text("erased for good")
    press(dialog, "Cancel")
    assert site.api.get("/speakers/alice").json()["learn"]
    answer(page, "Stop learning", "Stop learning")
    expect(page.locator(".facts")).to_contain_text("Learning from callsNot allowed")
    expect(page.get_by_role("row")).to_contain_text(["Status", "Enrolled"])
    expect(from_call).to_have_count(0)
    answer(page, "Allow learning", "Allow learning")
    expect(page.locator(".facts")).to_contain_text("Learning from callsAllowed")


def test_an_operator_can_enroll_without_learning_but_not_allow_it(visitor, site, voices, tmp_path):
    page = visitor
    soundfile.write(tmp_path / "dave.wav", voices.enrollment("dave"), 8000)
    page.goto(f"/#token={site.token('clerk', 'operator')}")
    page.get_by_role("link", name="Speakers").click()
    press(page, "Enroll a speaker")
    page.get_by_role("checkbox", name="learns from their calls").uncheck()
    page.get_by_label("Speaker id").fill("dave")
    page.get_by_label("Consent").fill("to this recording only")
    page.get_by_role("radio", name="Files").check()
    page.get_by_label("Audio files").set_input_files(tmp_path / "dave.wav")
    press(page.get_by_role("dialog"), "Enroll")
    expect(page.locator(".facts")).to_contain_text("Learning from callsNot allowed")
    expect(page.get_by_role("button", name="learning")).to_have_count(0)
    page.goto("/#/speakers/alice")
    expect(page.get_by_role("button", name="Stop learning")).to_be_visible()


def test_the_thresholds_and_the_false_accepts_measured_at_them(page, site):
    page.get_by_role("link", name="Rates and health").click()
    card = page.locator(".card", has_text="Accept thresholds")
    expect(card).to_contain_text("Not measured")
    expect(card).to_contain_text(
        "for 0.1% false accepts, and each call's is moved from there to this site's 0.0001%"
    )

    for speaker in cast(6):
        enroll(site, speaker, enrollment(speaker).samples)
    kinds = site.api.get("/thresholds").json()["kinds"]
    assert any(kind["false_accepts"]["of"] for kind in kinds)
    page.reload()
    expect(lines := card.locator("tbody tr")).to_have_count(len(kinds))
    for line, kind in zip(lines.all(), kinds, strict=True):
        expect(line).to_contain_text(f"{kind['threshold']:+.2f}Started at {kind['calibrated']:+.2f}")
        if (measured := kind["false_accepts"])["of"]:
            expect(line).to_contain_text(f"({measured['count']} of {measured['of']} trials)")
            expect(line).to_contain_text(f"to {100 * measured['high']:.3g}%")
