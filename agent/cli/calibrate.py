from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...models.errors import CallprintError
from .common import json_option, with_settings
from .evaluate import show_table, systems_named

if TYPE_CHECKING:
    from ...pipelines.evaluation.trials import Summary
    from ..settings import Settings


@click.command()
@click.argument("manifest", type=click.Path(path_type=Path))
@click.option("--system", metavar="NAMES", help="Decide with these systems, such as embedding,frames,gmm.")
@click.option("--dry-run", is_flag=True, help="Show the error rates, and keep the present calibration.")
@json_option
@with_settings("models", "profile", "false_accept_rate")
def calibrate(settings: Settings, manifest: Path, system: str | None, dry_run: bool, as_json: bool) -> None:
    """Fit the decisions to this site's own labelled calls."""
    from ...models.calibration import FILE, read_calibrations, write_calibrations
    from ...pipelines.engine import Engine
    from ...pipelines.evaluation.calibration import cross_validated, fit, simulated_sites
    from ...pipelines.evaluation.manifest import read_manifest
    from ...pipelines.evaluation.observing import observe
    from ...pipelines.evaluation.simulation import SimulatedSite
    from ...pipelines.profiles import EMBEDDING, default_profile

    rows, rate, home = read_manifest(manifest), settings.false_accept_rate, settings.home
    profile = settings.profile or default_profile(settings.models, home, systems_named(system) or ())
    present = Engine(profile, settings.models, home)
    scoring = systems_named(system) or present.scoring
    engine = Engine(profile, settings.models, home, [*{*scoring, *present.scoring}]) if system else present
    observed = observe(engine, rows, (3, 5, 10))
    sites = simulated_sites(observed, scoring)
    # Enrollment's checks use the embedding alone. The last entry for a profile is the site's selection.
    fitted = [
        fit(each, profile, engine.weights_digest) for each in (simulated_sites(observed, [EMBEDDING]), sites)
    ]
    after = cross_validated(sites, rate, "after")[-1].summary()
    try:
        site = SimulatedSite(observed, present.scoring)
        before = site.trials(present.calibration, rate, "before").summary()
    except CallprintError:  # newly trained weights have no calibration yet
        before = None
    if not dry_run:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_calibrations(home, [*(c for c in read_calibrations(home) if c.profile != profile), *fitted])
    if as_json:
        click.echo(
            json.dumps({"before": before and asdict(before), "after": asdict(after), "saved": not dry_run})
        )
        return
    click.echo(f"{profile}: {after.genuine_trials:,} genuine and {after.impostor_trials:,} impostor trials.")
    columns = [_figures(summary) for summary in (before, after) if summary]
    show_table([[name, *(column[name] for column in columns)] for name in columns[-1]])
    click.echo("\nThe figures after are cross-validated by speaker. All leave out the measured thresholds.")
    if not dry_run:
        click.echo(f"Saved {home / FILE}. Restart `callprint serve` to use it; delete it to go back.")


def _figures(summary: Summary) -> dict[str, str]:
    from ...pipelines.evaluation.report import decision_table, percent

    figures = {"": summary.label.capitalize()}
    for cut in summary.cuts:
        figures[f"Equal error rate, Cllr after {cut.seconds:g} s"] = f"{percent(cut.eer)}, {cut.cllr:.3f}"
    figures |= {name: result for name, result, _ in decision_table(summary)[1:]}
    figures["95% upper bound on impostors accepted"] = percent(summary.impostors_accepted_bound)
    return figures
