"""`callprint serve` as its own process, called by real SIP software."""

import asyncio
import re
import socket
import ssl
import sys
from asyncio.subprocess import DEVNULL, PIPE
from pathlib import Path

import httpx
import numpy as np
import pytest
import soundfile
from redis.asyncio import Redis
from support.calls import self_signed
from support.peers import baresip_call, sipp_call
from support.redis import PATIENCE_SECONDS, eventually, subscriber
from support.service import NUMBERS, REPEATING, address_of, llrs, serve_command, start_command
from support.sip_peer import Phone
from support.voices import PROFILE

from callprint.agent import Verifier


async def test_sipp_and_baresip_get_rolling_verdicts_that_equal_a_files(voices, tmp_path):
    home = voices.home(tmp_path)
    alice, bob = voices.call("alice"), voices.call("bob")
    soundfile.write(tmp_path / "bob.wav", bob, 8000)
    async with serve_command(home) as (_, said), subscriber(said["Redis"]) as heard:
        assert next(iter(said.items())) == ("Profile", PROFILE["profile"])
        sip = address_of(said["SIP"])
        options = ("--claim", "alice", "--caller", "+14155550177")
        command = await start_command("call", tmp_path / "bob.wav", f"sip:{said['SIP']}", *options)
        calls = {
            "+15550100": asyncio.create_task(sipp_call(sip, alice, tmp_path, claim="alice")),
            NUMBERS["bob"]: asyncio.create_task(baresip_call(sip, bob, tmp_path, caller=NUMBERS["bob"])),
        }
        await asyncio.gather(*calls.values())
        assert await command.wait() == 0
        with Verifier(home=home, **PROFILE | REPEATING) as verifier:
            for caller, claim, samples in (
                ("+15550100", "alice", alice),
                (NUMBERS["bob"], "bob", bob),
                ("+14155550177", "alice", bob),
            ):
                ended = await heard.wait(caller=caller, type="call.ended")
                live = llrs(heard.where(caller=caller))
                from_file = llrs(verifier.stream(claim).events([samples]))
                assert len(from_file) >= 5
                assert {at: live[at] for at in from_file} == pytest.approx(from_file, abs=0.05)
                assert (ended["decision"] == "accept") == (caller in calls)
                assert ended["claim"] == claim


async def test_the_accept_arrives_before_the_bye(voices, tmp_path):
    """The callers would talk for a minute, so only a verdict given during the call can be seen."""
    async with serve_command(voices.home(tmp_path)) as (_, said), subscriber(said["Redis"]) as heard:
        sip = address_of(said["SIP"])
        calls = [
            asyncio.create_task(dial(sip, np.tile(voices.call(name), 10), tmp_path, caller=NUMBERS[name]))
            for name, dial in (("alice", sipp_call), ("bob", baresip_call))
        ]
        for name in ("alice", "bob"):
            await heard.wait(claim=name, decision="accept")
        assert not heard.where(type="call.ended")
        assert [call.cancel() for call in calls] == [True, True]
        await asyncio.wait(calls)


async def test_sigterm_drains_behind_tls_and_the_manuals_subscriber_hears_it(voices, tmp_path):
    home, tls = voices.home(tmp_path), self_signed(tmp_path)
    files = {"http_certificate": str(tls.certificate), "http_key": str(tls.key)}
    manual = (Path(__file__).parents[2] / "docs/events.md").read_text()
    example = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    trust = ssl.create_default_context(cafile=tls.certificate)
    async with (
        serve_command(home, **files) as (serve, said),
        httpx.AsyncClient(base_url=said["HTTP"], verify=trust, trust_env=False, timeout=60) as http,
        Redis.from_url(said["Redis"]) as redis,
    ):
        reader = await asyncio.create_subprocess_exec(
            sys.executable, "-uc", example, said["Redis"], stdout=PIPE, stderr=DEVNULL
        )
        await eventually(lambda: redis.pubsub_channels("callprint:events"))
        phone = Phone(address_of(said["SIP"]))
        port = (await phone.invite("X-Callprint-Claim: alice")).ports[0]
        token = Path(said["Admin token"].removeprefix("in ")).read_text().strip()
        calls = await http.get("/v1/calls", headers={"Authorization": f"Bearer {token}"})
        assert phone.call_id in calls.text

        async def not_ready():
            return (await http.get("/readyz")).status_code == 503

        assert not await not_ready()
        serve.terminate()
        await eventually(not_ready)
        refusal = await Phone(address_of(said["SIP"])).invite()
        assert (refusal.status, bool(refusal.header("Retry-After"))) == (503, True)
        for second in voices.call("alice").reshape(-1, 8000):
            phone.rtp.say(second, port)
            await not_ready()  # lets the service read its socket
        await phone.bye()
        assert await asyncio.wait_for(serve.wait(), PATIENCE_SECONDS) == 0
    printed = (await asyncio.wait_for(reader.communicate(), PATIENCE_SECONDS))[0].decode().splitlines()
    assert re.match(r"call\.ended .* 'alice' accept", printed[-1])


def descendants(pid):
    children = [
        int(n)
        for task in Path(f"/proc/{pid}/task").iterdir()
        for n in (task / "children").read_text().split()
    ]
    return children + [each for child in children for each in descendants(child)]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
async def test_kill_9_leaves_no_process_behind(voices, tmp_path):
    home = voices.home(tmp_path)
    with Verifier(home=home, **PROFILE) as verifier:
        verifier.store.voices.prune(keep=["other models"])  # so that a background process starts too
        async with serve_command(home) as (serve, _):
            await eventually(lambda: not verifier.store.voices.stale(verifier.engine.fingerprint))
            family = descendants(serve.pid)
    assert len(family) >= 4
    await eventually(lambda: not any(map(is_running, family)))


async def test_a_port_in_use_is_one_line_and_exit_2(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = "{}:{}".format(*taken.getsockname())
        options = (
            "--home",
            tmp_path,
            "--workers",
            1,
            "--http-listen",
            "127.0.0.1:0",
            "--sip-listen",
            address,
        )
        serve = await start_command("serve", *options, stdout=DEVNULL, stderr=PIPE)
        (line,) = (await serve.communicate())[1].decode().splitlines()
    assert line.startswith(f"Error: cannot listen for SIP on {address}")
    assert serve.returncode == 2
