import asyncio
from contextlib import asynccontextmanager
from importlib.util import find_spec

import numpy as np
import pytest
from support import kamailio
from support.calls import Listener, noise, until
from support.peers import baresip, sipp_call
from support.sip_peer import Phone, receive, sdp, udp_socket

from callprint.telephony.call import Dtmf, TelephonyError
from callprint.telephony.extension import Extension, ExtensionConfig
from callprint.telephony.media.codecs import MU_LAW

pytestmark = pytest.mark.skipif(not find_spec("pjsua2"), reason="needs the pjsua2 extra")

VOICE = noise(1)


@pytest.fixture
def registered(listener, tmp_path):
    @asynccontextmanager
    async def registered(password=kamailio.PASSWORD, **settings):
        async with kamailio.registrar(tmp_path) as pbx:
            config = ExtensionConfig(
                "sip:+15550199@{}:{}".format(*pbx), password, restart_seconds=0, **settings
            )
            async with Extension(config, listener) as extension:
                if password == kamailio.PASSWORD:
                    await until(extension.registered.is_set)
                yield extension, pbx

    return registered


def share_heard(heard, sent):
    """pjsua2 plays out on its own clock, so on a busy machine it may slip a frame."""
    return np.mean([frame.tobytes() in heard.tobytes() for frame in sent.reshape(-1, 160)])


async def test_it_registers_hears_a_call_and_survives_a_crash(registered, listener, tmp_path):
    async with registered() as (extension, pbx):
        await sipp_call(
            pbx, VOICE, tmp_path, claim="alice", caller="+15550100;verstat=TN-Validation-Passed-A"
        )
        heard = await listener.ended()
        assert share_heard(heard.audio, VOICE) > 0.8
        assert (heard.call.source, heard.call.claim, heard.call.caller) == ("pjsua2", "alice", "+15550100")
        assert heard.call.validation == ("passed", "A")

        await Phone(extension.address).invite()
        crashed = extension.process
        crashed.kill()
        assert (await listener.ended(1)).call.end_reason == "source_failed"
        await until(lambda: extension.process is not crashed and extension.registered.is_set())
        assert (await Phone(extension.address).invite()).status == 200
        await listener.started(2)


async def test_it_transfers_baresip(registered, sip, listener, tmp_path):
    at_desk = Listener()
    desk, busy = await sip(on_call=at_desk), await sip(admit=lambda: False)
    async with (
        registered() as (_, pbx),
        baresip(noise(60), tmp_path, commands=["/dial sip:+15550199@{}:{}".format(*pbx)]),
    ):
        heard = await listener.started()
        await until(lambda: heard.audio.any())
        with pytest.raises(TelephonyError, match="503"):
            await heard.call.transfer("sip:busy@{}:{}".format(*busy.address))
        await heard.call.transfer("sip:desk@{}:{}".format(*desk.address))
        assert heard.call.end_reason == "transferred"
        assert (await at_desk.started()).call.callee == "desk"


async def test_controls_and_guards(registered, listener):
    async with registered(headers=("X-Queue",)) as (extension, _):
        assert (await Phone(extension.address, "127.0.0.2").invite()).status == 403
        phone = Phone(extension.address)
        port = (await phone.invite("X-Queue: 1")).ports[0]
        heard = await listener.started()
        with udp_socket() as elsewhere:
            refer = await phone.request("REFER", "Refer-To: <sip:x@{}:{}>".format(*elsewhere.getsockname()))
        assert refer.status == 603
        await phone.invite("X-Queue: 2")
        phone.rtp.send([phone.rtp.packet(bytes([7, flags, 0, 160]), 101, 0) for flags in (10, 138)], port)
        await until(lambda: Dtmf("7") in heard.events and heard.call.headers == {"X-Queue": "2"})

        playing = asyncio.create_task(heard.call.play(VOICE[:1600]))
        async with asyncio.timeout(30):
            while not np.array_equal(MU_LAW.decode((await receive(phone.rtp.socket))[12:]), VOICE[160:320]):
                pass
        await playing
        await heard.call.hangup()
        await phone.take("BYE")


async def test_hold_music_is_not_heard_and_a_full_extension_refuses(registered, listener):
    async with registered(max_calls=1) as (extension, _):
        phone = Phone(extension.address)
        port = (await phone.invite()).ports[0]
        assert (await Phone(extension.address).invite()).status == 486
        assert "a=recvonly" in await phone.invite(body=sdp(phone.rtp.line("sendonly")))
        for packet in phone.rtp.packets(VOICE[:4000]):
            phone.rtp.send([packet], port)
            await asyncio.sleep(0.02)
        await phone.bye()
        assert not (await listener.ended()).audio.any()


async def test_a_wrong_password_is_reported(registered, caplog):
    async with registered("wrong") as (extension, _):
        await until(lambda: "Not registered as" in caplog.text)
        assert not extension.registered.is_set()
        assert "wrong" not in caplog.text
