"""Every parser of outside input, with good examples to mutate. Only ValueError may be raised."""

import asyncio
import json
import uuid
from types import SimpleNamespace

from callprint.telephony.media.codecs import CODECS
from callprint.telephony.media.rtp import Packet, Receiver
from callprint.telephony.media.sdp import Description
from callprint.telephony.media.srtp import Crypto
from callprint.telephony.sip import SipConfig, SipServer
from callprint.telephony.sip.fields import Uri, Via, name_address, split_list
from callprint.telephony.sip.message import Framer, Message
from callprint.telephony.sip.metadata import Metadata
from callprint.telephony.sip.transport import Flow
from callprint.telephony.streams import audiosocket
from callprint.telephony.streams.decoder import Start
from callprint.telephony.streams.freeswitch import FreeSwitchDecoder
from callprint.telephony.streams.twilio import TwilioDecoder

from .calls import ANY_PORT, Listener, noise
from .sip_peer import metadata, multipart, sdp
from .streams import audiosocket_bytes, tlv, twilio_media, twilio_start

SDP = sdp(
    "c=IN IP4 127.0.0.1\r\nm=audio 4000 RTP/SAVP 0 111 101\r\na=rtpmap:111 opus/48000/2\r\na=label:1\r\n",
    f"a=rtpmap:101 telephone-event/8000\r\na=crypto:1 AES_CM_128_HMAC_SHA1_80 inline:{'A' * 40}|2^31\r\n",
    "m=audio 4002 RTP/AVP 8\r\na=sendonly\r\na=label:2\r\n",
)
XML = metadata(("a", "100", [1]), ("b", "200", [2]))


def request(method, cseq, kind, body, tag=""):
    return (
        f"{method} sip:1@127.0.0.1 SIP/2.0\r\nVia: SIP/2.0/UDP [::1]:5062;branch=z9hG4bK{cseq};rport\r\n"
        f'From: "A, \\"B" <sip:%2B1;npdi@a.example>;tag=1\r\nTo: tel:2{tag}\r\n'
        f"Call-ID: c\r\nCSeq: {cseq} {method}\r\nEvent: refer\r\n"
        "m: <sip:a@127.0.0.1;transport=udp>\r\nRecord-Route: <sip:p.example;lr>, <sip:q.example;lr>\r\n"
        "Session-Expires: 90;refresher=uac\r\nSupported: timer\r\nP-Asserted-Identity: <tel:+1>\r\n"
        f"X-Callprint-Claim: alice\r\nContent-Type: {kind}\r\n\r\n{body}"
    )


BODIES = [("application/sdp", SDP), multipart(SDP, XML)]
INVITES = [request("INVITE", 1, *body) for body in BODIES]
LATER = [
    request(method, 2, *body, tag=";tag=OURS")
    for method, body in [
        ("INVITE", BODIES[0]),
        ("UPDATE", BODIES[1]),
        ("INFO", ("application/dtmf-relay", "Signal=1")),
        ("NOTIFY", ("message/sipfrag", "SIP/2.0 200 OK")),
    ]
]


def sip_message(data):
    message = Message.parse(data)
    message.check()
    message.parts()
    message.headers = [header for header in message.headers if header[0].lower() != "content-length"]
    again = Message.parse(bytes(message))
    assert (again.headers[:-1], again.body) == (message.headers, message.body)


def sip_fields(data):
    for item in split_list(data.decode(errors="replace")):
        Via.parse(item) if item.startswith("SIP") else Uri.parse(name_address(item)[0])


def sip_server(data):
    """`data` alone, then within each kind of call. Nothing reaches a network: the calls never get to run."""

    async def run():
        for invite in None, *INVITES:
            sent = []
            flow = Flow(
                "UDP",
                ANY_PORT,
                SimpleNamespace(is_closing=bool, sendto=lambda data, _, to=sent: to.append(data)),
            )
            server = SipServer(SipConfig(ANY_PORT), Listener())
            server.spawn = lambda work: work.close() or asyncio.Future()
            await server.start()
            try:
                tag = ""
                if invite:
                    server._endpoint.transports.receive(invite.encode(), flow)
                    tag = Message.parse(sent[0]).tag("To")
                server._endpoint.transports.receive(data.replace(b"OURS", tag.encode()), flow)
            except ValueError as error:
                raise AssertionError("the server must catch this") from error
            finally:
                for call in server._dialogs.values():
                    call.media.close()
                server._endpoint.close()
            assert not any(b"500 Server" in reply[:20] and b"CSeq is out" not in reply for reply in sent)

    asyncio.run(run())


def cut_anywhere(framer, data):
    whole, bytewise = list(framer().feed(data)), framer()
    assert [item for byte in data for item in bytewise.feed(bytes([byte]))] == whole


def description(data):
    parsed = Description.parse(data)
    for media in parsed.media:
        assert all(0 <= number < 128 for number in (*media.codecs(), *media.event_rates()))
        assert (crypto := Crypto.choose(media.values("crypto"))) is None or len(crypto.key) == 30
    assert len(Description.parse(parsed.encode("127.0.0.1", 1, 1)).media) == len(parsed.media)


def recording_metadata(data):
    parsed = Metadata().updated(XML.encode()).updated(data)
    assert set(parsed.senders("1")) <= set(parsed.parties)


def rtp(data):
    heard = []
    receiver = Receiver(SimpleNamespace(put_audio=heard.append, put=lambda _: None))
    receiver.codecs, receiver.event_types = {codec.payload_type: codec for codec in CODECS.values()}, {101}
    for packet in [Packet.parse(datagram) for datagram in data.split(b"||")]:
        assert packet.payload in data
        try:
            receiver.push(packet)
            receiver.flush()
        except ValueError as error:
            raise AssertionError("the receiver must catch this") from error
    assert all(samples.dtype == "int16" and samples.ndim == 1 for samples in heard)


def decoded(decoder, *messages):
    for event in (event for message in messages for event in decoder.decode(message)):
        if isinstance(event, Start):
            details = event.details(["ticket"])
            assert event.external_id
            assert f"{event.external_id}{details.caller}{details.claim}".isprintable()


_EXAMPLES = {
    "sip_message": (sip_message, INVITES),
    "sip_fields": (
        sip_fields,
        ['"A, B" <sips:a;b@[::1]:5061;lr?x=y>;tag=1, tel:+1', "SIP/2.0/UDP a:1;rport"],
    ),
    "sip_stream": (lambda data: cut_anywhere(Framer, data), ["\r\nBYE x SIP/2.0\r\nl: 3\r\n\r\nabc" * 2]),
    "sip_server": (sip_server, INVITES + LATER),
    "sdp": (description, [SDP]),
    "siprec_metadata": (recording_metadata, [XML, XML.replace("complete", "partial")]),
    "rtp": (
        rtp,
        [
            b"||".join(bytes(Packet(kind, n, 160 * n, 1, b"\x08\1\2\3" * 5)) for n in (1, 2))
            for kind in (0, 9, 101, 111, 118)
        ],
    ),
    "audiosocket": (
        lambda data: cut_anywhere(audiosocket.Framer, data),
        [audiosocket_bytes(noise(0.02)[:8], uuid.UUID(int=1)) + tlv(0)],
    ),
    "twilio": (
        lambda data: decoded(TwilioDecoder(), data),
        [
            twilio_start(claim="a", ticket="1"),
            twilio_media(noise(0.02)),
            json.dumps({"event": "dtmf", "dtmf": {"track": "inbound", "digit": "1"}}),
        ],
    ),
    "freeswitch": (
        lambda data: decoded(FreeSwitchDecoder(16000), data.decode(errors="replace"), data, data),
        ['{"uuid": "a", "claim": "b", "caller": "c"}', "a"],
    ),
}
PARSERS = {name: parser for name, (parser, _) in _EXAMPLES.items()}
EXAMPLES = {
    name: [example.encode() if isinstance(example, str) else example for example in examples]
    for name, (_, examples) in _EXAMPLES.items()
}
