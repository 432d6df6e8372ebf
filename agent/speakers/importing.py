"""Enrolls a manifest's rows in parallel. Running it again adds only what is missing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from ...models.errors import CallprintError
from ...pipelines.evaluation.manifest import Row
from ...pipelines.frontend.audio import read_audio
from ...pipelines.speakers.voiceprint import Recording
from ..numbers import require_e164
from ..settings import Settings
from ..store.errors import UnavailableError
from ..store.keys import DamagedError
from ..store.voices import MAX_VOICE_SECONDS, Enrollment
from .enrolling import enroll_speaker
from .jobs import roster_pool
from .roster import Roster

# Starting a process and loading its models costs about as much as enrolling this many speakers.
_SPEAKERS_PER_WORKER = 8
# A manifest does not say how old its consent is, so any erasure overrides it.
_LONG_AGO = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Imported:
    """What became of one speaker's rows. `failures` gives each failed row with its cause."""

    speaker: str | None
    rows: int
    added: int
    failures: list[tuple[Row, str]]


def import_rows(
    roster: Roster, settings: Settings, rows: Sequence[Row], terms: Enrollment
) -> Iterator[Imported]:
    """`terms` holds what the rows share; a row's own consent overrides it."""
    by_speaker: dict[str | None, list[Row]] = defaultdict(list)
    for row in rows:
        by_speaker[row.speaker].append(row)
    if nameless := by_speaker.pop(None, None):
        yield Imported(None, len(nameless), 0, [(row, "names no speaker") for row in nameless])
    workers = min(settings.workers, len(by_speaker) // _SPEAKERS_PER_WORKER)
    if workers < 2:
        yield from (_import_speaker(roster, theirs, terms) for theirs in by_speaker.values())
        return
    try:
        with roster_pool(settings, workers) as pool:
            yield from pool.map(partial(_import_speaker, terms=terms), by_speaker.values())
    except BrokenExecutor as error:
        raise CallprintError("a worker process stopped: run the import again to go on") from error


def _import_speaker(roster: Roster, rows: list[Row], terms: Enrollment) -> Imported:
    store, speaker = roster.store, rows[0].speaker or ""
    failures: list[tuple[Row, str]] = []
    readable: list[tuple[Row, Recording]] = []
    for row in rows:
        try:
            if not (row.consent or terms.consent or terms.legal_basis):
                raise CallprintError("no consent is recorded: fill its consent cell, or give --consent")
            if row.number:
                require_e164(row.number, store.region)
            samples = read_audio(row.path, row.channel, name=row.audio, max_seconds=MAX_VOICE_SECONDS)
            readable.append((row, Recording(samples, row.text, row.audio)))
        except CallprintError as error:
            failures.append((row, str(error)))

    def attempt(part: list[tuple[Row, Recording]]) -> int:
        consents = dict.fromkeys(row.consent or terms.consent for row, _ in part)
        request = replace(
            terms,
            speaker=speaker,
            recordings=[recording for _, recording in part],
            consent="; ".join(filter(None, consents)),
            name=next((row.name for row, _ in part if row.name), None),
            numbers=[row.number for row, _ in part if row.number],
            as_of=_LONG_AGO,
        )
        try:
            return enroll_speaker(roster, request, warn=False).added
        except CallprintError as error:
            if isinstance(error, UnavailableError) and not isinstance(error, DamagedError):
                raise
            # Only an enrolled voice can tell which rows are at fault: else the first would be believed.
            if len(part) > 1 and not terms.replace and store.speakers.is_enrolled(speaker):
                return sum(attempt([one]) for one in part)
            failures.extend((row, str(error)) for row, _ in part)
            return 0

    if terms.replace and failures:
        failures.extend((row, f"not used, as another row of {speaker} failed") for row, _ in readable)
        readable = []
    added = attempt(readable) if readable else 0
    return Imported(speaker, len(rows), added, failures)
