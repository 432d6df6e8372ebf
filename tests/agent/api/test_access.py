import asyncio
import re

import pytest
from support.redis import eventually

from callprint.agent.api import gate, stream
from callprint.agent.api.access import SAME_ORIGIN_HEADER
from callprint.agent.store.errors import UnavailableError

ADMIN_ONLY = {
    *("erase_speaker", "remove_recording", "unlock", "watch", "unwatch", "opt_in", "export"),
    "allow_learning",
    *("list_tokens", "create_token", "revoke_token", "list_audit"),
}


def test_every_route_demands_its_role(client):
    nobody, viewer, operator = client(), client("viewer"), client("operator")
    checked = set()
    for path, operations in nobody.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            name, url = operation["operationId"], re.sub("{.*?}", "nobody", path)
            checked.add(name)
            answer = nobody.request(method, url)
            if path in ("/healthz", "/readyz"):
                assert answer.status_code == 200
                continue
            assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer"), name
            if name in ADMIN_ONLY:
                assert operator.request(method, url).status_code == 403, name
            elif (method != "get" and path != "/v1/session") or name == "export_history":
                assert viewer.request(method, url).status_code == 403, name
    assert checked > ADMIN_ONLY


def test_the_first_start_leaves_an_admin_token(service, client):
    headers = {"Authorization": f"bearer {service.token_file.read_text().strip()}"}
    assert client().get("/v1/session", headers=headers).json() == {"name": "admin", "role": "admin"}


def test_a_session_serves_only_our_own_pages_and_ends_with_its_token(admin, client):
    token = admin.post("/v1/tokens", json={"name": "desk", "role": "operator"}).json()["token"]
    browser = client()
    cookie = browser.post("/v1/session", headers={"Authorization": f"Bearer {token}"}).headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and token not in cookie
    ours = {SAME_ORIGIN_HEADER: "1"}
    assert browser.get("/v1/speakers").status_code == 200
    assert browser.get("/v1/speakers", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert browser.put("/v1/speakers/declined/opt-out").status_code == 403
    assert browser.put("/v1/speakers/declined/opt-out", headers=ours).status_code == 200
    assert browser.post("/v1/session", headers=ours).status_code == 401
    preflight = browser.options("/v1/speakers", headers={"Origin": "https://other.example", **ours})
    assert "Access-Control-Allow-Origin" not in preflight.headers
    admin.delete("/v1/tokens/desk")
    assert browser.get("/v1/speakers").status_code == 401


def test_signing_out_ends_the_session_on_the_server(operator, client):
    cookie = {"Cookie": operator.post("/v1/session").headers["Set-Cookie"].split(";")[0]}
    assert client().get("/v1/session", headers=cookie).status_code == 200
    operator.delete("/v1/session")
    assert client().get("/v1/session", headers=cookie).status_code == 401


def test_revoking_a_token_ends_its_event_stream(admin, operator, monkeypatch):
    monkeypatch.setattr(stream, "HEARTBEAT_SECONDS", 0.05)
    with operator.stream("GET", "/v1/events") as answer:
        lines = answer.iter_lines()
        assert ": alive" in lines
        admin.delete(f"/v1/tokens/{operator.name}")
        assert set(lines) <= {"", ": alive"}


def test_a_known_token_outlasts_the_database_unless_it_was_revoked(service, portal, client, monkeypatch):
    seen, unseen, revoked = client("viewer"), client("viewer"), client("viewer")
    seen.get("/v1/calls")
    revoked.get("/v1/calls")
    service.store.tokens.revoke(revoked.name, actor="tester")

    def down(_):
        raise UnavailableError("cannot use the database")

    monkeypatch.setattr(service.store.tokens, "find", down)
    assert [each.get("/v1/calls").status_code for each in (seen, unseen)] == [200, 503]
    portal.call(eventually, lambda: asyncio.to_thread(lambda: revoked.get("/v1/calls").status_code == 503))


@pytest.mark.parametrize("path", ["/healthz", "/v1/calls", "/nowhere"])
def test_every_answer_carries_the_policy(client, path):
    policy = client().get(path).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert policy.endswith("frame-ancestors 'self' https://desk.example.com")


def test_bodies_over_the_limit_are_refused_declared_or_not(operator, monkeypatch):
    monkeypatch.setattr(gate, "MAX_UPLOAD_BYTES", 100_000)
    json = {"Content-Type": "application/json"}
    for answer in (
        operator.post("/v1/verify", files={"audio": bytes(100_001)}),
        operator.put("/v1/calls/x/claim", content=b" " * 70_000, headers=json),
        operator.put("/v1/calls/x/claim", content=iter([b" " * 70_000]), headers=json),
    ):
        assert (answer.status_code, answer.headers["Content-Type"]) == (413, "application/problem+json")
