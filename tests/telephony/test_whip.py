import asyncio
import re

import pytest
from support.calls import likeness, until, warble
from support.sip_peer import udp_socket, waiting
from support.streams import browser

from callprint.telephony.streams.whip import BadOffer, NoRoom, WhipConfig, WhipEndpoint

VOICE = warble(1)


def candidates(sdp):
    return re.findall(r"a=candidate:(?:\S+ ){4}(\S+)", sdp)


async def test_an_aiortc_client_is_heard_until_the_delete(started, listener):
    endpoint = await started(WhipEndpoint(WhipConfig(), listener))
    async with browser(VOICE) as (offer, take_answer):
        answer = await endpoint.offer(offer, claim="alice")
        assert candidates(answer.sdp) == ["127.0.0.1"]
        assert "a=recvonly" in answer.sdp
        await take_answer(answer.sdp)
        heard = await listener.started()
        await until(lambda: len(heard.audio) > len(VOICE))
        assert endpoint.delete(answer.id)
        assert not endpoint.delete(answer.id)
    assert likeness((await heard.ended()).audio, VOICE) > 0.9
    assert (heard.call.source, heard.call.external_id, heard.call.claim) == ("webrtc", answer.id, "alice")


async def test_a_client_that_closes_ends_the_call(started, listener):
    endpoint = await started(WhipEndpoint(WhipConfig(), listener))
    async with browser(VOICE) as (offer, take_answer):
        await take_answer((await endpoint.offer(offer)).sdp)
        heard = await listener.started()
        await until(lambda: heard.items)
    assert (await heard.ended()).call.end_reason == "peer_hangup"


async def test_an_offer_cannot_make_us_probe_an_address_and_an_unused_one_times_out(started, listener):
    endpoint = await started(
        WhipEndpoint(WhipConfig(advertised_host="127.0.0.9", media_timeout_seconds=0.3), listener)
    )
    async with browser(VOICE) as (offer, _):
        with udp_socket() as bystander:
            aimed = re.sub(rb"127.0.0.1 \d+ typ", b"127.0.0.1 %d typ" % bystander.getsockname()[1], offer)
            assert aimed != offer
            assert candidates((await endpoint.offer(aimed)).sdp) == ["127.0.0.9"]
            assert (await listener.ended()).call.end_reason == "media_timeout"
            assert not waiting(bystander)


async def test_bad_offers_and_a_full_endpoint_are_refused(started, listener):
    endpoint = await started(WhipEndpoint(WhipConfig(max_calls=1), listener))
    async with browser(VOICE) as (offer, _):
        for bad in (
            b"",
            b"\xff",
            offer + b"a=x\r\n" * 20000,
            offer + b"m=video 9 UDP/TLS/RTP/SAVPF 96\r\n",
            offer.replace(b"sendonly", b"recvonly"),
            re.sub(rb"a=ice-pwd.*\n", b"", offer),
            re.sub(rb"a=fingerprint.*\n|a=setup.*\n", b"", offer),
            re.sub(rb"a=rtpmap:(\d+) \w+", rb"a=rtpmap:\1 none", offer),
        ):
            with pytest.raises(BadOffer):
                await endpoint.offer(bad)
        outcomes = await asyncio.gather(endpoint.offer(offer), endpoint.offer(offer), return_exceptions=True)
    assert sum(isinstance(outcome, NoRoom) for outcome in outcomes) == 1
    await listener.started()
    assert len(listener.calls) == 1
