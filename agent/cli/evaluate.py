from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...models.errors import CallprintError
from .common import json_option, with_settings

if TYPE_CHECKING:
    from ...pipelines.evaluation.simulation import Identification
    from ..settings import Settings

_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def systems_named(names: str | None) -> list[str] | None:
    from ...pipelines.profiles import PAPER_SYSTEMS

    named = (names or "").lower().replace("papers", ",".join(PAPER_SYSTEMS)).replace(",", " ").split()
    return list(dict.fromkeys(named)) or None


def show_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.echo()
    for row in rows:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _durations(_: click.Context, __: click.Parameter, text: str) -> list[float]:
    try:
        seconds = sorted({float(part) for part in text.replace(",", " ").split()})
    except ValueError:
        seconds = []
    if not seconds or not all(0 < cut < math.inf for cut in seconds):
        raise click.BadParameter("give positive numbers of seconds, such as 3,5,10")
    return seconds


@click.command()
@click.argument("manifest", type=click.Path(path_type=Path))
@click.option(
    "--seconds", default="3,5,10,30", show_default=True, callback=_durations, help="Audio to score."
)
@click.option(
    "--system",
    metavar="NAME",
    help="Score with one system: embedding, frames, gmm, phonetic, lexical, fusion "
    "(the last three also as NAME-ml), or papers.",
)
@click.option("--enrolled", type=click.IntRange(1), metavar="N", help="As at a site with only N speakers.")
@click.option("--unsupervised", is_flag=True, help="Enroll without the manifest's transcripts.")
@click.option("--scores", type=_OUTPUT, metavar="CSV", help="Write every trial's LLR.")
@click.option("--decisions", type=_OUTPUT, metavar="CSV", help="Write every trial's decision.")
@click.option("--report", type=_OUTPUT, metavar="HTML", help="Write a page of curves and tables.")
@json_option
@with_settings("models", "profile", "false_accept_rate")
def evaluate(
    settings: Settings,
    manifest: Path,
    seconds: list[float],
    system: str | None,
    enrolled: int | None,
    unsupervised: bool,
    scores: Path | None,
    decisions: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Measure error rates: every test row against every speaker, enrolled in memory.

    The site first learns from the traffic rows, as it would from live calls.
    """
    from ...pipelines.engine import Engine
    from ...pipelines.evaluation.manifest import read_manifest
    from ...pipelines.evaluation.observing import observe
    from ...pipelines.evaluation.report import accuracy_table, decision_table, write_report
    from ...pipelines.evaluation.simulation import SimulatedSite, live_accounts
    from ..speakers.roster import policy_of

    for path in (scores, decisions, report):
        if path and not path.parent.is_dir():
            raise CallprintError(f"cannot write {path}: there is no folder {path.parent}")
    rows = read_manifest(manifest)
    engine = Engine(settings.profile, settings.models, settings.home, systems_named(system))
    calibration, rate = engine.calibration, settings.false_accept_rate
    observed = observe(engine, rows, seconds, not unsupervised)
    traffic = [row for row in rows if row.role == "traffic" and row.speaker in observed.voiceprints]
    if unknown := [row for row in rows if row.role == "traffic" and row.speaker not in observed.voiceprints]:
        where = f"The first is {unknown[0].speaker!r}, on line {unknown[0].line}."
        click.echo(f"Traffic rows whose speaker has no enroll row are left out. {where}", err=True)
    accounts = live_accounts(engine, policy_of(settings), observed, traffic, enrolled)
    site = SimulatedSite(observed, calibration.systems, accounts=accounts)
    trials = site.trials(calibration, rate, f"{system} in {engine.profile}" if system else engine.profile)
    summary, identified = trials.summary(), None if enrolled else site.identification(calibration, rate)
    if scores:
        trials.write_scores(scores)
    if decisions:
        trials.write_decisions(decisions)
    if report:
        write_report(report, trials)
    if as_json:
        click.echo(json.dumps({**asdict(summary), "screening": identified and asdict(identified)}))
        return
    after = f", after {len(traffic)} calls of traffic" if traffic else ""
    click.echo(f"{trials.label}: {len(trials.calls)} calls against {len(trials.targets)} speakers{after}.")
    if not summary.cuts:
        click.echo("Error rates need test rows from enrolled speakers, and from others of the same gender.")
        return
    show_table(accuracy_table(summary))
    show_table(decision_table(summary))
    if identified:
        show_table(_identification_table(identified))


def _identification_table(identified: Identification) -> list[list[str]]:
    from ...pipelines.evaluation.report import percent

    return [
        ["With no claim", "Calls"],
        ["Given the right match", percent(identified.right_match)],
        ["Given a wrong match", percent(identified.wrong_match)],
        ["Strangers given a match", percent(identified.stranger_match)],
        ["Watchlisted callers missed", percent(identified.watchlist_miss)],
        ["Strangers given a watchlist alert", percent(identified.stranger_flagged)],
        ["Raised speaker_changed", percent(identified.speaker_changed)],
        ["Raised poor_audio", percent(identified.poor_audio)],
    ]
