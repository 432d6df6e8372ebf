"""Real SIP software as the calling party. Each call returns once it has been hung up."""

import asyncio
import itertools
import os
import secrets
import shutil
import socket
import wave
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest

from callprint.telephony.media.codecs import MU_LAW

PATIENCE_SECONDS = 60
_MOST_SPAN = 4
_KINDS = socket.SOCK_STREAM, socket.SOCK_DGRAM


def as_g711(samples):
    """Samples that PCMU carries unchanged, in whole 20 ms packets. Use them for both call and file."""
    return MU_LAW.decode(MU_LAW.encode(samples[: len(samples) // 160 * 160])[0])


def _own_ports():
    """This pytest worker's share of some ports below both the RTP range and those that the system picks."""
    size = 10_000 // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    first = 10_000 + size * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 10_000
    ports = range(first, first + size - _MOST_SPAN, _MOST_SPAN)
    return itertools.islice(itertools.cycle(ports), secrets.randbelow(len(ports)), None)


_ports = _own_ports()


def free_port(span=1):
    """The first of `span` ports that are free for both UDP and TCP, and that no other test will take."""
    assert span <= _MOST_SPAN
    for first in _ports:
        with suppress(OSError), ExitStack() as sockets:
            for port, kind in itertools.product(range(first, first + span), _KINDS):
                sockets.enter_context(socket.socket(type=kind)).bind(("127.0.0.1", port))
            return first


@asynccontextmanager
async def running(program, *arguments, folder):
    """Yields the process; its output goes to `folder`/log."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    if not path:
        pytest.skip(f"needs {program}")
    with (folder / "log").open("wb") as log:
        process = await asyncio.create_subprocess_exec(
            path, *map(str, arguments), cwd=folder, stdin=asyncio.subprocess.PIPE, stdout=log, stderr=log
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        try:
            await asyncio.wait_for(process.wait(), 10)
        except TimeoutError:
            process.kill()
            await process.wait()


def log_of(folder):
    return (folder / "log").read_text(errors="replace")


async def logged(folder, *texts):
    """Wait until the program's output holds one of `texts`."""
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            while not any(text in log_of(folder) for text in texts):
                await asyncio.sleep(0.05)
    except TimeoutError:
        pytest.fail(f"never saw {texts}:\n{log_of(folder)[-3000:]}")


def sipp_request(method, cseq, caller, extra="", body="", retransmit=True):
    in_dialog = cseq > 1 or method == "ACK"
    return f"""<send{' retrans="500"' if retransmit else ""}><![CDATA[
{method} {"[next_url]" if in_dialog else "sip:+15550199@[remote_ip]:[remote_port]"} SIP/2.0
Via: SIP/2.0/[transport] [local_ip]:[local_port];branch=[branch]
From: <sip:{caller}@[local_ip]>;tag=[pid]
To: <sip:+15550199@[remote_ip]>{"[peer_tag_param]" if in_dialog else ""}
Call-ID: [call_id]
CSeq: {cseq} {method}
Max-Forwards: 70
{"[routes]" + chr(10) if in_dialog else ""}{extra}Content-Length: [len]

{body}
]]></send>"""


def sipp_sdp(*media):
    return "v=0\no=- 1 1 IN IP4 127.0.0.1\ns=-\nc=IN IP4 127.0.0.1\nt=0 0\n" + "".join(media)


async def sipp_call(
    address, samples, tmp_path, *, claim=None, caller="+15550100", transport="udp", headers="", body=None
):
    """Sends `as_g711(samples)` in real time, as the first audio stream. `body` is (content type, text)."""
    folder = Path(mkdtemp(dir=tmp_path))
    (folder / "audio.ulaw").write_bytes(MU_LAW.encode(as_g711(samples))[0])
    kind, text = body or ("application/sdp", sipp_sdp("m=audio [rtpstream_audio_port] RTP/AVP 0\n"))
    extra = (
        f"Contact: <sip:sipp@[local_ip]:[local_port];transport=[transport]>\nContent-Type: {kind}\n{headers}"
    )
    extra += f"X-Callprint-Claim: {claim}\n" if claim else ""
    caller = caller or "anonymous"
    (folder / "call.xml").write_text(f"""<?xml version="1.0"?>
<scenario name="call">
{sipp_request("INVITE", 1, caller, extra, text)}
<recv response="100" optional="true"/>
<recv response="180" optional="true"/>
<recv response="200" rrs="true"/>
{sipp_request("ACK", 1, caller, retransmit=False)}
<nop><action><exec rtp_stream="audio.ulaw,1,0"/></action></nop>
<pause milliseconds="{len(samples) // 8 + 700}"/>
{sipp_request("BYE", 2, caller)}
<recv response="200"/>
</scenario>
""")
    options = (
        f"-sf call.xml -m 1 -nostdin -i 127.0.0.1 -mi 127.0.0.1 -ci 127.0.0.1 -t {transport[0]}1".split()
    )
    options += ["-p", free_port(), "-mp", free_port(4)]
    async with running("sipp", f"{address[0]}:{address[1]}", *options, folder=folder) as process:
        status = await asyncio.wait_for(process.wait(), len(samples) / 8000 + PATIENCE_SECONDS)
    assert status == 0, log_of(folder)[-3000:]


@asynccontextmanager
async def baresip(samples, tmp_path, *, user="+15550100", account="", rate=8000, commands=()):
    """A softphone whose microphone is `samples`; it hangs up when they run out. Yields its folder."""
    folder = Path(mkdtemp(dir=tmp_path))
    with wave.open(str(folder / "microphone.wav"), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(np.concatenate([samples, np.zeros(rate // 2, np.int16)]).tobytes())
    port = free_port(2)
    modules = "".join(
        f"module {name}.so\n" for name in ("g711", "g722", "opus", "srtp", "aufile", "aubridge")
    )
    (folder / "config").write_text(
        f"sip_listen 127.0.0.1:{port}\nnet_interface 127.0.0.1\ndns_server 127.0.0.1:{free_port()}\n"
        f"audio_source aufile,{folder}/microphone.wav\n"
        "audio_player aubridge,unheard\naudio_alert aubridge,alert\n"
        "opus_stereo no\nopus_sprop_stereo no\nopus_bitrate 32000\n"
        f"module_path /usr/lib/baresip/modules\n{modules}module_app account.so\nmodule_app menu.so\n"
    )
    (folder / "accounts").write_text(f"<sip:{user}@127.0.0.1>;regint=0;{account}\n")
    options = [word for command in commands for word in ("-e", command)]
    async with running("baresip", "-4", "-f", folder, *options, folder=folder):
        await logged(folder, "baresip is ready")
        yield folder


async def baresip_call(
    address, samples, tmp_path, *, caller="+15550100", transport="udp", codec="PCMU", srtp=False, rate=8000
):
    """Sends `samples` in real time, then some silence. baresip cannot add a header: the claim is `caller`."""
    commands = [f"/dial sip:+15550199@{address[0]}:{address[1]};transport={transport}"]
    account = f"audio_codecs={codec}" + (";mediaenc=srtp-mand" if srtp else "")
    async with baresip(
        samples, tmp_path, user=caller, account=account, rate=rate, commands=commands
    ) as folder:
        await logged(folder, "Call established")
        await asyncio.sleep(len(samples) / rate)
        await logged(folder, "terminated")
