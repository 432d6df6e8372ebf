"""`callprint models`: the pretrained models behind the `fast` and `full` profiles."""

import json
from typing import TYPE_CHECKING

import click

from ...models import pretrained
from .common import json_option, printable, with_settings

if TYPE_CHECKING:
    from ..settings import Settings


@click.group()
def models() -> None:
    """Download and list the pretrained models."""


@models.command()
@json_option
@with_settings("models")
def download(settings: "Settings", as_json: bool) -> None:
    """Fetch the missing models from their makers (70 MB), and check them."""
    from ...models.download import download

    download(settings.models, pretrained.MODELS)
    _show(settings, as_json)


@models.command("list")
@json_option
@with_settings("models")
def list_models(settings: "Settings", as_json: bool) -> None:
    """Show which models are installed, and the default profile."""
    _show(settings, as_json)


def _show(settings: "Settings", as_json: bool) -> None:
    from ...pipelines.profiles import default_profile, installed_profiles

    folder = settings.models
    profile, installed = default_profile(folder, settings.home), installed_profiles(folder)
    if as_json:
        listed = [vars(model) | {"installed": model.installed(folder)} for model in pretrained.MODELS]
        click.echo(json.dumps({"folder": str(folder), "best_profile": profile, "models": listed}))
        return
    click.echo(f"Models in {printable(folder)}")
    for model in pretrained.MODELS:
        state = "installed" if model.installed(folder) else "missing"
        click.echo(f"  {model.title:<20}{state:<11}for {model.profile}")
    if profile != "fast" and "fast" in installed:
        advice = ", which this site has calibrated; `callprint calibrate --profile fast` moves it to fast"
    else:
        advice = "" if "full" in installed else " (`callprint models download` fetches the rest)"
    click.echo(f"Default profile: {profile}{advice}")
