"""False accepts on one account whose voice and line are unlike the rest of the site's.

    python benchmarks/minority.py MANIFEST OTHERS MODELS --population PREFIX [--profile fast]

The site is MANIFEST's enrollments. Each speaker of OTHERS whose id starts with PREFIX is the one account in
turn, enrolled on half of their speech, and the others call with half of theirs, all over the same line.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import click
import numpy as np
import soundfile
from tables import table

from callprint.models.calibration import REFERENCE_RATE
from callprint.models.cohort import Cohort
from callprint.models.spectra import RATE
from callprint.pipelines.engine import Engine
from callprint.pipelines.enrollment import derive
from callprint.pipelines.evaluation.manifest import Row, read_manifest
from callprint.pipelines.evaluation.observing import observe
from callprint.pipelines.evaluation.simulation import SimulatedSite
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.profiles import Profile
from callprint.pipelines.speakers.voiceprint import Recording
from callprint.pipelines.training.channel import band_pass
from callprint.pipelines.workers.batch import in_parallel

LINES = {"G.711 alone": None, "300-3400 Hz": (300, 3400)}
LEAST_SECONDS, MOST_SECONDS = 22, 60
SMALL_SITE = 15


def halves(rows: Sequence[Row], edges: tuple[float, float] | None, folder: str) -> list[Row]:
    made: list[Row] = []
    for speaker in dict.fromkeys(row.speaker for row in rows):
        theirs = [row for row in rows if row.speaker == speaker]
        speech = np.concatenate([read_audio(row.path, row.channel) for row in theirs])[: MOST_SECONDS * RATE]
        if len(speech) >= LEAST_SECONDS * RATE:
            for role, half in zip(("enroll", "test"), np.array_split(speech, 2), strict=True):
                soundfile.write(path := Path(folder, f"{len(made)}.wav"), band_pass(half, edges), RATE)
                made.append(Row(len(made), path.name, path, speaker, role, theirs[0].gender))
    return made


def false_accepts(engine: Engine, site: np.ndarray, rows: Sequence[Row]) -> list[str]:
    observed, cells = observe(engine, rows), []
    for size in (SMALL_SITE, len(site)):
        among = replace(observed, cohort=Cohort.of(engine.space.background, site[:size]))
        summary = (
            SimulatedSite(among, engine.scoring).trials(engine.calibration, REFERENCE_RATE, "").summary()
        )
        cells.append(f"{summary.impostor_accepts} of {summary.impostor_trials:,}")
    return cells


def enrolled(engine: Engine, rows: Sequence[Row]) -> np.ndarray:
    """In a fixed random order."""

    def vector(row: Row) -> np.ndarray:
        return np.frombuffer(
            derive(engine, [Recording(read_audio(row.path, row.channel))]).summary, np.float32
        )

    first = list({row.speaker: row for row in reversed(rows) if row.role == "enroll"}.values())
    return np.random.default_rng(0).permutation(np.array(list(in_parallel(vector, first, "Enrolling"))))


@click.command(help=__doc__)
@click.argument("manifest", type=Path)
@click.argument("others", type=Path)
@click.argument("models", type=Path)
@click.option("--population", "prefixes", multiple=True, required=True, metavar="PREFIX")
@click.option("--profile", type=click.Choice(["builtin", "fast"]), default="fast", show_default=True)
def main(manifest: Path, others: Path, models: Path, prefixes: Sequence[str], profile: Profile) -> None:
    with tempfile.TemporaryDirectory() as home:
        engine, speech, results = Engine(profile, models, Path(home)), read_manifest(others), []
        site = enrolled(engine, read_manifest(manifest))
        for prefix, (line, edges) in product(prefixes, LINES.items()):
            rows = halves([row for row in speech if (row.speaker or "").startswith(prefix)], edges, home)
            results.append([f"{prefix}*, {line}", *false_accepts(engine, site, rows)])
    header = ("Population and line", f"Among {SMALL_SITE} others", f"Among {len(site)}")
    table(f"Impostor calls accepted, with `{profile}`", header, results)


if __name__ == "__main__":
    main()
