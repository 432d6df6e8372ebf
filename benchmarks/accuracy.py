"""Callprint and its peers on the same calls, in one run: error rates, hand-overs and packet loss.

python benchmarks/accuracy.py MANIFEST MODELS [--part peers] [--profile fast]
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
from tables import table

from callprint.models.calibration import REFERENCE_RATE
from callprint.models.spectra import RATE
from callprint.pipelines.decision.policy import Policy
from callprint.pipelines.engine import Engine
from callprint.pipelines.evaluation.calibration import cross_validated, simulated_sites
from callprint.pipelines.evaluation.manifest import Row, read_manifest
from callprint.pipelines.evaluation.observing import observe
from callprint.pipelines.evaluation.report import percent
from callprint.pipelines.evaluation.simulation import SimulatedSite, live_accounts
from callprint.pipelines.evaluation.trials import Summary, Trials
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.profiles import Profile
from callprint.pipelines.speakers.accumulator import Accumulator
from callprint.pipelines.workers.batch import in_parallel

SECONDS = (3, 5, 10)
PARTS = ("peers", "errors", "hand-overs", "loss")
ERRORS = ("System", *(f"EER at {cut} s" for cut in SECONDS), "Cllr at 5 s")
DECISIONS = ("", "Impostors accepted", "95% bound", "Genuine accepted", "Rejected", "Median to accept")
HAND_OVERS, PACKET, LOST = 200, RATE // 50, 0.1


def errors(name: str, trials: Trials) -> list[str]:
    cuts = trials.summary().cuts
    return [
        f"{name}, {len(trials.targets)} speakers",
        *(percent(cut.eer) for cut in cuts),
        f"{cuts[1].cllr:.3f}",
    ]


def decisions(name: str, summary: Summary) -> list[str]:
    return [
        name,
        f"{summary.impostor_accepts} of {summary.impostor_trials:,}",
        *map(percent, (summary.impostors_accepted_bound, summary.genuine_accepted, summary.genuine_rejected)),
        f"{summary.median_accept_seconds or 0:g} s",
    ]


def print_profile(engine: Engine, rows: Sequence[Row]) -> None:
    profile, observed = engine.profile, observe(engine, rows, SECONDS)
    sites = simulated_sites(observed, engine.scoring)
    fitted = cross_validated(sites, REFERENCE_RATE, profile)[-1]
    frames = SimulatedSite(observed, ["frames"]).trials(
        engine.calibration_for(["frames"]), REFERENCE_RATE, ""
    )
    table(f"Errors of `{profile}`", ERRORS, [errors(profile, fitted), errors("Frame scores alone", frames)])
    table(f"`{profile}` with the site's own calibration", DECISIONS, [decisions(profile, fitted.summary())])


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


def decided(name: str, engine: Engine, rows: Sequence[Row]) -> list[str]:
    observed = observe(engine, rows)
    site = SimulatedSite(observed, engine.scoring, accounts=live_accounts(engine, Policy(), observed))
    return decisions(name, site.trials(engine.calibration, REFERENCE_RATE, "").summary())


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
        trials = score(PEERS[name](models), some_speakers(rows, speakers), SECONDS).trials
        table(f"Errors of {name}", ERRORS[:-1], [errors(name, trials)[:-1]])
    for profile in profiles:
        with tempfile.TemporaryDirectory() as home:
            engine = Engine(profile, models, Path(home))
            if "errors" in parts:
                print_profile(engine, rows)
            if "hand-overs" in parts and profile != "full":  # it follows the voice exactly as `fast` does
                share = hand_overs_noticed(engine, [row for row in rows if row.role == "test"])
                click.echo(f"{profile}: {percent(share)} of {HAND_OVERS} hand-overs noticed within 6 s")
            if "loss" in parts and profile == "fast":
                lossy = [with_loss(row, home) for row in rows]
                table("Packet loss", DECISIONS, [decided(f"{LOST:.0%} more packets lost", engine, lossy)])


if __name__ == "__main__":
    main()
