"""What the commands that work on the store share."""

import functools
import os
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from ...models.errors import CallprintError
from .common import Command, printable, with_settings

if TYPE_CHECKING:
    from ..settings import Settings
    from ..speakers.roster import Roster
    from ..store import Store

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")


def with_store(command: Command) -> Command:
    """Pass the command an open `store`."""

    @functools.wraps(command)
    def run(settings: "Settings", **arguments: Any) -> Any:
        return command(store=opened(settings), **arguments)

    return with_settings("database_url")(run)


def opened(settings: "Settings") -> "Store":
    """The store, until the command ends."""
    from ..store import open_store

    return click.get_current_context().with_resource(open_store(settings))


def opened_roster(settings: "Settings") -> "Roster":
    """The models and the store, until the command ends."""
    from ..speakers.roster import Roster

    roster = Roster.open(settings)
    click.get_current_context().with_resource(roster.store)
    return roster


def actor() -> str:
    """Who the audit log names."""
    return f"user:{os.environ.get('SUDO_USER') or os.environ.get('USER') or os.getuid()}"


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise CallprintError(f"{question} This cannot be undone: give --yes to go ahead")
    if not click.confirm(f"{printable(question)} This cannot be undone.", err=True):
        raise CallprintError("nothing was changed")


def say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def say_json(value: object) -> None:
    import json

    from pydantic_core import to_jsonable_python

    click.echo(json.dumps(to_jsonable_python(value)))


def say_table(rows: Iterable[Sequence[object]]) -> None:
    cells = [[printable(_cell(value)) for value in row] for row in rows]
    widths = [min(max(map(len, column)), 40) for column in zip(*cells, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M %Z}"
    return "-" if value in (None, "") else str(value)
