"""Callprint and its peers on the same calls, in one run: the tables of docs/accuracy.md.

python benchmarks/accuracy.py ../shared/speech/dev.csv MODELS [--part peers] [--profile fast]
"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import click
import numpy as np
import soundfile
from peers import PEERS, score, some_speakers

from callprint.models.calibration import REFERENCE_RATE
from callprint.models.spectra import RATE
from callprint.pipelines.decision.policy import Policy
from callprint.pipelines.engine import Engine
from callprint.pipelines.evaluation.calibration import cross_validated, simulated_sites
from callprint.pipelines.evaluation.manifest import Row, read_manifest
from callprint.pipelines.evaluation.observing import observe
from callprint.pipelines.evaluation.report import percent
from callprint.pipelines.evaluation.simulation import SimulatedSite
from callprint.pipelines.evaluation.trials import Trials
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.profiles import Profile
from callprint.pipelines.speakers.accumulator import Accumulator
from callprint.pipelines.workers.batch import in_parallel

SECONDS = (3, 5, 10)
PARTS = ("peers", "errors", "hand-overs", "loss")
HAND_OVERS, PACKET, LOST = 200, RATE // 50, 0.1


def errors(name: str, trials: Trials) -> str:
    rates = " / ".join(percent(cut.eer) for cut in trials.summary().cuts)
    return f"{name}, {len(trials.targets)} speakers: EER {rates} after 3 / 5 / 10 s"


def hand_overs_noticed(engine: Engine, calls: Sequence[Row]) -> float:
    """Within 6 s, when after 8 to 28 s a call goes on with someone else of the same gender."""

    def noticed(seed: int) -> bool:
        rng = np.random.default_rng(seed)
        first = calls[rng.integers(len(calls))]
        others = [row for row in calls if row.gender == first.gender and row.speaker != first.speaker]
        accumulator = Accumulator(engine, Policy())
        *_, before = accumulator.feed(read_audio(first.path)[: rng.integers(8 * RATE, 28 * RATE)])
        *_, after = accumulator.feed(read_audio(others[rng.integers(len(others))].path)[: 6 * RATE])
        return after.statistics.voice_start > before.statistics.voice_start

    return float(np.mean(list(in_parallel(noticed, range(HAND_OVERS), "Handing over"))))


def with_loss(row: Row, folder: str) -> Row:
    """The call as the RTP receiver hands it on: back in order, with silence for each lost packet."""
    if row.role != "test":
        return row
    samples, path = read_audio(row.path), Path(folder, f"{row.line}.wav")
    arrived = np.random.default_rng(row.line).random(len(samples) // PACKET + 1) >= LOST
    soundfile.write(path, samples * arrived.repeat(PACKET)[: len(samples)], RATE)
    return replace(row, path=path)


def decided(engine: Engine, rows: Sequence[Row]) -> str:
    replay = SimulatedSite(observe(engine, rows), engine.scoring)
    summary = replay.trials(engine.calibration, REFERENCE_RATE, "").summary()
    return (
        f"{summary.impostor_accepts} of {summary.impostor_trials:,} impostors and "
        f"{percent(summary.genuine_accepted)} of genuine calls accepted, "
        f"{percent(summary.genuine_rejected)} rejected"
    )


@click.command(help=__doc__)
@click.argument("manifest", type=Path)
@click.argument("models", type=Path)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS)
@click.option(
    "--profile", "profiles", type=click.Choice(get_args(Profile)), multiple=True, default=get_args(Profile)
)
@click.option("--vosk-speakers", default=8, show_default=True, help="The Vosk peer is slow.")
def main(
    manifest: Path, models: Path, parts: Sequence[str], profiles: Sequence[Profile], vosk_speakers: int
) -> None:
    rows = read_manifest(manifest)
    for name, speakers in (("sherpa-onnx", None), ("vosk", vosk_speakers)) if "peers" in parts else ():
        click.echo(errors(name, score(PEERS[name](models), some_speakers(rows, speakers), SECONDS).trials))
    for profile in profiles:
        with tempfile.TemporaryDirectory() as home:
            engine = Engine(profile, models, Path(home))
            if "errors" in parts:
                sites = simulated_sites(observe(engine, rows, SECONDS), engine.scoring)
                trials = cross_validated(sites, REFERENCE_RATE, profile)[-1]
                click.echo(f"{errors(profile, trials)}; Cllr {trials.summary().cuts[1].cllr:.3f} after 5 s")
            if "hand-overs" in parts and profile != "full":  # it follows the voice exactly as `fast` does
                share = hand_overs_noticed(engine, [row for row in rows if row.role == "test"])
                click.echo(f"{profile}: {percent(share)} of {HAND_OVERS} hand-overs noticed within 6 s")
            if "loss" in parts and profile == "fast":
                click.echo(f"{profile}, as recorded: {decided(engine, rows)}")
                lossy = [with_loss(row, home) for row in rows]
                click.echo(f"{profile}, {LOST:.0%} more packets lost: {decided(engine, lossy)}")


if __name__ == "__main__":
    main()
