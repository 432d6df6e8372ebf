"""Clients for AudioSocket, Twilio and mod_audio_stream, written from their documentation; and WebRTC."""

import asyncio
import base64
import fractions
import hashlib
import hmac
import json
import struct
import uuid
from contextlib import asynccontextmanager

import av
import numpy as np
from aiortc import MediaStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from websockets.asyncio.client import connect

from callprint.telephony.media.codecs import MU_LAW

TWILIO_TOKEN, TWILIO_URL, FREESWITCH_TOKEN = (
    "twilio-secret",
    "wss://callprint.example.com/twilio",
    "switch-secret",
)


def frames(samples, size=160):
    return [samples[start : start + size] for start in range(0, len(samples), size)]


def tlv(kind, payload=b""):
    return struct.pack(">BH", kind, len(payload)) + payload


def audiosocket_bytes(samples, call_id, kind=0x10):
    return tlv(0x01, call_id.bytes) + b"".join(
        tlv(kind, part.astype("<i2").tobytes()) for part in frames(samples)
    )


async def audiosocket_call(address, samples, call_id=None, kind=0x10):
    reader, writer = await asyncio.open_connection(*address)
    writer.write(audiosocket_bytes(samples, call_id or uuid.uuid4(), kind) + tlv(0x00))
    await reader.read()
    writer.close()


def twilio_headers(url=TWILIO_URL, token=TWILIO_TOKEN):
    digest = hmac.new(token.encode(), url.encode(), hashlib.sha1).digest()
    return {"x-twilio-signature": base64.b64encode(digest).decode()}


def twilio_start(**parameters):
    audio = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
    start = {"callSid": "CA1", "tracks": ["inbound"], "mediaFormat": audio, "customParameters": parameters}
    return json.dumps({"event": "start", "sequenceNumber": "1", "streamSid": "MZ1", "start": start})


def twilio_media(samples, track="inbound"):
    payload = base64.b64encode(MU_LAW.encode(samples)[0]).decode()
    return json.dumps({"event": "media", "media": {"track": track, "chunk": "1", "payload": payload}})


def stream_to(address, headers, path="/", ssl=None):
    url = f"{'wss' if ssl else 'ws'}://{address[0]}:{address[1]}{path}"
    return connect(url, additional_headers=headers, proxy=None, **({"ssl": ssl} if ssl else {}))


async def twilio_call(address, samples, ssl=None, **parameters):
    async with stream_to(address, twilio_headers(), "/twilio", ssl) as socket:
        await socket.send(json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"}))
        await socket.send(twilio_start(**parameters))
        for part in frames(samples):
            await socket.send(twilio_media(part))
        await socket.send(json.dumps({"event": "stop"}))


async def freeswitch_call(address, samples, metadata=None, path="/", size=320):
    async with stream_to(address, {"Authorization": f"Bearer {FREESWITCH_TOKEN}"}, path) as socket:
        if metadata:
            await socket.send(metadata)
        for part in frames(samples.astype("<i2").tobytes(), size):
            await socket.send(part)


class Microphone(MediaStreamTrack):
    """8 kHz samples in real time, then silence."""

    kind = "audio"

    def __init__(self, samples):
        super().__init__()
        self.samples, self.position = samples, 0

    async def recv(self):
        await asyncio.sleep(0.02)
        part = self.samples[self.position : self.position + 160]
        frame = av.AudioFrame.from_ndarray(
            np.pad(part, (0, 160 - len(part)))[None], format="s16", layout="mono"
        )
        frame.sample_rate, frame.pts, frame.time_base = 8000, self.position, fractions.Fraction(1, 8000)
        self.position += 160
        return frame


@asynccontextmanager
async def browser(samples):
    """Yields an offer, and a function that takes the answer."""
    connection = RTCPeerConnection(RTCConfiguration(iceServers=[]))
    try:
        ice = connection.addTransceiver(
            Microphone(samples), "sendonly"
        ).sender.transport.transport._connection
        gather = ice.get_component_candidates
        ice.get_component_candidates = lambda component, addresses: gather(component, ["127.0.0.1"])
        await connection.setLocalDescription(await connection.createOffer())
        offer = connection.localDescription.sdp.encode()
        yield offer, lambda sdp: connection.setRemoteDescription(RTCSessionDescription(sdp, "answer"))
    finally:
        await connection.close()
