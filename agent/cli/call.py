from pathlib import Path

import click

from ...models.errors import CallprintError


@click.command()
@click.argument("audio", type=click.Path(path_type=Path))
@click.argument("uri", metavar="sip:HOST:PORT")
@click.option("--claim", metavar="ID", help="Who the caller says they are.")
@click.option("--caller", metavar="NUMBER", help="The number to call from. Default: withheld.")
@click.option("--channel", type=int, help="The side of a two-channel recording to send, from 1.")
def call(audio: Path, uri: str, claim: str | None, caller: str | None, channel: int | None) -> None:
    """Place a test call that plays a recording."""
    import asyncio

    from ...pipelines.frontend.audio import RATE, read_audio
    from ...telephony.call import TelephonyError
    from ...telephony.dialer import place_call

    samples = read_audio(audio, channel)
    click.echo(f"Calling with {len(samples) / RATE:.1f} s of audio; the verdicts go to Redis", err=True)
    try:
        call_id = asyncio.run(place_call(uri, samples, claim=claim, caller=caller))
    except TelephonyError as error:
        raise CallprintError(str(error)) from None
    click.echo(f"Call {call_id} ended")
