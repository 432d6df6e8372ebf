"""`callprint demo`."""

import sys
from typing import TYPE_CHECKING

import click

from ...models import pretrained
from ...models.errors import CallprintError
from .common import printable, with_settings
from .verify import describe

if TYPE_CHECKING:
    from ..events import Event
    from ..settings import Settings


@click.command()
@click.option("--no-download", is_flag=True, help="Use the models that are installed, or none.")
@click.option(
    "--dashboard/--no-dashboard",
    default=lambda: sys.stdin.isatty() and sys.stdout.isatty(),
    help="End by serving the dashboard, with sample calls. The default on a terminal.",
)
@with_settings("models", "profile")
def demo(settings: "Settings", no_download: bool, dashboard: bool) -> None:
    """Enroll two synthetic voices, place SIP calls, and watch the verdicts.

    It runs in a temporary home and leaves your speakers alone. Models that it downloads are kept.
    """
    from ...models.download import DownloadError, download
    from ...pipelines.profiles import default_profile
    from ..demo.calls import run_demo

    if not no_download and settings.profile != "builtin":
        try:
            download(settings.models, pretrained.MODELS)
        except DownloadError as error:
            click.echo(f"{printable(error)}; going on with {default_profile(settings.models)}.")
    run_demo(settings.models, settings.profile, click.echo, _show, _conclude, dashboard)
    if not dashboard:
        click.echo("To watch sample calls in a browser, run `callprint demo --dashboard`.")
    click.echo("Next, your own voice: see `callprint enroll --help`, then `callprint serve`.")


def _conclude(endings: dict[str, "Event"]) -> None:
    verdicts = {voice: event["decision"] for voice, event in endings.items()}
    click.echo("\n" + " ".join(f"{voice.title()}: {verdict}." for voice, verdict in verdicts.items()))
    if "undecided" in verdicts.values():
        click.echo("Undecided lets nobody in: without enough evidence, Callprint does not guess.")
    if verdicts.pop("alice") == "reject" or "accept" in verdicts.values():
        raise CallprintError("the demo reached a wrong verdict")


def _show(event: "Event") -> None:
    click.echo(f"{event['audio_seconds']:6.1f} s  {describe(event)}")
