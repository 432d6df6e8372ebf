from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...models.errors import CallprintError
from .common import printable, with_settings
from .records import actor

if TYPE_CHECKING:
    from ..events import Event
    from ..settings import Settings
    from ..verifier import Verifier


@click.command()
@click.argument("audio", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--claim", metavar="ID", help="Who the caller says they are. Without it, say who they are.")
@click.option("--channel", type=int, help="The caller's side of a two-channel recording, from 1.")
@click.option("--json", "as_json", is_flag=True, help="Print each call's events, one a line.")
@with_settings("models", "profile", "false_accept_rate", "database_url")
def verify(
    settings: Settings, audio: tuple[Path, ...], claim: str | None, channel: int | None, as_json: bool
) -> None:
    """Judge recordings, each as one call.

    Exits 0 if every claim is accepted, 1 if one is not, and 2 on an error.
    """
    from ...pipelines.frontend.audio import read_audio
    from ..calls.stream import Stream
    from ..events import encode
    from ..verifier import Verifier

    status = 0
    with Verifier(settings) as verifier:
        _rebuild(verifier)
        for path in audio:
            try:
                samples = read_audio(path, channel)
            except CallprintError as error:
                click.echo(f"Error: {printable(error)}", err=True)
                status = 2
                continue
            for event in Stream(verifier.roster, claim, "file", os.fspath(path), actor()).events([samples]):
                if as_json:
                    click.echo(encode(event))
                if event["type"] == "call.ended":
                    status = max(status, claim is not None and event["decision"] != "accept")
                    if not as_json:
                        click.echo(f"{printable(path)}: {describe(event)}")
    raise click.exceptions.Exit(int(status))


def describe(event: Event) -> str:
    claim, match = event["claim"], event["match"]
    verdict = {
        "accept": f"accept, this is {claim}",
        "reject": f"reject, this is not {claim}",
        "undecided": f"undecided whether this is {claim}",
        "not_enrolled": f"{claim} is not enrolled",
        "opted_out": f"{claim} has opted out",
        "no_claim": f"sounds like {match}" if match else "no enrolled speaker matches",
    }[event["decision"]]
    notes = [f"{event['speech_seconds']:.1f} s of speech"]
    if event["llr"] is not None:
        notes.insert(0, f"LLR {event['llr']:+.1f}")
    if event["assurance"] and event["decision"] != "accept":
        notes.append(f"assurance {100 * event['assurance']:g}%")
    if claim and match and match != claim:
        notes.append(f"sounds like {match}")
    if event["reason"]:
        notes.append(event["reason"])
    notes += [f"ALERT {alert}" for alert in event["alerts"]]
    return printable(f"{verdict} ({'; '.join(notes)})")


def _rebuild(verifier: Verifier) -> None:
    from ..speakers.rebuilding import rebuild_speaker

    if stale := verifier.store.voices.stale(verifier.engine.fingerprint):
        from tqdm import tqdm

        for speaker in tqdm(stale, "Rebuilding voiceprints for these models", unit="speaker", disable=None):
            rebuild_speaker(verifier.roster, speaker)
