import asyncio
import base64
import re

import numpy as np
import pytest
from pylibsrtp import Policy, Session
from support.calls import audio_of, noise
from support.sip_peer import Phone, Rtp, receive, sdp, waiting

from callprint.telephony.call import Dtmf, SenderChanged, TelephonyError
from callprint.telephony.media.codecs import MU_LAW

VOICE, OTHER = noise(0.8), noise(0.8, seed=1)


async def hang_up(phone, listener):
    await phone.bye()
    return await listener.ended()


async def test_a_reinvite_with_a_new_port_and_ssrc_keeps_the_audio_flowing(sip, listener):
    phone, moved = Phone((await sip()).address), Rtp(sequence=5, timestamp=5)
    port = (await phone.invite()).ports[0]
    phone.rtp.say(VOICE[:3200], port)
    assert (await phone.invite(body=sdp(moved.line()))).ports == [port]
    moved.say(VOICE[3200:], port)
    phone.rtp.say(OTHER, port)
    heard = await hang_up(phone, listener)
    assert np.array_equal(heard.audio, VOICE)
    assert not heard.events


async def test_a_refused_reinvite_leaves_the_call_as_it_was(sip, listener):
    phone = Phone((await sip()).address)
    port = (await phone.invite()).ports[0]
    assert (await phone.invite("X-Callprint-Claim: bob", body=sdp(Rtp().line(formats="18")))).status == 488
    phone.rtp.say(VOICE, port)
    heard = await hang_up(phone, listener)
    assert np.array_equal(heard.audio, VOICE)
    assert heard.call.claim is None


@pytest.mark.parametrize("method", ["INVITE", "UPDATE"])
@pytest.mark.parametrize(("hold", "answer"), [("sendonly", "recvonly"), ("inactive", "inactive")])
async def test_hold_music_is_not_the_caller(sip, listener, method, hold, answer):
    phone = Phone((await sip()).address)
    port = (await phone.invite()).ports[0]
    offer = phone.invite if method == "INVITE" else lambda body: phone.request("UPDATE", body=body)
    phone.rtp.say(VOICE[:3200], port)
    assert f"a={answer}" in await offer(body=sdp(phone.rtp.line(hold)))
    phone.rtp.say(OTHER, port)
    assert "a=sendrecv" in await offer(body=sdp(phone.rtp.line()))
    phone.rtp.say(VOICE[3200:], port)
    assert np.array_equal((await hang_up(phone, listener)).audio, VOICE)


async def test_a_call_that_only_ever_sends_is_heard(sip, listener):
    phone = Phone((await sip()).address)
    phone.rtp.say(VOICE, (await phone.invite(body=sdp(phone.rtp.line("sendonly")))).ports[0])
    assert np.array_equal((await hang_up(phone, listener)).audio, VOICE)


async def test_silence_ends_a_call_unless_it_is_on_hold(sip, listener):
    server = await sip(media_timeout_seconds=0.2)
    held, silent = Phone(server.address), Phone(server.address)
    await held.invite(body=sdp(held.rtp.line("inactive")))
    await silent.invite()
    await silent.take("BYE")
    assert (await listener.ended(1)).call.end_reason == "media_timeout"
    assert not listener.calls[0].call.ended


async def test_a_late_offer_is_answered_in_the_ack(sip, listener):
    phone = Phone((await sip()).address)
    offer = await phone.invite(body="", answer=sdp(phone.rtp.line()))
    assert all(name in offer for name in ("PCMU/8000", "PCMA/8000", "G722/8000", "opus/48000/2"))
    assert (await phone.invite(body="", answer=sdp(phone.rtp.line()))).ports == offer.ports
    await phone.request("OPTIONS")
    phone.rtp.say(VOICE, offer.ports[0])
    assert np.array_equal((await hang_up(phone, listener)).audio, VOICE)


async def test_a_late_offer_without_an_answer_is_hung_up(sip, listener):
    phone = Phone((await sip()).address)
    await phone.invite(body="")
    await phone.take("BYE")
    assert (await listener.ended()).call.end_reason == "no_media"


async def test_the_answer_has_the_advertised_address_a_port_in_range_and_every_line(sip):
    phone = Phone((await sip(advertised_host="127.0.0.9", rtp_ports=(31001, 31100))).address)
    answer = await phone.invite(body=sdp("m=video 9 RTP/AVP 96\r\n", phone.rtp.line(formats="18 8 0 101")))
    assert "c=IN IP4 127.0.0.9" in answer
    assert "@127.0.0.9:" in answer.header("Contact")
    assert answer.ports[0] == 0
    assert answer.ports[1] in range(31002, 31101, 2)
    assert "RTP/AVP 8 101\r" in answer


async def test_rtp_is_taken_only_from_the_calls_own_peer(sip, listener):
    phone = Phone((await sip()).address)
    port = (await phone.invite()).ports[0]
    Rtp("127.0.0.2").say(OTHER, port)
    phone.rtp.say(VOICE[:3200], port)
    neighbour = Rtp(sequence=phone.rtp.sequence, timestamp=phone.rtp.timestamp)
    neighbour.ssrc = phone.rtp.ssrc
    neighbour.say(OTHER, port)
    phone.rtp.say(VOICE[3200:], port)
    assert np.array_equal((await hang_up(phone, listener)).audio, VOICE)


async def test_the_declared_port_takes_over_from_one_that_spoke_first(sip, listener):
    phone = Phone((await sip()).address)
    port = (await phone.invite()).ports[0]
    Rtp().say(OTHER, port)
    phone.rtp.say(VOICE, port)
    items = (await hang_up(phone, listener)).items
    change = next(index for index, item in enumerate(items) if isinstance(item, SenderChanged))
    assert np.array_equal(audio_of(items[change:]), VOICE)


async def test_a_peer_behind_nat_is_heard_and_its_private_address_gets_nothing(sip, listener):
    phone, private = Phone((await sip(media_networks=("127.0.0.1/32",))).address), Rtp("127.0.0.2")
    port = (await phone.invite(body=sdp(private.line()))).ports[0]
    await listener.calls[0].call.play(OTHER[:320])
    private.say(OTHER, port)
    phone.rtp.say(np.concatenate([VOICE, VOICE]), port)
    assert np.array_equal((await hang_up(phone, listener)).audio[len(VOICE) :], VOICE)
    assert not waiting(private.socket)


async def test_media_outside_the_allowed_networks_is_refused(sip):
    refusal = await Phone((await sip(media_networks=("127.0.0.2/32",))).address).invite()
    assert refusal.status == 488
    assert "allowed network" in refusal.header("Warning")


async def test_srtp_drops_forgeries_and_survives_a_reinvite(sip, listener):
    phone, key = Phone((await sip(require_srtp=True)).address), bytes(range(30))
    assert (await phone.invite()).status == 488
    crypto = [f"crypto:{n} {suite} inline:{base64.b64encode(key).decode()}|2^31" for n, suite in
              enumerate(["F8_128_HMAC_SHA1_80", "AES_CM_128_HMAC_SHA1_80"], 1)]  # fmt: skip
    offer = sdp(phone.rtp.line(*crypto, protocol="RTP/SAVP"))
    answer = await phone.invite(body=offer)
    their_key = re.search(r"a=crypto:2 AES_CM_128_HMAC_SHA1_80 inline:(\S+)", answer)[1]
    session = Session(Policy(key, Policy.SSRC_ANY_OUTBOUND))
    packets = [session.protect(packet) for packet in phone.rtp.packets(VOICE)]
    Rtp().say(OTHER, answer.ports[0])
    phone.rtp.send([packets[0][:-1] + b"?", *packets[:20]], answer.ports[0])
    assert their_key in await phone.invite(body=offer)
    phone.rtp.send(packets[20:], answer.ports[0])
    await phone.request("OPTIONS")
    await listener.calls[0].call.play(OTHER[:160])
    inbound = Session(Policy(base64.b64decode(their_key), Policy.SSRC_ANY_INBOUND))
    assert MU_LAW.encode(OTHER[:160])[0] in [
        inbound.unprotect(data)[12:] for data in waiting(phone.rtp.socket)
    ]
    assert np.array_equal((await hang_up(phone, listener)).audio, VOICE)


async def test_key_presses_arrive_by_rtp_and_by_info(sip, listener):
    phone = Phone((await sip()).address)
    port = (await phone.invite()).ports[0]
    await phone.request("INFO", body="Signal=10\r\nDuration=160\r\n", kind="application/dtmf-relay")
    phone.rtp.send([phone.rtp.packet(bytes([7, 138, 0, 160]), 101, 0) for _ in range(3)], port)
    assert (await hang_up(phone, listener)).events == [Dtmf("*"), Dtmf("7")]


async def test_our_greeting_is_played_and_its_echo_is_not_the_caller(sip, listener):
    phone, greeting = Phone((await sip()).address), OTHER[:3200]
    port = (await phone.invite()).ports[0]
    playing = asyncio.create_task(listener.calls[0].call.play(greeting))
    echoed = []
    while len(echoed) < 20:
        if any(part := MU_LAW.decode((await receive(phone.rtp.socket))[12:])):
            echoed.append(part)
            phone.rtp.say(part, port)
    await playing
    phone.rtp.say(np.concatenate([np.zeros(4000, np.int16), VOICE]), port)
    assert np.array_equal(np.concatenate(echoed), greeting)
    assert np.array_equal(np.trim_zeros((await hang_up(phone, listener)).audio, "f"), VOICE)


async def notify(phone, status, state="terminated"):
    headers = "Event: refer", f"Subscription-State: {state}"
    return await phone.request("NOTIFY", *headers, body=f"SIP/2.0 {status}\r\n", kind="message/sipfrag")


async def test_a_transfer_waits_for_its_outcome_and_then_hangs_up(sip, listener):
    phone = Phone((await sip()).address)
    await phone.invite()
    transfer = asyncio.create_task(listener.calls[0].call.transfer("200"))
    assert (await phone.take("REFER", "202 Accepted")).header("Refer-To") == f"<sip:200@{phone.location}>"
    await notify(phone, "180 Ringing", "active")
    assert not transfer.done()
    assert (await notify(phone, "200 OK")).status == 200
    await phone.take("BYE")
    await transfer
    assert (await listener.ended()).call.end_reason == "transferred"


@pytest.mark.parametrize("outcome", ["403 Forbidden", "486 Busy Here", "no outcome", "the call ended"])
async def test_a_failed_transfer_says_why_and_keeps_the_call(sip, listener, outcome):
    phone = Phone((await sip(transfer_timeout_seconds=0.3 if outcome == "no outcome" else 30)).address)
    await phone.invite()
    call = listener.calls[0].call
    transfer = asyncio.create_task(call.transfer("tel:+15550123"))
    await phone.take("REFER", outcome if outcome == "403 Forbidden" else "202 Accepted")
    if outcome == "486 Busy Here":
        await notify(phone, outcome)
    with pytest.raises(TelephonyError, match=outcome):
        await asyncio.gather(transfer, *([phone.bye()] if outcome == "the call ended" else []))
    assert not call.ended or outcome == "the call ended"


@pytest.mark.parametrize("target", ["", "sip:a@b>\r\nX-Evil: 1", "http://example.com", "two words"])
async def test_a_transfer_target_cannot_carry_headers(sip, listener, target):
    await Phone((await sip()).address).invite()
    with pytest.raises(TelephonyError, match="give a number"):
        await listener.calls[0].call.transfer(target)
