import asyncio
import csv
import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import soundfile
from dashboard.browsing import answer, enroll, press, row, verdict
from playwright.sync_api import expect
from support.service import address_of
from support.sip_peer import Phone

MARKUP = '<img src=x onerror="alert(1)"> #?%'


def saved(page, name):
    with page.expect_download() as download:
        press(page, name)
    return download.value.path()


def test_signing_in_and_out_and_what_a_viewer_may_do(visitor, site):
    page, token = visitor, site.token("wall", "viewer")
    page.goto("/#/speakers/alice")
    page.get_by_label("Token").fill("a guess")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    page.get_by_label("Token").fill(f" {token} ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="alice")).to_be_visible()
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    assert token not in page.evaluate("JSON.stringify([document.cookie, localStorage, sessionStorage])")
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()

    page.goto("about:blank")
    page.goto(f"/#token={token}")
    expect(page.get_by_text("No calls right now")).to_be_visible()
    assert token not in page.url
    site.api.delete("/tokens/wall")
    page.get_by_role("link", name="History").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_the_thresholds_show_before_any_call(page, site):
    assert site.api.get("/rates").json()["calls"] == 0
    while sum(kind["voices"] for kind in site.api.get("/thresholds").json()["kinds"]) < 2:  # being rebuilt
        page.wait_for_timeout(200)
    page.get_by_role("link", name="Rates and health").click()
    kinds = site.api.get("/thresholds").json()["kinds"]
    expect(page.locator(".card", has_text="Accept thresholds")).to_contain_text(
        f"{kinds[0]['threshold']:+.2f}"
    )


def test_the_theme_follows_the_system_until_it_is_switched(page):
    def is_dark():
        return (
            int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128
        )

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    press(page, "Switch theme")
    page.reload()
    expect(page.get_by_role("navigation")).to_be_visible()
    assert not is_dark()


def test_from_live_verdicts_to_marks_csv_and_error_rates(page, site, dial):
    impostor = dial("bob", "+14155550112", "alice")
    expect(row(page, "0112")).to_be_visible()
    genuine = dial("alice", "+14155550111", "alice")
    expect(row(page, "0111")).to_contain_text("Verified")
    expect(row(page, "0112")).to_contain_text("Not a match")
    expect(row(page, "+1415555011")).to_contain_text(["0112", "0111"])

    def height(caller, part):  # measured downwards
        return row(page, caller).evaluate(f"row => row.querySelector('{part}').getBBox().y")

    assert height("0111", ".tip") < height("0111", ".zero")
    assert height("0112", ".tip") > height("0112", ".zero")
    page.get_by_role("button", name=re.compile(r"Verified\s*1")).click()
    expect(row(page, "0112")).to_have_count(0)
    impostor.cancel()
    genuine.cancel()
    expect(row(page, "0111")).to_contain_text("Ended")

    while site.api.get("/history", params={"q": "415555011"}).json()["total"] < 2:
        page.wait_for_timeout(100)
    page.goto("/#/history?q=415555011")
    lines = page.get_by_role("row")
    for caller in ("0111", "0112"):  # the wrong mark for Alice, to make a false accept
        press(line := lines.filter(has_text=caller), "Fraudulent")
        expect(line.get_by_role("button", pressed=True)).to_have_text("Fraudulent")
    page.get_by_label("Verdict").select_option("reject")
    expect(lines).to_have_count(2)
    with saved(page, "Export CSV").open(encoding="utf-8-sig") as file:
        [exported] = csv.DictReader(file)
    assert (exported["caller"], exported["mark"]) == ("'+14155550112", "fraudulent")
    lines.get_by_role("link").click()
    expect(page.get_by_text("Last verdict: not a match")).to_be_visible()
    expect(page.get_by_role("button", pressed=True)).to_have_text("Fraudulent")
    page.go_back()
    expect(page.get_by_label("Verdict")).to_have_value("reject")
    page.get_by_label("From").fill("2999-01-01")
    expect(page.get_by_text("No call fits")).to_be_visible()

    page.get_by_role("link", name="Rates and health").click()
    expect(page.locator(".stat", has_text="False accepts")).to_contain_text("50%1 of 2 fraudulent calls")
    expect(page.get_by_role("img", name="Verified 1, Not a match 1")).to_be_visible()
    expect(page.get_by_role("img", name="Verified 50% (1), Not verified 50% (1)")).to_be_visible()
    expect(page.get_by_role("row", name=site.profile)).to_contain_text("Healthy")


def test_handling_a_call_by_keyboard_and_its_controls(page, dial):
    call = dial("alice", "+14155550120", MARKUP)
    expect(row(page, "0120")).to_contain_text(MARKUP)
    page.keyboard.press("/")
    page.keyboard.type("0120")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(verdict(page)).to_have_text("Not enrolled")
    expect(page.locator(".banner")).to_contain_text(MARKUP)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("alice\n")
    expect(verdict(page)).to_have_text("Verified")
    expect(page.get_by_role("button", name="Set claim")).to_be_focused()
    for title, text in {
        "Candidates": "alice",
        "What each system says": "Voice embedding",
        "Audio": " dB",
        "Timeline": "Verified",
    }.items():
        expect(page.locator("h2", has_text=title).locator("+ div")).to_contain_text(text)

    press(page, "Pause")
    expect(verdict(page)).to_have_text("Paused")
    press(page, "Resume")
    expect(verdict(page)).to_have_text("Verified")
    press(page, "Transfer")
    page.get_by_role("dialog").get_by_label("To").fill("100")
    press(page.get_by_role("dialog"), "Transfer")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(
        "405"
    )  # our caller takes no REFER
    page.keyboard.press("Escape")
    answer(page, "Hang up", "Hang up")
    expect(verdict(page)).to_have_text("Ended")
    assert call.result(60)


def test_a_calls_transcript_and_challenge(real_voices, page, dial):
    dial("alice", "+14155550125", "alice")
    row(page, "0125").click()
    expect(verdict(page)).to_have_text("Verified")
    expect(page.locator("h2", has_text="Transcript").locator("+ div")).to_contain_text(re.compile(r"\w+ \w+"))
    answer(page, "Challenge", "Start challenge")
    expect(page.locator(".digits")).to_have_text(re.compile(r"^\d{6}$"))
    expect(verdict(page)).to_have_text("Challenge")


def test_enrolling_a_caller_takes_consent_and_vouching(page, site, dial):
    dial("dave", "+14155550130")
    row(page, "0130").click()
    expect(verdict(page)).to_have_text("No claim")
    press(page, "Enroll caller")
    page.get_by_label("Speaker id").fill("caller")
    page.get_by_label("Consent").fill("said yes")
    press(page, "Enroll")
    expect(page.get_by_role("checkbox", name="I have verified")).to_be_focused()
    page.keyboard.press("Space")
    expect(learn := page.get_by_role("checkbox", name="learns from their calls")).to_be_checked()
    learn.uncheck()
    with page.expect_request("**/enrollment") as sent:
        press(page, "Enroll")
    assert sent.value.post_data_json["learn"] is False
    expect(page.get_by_text("Enrolling caller")).to_be_visible()
    [call] = [each for each in site.api.get("/calls").json()["items"] if each["caller"].endswith("0130")]
    assert call["enrollment"]["speaker"] == "caller"


def test_a_speaker_from_a_file_to_erasure(page, site, voices, dial, tmp_path):
    soundfile.write(tmp_path / "dave.wav", voices.enrollment("dave"), 8000)
    (tmp_path / "notes.wav").write_text("not audio")
    page.get_by_role("link", name="Speakers").click()
    press(page, "Enroll a speaker")
    dialog = page.get_by_role("dialog")
    for label, value in {"Speaker id": MARKUP, "Name": "Dave", "Consent": "<b>signed</b>"}.items():
        dialog.get_by_label(label).fill(value)
    dialog.get_by_role("radio", name="Files").check()
    dialog.get_by_label("Audio files").set_input_files(tmp_path / "notes.wav")
    press(dialog, "Enroll")
    expect(dialog.get_by_role("alert")).to_contain_text("notes.wav")
    dialog.get_by_label("Audio files").set_input_files(tmp_path / "dave.wav")
    press(dialog, "Enroll")
    expect(page.get_by_role("row", name="dave.wav")).to_contain_text("<b>signed</b>")
    expect(page.locator(".facts")).to_contain_text("Learning from callsAllowed")

    title = page.get_by_role("heading", level=1)
    answer(page, "Edit details", "Save", Phone_numbers="+1 415 555 0141, +14155550142")
    answer(page, "Lock", "Lock")
    expect(title).to_contain_text("Locked")
    answer(page, "Unlock", "Unlock")
    answer(page, "Add to watchlist", "Add to watchlist", Legal_basis="a court order")
    assert zipfile.is_zipfile(saved(page, "Export"))

    page.get_by_role("link", name="Live calls").click()
    dial("dave", "+14155550140", "alice")
    expect(row(page, "0140").locator(".verdict")).to_contain_text("Watchlist")

    page.get_by_role("link", name="Speakers").click()
    page.get_by_role("searchbox").fill("555 0142")
    expect(page.get_by_role("row")).to_have_count(2)
    page.get_by_role("link", name=MARKUP).click()
    answer(page, "End watchlist entry", "End watchlist entry")
    answer(page, "Remove", "Remove recording")
    expect(page.get_by_text("No speech is held")).to_be_visible()
    answer(page, "Opt out", "Opt out")
    expect(title).to_contain_text("Opted out")
    answer(page, "Opt back in", "Opt back in")
    answer(page, "Erase", "Erase")
    expect(title).to_have_text("Speakers")
    answer(page, "Record an opt-out", "Opt out", Speaker_id="never-enrolled")
    expect(page.get_by_role("row", name="never-enrolled")).to_contain_text("Opted out")
    assert site.api.get("/speakers", params={"q": MARKUP}).json()["total"] == 0


def test_listing_a_voice_warns_of_the_accounts_that_sound_like_it(page, site, voices):
    enroll(site, "twin", voices.enrollment("bob"))
    try:
        page.goto("/#/speakers/twin")
        answer(page, "Add to watchlist", "Add to watchlist", Legal_basis="a court order")
        expect(page.locator(".toast")).to_have_text("twin sounds like bob, who is already enrolled")
        expect(page.get_by_role("heading", level=1)).to_contain_text("Watchlist")
    finally:
        site.api.delete("/speakers/twin/watchlist")
        site.api.delete("/speakers/twin")


def test_enrolling_by_microphone_and_calling_from_the_browser(page, site):
    page.get_by_role("link", name="Try it").click()
    press(page, "Enroll a speaker")
    page.get_by_label("Speaker id").fill("carol")
    page.get_by_label("Consent").fill("my own voice")
    press(page, "Record")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("Enough|plenty"))
    assert page.get_by_role("progressbar").evaluate("meter => meter.value") >= 5
    press(page, "Enroll")
    expect(page.get_by_label("Claim to be")).to_have_value("carol")
    press(page, "Call")
    expect(verdict(page)).to_have_text("Verified")
    expect(page.get_by_text("WebRTC, on")).to_be_visible()
    press(page, "End call")
    expect(verdict(page)).to_have_text("Ended")


def test_the_call_view_follows_an_extension_in_another_sites_frame(visitor, site, dial):
    address = f"{site.url}/embed#extension=bob&token={site.token('desk', 'operator')}"

    class Desk(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<iframe src="{address}" width=420 height=700></iframe>'.encode())

    with ThreadingHTTPServer(("127.0.0.1", urlsplit(site.desk).port), Desk) as desk:
        threading.Thread(target=desk.serve_forever, args=[0.05]).start()
        try:
            visitor.goto(site.desk)
        finally:
            desk.shutdown()
    frame = visitor.frame_locator("iframe")
    expect(frame.get_by_text("Waiting for a call")).to_be_visible()
    dial("bob", "+14155550150", "bob")  # the claim's header stands in for one that names the agent
    expect(verdict(frame)).to_have_text("Verified")
    second = dial("bob", "+14155550151", "bob")
    expect(frame.get_by_text("Several calls fit")).to_be_visible()
    second.cancel()
    expect(frame.locator(".banner")).to_contain_text("0150")
    expect(frame.locator(".banner")).to_contain_text(re.compile(r"Go ahead\. About 1 impostor in 10?,000 "))
    press(frame, "Hang up")
    press(frame.get_by_role("dialog"), "Hang up")
    expect(frame.get_by_text("Waiting for a call")).to_be_visible()


def test_a_forged_number_and_a_detectors_alert_are_explained_and_kept(page, site, voices):
    async def ring():
        phone = Phone(address_of(site.said["SIP"]), caller="<tel:+14155550191;verstat=TN-Validation-Failed>")
        port = (await phone.invite("X-Callprint-Claim: bob")).ports[0]
        for packet in phone.rtp.packets(voices.call("bob", 18)[-12 * 8000 :]):
            phone.rtp.send([packet], port)
            await asyncio.sleep(0.002)
        return phone

    phone, banner = site.portal.call(ring), page.locator(".banner")
    row(page, "0191").click()
    expect(banner).to_contain_text("The voice matches")
    expect(banner).to_contain_text("Own numberNoCarrierFailed validation")
    expect(page.get_by_text("The caller's number may be forged")).to_be_visible()
    site.api.post(f"/calls/{phone.call_id}/alert", json={"reason": MARKUP})
    expect(banner).to_contain_text("DetectorFollow your fraud procedure.")
    expect(page.get_by_text(f"It says: {MARKUP}")).to_be_visible()
    expect(page.get_by_role("button", name="Enroll caller")).to_be_disabled()
    site.portal.call(phone.bye)
    while not site.api.get("/history?alert=detector").json()["total"]:
        page.wait_for_timeout(100)
    page.get_by_role("link", name="History").click()
    page.get_by_label("Alert").select_option(label="Detector")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text(
        "UndecidedVerified earlierNumber failed validationDetector"
    )


@pytest.mark.slow
def test_500_calls_with_the_alert_first_and_no_verdict_while_the_server_is_away(page, site, dial, open_line):
    dial("alice", "+14155550160", "alice")
    expect(row(page, "0160")).to_contain_text("Verified")
    alone = page.context.new_page()
    alone.goto(row(page, "0160").evaluate("row => row.href"))
    expect(verdict(alone)).to_have_text("Verified")

    oldest, *_, newest = [open_line() for _ in range(499)]
    expect(page.locator(".stat", has_text="All calls")).to_have_text("All calls500")
    rows = page.locator("a.row")
    site.api.put(f"/calls/{newest}/claim", json={"speaker": "alice"})
    expect(rows.filter(has_text="Listening")).to_have_count(1)
    site.api.put(f"/calls/{oldest}/claim", json={"speaker": "bob"})
    rows.filter(has_text="bob").focus()
    site.api.put("/speakers/bob/lock")
    expect(rows.first).to_contain_text("Locked")
    expect(rows.first).to_be_focused()
    site.api.delete("/speakers/bob/lock")
    assert 0 < page.locator(".plot").count() < 250  # only those that have been in view

    site.kill()
    try:
        expect(page.get_by_role("alert")).to_contain_text("Connection lost")
        expect(page.locator("a.row strong", has_text="Unknown")).to_have_count(500)
        expect(verdict(alone)).to_have_text("Unknown")
    finally:
        site.start()
    dial("alice", "+14155550161")
    expect(rows).to_have_text([re.compile("No claim.*0161")])
    expect(page.get_by_text("Connection lost")).to_have_count(0)
    expect(alone.get_by_text("No node has this call")).to_be_visible()
