"""One recording through every source gives one verdict."""

import asyncio
import uuid
from contextlib import AsyncExitStack
from importlib.util import find_spec

import httpx
import pytest
from support import kamailio, streams
from support.peers import sipp_call, sipp_sdp
from support.redis import eventually
from support.service import REPEATING, llrs, serving
from support.sip_peer import metadata, multipart
from support.voices import PROFILE

from callprint.agent import Verifier

EXACT = ("sip", "siprec", "audiosocket", "twilio", "freeswitch")
STREAMS = {
    "audiosocket_listen": "127.0.0.1:0",
    "websocket_listen": "127.0.0.1:0",
    "twilio_auth_token": streams.TWILIO_TOKEN,
    "twilio_url": streams.TWILIO_URL,
    "freeswitch_token": streams.FREESWITCH_TOKEN,
    "api_token": "a token for the tests",
}


def siprec_body():
    media = [
        f"m=audio {port} RTP/AVP 0\na=sendonly\na=label:{label}\n"
        for label, port in enumerate(["[rtpstream_audio_port]"] * 2, 1)
    ]
    kind, text = multipart(sipp_sdp(*media), metadata(("customer", "+15550100", [1]), ("desk", "200", [2])))
    return kind, text.replace("\r\n", "\n")


async def webrtc_call(http, samples, heard):
    async with streams.browser(samples) as (offer, take_answer):
        answer = await http.post(
            "/v1/whip?claim=alice", content=offer, headers={"Content-Type": "application/sdp"}
        )
        await take_answer(answer.raise_for_status().text)
        await eventually(
            lambda: [
                e for e in heard.where(source="webrtc") if e["audio_seconds"] >= len(samples) / 8000 - 0.5
            ]
        )
        await http.delete(answer.headers["Location"])


async def audiosocket_call(http, address, samples):
    call_id = uuid.uuid4()
    assert (await http.put(f"/v1/calls/{call_id}/claim", json={"speaker": "alice"})).status_code == 202
    await streams.audiosocket_call(address, samples, call_id)


@pytest.mark.skipif(not find_spec("pjsua2"), reason="needs the pjsua2 extra")
async def test_every_source_gives_the_same_verdict(voices, tmp_path):
    samples = voices.call("alice")
    async with AsyncExitStack() as stack:
        pbx = await stack.enter_async_context(kamailio.registrar(tmp_path))
        account = {
            "extension_account": "sip:+15550199@{}:{}".format(*pbx),
            "extension_password": kamailio.PASSWORD,
        }
        service, heard = await stack.enter_async_context(serving(voices.home(tmp_path), **STREAMS, **account))
        at = service.addresses
        bearer = {"Authorization": f"Bearer {STREAMS['api_token']}"}
        http = httpx.AsyncClient(base_url=f"http://{at['http']}", headers=bearer, trust_env=False, timeout=60)
        await stack.enter_async_context(http)
        await eventually(service.sources["pjsua2"].registered.is_set)
        await asyncio.gather(
            sipp_call(at["sip"], samples, tmp_path, claim="alice"),
            sipp_call(
                at["sip"], samples, tmp_path, claim="alice", headers="Require: siprec\n", body=siprec_body()
            ),
            sipp_call(pbx, samples, tmp_path, claim="alice"),
            webrtc_call(http, samples, heard),
            audiosocket_call(http, at["audiosocket"], samples),
            streams.twilio_call(at["websocket"], samples, claim="alice"),
            streams.freeswitch_call(at["websocket"], samples, '{"claim": "alice"}'),
        )
        # Opus and pjsua2's own clock change the samples, so those two agree on the verdict alone.
        for source in (*EXACT, "webrtc", "pjsua2"):
            ended = await heard.wait(source=source, type="call.ended")
            assert (source, ended["claim"], ended["decision"]) == (source, "alice", "accept")
        with Verifier(home=service.settings.home, **PROFILE | REPEATING) as verifier:
            from_file = llrs(verifier.stream("alice").events([samples]))
        for source in EXACT:
            assert llrs(heard.where(source=source)) == pytest.approx(from_file, abs=0.05), source
