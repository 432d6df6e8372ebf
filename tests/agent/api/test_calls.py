import csv
import io
import json
from unittest.mock import AsyncMock, Mock

import jsonschema
import numpy as np
from aiortc import AudioStreamTrack, RTCConfiguration, RTCPeerConnection
from support.records import ended
from support.redis import eventually

from callprint.agent.api.stream import EventFilter
from callprint.agent.calls.reporter import Reporter
from callprint.agent.store.calls import CallFilter
from callprint.pipelines.decision.registry import Registry
from callprint.pipelines.decision.state import CallState
from callprint.pipelines.decision.verification import Verification
from callprint.pipelines.frontend.audio import read_audio
from callprint.telephony.dialer import place_call


def events(answer):
    return (json.loads(line[6:]) for line in answer.iter_lines() if line.startswith("data: "))


def test_a_live_call_is_followed_claimed_erased_and_hung_up(service, portal, admin, enroll, clip):
    enroll(admin, "caller")
    schema = admin.get("/v1/events/schema").json()
    samples = np.tile(read_audio(clip("alice-call")), 10)
    with admin.stream("GET", "/v1/events?source=sip") as everything:
        dialing = portal.start_task_soon(place_call, f"sip:{service.addresses['sip']}", samples)
        call = next(events(everything))["call_id"]
    url = f"/v1/calls/{call}"
    [listed] = admin.get("/v1/calls").json()["items"]
    assert (
        admin.put(f"/v1/calls/{listed['external_id']}/claim", json={"speaker": "caller"}).json()["claim"]
        == "caller"
    )
    with admin.stream("GET", "/v1/events", params={"call": call, "speaker": "caller"}) as answer:
        stream = events(answer)
        jsonschema.validate(next(event for event in stream if event["llr"] is not None), schema)
        assert admin.get(url).json()["timeline"]
        assert [admin.post(f"{url}/{action}").json()["paused"] for action in ("pause", "resume")] == [
            True,
            False,
        ]
        admin.delete("/v1/speakers/caller")
        assert any(event["decision"] == "not_enrolled" for event in stream)
        assert admin.post(f"{url}/enrollment", json={"speaker": "caller", "consent": " "}).status_code == 422
        assert admin.post(f"{url}/hangup").status_code == 200
        assert any(event["type"] == "call.ended" for event in stream)
    dialing.result()
    assert admin.post(f"{url}/pause").status_code == 404
    assert admin.get("/v1/audit?action=call_pause").json()["items"][0]["detail"] == {"call_id": call}
    portal.call(service._history.flush, 30)
    assert admin.get(url).status_code == 404


def test_a_detector_raises_its_alert_on_a_live_call(service, portal, admin, operator):
    assert 'callprint_alerts_total{alert="detector"} 0' in admin.get("/metrics").text
    with operator.stream("GET", "/v1/events?source=sip") as everything:
        silence = np.zeros(60 * 8000, np.int16)
        dialing = portal.start_task_soon(place_call, f"sip:{service.addresses['sip']}", silence)
        call = next(events(everything))["call_id"]
    url, as_json = f"/v1/calls/{call}", {"Content-Type": "application/json"}
    for body in (
        {"reason": "x" * 201},
        {"reason": "a\nb"},
        {"reason": "\0"},
        {"reason": "\ud800"},
        {"why": ""},
    ):
        assert operator.post(f"{url}/alert", content=json.dumps(body), headers=as_json).status_code == 422
    assert operator.get(url).json()["alerts"] == []
    assert operator.post(f"{url}/alert").json()["alerts"] == ["detector"]
    assert operator.post(f"{url}/alert", json={"reason": "=clone"}).json()["detector_reason"] == "=clone"
    assert operator.post(f"{url}/enrollment", json={"speaker": "new", "consent": "yes"}).status_code == 409
    operator.post(f"{url}/hangup")
    dialing.result()
    portal.call(eventually, lambda: service.store.calls.search(CallFilter(alert="detector")).total)
    assert operator.post(f"{url}/alert").status_code == 404
    [row] = csv.DictReader(io.StringIO(operator.get("/v1/history.csv?alert=detector").text))
    assert (row["call_id"], row["detector_reason"]) == (call, "'=clone")
    entry = admin.get("/v1/audit?action=call_alert").json()["items"][0]
    assert (entry["actor"], entry["detail"]) == (f"token:{operator.name}", {"call_id": call})
    assert 'callprint_alerts_total{alert="detector"} 1' in admin.get("/metrics").text


def test_a_live_call_on_a_node_that_is_yet_to_be_upgraded_is_listed(service, operator, monkeypatch):
    new = ("own_number", "verstat", "attestation", "detector_reason")
    facts = {"profile": "builtin", "source": "sip", "external_id": "1"}
    event = Reporter(Verification(Registry(), 0.001, CallState()), Mock(), **facts).event
    old = {name: value for name, value in event.items() if name not in new}
    monkeypatch.setattr(service.calls, "find", AsyncMock(return_value=[old]))
    assert operator.get("/v1/calls").json()["items"] == [old]


def test_a_filtered_stream_gives_the_withdrawal_of_what_it_gave():
    def passed(**filters):
        which, following = EventFilter(**filters), set()
        call = ended("alice")
        course = [
            ("started", "undecided"),
            ("updated", "accept"),
            ("updated", "undecided"),
            ("ended", "reject"),
        ]
        states = [call | {"type": f"call.{kind}", "decision": decision} for kind, decision in course]
        return [index for index, event in enumerate(states) if which.passes(event, following)]

    assert passed(decision=["accept"]) == [1, 2]
    assert passed(type=["call.started"]) == [0]


def test_a_owner_of_a_call_yet_to_come_waits(service, portal, operator):
    assert operator.put("/v1/calls/a/b@host/claim", json={"speaker": "alice"}).status_code == 202
    audited = portal.call(
        eventually, lambda: service.store.audit.search(speaker="alice", action="call_claim").items
    )
    assert audited[0].detail == {"call_id": None}
    assert operator.put("/v1/calls/x/claim", json={"speakr": "alice"}).status_code == 422
    assert operator.get("/v1/calls/a/b@host").status_code == 404


def test_whip_starts_and_ends_a_call(portal, operator):
    async def offer():
        peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        peer.addTrack(AudioStreamTrack())
        sdp = (await peer.createOffer()).sdp
        await peer.close()
        return sdp

    sdp = {"Content-Type": "application/sdp"}
    assert operator.post("/v1/whip", content="v=0").status_code == 415
    assert operator.post("/v1/whip", content="v=0", headers=sdp).status_code == 400
    with operator.stream("GET", "/v1/events?source=webrtc&type=call.ended") as ending:
        answer = operator.post("/v1/whip?claim=alice", content=portal.call(offer), headers=sdp)
        assert (answer.status_code, answer.text[:3]) == (201, "v=0")
        assert operator.delete(answer.headers["Location"]).status_code == 200
        assert next(events(ending))["claim"] == "alice"
    assert operator.delete(answer.headers["Location"]).status_code == 404


def test_history_marks_rates_and_csv(service, operator):
    callers = ["=1+1", " @x", "a;=2", "+14155550100", 'Zoë "Z",\r\n']
    calls = [ended("payer", "accept", caller=caller, llr=-1.5) for caller in callers]
    for call in calls:
        service.store.calls.record(call)
    page = operator.get("/v1/history?speaker=payer&limit=2&offset=3").json()
    assert (page["total"], [call["caller"] for call in page["items"]]) == (5, callers[1::-1])
    operator.put(f"/v1/calls/{calls[0]['call_id']}/mark", json={"mark": "fraudulent"})
    assert operator.get(f"/v1/calls/{calls[0]['external_id']}").json()["mark"] == "fraudulent"
    assert operator.get("/v1/rates?speaker=payer&since=2020-01-01").json()["false_accepts"]["rate"] == 1
    rows = list(
        csv.DictReader(io.StringIO(operator.get("/v1/history.csv?speaker=payer").content.decode("utf-8-sig")))
    )
    assert [row["caller"] for row in reversed(rows)] == [
        "'=1+1",
        "' @x",
        "a;'=2",
        "'+14155550100",
        'Zoë "Z",  ',
    ]
    assert rows[0]["llr"] == "-1.5"


def test_health_and_metrics(service, client, monkeypatch):
    viewer = client("viewer")
    assert [node["node"] for node in viewer.get("/v1/nodes").json()["items"]] == [service.node]
    site = viewer.get("/v1/site").json()
    assert (site["profile"], site["learn"]) == ("builtin", True)
    assert "callprint_" in viewer.get("/metrics").text
    monkeypatch.setattr(type(service), "ready", False)
    assert [client().get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]


def test_json_sent_as_a_form_is_told_what_is_missing(operator):
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # as `curl -d` does
    answer = operator.put("/v1/calls/any/claim", content='{"speaker": "alice"}', headers=form)
    assert (answer.status_code, "application/json" in answer.json()["detail"]) == (422, True)
