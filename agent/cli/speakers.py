"""`callprint speakers`: who is enrolled, and on what terms."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...models.errors import CallprintError
from .common import json_option, with_settings
from .records import (
    actor,
    confirm,
    counted,
    opened,
    opened_roster,
    say,
    say_json,
    say_table,
    with_store,
    yes_option,
)

if TYPE_CHECKING:
    from ..settings import Settings
    from ..store import Store

_STATUSES = ("enrolled", "not_enrolled", "locked", "opted_out", "watchlisted")

id_argument = click.argument("speaker", metavar="ID")
number_option = click.option("--number", "numbers", multiple=True, metavar="E164", help="May be repeated.")


@click.group()
def speakers() -> None:
    """List, edit, lock, watchlist, export and erase speakers."""


@speakers.command("list")
@click.argument("search", default="")
@click.option("--status", type=click.Choice(_STATUSES, case_sensitive=False))
@json_option
@with_store
def list_speakers(store: "Store", search: str, status: Any, as_json: bool) -> None:
    """List everyone, or those with SEARCH in their id, name or number."""
    found = store.speakers.search(search, status=status).items
    if as_json:
        say_json(found)
    elif found:
        rows = ((s.id, s.name, " ".join(s.numbers), s.status, f"{s.speech_seconds:.0f} s") for s in found)
        say_table([("ID", "NAME", "NUMBERS", "STATUS", "SPEECH"), *rows])
    else:
        say(
            "Nobody matches."
            if search or status
            else "Nobody is enrolled yet: see `callprint enroll --help`."
        )


@speakers.command()
@id_argument
@json_option
@with_store
def show(store: "Store", speaker: str, as_json: bool) -> None:
    """Show a speaker, with their recordings and consent."""
    found, recordings = store.speakers.get(speaker), store.voices.recordings(speaker)
    if as_json:
        return say_json(vars(found) | {"recordings": recordings})
    also = [name for name in ("opted_out", "locked") if getattr(found, name) and name != found.status]
    watched = [("Legal basis", found.legal_basis), ("Watched until", found.watched_until)]
    say_table(
        [
            ("Id", found.id),
            ("Name", found.name),
            ("Numbers", " ".join(found.numbers)),
            ("Status", ", ".join([found.status, *also])),
            *(watched if found.legal_basis else []),
            ("Speech", f"{found.speech_seconds:.1f} s"),
            ("Learns from calls", "yes" if found.learn else "no"),
            ("Created", found.created_at),
            ("Last used", found.last_used_at),
        ]
    )
    if recordings:
        say("")
        rows = (
            (
                r.id,
                r.name,
                f"{r.seconds:.1f} s",
                r.status,
                r.created_at,
                r.recorded_by,
                r.consent or r.legal_basis,
            )
            for r in recordings
        )
        say_table([("RECORDING", "FILE", "LENGTH", "STATUS", "ADDED", "BY", "CONSENT OR LEGAL BASIS"), *rows])


@speakers.command()
@id_argument
@click.option("--name", help="Name to display; empty to clear it.")
@number_option
@with_store
def edit(store: "Store", speaker: str, name: str | None, numbers: tuple[str, ...]) -> None:
    """Change a name, or replace the numbers (--number '' clears them)."""
    if name is None and not numbers:
        raise CallprintError("give --name or --number")
    edited = store.speakers.edit(
        speaker, actor=actor(), name=name, numbers=filter(None, numbers) if numbers else None
    )
    say(f"{speaker}: {edited.name or 'no name'}, {' '.join(edited.numbers) or 'no number'}.")


@speakers.command()
@id_argument
@yes_option
@with_store
def remove(store: "Store", speaker: str, yes: bool) -> None:
    """Erase a speaker's voice, details and calls."""
    confirm(f"Erase all that is held about {speaker}?", yes)
    scrubbed = store.privacy.erase(speaker, actor=actor())
    say(f"Erased {speaker}.")
    if not scrubbed:
        say("Old database pages could not be wiped yet: `callprint serve` does it every hour.", err=True)


@speakers.command()
@id_argument
@click.argument("recording")
@yes_option
@with_settings("models", "profile", "database_url")
def remove_recording(settings: "Settings", speaker: str, recording: str, yes: bool) -> None:
    """Erase one recording, and rebuild the voiceprint from the rest."""
    from ..speakers.rebuilding import rebuild_speaker

    confirm(f"Erase recording {recording} of {speaker}?", yes)
    roster = opened_roster(settings)
    store = roster.store
    store.voices.remove(speaker, recording, actor=actor())
    rebuild_speaker(roster, speaker)
    say(f"Erased it. {speaker} has {store.speakers.get(speaker).speech_seconds:.1f} s of speech left.")


@speakers.command()
@id_argument
@with_store
def lock(store: "Store", speaker: str) -> None:
    """Accept no call as this speaker until they are unlocked."""
    store.speakers.lock(speaker, True, actor=actor())
    say(f"Locked {speaker}.")


@speakers.command()
@id_argument
@with_store
def unlock(store: "Store", speaker: str) -> None:
    """Undo a lock."""
    store.speakers.lock(speaker, False, actor=actor())
    say(f"Unlocked {speaker}.")


@speakers.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everyone", is_flag=True, help="Every account that has not said no.")
@with_store
def allow_learning(store: "Store", ids: tuple[str, ...], everyone: bool) -> None:
    """Record that a speaker's consent covers learning from their calls."""
    if bool(ids) == everyone:
        raise CallprintError("give one or more IDs, or --all")
    count = store.learning.allow_many(ids, actor=actor())
    say(f"Learning is now allowed for {counted(count, 'speaker')}.")


@speakers.command()
@id_argument
@yes_option
@with_store
def stop_learning(store: "Store", speaker: str, yes: bool) -> None:
    """Stop learning from a speaker's calls, and erase what was learned."""
    confirm(f"Erase the speech learned from the calls of {speaker}?", yes)
    store.learning.allow(speaker, False, actor=actor())
    say(f"Nothing is learned from the calls of {speaker}.")


@speakers.command()
@id_argument
@click.option("--basis", required=True, help="The legal basis for the entry.")
@click.option(
    "--days", type=click.IntRange(1, 3650), default=365, show_default=True, help="Until it expires."
)
@with_settings("models", "profile", "database_url")
def watch(settings: "Settings", speaker: str, basis: str, days: int) -> None:
    """Put an enrolled voice on the watchlist, or renew its entry."""
    from ..speakers.similar import check_stored

    watched = opened(settings).watchlist.watch(speaker, basis, days, actor=actor())
    say(f"{speaker} is on the watchlist until {watched.watched_until:%Y-%m-%d}.")
    for warning in check_stored(opened_roster(settings), speaker, actor()):
        say(f"Warning: {warning}", err=True)


@speakers.command()
@id_argument
@yes_option
@with_store
def unwatch(store: "Store", speaker: str, yes: bool) -> None:
    """End a watchlist entry, and erase the speech held without consent."""
    confirm(f"Take {speaker} off the watchlist, and erase the speech held without consent?", yes)
    store.watchlist.unwatch(speaker, actor=actor())
    say(f"{speaker} is off the watchlist.")


@speakers.command()
@id_argument
@number_option
@yes_option
@with_store
def opt_out(store: "Store", speaker: str, numbers: tuple[str, ...], yes: bool) -> None:
    """Erase the voice, stop scoring, and refuse enrollment. ID may be new."""
    confirm(f"Opt {speaker} out, and erase their voice?", yes)
    known = any(found.id == speaker for found in store.speakers.search(speaker).items)
    result = store.privacy.opt_out(speaker, actor=actor(), numbers=numbers)
    kept = " The watchlist entry and its voice remain." if result.legal_basis else ""
    say(f"{speaker}{'' if known else ', who was never enrolled,'} has opted out.{kept}")


@speakers.command()
@id_argument
@with_store
def opt_in(store: "Store", speaker: str) -> None:
    """Withdraw an opt-out, so that the speaker can enroll again."""
    store.privacy.opt_in(speaker, actor=actor())
    say(f"{speaker} may be enrolled.")


@speakers.command()
@id_argument
@click.argument("archive", metavar="ZIP", type=click.Path(dir_okay=False, path_type=Path))
@with_store
def export(store: "Store", speaker: str, archive: Path) -> None:
    """Write all that is held about a speaker, unencrypted."""
    from ..store.export import export_speaker
    from ..store.files import private_file

    if archive.exists():
        raise CallprintError(f"{archive} exists already: an export never overwrites a file")
    with private_file(archive) as draft, draft.open("wb") as file:
        export_speaker(store, speaker, file, actor=actor())
    say(f"Exported {speaker} to {archive}. It holds their voice, unencrypted.")


@speakers.command()
@click.option("--prune", is_flag=True, help="Also delete the voiceprints of other profiles and versions.")
@with_settings("models", "profile", "database_url")
def rebuild(settings: "Settings", prune: bool) -> None:
    """Derive missing voiceprints now, as `serve` does in the background."""
    from tqdm import tqdm

    from ..speakers.rebuilding import rebuild_speaker

    roster = opened_roster(settings)
    store, engine = roster.store, roster.engine
    stale = tqdm(
        store.voices.stale(engine.fingerprint), desc="Rebuilding", unit="speaker", disable=None, leave=False
    )
    built = sum(rebuild_speaker(roster, speaker) for speaker in stale)
    say(f"Rebuilt {counted(built, 'voiceprint')} for the {engine.profile} profile.")
    if left := store.voices.stale(engine.fingerprint):
        raise CallprintError(f"could not rebuild {counted(len(left), 'voiceprint')}: {', '.join(left[:10])}")
    if prune:
        say(f"Deleted {counted(store.voices.prune([engine.fingerprint]), 'voiceprint')} of other models.")


@speakers.command()
@yes_option
@with_settings("database_url")
def expire(settings: "Settings", yes: bool) -> None:
    """Apply the retention periods now, as `serve` does every hour."""
    from ..store.retention import Periods

    periods = Periods.of(settings)
    retention = opened(settings).retention
    if any((due := retention.count_due(periods)).values()):
        confirm(
            f"Erase {counted(due['speakers'], 'speaker')} unused for {periods.speaker_days:g} days, "
            f"{counted(due['calls'], 'call')} older than {periods.history_days:g} days, "
            f"{counted(due['audit'], 'audit record')} older than {periods.audit_days:g} days, "
            f"and {counted(due['watchlist'], 'lapsed watchlist record')}?",
            yes,
        )
    counts = retention.apply(periods)
    say("Expired: " + ", ".join(f"{kind} {count:,}" for kind, count in counts.items()) + ".")
