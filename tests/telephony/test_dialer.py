import asyncio
import gc
import weakref
from pathlib import Path

import numpy as np
import pytest
import uvloop
from support.calls import ANY_PORT, noise, self_signed, until
from support.peers import free_port
from support.sip_peer import udp_socket, waiting

from callprint.telephony.call import TelephonyError
from callprint.telephony.dialer import place_call
from callprint.telephony.sip import SipConfig, SipServer


def uri(address, suffix=""):
    return f"sip:{address[0]}:{address[1]}{suffix}"


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_every_sample_arrives_unchanged(listener, run, transport):
    samples = np.random.default_rng(0).integers(-32768, 32768, 16037, np.int16)

    async def call():
        async with SipServer(SipConfig(ANY_PORT), listener) as server:
            target = uri(server.address, f";transport={transport}")
            return await place_call(target, samples, claim="Zoë; 1", caller="+1 555 0100", speed=20)

    call_id = run(call())
    [heard] = listener.calls
    assert np.array_equal(heard.audio, samples)
    assert (heard.call.external_id, heard.call.claim, heard.call.caller) == (call_id, "Zoë; 1", "+1 555 0100")


async def test_ipv6(sip, listener):
    try:
        server = await sip(listen=("::1", 0))
    except TelephonyError:
        pytest.skip("needs IPv6 on loopback")
    await place_call(f"sip:[::1]:{server.address[1]}", noise(0.5), speed=20)
    assert np.array_equal((await listener.ended()).audio, noise(0.5))


async def test_concurrent_calls_never_mix(sip, listener):
    target, voices = uri((await sip()).address), {str(seed): noise(1, seed) for seed in range(30)}
    await asyncio.gather(*(place_call(target, voice, claim=name, speed=5) for name, voice in voices.items()))
    for index in range(len(voices)):
        heard = await listener.ended(index)
        assert np.array_equal(heard.audio, voices[heard.call.claim])
        assert heard.call.caller is None


async def test_finished_calls_leave_nothing_behind(sip):
    calls, lengths = weakref.WeakSet(), []

    async def on_call(call):
        calls.add(call)
        lengths.append(sum([len(samples) async for samples in call]))

    target = uri((await sip(on_call=on_call)).address)
    open_files = len(list(Path("/dev/fd").iterdir()))
    await asyncio.gather(*(place_call(target, noise(0.1), speed=20) for _ in range(50)))
    await until(lambda: lengths == [800] * 50)
    await until(lambda: gc.collect() >= 0 and not calls)
    assert len(list(Path("/dev/fd").iterdir())) <= open_files


async def test_tls_checks_the_certificate_and_encrypts_the_audio(sip, listener, tmp_path, monkeypatch):
    tls, port = self_signed(tmp_path), free_port()
    await sip(tls=tls, tls_port=port, require_srtp=True)
    target = uri(("127.0.0.1", port), ";transport=tls")
    with pytest.raises(TelephonyError, match="certificate"):
        await place_call(target, noise(0.1))
    monkeypatch.setenv("SSL_CERT_FILE", str(tls.certificate))
    await place_call(target, noise(0.5), speed=20)
    assert np.array_equal((await listener.ended()).audio, noise(0.5))


async def test_the_dialer_stops_when_the_other_side_hangs_up(sip, listener):
    call = asyncio.create_task(place_call(uri((await sip()).address), np.zeros(8000 * 600, np.int16)))
    heard = await listener.started()
    await heard.call.hangup()
    assert await asyncio.wait_for(call, 30) == heard.call.external_id


async def test_failures_name_their_cause(sip):
    with udp_socket() as mute:
        with pytest.raises(TelephonyError, match="no answer from"):
            await place_call(uri(mute.getsockname()), noise(0.1), answer_timeout_seconds=0.1)
        assert waiting(mute)[0].startswith(b"INVITE")
    target = uri((await sip(require_srtp=True)).address)
    with pytest.raises(TelephonyError, match=r"488 .*SRTP is required"):
        await place_call(target, noise(0.1))
    with pytest.raises(TelephonyError, match="control characters"):
        await place_call(target, noise(0.1), claim="alice\r\nX-Evil: 1")
    with pytest.raises(TelephonyError, match="not a SIP address"):
        await place_call(target.removeprefix("sip:"), noise(0.1))
