"""Callprint's speed, and its peers' in the same run: the tables of docs/performance.md.

    python benchmarks/speed.py MANIFEST MODELS [PART...]

The parts are prepare, cost, thorough, capacity, overload, speakers, commands and memory. With none named,
all are run. `prepare` only makes the sites and calls that the others would otherwise make as they go.
Needs SIPp, the `bench` extra, vosk-model-spk-0.4 in MODELS, and a machine that is doing nothing else.
"""

import asyncio
import platform
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
import psutil
import soundfile
from peers import PEERS
from sites import Sites, conversation
from tables import table
from threadpoolctl import threadpool_limits
from traffic import CALLPRINT, Node, Outcome, dial, environment, serving

from callprint.models.runtime import ov
from callprint.models.spectra import RATE
from callprint.pipelines.frontend.audio import read_audio
from callprint.telephony.dialer import place_call

PARTS = ("prepare", "cost", "thorough", "capacity", "overload", "speakers", "commands", "memory")
TARGETS = {"builtin": ("sherpa-onnx", 3), "fast": ("sherpa-onnx", 2), "full": ("vosk", 3)}
SPEAKERS = 1000
FULL_CALLS = 5
LONG_CALL_SPEED = 40
SHORT_CALL_SECONDS, SHORT_CALLS_A_SECOND = 2, 40
STEPS = 5


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.most_common()) or "none"


def latency(outcome: Outcome) -> str:
    return " / ".join(f"{ms:.0f}" for ms in np.percentile(outcome.latencies_ms, (50, 99)))


def calls_note(outcome: Outcome, profile: str) -> str:
    """Names whatever makes these calls unlike those of an unhurried node."""
    lighter = sum(event["profile"] != profile for event in outcome.ended)
    odd = Counter(lost=outcome.lost, refused=outcome.refused, reduced=outcome.reduced, lighter=lighter)
    return f"{outcome.offered} ({tally(+odd)})" if +odd else str(outcome.offered)


@dataclass(frozen=True)
class Benchmark:
    sites: Sites
    profiles: Sequence[str]
    seconds: float
    calls: int
    held: int
    many: int
    long_seconds: float
    short_calls: int

    async def prepare(self) -> None:
        for seconds, count in ((self.seconds, 2 * self.held), (self.seconds / 3, self.calls)):
            self.sites.voices(count, seconds)
        for profile in self.profiles:
            self._site(profile)
        self._site("fast", self.many)

    async def cost(self) -> None:
        peers = {name: self._peer_ms(name) for name in sorted({TARGETS[each][0] for each in self.profiles})}
        rows: list[Sequence[object]] = [
            (f"Peer: {name}", f"{ms:.1f}", *[""] * 5) for name, ms in peers.items()
        ]
        for profile in self.profiles:
            peer, share = TARGETS[profile]
            outcome = await self._run(profile, self.seconds, self._calls(profile))
            rows.append(
                (
                    f"`{profile}`",
                    "{:.2f} = {:.2f} + {:.2f}".format(outcome.cpu_ms.sum(), *outcome.cpu_ms),
                    f"{peers[peer] / share:.2f}",
                    f"{outcome.cpu_ms.sum() / peers[peer]:.0%} of {peer}",
                    latency(outcome),
                    calls_note(outcome, profile),
                    f"{outcome.total('speech_seconds') / outcome.total('audio_seconds'):.0%}",
                )
            )
        header = ("System", "CPU = sockets + rest", "Target", "Share", "p50 / p99, ms", "Calls", "Speech")
        table("CPU, in ms for each second of a call", header, rows)

    async def thorough(self) -> None:
        rows = []
        for profile in self.profiles:
            calls = FULL_CALLS if profile == "full" else self.calls // 2
            outcome = await self._run(profile, self.seconds / 3, calls, thorough=True)
            rows.append((f"`{profile}`", f"{outcome.cpu_ms.sum():.2f}", calls_note(outcome, profile)))
        title = f"Every stage on all speech, in calls of {self.seconds / 3:.0f} s"
        table(title, ("Profile", "CPU, ms a second", "Calls"), rows)

    async def capacity(self) -> None:
        voices = self.sites.voices(self.held, self.seconds)
        async with serving(**self._site("fast")) as node:
            idle = node.megabytes()
            outcome = await dial(node, voices, self.held, self.seconds / 2)
        _load_table("Calls held with `fast`", {"Figure": outcome})
        each = (outcome.most_megabytes - idle) / outcome.most_calls
        print(f"\nMemory: {idle:.0f} MB idle, and {each:.2f} MB more for each call.")

    async def overload(self) -> None:
        surge, after = (
            self.sites.voices(2 * self.held, self.seconds),
            self.sites.voices(self.calls // 2, self.seconds / 3),
        )
        async with serving(**self._site("fast")) as node:
            outcomes = {
                "The surge": await dial(node, surge, 2 * self.held, self.seconds / 2),
                "Straight after": await dial(node, after, self.calls // 2, self.seconds / 12),
            }
        _load_table("Twice as many offered, and recovery", outcomes)

    async def speakers(self) -> None:
        """The two nodes take the same calls at the same time."""
        calls, sizes = self.calls // 2, (SPEAKERS, self.many)
        voices, sites = self.sites.voices(calls, self.seconds), [self._site("fast", size) for size in sizes]
        rows = []
        async with AsyncExitStack() as stack:
            nodes = [await stack.enter_async_context(serving(**site)) for site in sites]
            for label, claims in (("A claimed call", True), ("Screening", False)):
                few, many = await asyncio.gather(
                    *(dial(node, voices, calls, self.seconds / 8, claims) for node in nodes)
                )
                costs = [outcome.cpu_ms.sum() for outcome in (few, many)]
                rows += [
                    (f"{label}, ms a second", *(f"{ms:.2f}" for ms in costs), f"{costs[1] / costs[0]:.2f}"),
                    (f"{label}, p50 / p99 in ms", latency(few), latency(many), ""),
                    (f"{label}, calls", calls_note(few, "fast"), calls_note(many, "fast"), ""),
                ]
        rows.append(("Ready after, s", *(f"{node.ready_seconds:.1f}" for node in nodes), ""))
        rows.append(("Memory, MB", f"{few.most_megabytes:.0f}", f"{many.most_megabytes:.0f}", ""))
        table("Speakers enrolled, with `fast`", ("", *(f"{size:,}" for size in sizes), "Ratio"), rows)

    async def commands(self) -> None:
        """The first run of each makes the database and fills the caches, and is left out."""
        seconds: dict[str, list[float]] = {"enroll": [], "verify": []}
        with tempfile.TemporaryDirectory() as home:
            settings = environment(home=home, models=self.sites.models, profile="fast")
            for enrollment, call in zip(self.sites.enrollments[: STEPS + 1], self.sites.calls, strict=False):
                for command, row, length, arguments in (
                    ("enroll", enrollment, 30, [enrollment.speaker, "--consent", "public corpus"]),
                    ("verify", call, 10, ["--claim", call.speaker]),
                ):
                    path = Path(home, "audio.wav")
                    soundfile.write(path, np.resize(read_audio(row.path), length * RATE), RATE)
                    seconds[command].append(_timed([CALLPRINT, command, *arguments, path], settings))
        rows = (
            (label, f"{np.median(seconds[command][1:]):.2f}", f"{max(seconds[command][1:]):.2f}")
            for command, label in (("enroll", "`enroll`, 30 s"), ("verify", "`verify`, 10 s"))
        )
        table("Whole commands with `fast`, in seconds", ("Command", "Median", "Slowest"), rows)

    async def memory(self) -> None:
        async with serving(**self._site("fast")) as first, serving(**self._site("builtin")) as second:
            rows = await asyncio.gather(self._long_call(first), self._short_calls(second))
        header = ("", "Idle", *(f"{step}/{STEPS}" for step in range(1, STEPS + 1)), "Heard")
        table("Memory of the node as the work goes on, in MB", header, rows)

    async def _long_call(self, node: Node) -> Sequence[str]:
        row, sizes = self.sites.calls[0], [node.megabytes()]
        samples = conversation(row, self.long_seconds)
        uri = f"sip:{node.said['SIP']}"
        call = asyncio.create_task(place_call(uri, samples, claim=row.speaker, speed=LONG_CALL_SPEED))

        def heard() -> float:
            return max((each.updates[-1][0] for each in node.heard.values() if each.updates), default=0)

        for step in range(1, STEPS + 1):
            while heard() < 0.99 * self.long_seconds * step / STEPS and not call.done():  # noqa: ASYNC110
                await asyncio.sleep(0.2)
            sizes.append(node.megabytes())
        await call
        label = f"One call of {self.long_seconds / 60:.0f} minutes, `fast`"
        return label, *(f"{size:.0f}" for size in sizes), f"{heard() / 60:.0f} minutes"

    async def _short_calls(self, node: Node) -> Sequence[str]:
        voices = self.sites.voices(self.calls, SHORT_CALL_SECONDS)
        batch, sizes, heard = self.short_calls // STEPS, [node.megabytes()], 0
        for _ in range(STEPS):
            heard += len((await dial(node, voices, batch, batch / SHORT_CALLS_A_SECOND)).ended)
            sizes.append(node.megabytes())
        label = f"{batch * STEPS:,} calls of {SHORT_CALL_SECONDS} s, `builtin`"
        return label, *(f"{size:.0f}" for size in sizes), f"{heard:,} calls"

    def _calls(self, profile: str) -> int:
        return FULL_CALLS if profile == "full" else self.calls

    def _site(self, profile: str, speakers: int = SPEAKERS) -> dict[str, object]:
        return self.sites.settings(profile, speakers, FULL_CALLS if profile == "full" else 2 * self.held)

    async def _run(self, profile: str, seconds: float, calls: int, **settings: object) -> Outcome:
        voices = self.sites.voices(calls, seconds)
        async with serving(**self._site(profile), **settings) as node:
            return await dial(node, voices, calls, seconds / 6)

    def _peer_ms(self, name: str) -> float:
        """sherpa-onnx is given 10 s at a time, which costs it less than a whole call does."""
        calls = [voice.samples for voice in self.sites.voices(FULL_CALLS, self.seconds)]
        size = round((self.seconds if name == "vosk" else 10) * RATE)
        peer = PEERS[name](self.sites.models)
        with threadpool_limits(1):
            peer.embed(calls[0][: 2 * RATE])
            start = time.thread_time()
            for samples in calls:
                for at in range(0, len(samples), size):
                    peer.embed(samples[at : at + size])
            return 1000 * (time.thread_time() - start) * RATE / sum(map(len, calls))


def _load_table(title: str, outcomes: dict[str, Outcome]) -> None:
    figures = {
        "Calls offered": lambda each: each.offered,
        "Most at once": lambda each: each.most_calls,
        "Refused, with 503 and Retry-After": lambda each: each.refused,
        "Lost": lambda each: each.lost,
        "Scored less under load": lambda each: each.reduced,
        "Latency, p50 / p99 in ms": latency,
        "CPU, ms a second": lambda each: f"{each.cpu_ms.sum():.2f}",
        "CPU of SIPp and the subscriber": lambda each: f"{each.generator_cpu_ms:.2f}",
        "Genuine claims": lambda each: tally(each.decisions(genuine=True)),
        "Impostors' claims": lambda each: tally(each.decisions(genuine=False)),
    }
    table(title, ("", *outcomes), ((name, *map(read, outcomes.values())) for name, read in figures.items()))


def _timed(command: Sequence[Any], settings: dict[str, str]) -> float:
    start = time.monotonic()
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    if done.returncode > 1:  # 1 is a claim that was not accepted
        raise click.ClickException(done.stderr)
    return time.monotonic() - start


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("manifest", type=click.Path(exists=True, path_type=Path))
@click.argument("models", type=click.Path(exists=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(PARTS), metavar="[PART]...")
@click.option("--work", type=Path, default=".cache/speed", help="Where the sites and calls are kept.")
@click.option("--profile", "profiles", type=click.Choice(list(TARGETS)), multiple=True, default=list(TARGETS))
@click.option("--callers", type=click.IntRange(2), default=59, help="Real speakers, at most.")
@click.option("--seconds", type=click.IntRange(6), default=120, help="The length of a call.")
@click.option("--calls", type=click.IntRange(2), default=80, help="Calls at once, where CPU is measured.")
@click.option(
    "--held", type=click.IntRange(1), default=300, help="Calls for `capacity`; `overload` doubles it."
)
@click.option("--many", type=click.IntRange(SPEAKERS), default=100_000, help="Speakers in the large site.")
@click.option("--long-seconds", type=click.IntRange(10), default=7200, help="The long call of `memory`.")
@click.option("--short-calls", type=click.IntRange(STEPS), default=10_000, help="The short ones.")
def main(manifest: Path, models: Path, parts: Sequence[str], work: Path, callers: int, **sizes: Any) -> None:
    benchmark = Benchmark(Sites(manifest, models.resolve(), work.resolve(), callers), **sizes)
    processor, kinds = (
        ov.Core().get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    )
    print(
        f"{psutil.cpu_count()} cores of {processor.strip()}, "
        f"{'with' if 'BF16' in kinds else 'without'} bfloat16; "
        f"Python {platform.python_version()}; {psutil.cpu_percent(1):.0f}% busy beforehand."
    )
    for part in parts or PARTS:
        start = time.monotonic()
        asyncio.run(getattr(benchmark, part)())
        click.echo(f"{part}: {time.monotonic() - start:.0f} s", err=True)


if __name__ == "__main__":
    main()
