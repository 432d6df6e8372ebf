import io
import zipfile

import pytest
from support.redis import eventually


def test_a_speaker_from_enrollment_to_erasure(service, portal, admin, operator, enroll, clip):
    def verify():
        audio = {"audio": clip("alice-call").read_bytes()}
        return operator.post("/v1/verify", files=audio, data={"claim": "zoë 1"}).json()

    url = "/v1/speakers/zoë 1"
    answer = enroll(operator, "zoë 1", name="<b>Zoë</b>", number=["415 555 0100", "+14155550101"])
    assert (answer.status_code, answer.json()["enrolled"]) == (201, True)
    shown = operator.get(url).json()
    assert (shown["name"], shown["numbers"]) == ("<b>Zoë</b>", ["+14155550100", "+14155550101"])
    assert shown["recordings"][0]["recorded_by"] == f"token:{operator.name}"
    assert operator.patch(url, json={"numbers": []}).json()["numbers"] == []
    assert operator.get("/v1/speakers", params={"q": "<B>zoe"}).json()["total"] == 1
    verdict = verify()
    assert verdict["llr"] is not None and len(verdict["timeline"]) > 2
    assert operator.put(f"{url}/lock").json()["status"] == "locked"
    assert "locked" in verify()["alerts"]
    assert admin.delete(f"{url}/lock").json()["status"] == "enrolled"
    assert "record.json" in zipfile.ZipFile(io.BytesIO(admin.get(f"{url}/export").content)).namelist()
    holding = list(service.jobs._pool._executor._processes.values())
    assert admin.delete(url).status_code == 204
    portal.call(eventually, lambda: not any(process.is_alive() for process in holding))
    assert operator.get(url).status_code == 404
    assert verify()["decision"] == "not_enrolled"
    logged = {
        entry["action"] for entry in admin.get("/v1/audit", params={"speaker": "zoë 1"}).json()["items"]
    }
    assert logged == {"enrolled", "edited", "file_verified", "locked", "unlocked", "exported", "erased"}


def test_replacing_and_watchlisting_take_an_admin(admin, operator, enroll):
    url = "/v1/speakers/mallory"
    assert enroll(operator, "mallory", replace="true").status_code == 403
    assert enroll(operator, "mallory", legal_basis="fraud").status_code == 403
    assert enroll(admin, "mallory", consent="", legal_basis="fraud").status_code == 201
    assert operator.put(f"{url}/opt-out").json()["status"] == "watchlisted"
    assert admin.delete(url).status_code == 409
    assert admin.put(f"{url}/watchlist", json={"legal_basis": "case 7"}).json()["legal_basis"] == "case 7"
    assert admin.delete(f"{url}/watchlist").status_code == 204
    assert enroll(operator, "mallory").status_code == 409
    assert admin.delete(f"{url}/opt-out").json()["status"] == "not_enrolled"


def test_too_little_speech_is_refused_or_collected(admin, enroll):
    assert enroll(admin, "brief", "digit-7").status_code == 422
    assert admin.get("/v1/speakers/brief").status_code == 404
    progress = enroll(admin, "brief", "digit-7", collect="true").json()
    assert not progress["enrolled"] and progress["speech_seconds"] < progress["needed_seconds"]
    [recording] = admin.get("/v1/speakers/brief").json()["recordings"]
    assert admin.delete(f"/v1/speakers/brief/recordings/{recording['id']}").status_code == 204
    assert admin.get("/v1/speakers/brief").json()["recordings"] == []


@pytest.mark.parametrize(
    ("audio", "fields", "cause"),
    [
        (("a.ulaw", bytes(8000)), {}, "consent"),
        (("a.wav", b"not audio"), {"consent": "yes"}, "a.wav"),
        (("a.ulaw", 8000 * 601), {"consent": "yes"}, "600 seconds"),
        (("a.ulaw", bytes(8000)), {"consent": "yes", "channel": "0"}, "channel"),
    ],
    ids=["no consent", "unreadable", "too long", "bad field"],
)
def test_a_bad_upload_gets_problem_details(operator, audio, fields, cause):
    answer = operator.post(
        "/v1/speakers/bad/enrollments", files={"audio": (audio[0], bytes(audio[1]))}, data=fields
    )
    assert answer.headers["Content-Type"] == "application/problem+json"
    assert answer.json()["status"] == answer.status_code == 422
    assert cause in answer.json()["detail"]
