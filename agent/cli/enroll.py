"""`callprint enroll`: one speaker from audio files, or many from a manifest."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...models.errors import CallprintError
from .common import json_option, with_settings
from .records import actor, counted, opened_roster, say, say_json

if TYPE_CHECKING:
    from ..settings import Settings
    from ..store.voices import Enrollment

_MAX_TRANSCRIPT_BYTES = 1 << 20
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("speaker", metavar="[ID", required=False)
@click.argument("audio", metavar="AUDIO...]", nargs=-1, type=_FILE)
@click.option("--manifest", type=_FILE, metavar="CSV", help="Enroll the rows of this table instead.")
@click.option("--consent", help="What the speaker agreed to, and how.")
@click.option("--watchlist", metavar="BASIS", help="Put the voice on the watchlist, on this legal basis.")
@click.option(
    "--transcript", "transcripts", type=_FILE, multiple=True, help="The words; once for each AUDIO."
)
@click.option("--channel", type=click.IntRange(1), metavar="N", help="The speaker's channel, from 1.")
@click.option("--name", help="Name to display.")
@click.option("--number", "numbers", multiple=True, metavar="E164", help="A phone number; may be repeated.")
@click.option("--replace", "replacing", is_flag=True, help="Erase the present voice, and enroll this one.")
@click.option("--no-learn", is_flag=True, help="The consent does not cover learning from their calls.")
@json_option
@with_settings("models", "profile", "database_url", "workers")
def enroll(
    settings: "Settings",
    speaker: str | None,
    audio: tuple[Path, ...],
    manifest: Path | None,
    consent: str | None,
    watchlist: str | None,
    transcripts: tuple[Path, ...],
    channel: int | None,
    name: str | None,
    numbers: tuple[str, ...],
    replacing: bool,
    no_learn: bool,
    as_json: bool,
) -> None:
    """Enroll a voice, or add speech to one that is enrolled."""
    from ..store.voices import Enrollment

    if manifest and (speaker or transcripts or name or numbers):
        raise CallprintError("--manifest takes the id, audio, transcript, name and number from its rows")
    if not manifest and not audio:
        raise CallprintError("give an ID and at least one AUDIO file, or --manifest")
    if not manifest and not consent and not watchlist:
        raise CallprintError('a voice is enrolled only with consent: add --consent "what they agreed to"')
    if transcripts and len(transcripts) != len(audio):
        raise CallprintError("give --transcript once for each AUDIO file, in the same order")
    if watchlist is not None and not watchlist.strip():
        raise CallprintError("a watchlist entry needs a legal basis")
    terms = Enrollment(
        speaker or "",
        (),
        actor(),
        consent,
        watchlist,
        name=name,
        numbers=numbers,
        replace=replacing,
        learn=not no_learn,
    )
    if manifest:
        _enroll_manifest(settings, terms, manifest, channel, as_json)
    else:
        _enroll_files(settings, terms, audio, transcripts, channel, as_json)


def _enroll_files(
    settings: "Settings",
    terms: "Enrollment",
    audio: tuple[Path, ...],
    transcripts: tuple[Path, ...],
    channel: int | None,
    as_json: bool,
) -> None:
    from ...pipelines.enrollment import VoiceMismatchError
    from ...pipelines.frontend.audio import read_audio
    from ...pipelines.speakers.voiceprint import Recording
    from ..speakers.enrolling import enroll_speaker
    from ..store.voices import MAX_VOICE_SECONDS

    words = [_read_transcript(path) for path in transcripts] or [None] * len(audio)
    recordings = [
        Recording(read_audio(path, channel, max_seconds=MAX_VOICE_SECONDS), text, str(path))
        for path, text in zip(audio, words, strict=True)
    ]
    roster = opened_roster(settings)
    try:
        result = enroll_speaker(roster, replace(terms, recordings=recordings))
    except VoiceMismatchError as error:
        if terms.replace or not roster.store.speakers.is_enrolled(terms.speaker):
            raise
        raise CallprintError(
            f"{error} (--replace erases the enrolled voice, and takes the recordings given)"
        ) from None
    for warning in result.warnings:
        say(f"Warning: {warning}", err=True)
    if as_json:
        return say_json(result)
    speech = f"{result.speech_seconds:.1f} s of speech in all"
    where = " on the watchlist" if terms.legal_basis else ""
    if result.added:
        say(f"Enrolled {result.speaker}{where}: {counted(result.added, 'recording')} added, {speech}.")
    else:
        say(f"{result.speaker} is already enrolled{where} with that audio: {speech}.")


def _read_transcript(path: Path) -> str:
    if path.stat().st_size > _MAX_TRANSCRIPT_BYTES:
        raise CallprintError(f"{path}: larger than the limit of 1 MB for a transcript")
    try:
        text = path.read_text("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise CallprintError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    if not text:
        raise CallprintError(f"{path}: holds no words")
    return text


def _enroll_manifest(
    settings: "Settings", terms: "Enrollment", path: Path, channel: int | None, as_json: bool
) -> None:
    from tqdm import tqdm

    from ...pipelines.evaluation.manifest import read_manifest
    from ..speakers.importing import import_rows
    from ..speakers.similar import check_stored

    failures: list[str] = []
    listed = read_manifest(path, on_bad_row=lambda error: failures.append(str(error)))
    has_roles = any(row.role for row in listed)
    rows = [
        replace(row, channel=row.channel or channel)
        for row in listed
        if row.role == "enroll" or not has_roles
    ]
    if not rows and not failures:
        raise CallprintError(f"{path}: no row has the role enroll")
    if rows and not (terms.consent or terms.legal_basis or any(row.consent for row in rows)):
        raise CallprintError("a voice is enrolled only with consent: add --consent, or a consent column")
    for failure in failures:
        say(f"Failed: {failure}", err=True)
    roster = opened_roster(settings)
    changed, added, unchanged = [], 0, 0
    with tqdm(total=len(rows), desc="Enrolling", unit="row", disable=None, leave=False) as bar:
        for result in import_rows(roster, settings, rows, terms):
            for row, cause in result.failures:
                failures.append(f"{path}, line {row.line}: {cause}")
                with bar.external_write_mode():
                    say(f"Failed: {failures[-1]}", err=True)
            if result.added and result.speaker:
                changed.append(result.speaker)
            added += result.added
            unchanged += result.rows - result.added - len(result.failures)
            bar.update(result.rows)
    warnings = [
        warning
        for speaker in tqdm(changed, desc="Comparing voices", unit="speaker", disable=None, leave=False)
        for warning in check_stored(roster, speaker, terms.actor)
    ]
    if roleless := sum(has_roles and not row.role for row in listed):
        warnings.append(f"left out {counted(roleless, 'row')} with an empty role")
    for warning in warnings:
        say(f"Warning: {warning}", err=True)
    if as_json:
        say_json(
            {
                "speakers": changed,
                "added": added,
                "unchanged": unchanged,
                "failures": failures,
                "warnings": warnings,
            }
        )
    else:
        before = f"; {counted(unchanged, 'row')} already enrolled" if unchanged else ""
        say(f"Enrolled {counted(len(changed), 'speaker')} from {counted(added, 'recording')}{before}.")
    if failures:
        raise CallprintError(f"{counted(len(failures), 'row')} failed: correct them, and run this again")
