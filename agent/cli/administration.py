"""`callprint tokens`, `keys`, `backup`, `restore` and `audit`."""

import json
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .common import json_option
from .records import actor, confirm, counted, say, say_json, say_table, with_store, yes_option

if TYPE_CHECKING:
    from ..store import Store


@click.group()
def tokens() -> None:
    """Create, list and revoke API tokens."""


@tokens.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["viewer", "operator", "admin"], case_sensitive=False),
    default="viewer",
    show_default=True,
)
@with_store
def create(store: "Store", name: str, role: Any) -> None:
    """Print a new token. It is shown only this once."""
    say(store.tokens.create(name, role, actor=actor()))


@tokens.command("list")
@json_option
@with_store
def list_tokens(store: "Store", as_json: bool) -> None:
    """List the tokens in force."""
    found = store.tokens.all()
    if as_json:
        return say_json(found)
    say_table([("NAME", "ROLE", "CREATED"), *((t.name, t.role, t.created_at) for t in found)])


@tokens.command()
@click.argument("name")
@with_store
def revoke(store: "Store", name: str) -> None:
    """End a token, and the browser sessions opened with it."""
    store.tokens.revoke(name, actor=actor())
    say(f"Revoked {name}.")


@click.group()
def keys() -> None:
    """Manage the key that encrypts the voices."""


@keys.command()
def generate() -> None:
    """Print a new key, for CALLPRINT_KEY."""
    from ..store.keys import generate_key

    say(generate_key())


@keys.command("list")
@with_store
def list_keys(store: "Store") -> None:
    """Show where the keys are, and which is in use."""
    active, held = store.check(), store.keyring.ids()
    if not held:
        return say(f"There is no key yet. The first enrollment makes one in {store.keyring.place}.")
    say(f"Keys in {store.keyring.place}")
    say_table((key_id, "in use" if key_id == active else "not in use") for key_id in held)


@keys.command()
@with_store
def rotate(store: "Store") -> None:
    """Move every speaker to a new key. Safe while serving."""
    say(f"Key {store.rotation.rotate(actor=actor())} is now in use. Save a copy of {store.keyring.place}.")
    say("Earlier backups still need the old key, so it is kept until you retire it.")


@keys.command()
@yes_option
@with_store
def retire(store: "Store", yes: bool) -> None:
    """Destroy the keys that are no longer in use."""
    confirm("Destroy the old keys, without which earlier backups cannot be restored?", yes)
    say(f"Destroyed {counted(len(store.rotation.retire(actor=actor())), 'key')}.")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@with_store
def backup(store: "Store", file: Path) -> None:
    """Copy the store, without its key, to FILE. Safe while serving."""
    from ..store.backup import back_up

    made = back_up(store, file, actor=actor())
    say(f"Backed up {counted(made.speakers, 'speaker')} to {file}.")
    needed = f" Restoring it needs key {made.key_id} from {store.keyring.place}: keep a copy elsewhere."
    say("The backup does not hold the encryption key." + (needed if made.key_id else ""))


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@with_store
def restore(store: "Store", file: Path) -> None:
    """Restore a backup. Later erasures, opt-outs and enrollments stand."""
    from ..store.backup import restore

    result = restore(store, file, actor=actor())
    say(f"Restored {counted(result.restored, 'speaker')}.")
    for count, why in (
        (result.already_current, "already here, as in the backup or newer"),
        (result.erased_since, "erased since the backup, and left erased"),
        (result.opted_out_since, "opted out since the backup, and left so"),
    ):
        if count:
            say(f"{counted(count, 'speaker')} {why}.")


@click.command()
@click.option("--speaker", metavar="ID", help="Only entries about this speaker.")
@click.option("--action", help="Only this action, such as enrolled, verdict, exported or erased.")
@click.option("--since", type=click.DateTime(), metavar="YYYY-MM-DD", help="In local time.")
@click.option("--limit", type=click.IntRange(0, 10**9), default=100, show_default=True, help="0 for all.")
@json_option
@with_store
def audit(
    store: "Store", speaker: str | None, action: str | None, since: datetime | None, limit: int, as_json: bool
) -> None:
    """Show the audit log, newest first."""
    found = store.audit.search(speaker=speaker, action=action, since=since, limit=limit or None)
    if as_json:
        say_json(found.items)
    else:
        rows = (
            (e.time, e.actor, e.action, e.speaker, json.dumps(e.detail) if e.detail else None)
            for e in found.items
        )
        say_table([("TIME", "ACTOR", "ACTION", "SPEAKER", "DETAIL"), *rows])
    if found.total > len(found.items):
        say(f"These are the latest {len(found.items):,} of {found.total:,}: --limit 0 shows all.", err=True)
