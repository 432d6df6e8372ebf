"""The steps that the dashboard's tests share."""

import io

import soundfile
from playwright.sync_api import expect


def enroll(site, speaker, samples):
    soundfile.write(file := io.BytesIO(), samples, 8000, format="WAV")
    files = {"audio": (f"{speaker}.wav", file.getvalue())}
    site.api.post(f"/speakers/{speaker}/enrollments", data={"consent": "signed"}, files=files)


def row(page, caller):
    return page.get_by_role("list", name="Live calls").get_by_role("link").filter(has_text=caller)


def verdict(page):
    return page.locator(".banner .verdict strong")


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def answer(page, opener, action, **fields):
    """Opens a dialog, fills it in by label, submits it, and waits for it to close."""
    press(page, opener)
    dialog = page.get_by_role("dialog")
    for label, value in fields.items():
        dialog.get_by_label(label.replace("_", " ")).fill(value)
    press(dialog, action)
    expect(dialog).to_have_count(0)
