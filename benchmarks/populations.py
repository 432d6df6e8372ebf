"""False accepts in other populations: as a site of their own, and as one account at a site of others.

    python benchmarks/populations.py MANIFEST OTHERS MODELS --population PREFIX [--profile fast]

The speakers of OTHERS whose ids start with PREFIX are all on one line. They enroll with half of their speech,
and call with the other half. Where they are the site, the first half of that call is its traffic. Otherwise
the site is MANIFEST's enrollments, and each of them is a further account in turn.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
import soundfile
from tables import table

from callprint.models.calibration import REFERENCE_RATE
from callprint.models.spectra import RATE
from callprint.pipelines.decision.policy import Policy
from callprint.pipelines.engine import Engine
from callprint.pipelines.enrollment import derive
from callprint.pipelines.evaluation.manifest import Row, read_manifest
from callprint.pipelines.evaluation.observing import Observed, observe
from callprint.pipelines.evaluation.report import percent
from callprint.pipelines.evaluation.simulation import Accounts, SimulatedSite, live_accounts
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.profiles import Profile
from callprint.pipelines.speakers.gallery import Gallery
from callprint.pipelines.speakers.voiceprint import Recording
from callprint.pipelines.training.channel import band_pass
from callprint.pipelines.workers.batch import in_parallel

SHARP = (300, 3400)
LINES = {
    "G.711 alone": (None, None),
    "300-3400 Hz": (SHARP, SHARP),
    "300-3400 Hz, enrolled without": (None, SHARP),
}
LEAST_SECONDS, MOST_SECONDS = 22, 60
SMALL_SITE = 15

Edges = tuple[float, float] | None


def recordings(rows: Sequence[Row], edges: tuple[Edges, Edges], folder: str) -> dict[str, list[Row]]:
    made: dict[str, list[Row]] = {"enroll": [], "whole": [], "traffic": [], "rest": []}
    for speaker in dict.fromkeys(row.speaker for row in rows):
        theirs = [row for row in rows if row.speaker == speaker]
        speech = np.concatenate([read_audio(row.path, row.channel) for row in theirs])[: MOST_SECONDS * RATE]
        if len(speech) >= LEAST_SECONDS * RATE:
            enrolled, call = map(band_pass, np.array_split(speech, 2), edges)
            for (name, part), samples in zip(
                made.items(), (enrolled, call, *np.array_split(call, 2)), strict=True
            ):
                soundfile.write(path := Path(folder, f"{name}-{len(part)}.wav"), samples, RATE)
                role = name if name in ("enroll", "traffic") else "test"
                part.append(Row(len(part), path.name, path, speaker, role, theirs[0].gender))
    return made


def accepted(engine: Engine, observed: Observed, accounts: Accounts) -> str:
    site = SimulatedSite(observed, engine.scoring, accounts=accounts)
    found = site.trials(engine.calibration, REFERENCE_RATE, "").summary()
    return f"{found.impostor_accepts} of {found.impostor_trials:,}; {percent(found.genuine_accepted)}"


def results(engine: Engine, others: Sequence[bytes], rows: dict[str, list[Row]]) -> list[str]:
    whole, rest = (observe(engine, rows["enroll"] + rows[name]) for name in ("whole", "rest"))
    cases = [(whole, live_accounts(engine, Policy(), whole))]
    cases.append((rest, live_accounts(engine, Policy(learn=True), rest, rows["traffic"])))
    theirs = [each.summary for each in whole.voiceprints.values()]
    for summaries in (others[:SMALL_SITE], others, [*others, *theirs[:SMALL_SITE]]):
        site = Gallery(
            engine, {str(at): each for at, each in enumerate(summaries)}, lambda _: None
        ).thresholds
        accounts = cases[0][1]._replace(
            cohort=site.cohort, members=1.0, shifts=site.shifts(whole.vectors), same_gender=1.0
        )
        cases.append((whole, accounts))
    return list(in_parallel(lambda at: accepted(engine, *cases[at]), range(len(cases)), "Judging"))


def enrolled(engine: Engine, rows: Sequence[Row]) -> list[bytes]:
    """In a fixed random order."""

    def summary(row: Row) -> bytes:
        return derive(engine, [Recording(read_audio(row.path, row.channel))]).summary

    first = list({row.speaker: row for row in reversed(rows) if row.role == "enroll"}.values())
    order = np.random.default_rng(0).permutation(len(first))
    return list(in_parallel(summary, [first[at] for at in order], "Enrolling"))


@click.command(help=__doc__)
@click.argument("manifest", type=Path)
@click.argument("others", type=Path)
@click.argument("models", type=Path)
@click.option("--population", "prefixes", multiple=True, required=True, metavar="PREFIX")
@click.option("--profile", type=click.Choice(["builtin", "fast"]), default="fast", show_default=True)
def main(manifest: Path, others: Path, models: Path, prefixes: Sequence[str], profile: Profile) -> None:
    with tempfile.TemporaryDirectory() as home:
        engine, speech, rows = Engine(profile, models, Path(home)), read_manifest(others), []
        site = enrolled(engine, read_manifest(manifest))
        for prefix in prefixes:
            population = [row for row in speech if (row.speaker or "").startswith(prefix)]
            for line, edges in LINES.items():
                rows.append(
                    [f"{prefix}*, {line}", *results(engine, site, recordings(population, edges, home))]
                )
    header = (
        "Population and line",
        "Their own site",
        "After traffic",
        f"Among {SMALL_SITE} others",
        f"Among {len(site)}",
        f"With {SMALL_SITE} of them enrolled",
    )
    table(f"Impostor calls accepted; and genuine calls, with `{profile}`", header, rows)


if __name__ == "__main__":
    main()
