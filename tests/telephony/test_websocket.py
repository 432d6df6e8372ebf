import json
import ssl

import numpy as np
import pytest
from support.calls import ANY_PORT, likeness, noise, self_signed, warble
from support.streams import (
    FREESWITCH_TOKEN,
    TWILIO_TOKEN,
    TWILIO_URL,
    freeswitch_call,
    stream_to,
    twilio_call,
    twilio_headers,
    twilio_media,
    twilio_start,
)
from websockets.exceptions import InvalidStatus

from callprint.telephony.call import Dtmf, TelephonyError
from callprint.telephony.streams.websocket import WebSocketConfig, WebSocketServer

VOICE, AGENT = noise(0.5), noise(0.5, seed=1)


@pytest.fixture
def serve(started, listener):
    async def serve(admit=lambda: True, **settings):
        secrets = {
            "twilio_auth_token": TWILIO_TOKEN,
            "twilio_url": TWILIO_URL,
            "freeswitch_token": FREESWITCH_TOKEN,
        }
        config = WebSocketConfig(ANY_PORT, **secrets | settings)
        return (await started(WebSocketServer(config, listener, admit))).address

    return serve


async def test_twilio_over_tls(serve, listener, tmp_path):
    tls = self_signed(tmp_path)
    address = await serve(tls=tls, headers=("ticket",))
    trust = ssl.create_default_context(cafile=tls.certificate)
    await twilio_call(address, VOICE, trust, claim="alice", caller="+15550100", ticket="7", other="8")
    heard = await listener.ended()
    call = heard.call
    assert np.array_equal(heard.audio, VOICE)
    assert (call.source, call.external_id, call.claim, call.caller) == ("twilio", "CA1", "alice", "+15550100")
    assert (call.headers, call.end_reason) == ({"ticket": "7"}, "peer_hangup")


async def test_a_stream_passes_on_the_carriers_word(serve, listener):
    address = await serve()
    await twilio_call(address, VOICE, caller="+15550100", StirVerstat="TN-Validation-Passed-B")
    await twilio_call(address, VOICE, caller="Anonymous", StirVerstat="TN-Validation-Passed-A")
    metadata = {"caller": "+15550100", "verstat": "TN-Validation-Passed", "attestation": "C"}
    await freeswitch_call(address, VOICE, json.dumps(metadata))
    said = [(await listener.ended(index)).call.validation for index in range(3)]
    assert said == [("passed", "B"), (None, None), ("passed", "C")]


async def test_twilios_outbound_track_is_never_heard(serve, listener):
    async with stream_to(await serve(), twilio_headers(TWILIO_URL + "/")) as socket:
        key = json.dumps({"event": "dtmf", "dtmf": {"track": "inbound_track", "digit": "5"}})
        for message in (
            twilio_start(caller="Anonymous"),
            twilio_media(AGENT, "outbound"),
            twilio_media(VOICE),
            key,
        ):
            await socket.send(message)
    heard = await listener.ended()
    assert np.array_equal(heard.audio, VOICE)
    assert (heard.events, heard.call.caller) == ([Dtmf("5")], None)


@pytest.mark.parametrize(
    ("metadata", "claim"), [('{"uuid": "abc", "claim": "alice"}', "alice"), ("abc", None), (None, None)]
)
async def test_freeswitch_with_frames_cut_inside_a_sample(serve, listener, metadata, claim):
    await freeswitch_call(await serve(), VOICE, metadata, size=333)
    heard = await listener.ended()
    assert np.array_equal(heard.audio, VOICE)
    assert (heard.call.source, heard.call.claim) == ("freeswitch", claim)
    assert (heard.call.external_id == "abc") == bool(metadata)


async def test_freeswitch_at_16_khz(serve, listener):
    await freeswitch_call(await serve(), warble(1, 16000), path="/?rate=16000")
    assert likeness((await listener.ended()).audio, warble(1)) > 0.99


@pytest.mark.parametrize(
    ("headers", "settings", "status"),
    [
        ({}, {}, 403),
        (twilio_headers(token="guess"), {}, 403),
        (twilio_headers(url="wss://elsewhere.example.com/twilio"), {}, 403),
        ({"Authorization": "Bearer guess"}, {}, 403),
        ({"Authorization": "Bearer None"}, {"freeswitch_token": None}, 403),
        (twilio_headers("", ""), {"twilio_auth_token": None, "twilio_url": None}, 403),
        ({"Authorization": f"Bearer {FREESWITCH_TOKEN}"}, {}, 400),
        (twilio_headers(), {"admit": lambda: False}, 503),
        (twilio_headers(), {"max_half_open": 0}, 503),
    ],
)
async def test_no_valid_credential_no_call(serve, listener, headers, settings, status):
    with pytest.raises(InvalidStatus) as refusal:
        await stream_to(await serve(**settings), headers, "/?rate=1")
    assert refusal.value.response.status_code == status
    assert not listener.calls


@pytest.mark.parametrize("settings", [{}, {"twilio_auth_token": "x"}, {"freeswitch_token": ""}])
def test_there_is_no_open_server(listener, settings):
    with pytest.raises(TelephonyError, match="token"):
        WebSocketServer(WebSocketConfig(**settings), listener)


@pytest.mark.parametrize(
    ("messages", "code"),
    [
        (["[]"], 1008),
        (["[" * 100_000], 1008),
        ([twilio_media(VOICE)], 1008),
        ([twilio_start(claim=["alice"])], 1008),
        ([twilio_start(claim="\ud800")], 1008),
        ([twilio_start(), twilio_start()], 1008),
        ([twilio_start(), twilio_media(VOICE).replace('"payload": "', '"payload": "é')], 1008),
        (["x" * 200_000], 1009),
    ],
    ids=["list", "deep", "early audio", "claim list", "surrogate", "two starts", "base64", "huge"],
)
async def test_nonsense_closes_its_own_connection_only(serve, listener, messages, code):
    address = await serve()
    async with stream_to(address, twilio_headers()) as good, stream_to(address, twilio_headers()) as bad:
        await good.send(twilio_start())
        heard = await listener.started()
        for message in messages:
            await bad.send(message)
        await bad.wait_closed()
        await good.send(twilio_media(VOICE))
    assert bad.close_code == code
    assert np.array_equal((await heard.ended()).audio, VOICE)


async def test_a_stream_that_never_starts_is_closed(serve):
    async with stream_to(await serve(start_timeout_seconds=1), twilio_headers()) as socket:
        await socket.wait_closed()
    assert socket.close_reason == "the call did not start in time"


async def test_hanging_up_closes_the_stream(serve, listener):
    async with stream_to(await serve(), twilio_headers()) as socket:
        await socket.send(twilio_start())
        await (await listener.started()).call.hangup()
        await socket.wait_closed()
    assert socket.close_code == 1000
