from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...models.errors import CallprintError
from .common import with_settings
from .evaluate import show_table

if TYPE_CHECKING:
    from ...pipelines.evaluation.manifest import Row
    from ..settings import Settings


@click.command()
@click.argument("manifest", type=click.Path(path_type=Path))
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="For the weights."
)
@click.option("--noise", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Ambient clips.")
@click.option(
    "--calibrate", type=click.Path(path_type=Path), metavar="MANIFEST", help="Other speakers' calls."
)
@click.option("--hold-out", multiple=True, metavar="PREFIX", help="A population to measure the margin on.")
@click.option("--effort", type=click.FloatRange(0, 100, min_open=True), default=1.0, help="Scales the work.")
@click.option("--stream", metavar="NAME", help="Only add a phone stream, in any language, to the weights.")
@click.option(
    "--lexicon",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="For --stream: a word and its phones on each line.",
)
@with_settings("models")
def train(
    settings: Settings,
    manifest: Path,
    out: Path,
    noise: Path | None,
    calibrate: Path | None,
    hold_out: tuple[str, ...],
    effort: float,
    stream: str | None,
    lexicon: Path | None,
) -> None:
    """Train every model from a manifest of clean speech. Run it again to resume."""
    from ...pipelines.evaluation.manifest import read_manifest
    from ...pipelines.evaluation.report import promise_table

    if (stream is None) != (lexicon is None):
        raise click.UsageError("--stream and --lexicon go together")
    if lexicon and (calibrate or hold_out or effort != 1):
        raise click.UsageError("--stream takes no --calibrate, --hold-out or --effort")
    rows, trials = read_manifest(manifest), read_manifest(calibrate) if calibrate else []
    noises = sorted(path for path in noise.iterdir() if path.suffix.lower() != ".txt") if noise else []
    if stream is not None and lexicon:
        _add_stream(stream, rows, noises, lexicon, settings.home, out)
        return
    try:
        from ...pipelines.training import recipe
    except ModuleNotFoundError as error:
        raise CallprintError(
            f"training needs {error.name}; install Callprint with its `train` extra"
        ) from None
    checks = recipe.train(
        recipe.Recipe(rows, noises, hold_out, effort), out.resolve(), settings.models, trials
    )
    if checks:
        show_table(promise_table(checks))
    click.echo(f"Wrote {out}. To use it, copy it to {settings.home / 'weights'}.")
    if not trials:
        click.echo(
            "Then run `callprint calibrate`: these weights give no decision until they are calibrated."
        )


def _add_stream(name: str, rows: list[Row], noises: list[Path], lexicon: Path, home: Path, out: Path) -> None:
    from ...models.shipped import weights_of
    from ...pipelines.training import languages

    rows, words = languages.prepared(rows, languages.read_pronunciations(lexicon))
    covered = sum(row.text is not None for row in rows)
    click.echo(f"{len(words.phones) - 1} phones; the lexicon covers {covered} of {len(rows)} recordings.")
    names = languages.add_stream(name, rows, noises, words, weights_of(home), out.resolve())
    click.echo(f"Wrote {out}, with the streams {', '.join(names)}. To use it, copy it to {home / 'weights'}.")
    click.echo("Then run `callprint calibrate --system embedding,frames,phonetic` to decide with it.")
