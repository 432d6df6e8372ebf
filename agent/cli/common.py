"""What the commands share. Imports stay light here, so that `--help` is quick."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]

_FLAGS = {
    "home": ("DIR", "Folder for all state."),
    "models": ("DIR", "Folder of downloaded models."),
    "profile": ("NAME", "builtin, fast or full. Default: fast, if it is installed."),
    "database_url": ("URL", "SQL database. Default: SQLite under the home folder."),
    "redis_url": ("URL", "Redis server for events. Default: an embedded one."),
    "false_accept_rate": ("RATE", "Share of impostor calls that may be accepted. Default: 0.001."),
    "workers": ("N", "Worker processes. Default: one a core."),
    "sip_listen": ("HOST:PORT", "Address for SIP over UDP and TCP. Default: 127.0.0.1:5060."),
    "http_listen": ("HOST:PORT", "Address for the API and dashboard. Default: 127.0.0.1:8080."),
    "audiosocket_listen": ("HOST:PORT", "Address for Asterisk AudioSocket. Default: off."),
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def with_settings(*flags: str) -> Callable[[Command], Command]:
    """Passes the command `settings`, and gives it --config, --home and a flag for each setting named."""
    names = ("home", *flags)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(config: Path | None, **arguments: Any) -> Any:
            from ..settings import load_settings

            settings = load_settings(config, **{name: arguments.pop(name) for name in names})
            return command(settings=settings, **arguments)

        options = [click.Option(["--config"], type=click.Path(path_type=Path), help="TOML file of settings.")]
        for name in names:
            metavar, text = _FLAGS[name]
            options.append(click.Option([f"--{name.replace('_', '-')}"], metavar=metavar, help=text))
        # Click lists parameters in reverse, so these come after the command's own.
        run.__dict__["__click_params__"] = [*reversed(options), *getattr(command, "__click_params__", [])]
        return run

    return decorate


def printable(text: object) -> str:
    """Text from a caller or a file, with nothing in it that a terminal would act on."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))
