"""Calls from SIPp to a `callprint serve` process, and what a Redis subscriber hears of them."""

import asyncio
import json
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import psutil
from redis.asyncio import Redis
from sites import Voice

from callprint.agent.bus.publisher import CHANNEL
from callprint.models.spectra import RATE

PACKET_SECONDS = 0.02
PATIENCE_SECONDS = 120
CALLPRINT = Path(sys.executable).with_name("callprint")


@dataclass
class Heard:
    """Of one call. `updates` holds the audio seconds and the time of arrival of each."""

    updates: list[tuple[float, float]] = field(default_factory=list)
    ended: dict[str, Any] | None = None
    reduced: bool = False


@dataclass
class Node:
    """A running service. Its figures cover all its processes, the embedded Redis too."""

    process: psutil.Process
    said: Mapping[str, str]
    ready_seconds: float
    heard: dict[str, Heard] = field(default_factory=dict)

    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self) -> np.ndarray:
        """Of the process that owns the sockets, and of all the others."""
        first, *others = (sum(each.cpu_times()[:4]) for each in self.processes())
        return np.array([first, sum(others)])

    def megabytes(self) -> float:
        """Resident. Libraries that the processes share are counted for each."""
        return sum(each.memory_info().rss for each in self.processes()) / 1e6


def environment(**settings: object) -> dict[str, str]:
    """Python may keep its bytecode, as it does for an installed package."""
    ours = {f"CALLPRINT_{name.upper()}": str(value) for name, value in settings.items()}
    left_out = ("CALLPRINT_", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(left_out)} | ours


@asynccontextmanager
async def serving(**settings: object) -> AsyncIterator[Node]:
    started, anywhere = time.monotonic(), "127.0.0.1:0"
    process = await asyncio.create_subprocess_exec(
        *(CALLPRINT, "serve"),
        env=environment(sip_listen=anywhere, http_listen=anywhere, drain_seconds=0, **settings),
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        lines = (await process.stdout.readuntil(b"Ready\n")).decode().splitlines()[:-1]
        said = dict(line.split(": ", 1) for line in lines)
        node = Node(psutil.Process(process.pid), said, time.monotonic() - started)
        await asyncio.sleep(1)  # so that no start-up work is charged to the calls
        async with Redis.from_url(said["Redis"]) as redis, redis.pubsub() as events:
            await events.subscribe(CHANNEL)
            subscriber = asyncio.create_task(_subscribe(events.listen(), node.heard))
            try:
                yield node
            finally:
                subscriber.cancel()
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


async def _subscribe(messages: AsyncIterator[dict[str, Any]], calls: dict[str, Heard]) -> None:
    async for message in messages:
        if message["type"] == "message":
            arrived, event = time.time(), json.loads(message["data"])
            heard = calls.setdefault(event["external_id"], Heard())
            heard.reduced |= event["reduced"]
            if event["type"] == "call.ended":
                heard.ended = event
            elif event["audio_seconds"] > (heard.updates[-1][0] if heard.updates else 0):
                heard.updates.append((event["audio_seconds"], arrived))


@dataclass(frozen=True)
class Outcome:
    offered: int
    seconds: float  # of each call
    refused: int  # with 503 and Retry-After
    reduced: int  # calls that were at some time scored less
    ended: list[dict[str, Any]]  # the last event of each call that was answered
    genuine: list[bool]  # whether its claim was true
    latencies_ms: np.ndarray
    cpu_seconds: np.ndarray  # as `Node` gives them
    generator_cpu_seconds: float
    most_calls: int
    most_megabytes: float

    @property
    def lost(self) -> int:
        """Calls that were not refused, and yet were not heard to their last packet."""
        whole = sum(event["audio_seconds"] > self.seconds - PACKET_SECONDS / 2 for event in self.ended)
        return self.offered - self.refused - whole

    @property
    def cpu_ms(self) -> np.ndarray:
        """For each second of a call."""
        return 1000 * self.cpu_seconds / self.total("audio_seconds")

    @property
    def generator_cpu_ms(self) -> float:
        return 1000 * self.generator_cpu_seconds / self.total("audio_seconds")

    def total(self, name: str) -> float:
        return sum(event[name] for event in self.ended)

    def decisions(self, genuine: bool) -> Counter[str]:
        pairs = zip(self.ended, self.genuine, strict=True)
        return Counter(event["decision"] for event, true in pairs if true == genuine)


async def dial(node: Node, voices: Sequence[Voice], calls: int, ramp: float, claims: bool = True) -> Outcome:
    """Starts the calls evenly over `ramp` seconds. One claim in five is an impostor's."""
    seconds = voices[0].path.stat().st_size / RATE
    with tempfile.TemporaryDirectory() as scratch:
        folder, lines = Path(scratch), ["SEQUENTIAL"]
        for index in range(calls):
            voice = index % len(voices)
            claim = voices[voice - (index % 5 == 4)].speaker
            lines.append(f"{voice};{claim};{int(claim == voices[voice].speaker)}")
        (folder / "calls.csv").write_text("\n".join(lines) + "\n")
        for index, (_, path) in enumerate(voices):
            (folder / f"{index}.ulaw").symlink_to(path.resolve())
        (folder / "call.xml").write_text(_scenario(len(voices), seconds, claims))
        node.heard.clear()
        before = node.cpu_seconds()
        options = (
            f"{node.said['SIP']} -sf call.xml -inf calls.csv -m {calls} -l {calls} -r {calls / ramp:f} "
            "-i 127.0.0.1 -mi 127.0.0.1 -ci 127.0.0.1 -rtp_threadtasks 10000 -timer_resol 5 "
            "-nostdin -trace_logs -log_file calls.log"
        )
        with (folder / "screen").open("wb") as screen:
            sipp = await asyncio.create_subprocess_exec(
                "sipp", *options.split(), cwd=folder, stdout=screen, stderr=screen
            )
        try:
            watched = await _watch(sipp, node)
        finally:
            with suppress(ProcessLookupError):
                sipp.kill()
        if await sipp.wait() > 1:  # 1 says only that some calls failed
            raise RuntimeError(f"SIPp failed:\n{(folder / 'screen').read_text()[-2000:]}")
        log = [line.split() for line in (folder / "calls.log").read_text().splitlines()]
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            await asyncio.sleep(0.5)
            while not all(heard.ended for heard in node.heard.values()):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
    ended, genuine, latencies = [], [], []
    for _, call_id, true, whole, micro in (line for line in log if line[0] == "answered"):
        if (heard := node.heard.get(call_id)) and heard.ended:
            ended.append(heard.ended)
            genuine.append(true == "1")
            # SIPp sends no packet before it is due, so these are upper bounds.
            first = float(whole) + float(micro) / 1e6
            latencies += [1000 * (at - (first + audio - PACKET_SECONDS)) for audio, at in heard.updates]
    refused = sum(line[0] == "refused" for line in log)
    reduced = sum(heard.reduced for heard in node.heard.values())
    spent = node.cpu_seconds() - before
    return Outcome(calls, seconds, refused, reduced, ended, genuine, np.array(latencies), spent, *watched)


async def _watch(sipp: asyncio.subprocess.Process, node: Node) -> tuple[float, int, float]:
    """Until SIPp ends: the CPU that it and our subscriber took, the most calls at once, the most memory."""
    generator, start = psutil.Process(sipp.pid), time.process_time()
    cpu, calls, megabytes = 0.0, 0, 0.0
    while sipp.returncode is None:
        with suppress(psutil.Error, TimeoutError):
            cpu = sum(generator.cpu_times()[:2])
            calls = max(calls, sum(not heard.ended for heard in node.heard.values()))
            megabytes = max(megabytes, node.megabytes())
            await asyncio.wait_for(sipp.wait(), 1)
    return cpu + time.process_time() - start, calls, megabytes


def _scenario(voices: int, seconds: float, claims: bool) -> str:
    """SIPp takes no variable for a file's name, so each voice has a step of its own."""
    steps = (
        f'<nop/><nop next="speaking"><action><gettimeofday assign_to="whole,micro"/>'
        f'<exec rtp_stream="{index}.ulaw,1,0"/></action></nop>'
        for index in range(voices)
    )
    return Template(Path(__file__).with_name("call.xml").read_text()).safe_substitute(
        CLAIM="X-Callprint-Claim: [field1]" if claims else "Subject: no claim",
        SPEAK="\n".join(steps),
        MILLISECONDS=round(1000 * seconds) + 300,
    )
