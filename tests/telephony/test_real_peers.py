import asyncio

import numpy as np
import pytest
from support import kamailio
from support.calls import Listener, likeness, noise, self_signed, warble
from support.peers import baresip, baresip_call, free_port, logged, sipp_call, sipp_sdp
from support.sip_peer import metadata, multipart

from callprint.telephony.call import TelephonyError

VOICE = noise(0.5)


async def test_sipp_over_udp_and_tcp(sip, listener, tmp_path):
    address = (await sip()).address
    await asyncio.gather(
        *(sipp_call(address, VOICE, tmp_path, claim=way, transport=way) for way in ("udp", "tcp"))
    )
    for heard in await listener.ended(0), await listener.ended(1):
        assert np.array_equal(heard.audio, VOICE)
    assert {(heard.call.claim, heard.call.caller) for heard in listener.calls} == {
        ("udp", "+15550100"),
        ("tcp", "+15550100"),
    }


async def test_siprec_from_sipp_over_udp_and_tcp(sip, listener, tmp_path):
    address = (await sip()).address
    streams = sipp_sdp(
        "m=audio [media_port] RTP/AVP 0\na=sendonly\na=label:1\n",
        "m=audio [rtpstream_audio_port] RTP/AVP 0\na=sendonly\na=label:2\n",
    )

    def record(transport, caller_label):
        # SIPp sends its audio to the first stream of the answer.
        xml = metadata(("customer", transport, [caller_label]), ("desk", "200", [3 - caller_label]))
        kind, body = multipart(streams, xml)
        body = kind, body.replace("\r", "")
        return sipp_call(
            address, VOICE, tmp_path, transport=transport, headers="Require: siprec\n", body=body
        )

    await asyncio.gather(record("udp", 1), record("tcp", 1), record("udp", 2))
    calls = [await listener.ended(index) for index in range(3)]
    outcomes = sorted((heard.call.caller, heard.audio.tobytes()) for heard in calls)
    assert outcomes == [("tcp", VOICE.tobytes()), ("udp", b""), ("udp", VOICE.tobytes())]


async def test_baresip_with_each_codec_and_with_tls_and_srtp(sip, listener, tmp_path):
    port = free_port()
    server = await sip(tls=self_signed(tmp_path), tls_port=port)
    await asyncio.gather(
        baresip_call(server.address, VOICE, tmp_path, caller="exact"),
        baresip_call(("127.0.0.1", port), VOICE, tmp_path, caller="exact", transport="tls", srtp=True),
        baresip_call(server.address, warble(0.5), tmp_path, codec="PCMA", transport="tcp"),
        baresip_call(server.address, warble(0.5, 16000), tmp_path, codec="G722/16000/1", rate=16000),
        baresip_call(server.address, warble(0.5, 48000), tmp_path, codec="opus/48000/1", rate=48000),
    )
    for index in range(5):
        heard = await listener.ended(index)
        if heard.call.caller == "exact":
            assert VOICE.tobytes() in heard.audio.tobytes()
        else:
            assert likeness(heard.audio, warble(0.5)) > 0.9


async def test_baresip_is_transferred_after_one_failure(sip, listener, tmp_path):
    at_desk = Listener()
    server, desk, busy = await sip(), await sip(on_call=at_desk), await sip(admit=lambda: False)
    async with baresip(noise(60), tmp_path, commands=["/dial sip:1@{}:{}".format(*server.address)]):
        call = (await listener.started()).call
        await call.play(VOICE[:800])
        with pytest.raises(TelephonyError, match="503"):
            await call.transfer("sip:busy@{}:{}".format(*busy.address))
        await call.transfer("sip:desk@{}:{}".format(*desk.address))
        assert call.end_reason == "transferred"
        assert (await at_desk.started()).call.callee == "desk"


async def test_the_shipped_kamailio_routes_round_a_full_node_and_carries_both_byes(sip, listener, tmp_path):
    full, free = await sip(admit=lambda: False), await sip()
    async with kamailio.proxy(tmp_path, full.address, free.address) as proxy:
        await sipp_call(proxy, VOICE, tmp_path, claim="alice")
        heard = await listener.ended()
        assert np.array_equal(heard.audio, VOICE)
        assert (heard.call.claim, heard.call.end_reason) == ("alice", "peer_hangup")

        async with baresip(noise(60), tmp_path, commands=["/dial sip:1@{}:{}".format(*proxy)]) as folder:
            call = (await listener.started(1)).call
            assert f":{proxy[1]};lr" in call.dialog.routes[0]
            await call.hangup()
            await logged(folder, "Connection reset by peer")
