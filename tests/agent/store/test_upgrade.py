"""A site that a released version wrote opens whole with today's code.

Both sides are driven only through what the manual documents. To cover a new migration, add a row to RELEASED
with the last commit that wrote the format before it.
"""

import asyncio
import functools
import io
import shutil
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import httpx
import pytest
from support.postgres import postgres
from support.redis import eventually
from support.releases import ROOT, Site, check_out

from callprint.agent import Verifier
from callprint.models.errors import CallprintError
from callprint.pipelines.frontend.audio import RATE, read_audio
from callprint.telephony.dialer import place_call

# The schema's revision, and a commit that writes it.
RELEASED = {
    "0001": "3108800",
    "0002": "199ddb0",
}

CLIPS = ROOT / "agent/clips"
NUMBERS = {"alice": "+14155550101", "bob": "+14155550102", "carol": "+14155550103", "dave": "+14155550104"}
REJECT_AT = -6.25

# `callprint calibrate` needs ten speakers and the clips have three, so this moves the shipped thresholds.
CALIBRATE = f"""
import pathlib, sys
from dataclasses import replace
from callprint.models import calibration, shipped
assert calibration.__file__.startswith(sys.argv[1])
found = [each for each in calibration.read_calibrations(shipped.SHIPPED) if each.profile == "builtin"]
by_systems = {{tuple(each.systems): each for each in found}}
calibration.write_calibrations(pathlib.Path(sys.argv[2]), [
    replace(each, accept_at=[at + 0.5 for at in each.accept_at], reject_at={REJECT_AT})
    for each in (by_systems["embedding",], by_systems["embedding", "frames"])
])
"""
ENROLL = f"""
from callprint.agent import Verifier
with Verifier() as verifier:
    for speaker, name, clip in (
        ("alice", "Alice Ångström", "alice-enroll"),
        ("bob", "Bob", "bob-enroll"),
        ("carol", "Carol", "bob-call"),
        ("mallory", None, "stranger-call"),
    ):
        audio = {str(CLIPS)!r} + f"/{{clip}}.opus"
        verifier.enroll(speaker, audio, consent="by phone", name=name, numbers={NUMBERS}.get(speaker, ()))
"""


@dataclass(frozen=True)
class Written:
    """What the released version left, and what it said of it."""

    site: Site
    backup: Path
    tokens: dict
    answers: dict  # by path
    export: dict
    genuine: dict  # the last event of a call


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def ask(http, method, path, **options):
    answer = http.request(method, path, **options)
    assert answer.is_success, (method, path, answer.text)
    return answer.json() if answer.content else None


@functools.cache
def speech(name):
    return read_audio(CLIPS / f"{name}-call.opus")[: 10 * RATE]


def exported_speech(http, speaker):
    with zipfile.ZipFile(io.BytesIO(http.get(f"/v1/speakers/{speaker}/export").content)) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith(".json")}


def call(http, sip, voice, **details):
    """The call, once it is in the history."""

    async def place():
        reference = await place_call(sip, speech(voice), speed=20, **details)
        return await eventually(lambda: ask(http, "GET", "/v1/history", params={"q": reference})["items"])

    return asyncio.run(place())[0]


def fill(http, sip):
    """Returns the genuine call."""
    ask(http, "DELETE", "/v1/speakers/carol")
    ask(http, "PUT", "/v1/speakers/bob/lock")
    ask(http, "PUT", "/v1/speakers/dave/opt-out", json={"numbers": [NUMBERS["dave"]]})
    ask(http, "PUT", "/v1/speakers/mallory/watchlist", json={"legal_basis": "fraud case 7"})
    genuine = call(http, sip, "alice", caller=NUMBERS["alice"])
    call(http, sip, "stranger", claim="alice")
    return ask(http, "PUT", f"/v1/calls/{genuine['call_id']}/mark", json={"mark": "genuine"})


def read_back(http):
    paths = [f"/v1/speakers/{speaker}" for speaker in ("alice", "bob", "dave", "mallory")]
    paths += ["/v1/speakers", "/v1/tokens", "/v1/history", "/v1/audit"]
    paths += [f"/v1/calls/{each['call_id']}" for each in ask(http, "GET", "/v1/history")["items"]]
    return {path: ask(http, "GET", path) for path in paths}


def known_to(old, new):
    """`new`, without the fields that were added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: known_to(old[name], value) for name, value in new.items() if name in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(known_to, old, new))
    return new


@pytest.fixture(
    scope="module",
    params=[pytest.param(each, marks=[pytest.mark.slow] * (each != "0001")) for each in RELEASED],
)
def written(request, tmp_path_factory):
    code = check_out(RELEASED[request.param], tmp_path_factory.mktemp("code"))
    site = Site(tmp_path_factory.mktemp("site"), code=code)
    site.python(CALIBRATE + ENROLL, code, site.home)
    with site.serving() as (http, sip):
        tokens = {"admin": (site.home / "admin-token").read_text().strip()}
        http.headers.update(bearer(tokens["admin"]))
        for name, role in (("crm", "operator"), ("wallboard", "viewer"), ("leaked", "admin")):
            tokens[name] = ask(http, "POST", "/v1/tokens", json={"name": name, "role": role})["token"]
        ask(http, "DELETE", "/v1/tokens/leaked")
        genuine = fill(http, sip)
        export, answers = exported_speech(http, "alice"), read_back(http)
    backup = tmp_path_factory.mktemp("backups") / "backup.db"
    site.command("backup", backup)
    return Written(site, backup, tokens, answers, export, genuine)


@dataclass(frozen=True)
class Upgraded:
    site: Site
    http: httpx.Client
    sip: str
    answers: dict  # from before any test has changed the store


@pytest.fixture(
    scope="module",
    params=["sqlite", *(pytest.param(way, marks=pytest.mark.slow) for way in ("postgresql", "backup"))],
)
def upgraded(request, written, tmp_path_factory):
    """Today's code on the old files, on a database that the old code moved to PostgreSQL, or on a restore."""
    url = postgres().new_database() if request.param == "postgresql" else None
    site = Site(tmp_path_factory.mktemp("upgraded"), url)
    if request.param == "sqlite":
        shutil.copytree(written.site.home, site.home, dirs_exist_ok=True)
    else:
        for name in ("key", "calibration.json"):  # which a backup does not hold
            shutil.copy(written.site.home / name, site.home)
        replace(site, code=written.site.code if url else None).command("restore", written.backup)
    site.command("speakers", "rebuild")
    with site.serving() as (http, sip):
        http.headers.update(bearer(written.tokens["admin"]))
        yield Upgraded(site, http, sip, read_back(http))


def test_every_format_that_a_migration_leaves_behind_has_a_row():
    revisions = sorted(path.name[:4] for path in (ROOT / "agent/store/migrations/versions").glob("[0-9]*.py"))
    assert set(revisions[:-1]) <= set(RELEASED) <= set(revisions)


def test_speakers_tokens_and_history_read_as_they_did(written, upgraded):
    old, new = ({**each.answers, "/v1/audit": None} for each in (written, upgraded))
    assert known_to(old, new) == old
    assert {each["id"]: (each["status"], each["numbers"]) for each in new["/v1/speakers"]["items"]} == {
        "alice": ("enrolled", [NUMBERS["alice"]]),
        "bob": ("locked", [NUMBERS["bob"]]),
        "dave": ("opted_out", [NUMBERS["dave"]]),
        "mallory": ("watchlisted", []),
    }
    assert [(each["claim"], each["alerts"], each["mark"]) for each in new["/v1/history"]["items"]] == [
        ("alice", ["watchlist"], None),
        ("alice", [], "genuine"),
    ]


def test_nobody_who_was_enrolled_before_learning_is_taken_to_have_agreed_to_it(written, upgraded):
    before, alice = (each.answers["/v1/speakers/alice"] for each in (written, upgraded))
    assert alice["learn"] == before.get("learn", False)
    assert [each["status"] for each in alice["recordings"]] == [
        each.get("status", "enrolled") for each in before["recordings"]
    ]


def test_the_audit_log_is_kept(written, upgraded):
    old, new = (each.answers["/v1/audit"]["items"] for each in (written, upgraded))
    assert known_to(old, new[-len(old) :]) == old
    assert {each["action"] for each in old} >= {
        *("enrolled", "erased", "locked", "opted_out", "watchlisted"),
        *("token_created", "token_revoked", "verdict", "call_marked"),
    }


def test_the_stored_speech_decrypts(written, upgraded):
    exported = exported_speech(upgraded.http, "alice")
    rebuilt = {name: data for name, data in exported.items() if data not in written.export.values()}
    assert sorted(name.rpartition(".")[2] for name in rebuilt) in (["detail"], ["detail", "summary"])
    assert set(exported.values()) > set(written.export.values()) != set()


def test_tokens_keep_their_roles_and_a_revoked_one_stays_so(written, upgraded):
    def role(token):
        answer = upgraded.http.get("/v1/session", headers=bearer(token))
        return answer.json()["role"] if answer.is_success else answer.status_code

    roles = {name: role(token) for name, token in written.tokens.items()}
    assert roles == {"admin": "admin", "crm": "operator", "wallboard": "viewer", "leaked": 401}


def test_a_call_from_a_stored_number_is_accepted_at_the_sites_own_thresholds(written, upgraded):
    # The stranger's call would spend the account's budget.
    (failed,) = (each for each in written.answers["/v1/history"]["items"] if each["mark"] is None)
    ask(upgraded.http, "PUT", f"/v1/calls/{failed['call_id']}/mark", json={"mark": "genuine"})
    ended = call(upgraded.http, upgraded.sip, "alice", caller=NUMBERS["alice"])
    assert (ended["claim"], ended["decision"], ended["reject_at"]) == ("alice", "accept", REJECT_AT)
    assert ended["llr"] == pytest.approx(written.genuine["llr"], abs=0.05)
    # The margin for a voice that is unlike the cohort can only add to the calibration's threshold.
    assert -0.05 < ended["accept_at"] - written.genuine["accept_at"] < 0.75


def test_each_speaker_is_treated_as_their_standing_demands(upgraded):
    with Verifier(**upgraded.site.settings, allow_replays=True) as verifier:
        assert verifier.verify(speech("alice"), "alice")["decision"] == "accept"
        bob = verifier.verify(speech("bob"), "bob")
        assert (bob["decision"], bob["alerts"]) == ("undecided", ["locked"])
        assert verifier.verify(speech("bob"), "carol")["decision"] == "not_enrolled"
        assert verifier.verify(speech("bob"), "dave")["decision"] == "opted_out"
        stranger = verifier.verify(speech("stranger"), "alice")
        assert stranger["decision"] != "accept" and "watchlist" in stranger["alerts"]
        with pytest.raises(CallprintError, match="opted out"):
            verifier.enroll("dave", CLIPS / "bob-call.opus", consent="by phone")
