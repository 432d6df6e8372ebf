"""A scripted SIP caller with its own parsing, for what real phones cannot be made to do."""

import asyncio
import re
import secrets
import socket
import struct

from callprint.telephony.media.codecs import MU_LAW

from .calls import PATIENCE_SECONDS


def udp_socket(host="127.0.0.1"):
    sock = socket.socket(type=socket.SOCK_DGRAM)
    sock.bind((host, 0))
    sock.setblocking(False)
    return sock


async def receive(sock):
    return await asyncio.wait_for(asyncio.get_running_loop().sock_recv(sock, 65535), PATIENCE_SECONDS)


def waiting(sock):
    """What has already arrived."""
    datagrams = []
    while True:
        try:
            datagrams.append(sock.recv(65535))
        except BlockingIOError:
            return datagrams


class Text(str):
    """A SIP message."""

    @property
    def status(self):
        return int(self.split()[1])

    @property
    def ports(self):
        return [int(port) for port in re.findall(r"m=\w+ (\d+)", self)]

    def header(self, name):
        return ", ".join(re.findall(rf"(?im)^{name}: (.*)\r", self))


class Rtp:
    def __init__(self, host="127.0.0.1", sequence=65530, timestamp=2**32 - 800):
        self.socket = udp_socket(host)
        self.host, self.port = self.socket.getsockname()
        self.ssrc, self.sequence, self.timestamp = secrets.randbits(32), sequence, timestamp

    def __del__(self):
        self.socket.close()

    def packet(self, payload, kind=0, duration=160):
        header = struct.pack("!BBHII", 0x80, kind, self.sequence % 2**16, self.timestamp % 2**32, self.ssrc)
        self.sequence += 1
        self.timestamp += duration
        return header + payload

    def packets(self, samples):
        return [self.packet(MU_LAW.encode(part)[0]) for part in samples.reshape(-1, 160)]

    def send(self, packets, port):
        for packet in packets:
            self.socket.sendto(packet, ("127.0.0.1", port))

    def say(self, samples, port):
        self.send(self.packets(samples), port)

    def line(self, *attributes, formats="0 101", protocol="RTP/AVP"):
        lines = [f"m=audio {self.port} {protocol} {formats}", f"c=IN IP4 {self.host}"]
        lines += [f"a={attribute}" for attribute in ("rtpmap:101 telephone-event/8000", *attributes)]
        return "".join(f"{line}\r\n" for line in lines)


def sdp(*lines):
    return "v=0\r\no=- 1 1 IN IP4 127.0.0.1\r\ns=-\r\nt=0 0\r\n" + "".join(lines)


class Phone:
    def __init__(self, server, host="127.0.0.1", caller="<sip:+15550100@example.com>"):
        self.server = server
        self.socket = udp_socket(host)
        self.location = "{}:{}".format(*self.socket.getsockname())
        self.rtp = Rtp(host)
        self.call_id = secrets.token_hex(8)
        self.caller = caller
        self.contact = f"<sip:phone@{self.location}>"
        self.to = "<sip:+15550199@example.com>"
        self.cseq = 0
        self.inbox = []

    def __del__(self):
        self.socket.close()

    def compose(self, method, *headers, body="", kind="application/sdp", cseq=None, branch=None):
        self.cseq += cseq is None
        lines = [
            f"{method} sip:+15550199@{self.server[0]} SIP/2.0",
            f"Via: SIP/2.0/UDP {self.location};branch=z9hG4bK{branch or secrets.token_hex(8)}",
            f"From: {self.caller};tag=phone",
            f"To: {self.to}",
            f"Call-ID: {self.call_id}",
            f"CSeq: {cseq or self.cseq} {method}",
            f"Contact: {self.contact}",
            *headers,
            *([f"Content-Type: {kind}"] if body else []),
            f"Content-Length: {len(body.encode())}",
        ]
        return "\r\n".join([*lines, "", body])

    def send(self, text):
        self.socket.sendto(text.encode() if isinstance(text, str) else text, self.server)

    async def expect(self, pattern):
        """The next message that matches; others are kept."""
        while not (found := [text for text in self.inbox if re.search(pattern, text, re.DOTALL)]):
            self.inbox.append(Text((await receive(self.socket)).decode()))
        self.inbox.remove(found[0])
        return found[0]

    async def response(self, method):
        return await self.expect(rf"^SIP/2.0 [2-6].*CSeq: {self.cseq} {method}")

    async def request(self, method, *headers, **options):
        self.send(self.compose(method, *headers, **options))
        return await self.response(method)

    async def invite(self, *headers, body=None, answer="", ack=True, **options):
        response = await self.request(
            "INVITE", *headers, body=sdp(self.rtp.line()) if body is None else body, **options
        )
        to, self.to = self.to, response.header("To")
        if ack:
            self.send(self.compose("ACK", body=answer, cseq=self.cseq))
        if response.status != 200:
            self.to = to
        return response

    def reply(self, request, status="200 OK", body=""):
        copied = [f"{name}: {request.header(name)}" for name in ("Via", "From", "To", "Call-ID", "CSeq")]
        content = ["Content-Type: application/sdp"] if body else []
        self.send(
            "\r\n".join([f"SIP/2.0 {status}", *copied, *content, f"Content-Length: {len(body)}", "", body])
        )

    async def take(self, method, status="200 OK", body=""):
        request = await self.expect(f"^{method} ")
        self.reply(request, status, body)
        return request

    async def bye(self):
        assert (await self.request("BYE")).status == 200


def metadata(*parties, mode="complete", extra=""):
    """SIPREC metadata; each party is (id, user, the labels it sends on)."""
    labels = sorted({label for _, _, sent in parties for label in sent})
    elements = [f"<datamode>{mode}</datamode>", '<session session_id="s"/>']
    for key, user, _ in parties:
        name = f'<nameID aor="sip:{user}@example.com"><name xml:lang="en">{key.title()}</name></nameID>'
        elements.append(f'<participant participant_id="{key}">{name}</participant>')
    elements += [f'<stream stream_id="s{n}" session_id="s"><label>{n}</label></stream>' for n in labels]
    for key, _, sent in parties:
        sends = "".join(f"<send>s{label}</send>" for label in sent)
        elements.append(f'<participantstreamassoc participant_id="{key}">{sends}</participantstreamassoc>')
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\r\n<recording xmlns="urn:ietf:params:xml:ns:recording:1">\r\n'
        + "\r\n".join([*elements, extra, "</recording>"])
    )


def multipart(description, xml, xml_type="application/rs-metadata+xml"):
    """The content type and the body."""
    return "multipart/mixed;boundary=part", (
        f"--part\r\nContent-Type: application/sdp\r\n\r\n{description}\r\n"
        f"--part\r\nContent-Type: {xml_type}\r\nContent-Disposition: recording-session\r\n\r\n"
        f"{xml}\r\n--part--\r\n"
    )
