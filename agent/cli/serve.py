from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from .common import with_settings

if TYPE_CHECKING:
    from ..node.service import Service
    from ..settings import Settings

_LABELS = {"sip": "SIP", "audiosocket": "AudioSocket", "websocket": "WebSocket"}


@click.command()
@with_settings(
    *("models", "profile", "false_accept_rate", "database_url", "redis_url", "workers"),
    *("sip_listen", "http_listen", "audiosocket_listen"),
)
def serve(settings: Settings) -> None:
    """Take calls, and publish verdicts to Redis.

    SIGTERM or Ctrl-C lets the calls in progress finish; a second one hangs up on them.
    """
    import logging
    import resource

    import uvloop

    # Each call has a socket, and the usual soft limit is 1,024, or 256 on macOS.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, 1024 + 4 * settings.max_calls)
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", force=True)
    logging.getLogger("callprint").setLevel(logging.INFO)
    uvloop.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    import asyncio
    import signal

    from ..node.service import Service

    service = Service(settings)
    click.echo(f"Profile: {service.profile}")
    signals: asyncio.Queue[int] = asyncio.Queue()
    async with service:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
        _announce(service)
        await signals.get()
        click.echo(f"Stopping; calls in progress have {settings.drain_seconds:g} s to end")
        waits = [
            asyncio.create_task(service.drain(settings.drain_seconds)),
            asyncio.create_task(signals.get()),
        ]
        for unfinished in (await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED))[1]:
            unfinished.cancel()


def _announce(service: Service) -> None:
    click.echo(f"Redis: {_without_password(service.redis_url)}")
    for name, label in _LABELS.items():
        if name in service.addresses:
            click.echo(f"{label}: {service.addresses[name]}")
    click.echo(
        f"HTTP: {'https' if service.settings.http_certificate else 'http'}://{service.addresses['http']}"
    )
    if token := service.settings.api_token:
        if len(token.get_secret_value()) < 16:
            click.echo("Warning: api_token is short enough to guess; use 16 characters or more", err=True)
    elif service.token_file.exists():
        click.echo(f"Admin token: in {service.token_file}")
    click.echo("Ready")


def _without_password(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
