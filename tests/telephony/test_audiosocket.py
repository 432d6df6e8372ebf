import asyncio
import uuid

import numpy as np
import pytest
from support.calls import ANY_PORT, likeness, noise, warble
from support.streams import audiosocket_bytes, audiosocket_call, tlv

from callprint.telephony.call import Dtmf
from callprint.telephony.streams.audiosocket import AudioSocketConfig, AudioSocketServer

ID = uuid.UUID("40325ec2-5efd-4bd3-805f-53576e581d13")
VOICE = noise(0.2)


@pytest.fixture
async def connect(started, listener):
    writers = []

    async def connect(data, admit=lambda: True, **settings):
        server = await started(AudioSocketServer(AudioSocketConfig(ANY_PORT, **settings), listener, admit))
        reader, writer = await asyncio.open_connection(*server.address)
        writers.append(writer)
        writer.write(data)
        return reader, writer

    yield connect
    for writer in writers:
        writer.close()


async def test_frames_may_arrive_byte_by_byte(connect, listener):
    _, writer = await connect(b"")
    for byte in (
        audiosocket_bytes(VOICE, ID) + tlv(0x03, b"#") + tlv(0x42, b"unknown") + tlv(0x03, b"") + tlv(0)
    ):
        writer.write(bytes([byte]))
        await asyncio.sleep(0)
    heard = await listener.ended()
    assert np.array_equal(heard.audio, VOICE)
    assert (heard.call.external_id, heard.events, heard.call.end_reason) == (
        str(ID),
        [Dtmf("#")],
        "peer_hangup",
    )


@pytest.mark.parametrize(("kind", "rate"), [(0x10, 8000), (0x12, 16000), (0x15, 44100)])
async def test_every_rate_is_heard_at_8_khz(started, listener, kind, rate):
    server = await started(AudioSocketServer(AudioSocketConfig(ANY_PORT), listener))
    await audiosocket_call(server.address, warble(1, rate), kind=kind)
    assert likeness((await listener.ended()).audio, warble(1)) > 0.99


async def test_play_then_hang_up(connect, listener):
    reader, _ = await connect(tlv(0x01, ID.bytes))
    call = (await listener.started()).call
    await call.play(VOICE)
    await call.hangup()
    sent = await reader.read()
    assert audiosocket_bytes(VOICE, ID)[19:] in sent
    assert sent.endswith(tlv(0x00))


async def test_a_silent_call_is_kept_alive_and_then_timed_out(connect, listener):
    reader, _ = await connect(tlv(0x01, ID.bytes), media_timeout_seconds=2.5)
    assert await reader.readexactly(323) == tlv(0x10, bytes(320))
    await connect(tlv(0x01, ID.bytes), media_timeout_seconds=0.05)
    assert (await listener.ended(1)).call.end_reason == "media_timeout"


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (tlv(0x10, bytes(320)), {}),
        (tlv(0x01, b"short"), {}),
        (tlv(0x01, ID.bytes), {"admit": lambda: False}),
        (tlv(0x01, ID.bytes), {"max_calls": 0}),
        (tlv(0x01, ID.bytes), {"max_half_open": 0}),
        (tlv(0x01, ID.bytes), {"allowed_networks": ("127.0.0.2/32",)}),
        (b"\x01", {"start_timeout_seconds": 0.05}),
    ],
    ids=["no id", "bad id", "refused", "full", "half open", "outsider", "stalled"],
)
async def test_a_connection_that_cannot_be_a_call_is_closed(connect, listener, data, settings):
    reader, _ = await connect(data, **settings)
    await asyncio.wait_for(asyncio.gather(reader.read(), return_exceptions=True), 30)
    assert not listener.calls
