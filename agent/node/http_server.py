"""Runs the API and dashboard on the service's own event loop."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Any

import uvicorn

from ...telephony.network import family, listening
from ..settings import Address, Settings
from .sources import tls


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        return contextlib.nullcontext()  # the API must stay up while calls drain


@contextlib.asynccontextmanager
async def serve_http(app: Any, settings: Settings) -> AsyncIterator[Address]:
    # No access log, since URLs hold speaker ids.
    config = uvicorn.Config(
        app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=3
    )
    config.load()
    if secured := tls(settings.http_certificate, settings.http_key):
        config.ssl = secured.context()
    address = settings.http_listen
    with listening("HTTP", address):
        listener = socket.create_server(address, family=family(address.host))
    server = _Server(config)
    with listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield Address(*listener.getsockname()[:2])
        finally:
            server.should_exit = True
            await serving
