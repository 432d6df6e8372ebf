import asyncio
import socket
import ssl
from dataclasses import replace

import numpy as np
import pytest
from support.calls import noise, self_signed, until
from support.peers import free_port
from support.sip_peer import Phone, Text, receive, sdp, udp_socket, waiting

from callprint.telephony.call import DetailsChanged, SenderChanged, TelephonyError
from callprint.telephony.sip import SipConfig


async def test_a_repeated_invite_gets_the_same_answer_and_makes_one_call(sip, listener):
    phone = Phone((await sip(t1_seconds=10)).address)
    invite = phone.compose("INVITE", body=sdp(phone.rtp.line()))
    phone.send(invite)
    phone.send(invite)
    first, second = await phone.response("INVITE"), await phone.response("INVITE")
    assert (first.status, first) == (200, second)
    phone.send(phone.compose("INVITE", body=sdp(phone.rtp.line()), cseq=1))
    assert (await phone.response("INVITE")).status == 482
    assert len(listener.calls) == 1


async def test_the_answer_is_repeated_until_the_ack(sip):
    phone = Phone((await sip(t1_seconds=0.05)).address)
    answer = await phone.invite(ack=False)
    assert await phone.response("INVITE") == answer
    phone.send(phone.compose("ACK", cseq=1))
    await phone.request("OPTIONS")
    await asyncio.sleep(0.5)
    assert not [data for data in waiting(phone.socket) if b"1 INVITE" in data]


async def test_a_call_that_is_never_acknowledged_is_cleared_with_a_repeated_bye(sip, listener):
    phone = Phone((await sip(t1_seconds=0.01)).address)
    await phone.invite(ack=False)
    assert await phone.expect("^BYE") == await phone.expect("^BYE")
    assert (await listener.ended()).call.end_reason == "no_ack"


async def test_a_repeated_bye_is_answered_after_the_call_has_gone(sip, listener):
    phone = Phone((await sip()).address)
    await phone.invite()
    bye = phone.compose("BYE")
    for _ in range(2):
        phone.send(bye)
        assert (await phone.response("BYE")).status == 200
        await listener.ended()
    assert (await phone.request("BYE")).status == 481


async def test_cancel_is_matched_to_its_invite_and_leaves_an_answered_call_alone(sip, listener):
    phone = Phone((await sip()).address)
    answer = await phone.invite(branch="one")
    phone.to = "<sip:+15550199@example.com>"
    cancelled = await phone.request("CANCEL", cseq=1, branch="one")
    assert (cancelled.status, cancelled.header("To")) == (200, answer.header("To"))
    assert (await phone.request("CANCEL", cseq=1, branch="other")).status == 481
    assert not listener.calls[0].call.ended


async def test_only_the_dialogs_own_tag_and_a_fresh_cseq_reach_a_call(sip, listener):
    phone = Phone((await sip()).address)
    await phone.invite()
    assert (await phone.request("BYE", cseq=1)).status == 500
    phone.to += "x"
    assert (await phone.request("BYE")).status == 481
    assert not listener.calls[0].call.ended


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("INVITE", "REGISTER", 405),
        ("INVITE sip:", "INVITE http:", 416),
        ("Contact:", "Require: 100rel\r\nContact:", 420),
        ("application/sdp", "text/plain", 415),
        ("Contact:", "Subject:", 400),
        ("Call-ID:", "Subject:", 400),
        ("1 INVITE", "1 BYE", 400),
        ("Content-Length: ", "Content-Length: 9", 400),
        ("Content-Length: ", "Content-Length: -", 400),
        ("v=0", "v=9", 400),
        ("Contact:", "X-Callprint-Claim: a\r\nX-Callprint-Claim: b\r\nContact:", 400),
        ("RTP/AVP 0", "RTP/AVP 3", 488),
        ("m=audio", "m=video", 488),
    ],
)
async def test_a_bad_request_gets_its_own_error_and_no_call(sip, listener, old, new, status):
    phone = Phone((await sip()).address)
    phone.send(phone.compose("INVITE", body=sdp(phone.rtp.line())).replace(old, new))
    assert (await phone.expect("^SIP")).status == status
    assert not listener.calls


async def test_malformed_packets_cost_only_themselves(sip, listener):
    phone, samples = Phone((await sip()).address), noise(0.4)
    port = (await phone.invite()).ports[0]
    junk = [
        b"",
        b"\r\n\r\n",
        b"\xff" * 2000,
        b"\x80",
        b"\x9f" + b"\0" * 12,
        b"BYE sip:x SIP/2.0\r\nVia: ?\r\n\r\n",
    ]
    for index, packet in enumerate(phone.rtp.packets(samples)):
        phone.send(junk[index % len(junk)])
        phone.rtp.send([junk[index % len(junk)], packet], port)
    await phone.bye()
    assert np.array_equal((await listener.ended()).audio, samples)


async def test_compact_folded_and_lower_case_headers_are_read(sip, listener):
    phone = Phone((await sip()).address)
    invite = phone.compose("INVITE", "x-callprint-claim:\r\n  Zoë", body=sdp(phone.rtp.line()))
    for name, short in {
        "Via": "v",
        "From": "f",
        "To": "t",
        "Call-ID": "i",
        "Contact": "m",
        "Content-Type": "c",
    }.items():
        invite = invite.replace(f"\n{name}: ", f"\n{short} :")
    phone.send(invite)
    call = (await listener.started()).call
    assert (call.external_id, call.callee, call.claim) == (phone.call_id, "+15550199", "Zoë")


@pytest.mark.parametrize(
    ("sender", "headers", "caller"),
    [
        ('"a <sip:1@b>, c" <sip:%2B15550100;npdi@example.com;user=phone>', [], "+15550100"),
        ("<tel:+1-555-0100;cpc=ordinary>", [], "+1-555-0100"),
        ("sip:100@example.com", [], "100"),
        ("<sip:100@example.com>", ["P-Asserted-Identity: <sip:a@example.com>, <tel:+15550111>"], "+15550111"),
        ("<sip:+15550100@example.com>", ["P-Asserted-Identity: <tel:+15550111>", "Privacy: id"], None),
        ("<sip:+15550100@example.com>", ["Privacy: none"], "+15550100"),
        ("<sip:+15550100@anonymous.invalid>", [], None),
        ("<sip:Restricted@example.com>", [], None),
        ("<sip:example.com>", [], None),
    ],
)
async def test_the_callers_number(sip, listener, sender, headers, caller):
    await Phone((await sip()).address, caller=sender).invite(*headers)
    assert (await listener.started()).call.caller == caller


async def test_a_transfer_at_the_pbx_updates_the_headers_and_the_sender(sip, listener):
    phone = Phone((await sip(headers=("User-to-User", "X-Queue"))).address)
    port = (await phone.invite("user-to-user: 00aa;encoding=hex", "X-Queue: 1", "X-Secret: no")).ports[0]
    phone.rtp.say(noise(0.1), port)
    await phone.request("UPDATE", "X-Queue: 2", "P-Asserted-Identity: <tel:+15550122>")
    await phone.bye()
    heard = await listener.ended()
    assert (len(heard.items[0]), heard.items[1:]) == (800, [SenderChanged(), DetailsChanged()])
    assert heard.call.headers == {"User-to-User": "00aa;encoding=hex", "X-Queue": "2"}
    assert heard.call.caller == "+15550122"


async def test_responses_follow_rport(sip):
    phone, declared = Phone((await sip()).address), udp_socket()
    via = f"127.0.0.1:{declared.getsockname()[1]}"
    phone.send(phone.compose("OPTIONS").replace(f"UDP {phone.location}", f"UDP {via}"))
    assert (await receive(declared)).startswith(b"SIP/2.0 200")
    phone.send(phone.compose("OPTIONS").replace(f"UDP {phone.location}", f"UDP {via};rport"))
    assert f"rport={phone.socket.getsockname()[1]}" in (await phone.response("OPTIONS")).header("Via")
    declared.close()


async def test_other_networks_are_ignored(sip, listener):
    assert (SipConfig().listen[0], SipConfig().allowed_networks) == ("127.0.0.1", ("127.0.0.0/8", "::1/128"))
    server = await sip(allowed_networks=("127.0.0.1/32",))
    outsider = Phone(server.address, "127.0.0.2")
    outsider.send(outsider.compose("INVITE", body=sdp(outsider.rtp.line())))
    reader, writer = await asyncio.open_connection(*server.address, local_addr=("127.0.0.2", 0))
    assert await reader.read() == b""
    writer.close()
    assert (await Phone(server.address).request("OPTIONS")).status == 200
    assert not waiting(outsider.socket)
    assert not listener.calls


async def test_our_requests_never_leave_the_allowed_networks(sip, listener):
    phone, outside = Phone((await sip(allowed_networks=("127.0.0.1/32",))).address), udp_socket("127.0.0.2")
    phone.contact = f"<sip:127.0.0.2:{outside.getsockname()[1]}>"
    await phone.invite(f"Via: SIP/2.0/UDP {phone.location};branch=z9hG4bKearlier")
    await asyncio.gather(listener.calls[0].call.hangup(), phone.take("BYE"))
    assert not waiting(outside)
    outside.close()


@pytest.mark.parametrize("settings", [{"max_calls": 1}, {"max_half_open": 1}, {"rtp_ports": None}])
async def test_a_full_server_says_when_to_retry(sip, listener, settings):
    if "rtp_ports" in settings:
        port = free_port(2)
        settings = {"rtp_ports": (port, port + 1)}
    server = await sip(**settings)
    first = Phone(server.address)
    assert (await first.invite(ack=False)).status == 200
    refusal = await Phone(server.address).invite()
    assert (refusal.status, refusal.header("Retry-After")) == (503, "5")
    await first.bye()
    await listener.ended()
    await asyncio.sleep(0)
    assert (await Phone(server.address).invite()).status == 200


async def test_a_refusal_by_the_service_reaches_invite_and_options(sip, listener):
    phone = Phone((await sip(admit=lambda: False)).address)
    assert [(await phone.invite()).status, (await phone.request("OPTIONS")).status] == [503, 503]
    assert not listener.calls


async def test_a_session_that_the_peer_stops_refreshing_is_ended(sip, listener):
    phone = Phone((await sip(min_session_seconds=2, t1_seconds=0.1)).address)
    refusal = await phone.invite("Supported: timer", "Session-Expires: 1")
    assert (refusal.status, refusal.header("Min-SE")) == (422, "2")
    answer = await phone.invite("Supported: timer", "Session-Expires: 600")
    assert (answer.header("Session-Expires"), answer.header("Require")) == ("600;refresher=uac", "timer")
    assert (await phone.request("UPDATE", "Supported: timer", "Session-Expires: 2")).status == 200
    await phone.take("BYE")
    assert (await listener.ended()).call.end_reason == "session_expired"


@pytest.mark.parametrize("method", ["UPDATE", "INVITE"])
async def test_we_refresh_for_a_peer_that_cannot(sip, listener, method):
    phone = Phone((await sip(min_session_seconds=1, t1_seconds=0.05)).address)
    answer = await phone.invite("Session-Expires: 1", f"Allow: BYE, {method}")
    assert (answer.header("Session-Expires"), answer.header("Require")) == ("1;refresher=uas", "")
    await phone.take(method, body=sdp(phone.rtp.line()) if method == "INVITE" else "")
    if method == "INVITE":
        await phone.expect("^ACK")
    phone.reply(await phone.expect(f"CSeq: 2 {method}"), "481 Gone")
    assert (await listener.ended()).call.end_reason == "session_expired"


@pytest.mark.parametrize("fails", [False, True])
async def test_the_call_is_hung_up_when_its_handler_is_done(sip, caplog, fails):
    async def on_call(call):
        assert not fails

    phone = Phone((await sip(on_call=on_call)).address)
    await phone.invite()
    assert (await phone.take("BYE")).header("Call-ID") == phone.call_id
    assert ("Fault while handling" in caplog.text) == fails
    caplog.clear()


async def test_closing_hangs_up_and_delivers_what_had_arrived(sip, listener):
    server, samples = await sip(), noise(0.1)
    phone = Phone(server.address)
    phone.rtp.say(samples, (await phone.invite()).ports[0])
    await asyncio.gather(server.close(), phone.take("BYE"))
    assert np.array_equal(listener.calls[0].audio, samples)


async def head(reader):
    return Text((await reader.readuntil(b"\r\n\r\n")).decode())


async def test_tcp_takes_messages_byte_by_byte_and_run_together(sip):
    server = await sip()
    phone = Phone(server.address)
    reader, writer = await asyncio.open_connection(*server.address)
    for byte in phone.compose("OPTIONS", body="text\r\n\r\nmore").encode():
        writer.write(bytes([byte]))
        await asyncio.sleep(0)
    writer.write(("\r\n" + phone.compose("OPTIONS") + phone.compose("OPTIONS")).encode())
    assert [(await head(reader)).header("CSeq") for _ in range(3)] == [f"{n} OPTIONS" for n in (1, 2, 3)]
    writer.write(b"\r\n\r\n")
    assert await reader.read(9) == b"\r\n"
    writer.close()


@pytest.mark.parametrize(
    ("data", "t1"),
    [(b"INVITE sip:x SIP/2.0\r\nl: 99999999\r\n\r\n", 10), (b"x" * 65536, 10), (b"INV", 0.002), (b"", 0.002)],
    ids=["huge body", "huge head", "stalled", "mute"],
)
async def test_an_oversized_or_stalled_connection_is_closed(sip, data, t1):
    reader, writer = await asyncio.open_connection(*(await sip(t1_seconds=t1)).address)
    writer.write(data)
    assert await asyncio.wait_for(reader.read(), 30) == b""
    writer.close()


async def test_bye_reconnects_when_the_tcp_connection_has_gone(sip, listener):
    server, byes = await sip(), []

    async def accept(reader, writer):
        byes.append(await head(reader))
        writer.close()

    async with await asyncio.start_server(accept, "127.0.0.1", 0) as pbx:
        phone = Phone(server.address)
        phone.contact = f"<sip:127.0.0.1:{pbx.sockets[0].getsockname()[1]};transport=tcp>"
        reader, writer = await asyncio.open_connection(*server.address)
        writer.write(phone.compose("INVITE", body=sdp(phone.rtp.line())).encode())
        phone.to = (await head(reader)).header("To")
        writer.write(phone.compose("ACK", cseq=1).encode())
        writer.write_eof()
        await reader.read()
        writer.close()
        listener.calls[0].call.stop("hangup")
        await until(lambda: byes)
    assert byes[0].startswith("BYE")


@pytest.mark.parametrize("shows_certificate", [True, False])
async def test_tls_can_demand_the_peers_certificate(sip, tmp_path, shows_certificate):
    tls, port = self_signed(tmp_path), free_port()
    server = await sip(tls=replace(tls, client_ca=tls.certificate), tls_port=port)
    context = ssl.create_default_context(cafile=tls.certificate)
    if shows_certificate:
        context.load_cert_chain(tls.certificate, tls.key)
    reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=context)
    writer.write(Phone(server.address).compose("OPTIONS").encode())
    [reply] = await asyncio.gather(reader.read(11), return_exceptions=True)
    assert (reply == b"SIP/2.0 200") == shows_certificate
    writer.close()


async def test_bad_settings_are_named(sip, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for settings, cause in [
            ({"listen": taken.getsockname()}, "cannot listen for SIP on 127.0.0.1"),
            ({"allowed_networks": ("10.0.0/33",)}, "10.0.0/33"),
            ({"rtp_ports": (9, 1)}, "9-1"),
            ({"siprec_caller": "first"}, "participant:1"),
            ({"tls": replace(self_signed(tmp_path), key=tmp_path / "absent.pem")}, "absent.pem"),
        ]:
            with pytest.raises(TelephonyError, match=cause):
                await sip(**settings)
