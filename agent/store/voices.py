"""Enrollment speech, which is the record, and the voiceprints derived from it, which are a cache."""

import io
import json
import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import soundfile
import sqlalchemy as sa
from numpy.typing import NDArray

from ...models.errors import CallprintError
from ...pipelines.speakers.voiceprint import Recording, Voiceprint
from .audit import note
from .database import Change, Database
from .errors import ConflictError, NotFoundError, VoiceChangedError
from .keys import Cipher, Keyring
from .schema import erasures, now, recordings, speakers, state, storable, voiceprints
from .speakers import clean_id, clean_numbers, clean_text, find, find_or_create, set_details, update

SAMPLE_RATE = 8000
MAX_VOICE_SECONDS = 1800
WATCHLIST_DAYS = 365


@dataclass(frozen=True)
class Enrollment:
    """A request to store speech. It needs `consent`, or a `legal_basis`, which puts it on the watchlist."""

    speaker: str
    recordings: Sequence[Recording]
    actor: str
    consent: str | None = None
    legal_basis: str | None = None
    watchlist_days: int = WATCHLIST_DAYS
    name: str | None = None
    numbers: Sequence[str] = ()
    replace: bool = False
    as_of: datetime = field(default_factory=now)
    """An erasure since then overrides the request."""


@dataclass(frozen=True)
class RecordingInfo:
    """A recording with its consent record: who took it, when, and for what."""

    id: str
    name: str
    seconds: float
    created_at: datetime
    recorded_by: str
    consent: str | None
    legal_basis: str | None
    transcript: str | None


@dataclass(frozen=True)
class Voice:
    """A speaker's speech at one `version`. Until `enrolled`, it is too little for a voiceprint."""

    version: int = 0
    enrolled: bool = False
    recordings: Sequence[Recording] = ()


class Voices:
    def __init__(self, database: Database, keyring: Keyring, region: str) -> None:
        self._database = database
        self._keyring = keyring
        self._region = region

    def admit(self, request: Enrollment) -> Voice:
        """Refuses a bad request before work is spent on it, or gives the voice that it adds to."""
        with self._database.read() as sql:
            row = find(sql, clean_id(request.speaker))
            self._check(sql, request, row)
        if request.replace:
            return Voice(row.voice_change if row else 0)
        return self.read(request.speaker)

    def read(self, speaker: str) -> Voice:
        with self._database.read() as sql:
            row = find(sql, speaker)
            if row is None:
                return Voice()
            speech = [
                Recording(_decode(self._flac(sql, row, info.id)), info.transcript, info.name)
                for info in self._infos(sql, row)
            ]
        return Voice(row.voice_change, row.enrolled, speech)

    def recordings(self, speaker: str) -> list[RecordingInfo]:
        with self._database.read() as sql:
            row = find(sql, speaker)
            return self._infos(sql, row) if row else []

    def flac(self, speaker: str, recording: str) -> bytes:
        with self._database.read() as sql:
            return self._flac(sql, find(sql, speaker), recording)

    def save(
        self,
        request: Enrollment,
        version: int,
        speech_seconds: float,
        derived: tuple[str, Voiceprint] | None,
        confirm: Callable[[], None] = lambda: None,
    ) -> None:
        """Adds the request's recordings to the voice that was read at `version`, all or nothing.

        `derived` is the fingerprint and voiceprint of the whole, or None while it is too little to enroll.
        `confirm` is called when nothing is left to wait for, and can still call it off by raising.
        """
        speaker = request.speaker
        encoded = [_encode(recording) for recording in request.recordings]
        with self._database.change() as change:
            row = find_or_create(change, speaker)
            self._check(change.sql, request, row)
            if row.voice_change != version:
                raise VoiceChangedError(f"someone else is changing the voice of {speaker}: try again")
            confirm()
            set_details(change, speaker, request.name, clean_numbers(request.numbers, self._region))
            if legal_basis := clean_text(request.legal_basis, "legal basis"):
                watch(change, speaker, legal_basis, request.watchlist_days, request.actor)
            if not encoded and not derived:
                return
            replaced = request.replace and drop_recordings(change, speaker)
            cipher = self._cipher_for_writing(change, speaker)
            added = self._insert(change, cipher, request, encoded)
            change.sql.execute(voiceprints.delete().where(voiceprints.c.speaker == speaker))
            values = {"enrolled": derived is not None, "speech_seconds": speech_seconds}
            update(change, speaker, voice_change=change.number, last_used_at=now(), **values)
            if derived:
                _insert_voiceprint(change, cipher, speaker, *derived)
            action = "voice_replaced" if replaced else "enrolled" if derived else "speech_collected"
            note(change.sql, request.actor, action, speaker, recordings=added)
        if replaced:
            self._database.scrub()

    def remove(self, speaker: str, recording: str, *, actor: str) -> None:
        """The voiceprints go with it, to be rebuilt from what is left."""
        with self._database.change() as change:
            if not drop_recordings(change, speaker, recordings.c.id == recording):
                raise NotFoundError(f"{speaker[:128]!r} has no recording {recording[:40]!r}")
            note(change.sql, actor, "recording_removed", speaker, recordings=[recording])
        self._database.scrub()

    def voiceprint(self, speaker: str, fingerprint: str) -> Voiceprint | None:
        query = sa.select(voiceprints, speakers.c.wrapped_key, speakers.c.speech_seconds).join(speakers)
        with self._database.read() as sql:
            row = sql.execute(query.where(_is_voiceprint(speaker, fingerprint))).first()
        if row is None:
            return None
        cipher = self._keyring.cipher(speaker, row.wrapped_key)
        summary = cipher.open(row.summary, "voiceprint", "summary", fingerprint)
        return Voiceprint(
            summary, cipher.open(row.detail, "voiceprint", "detail", fingerprint), row.speech_seconds
        )

    def stale(self, fingerprint: str) -> list[str]:
        """Who lacks a voiceprint from these models: the watchlist, then the latest callers."""
        query = sa.select(speakers.c.id).where(
            speakers.c.enrolled, ~sa.exists().where(_is_voiceprint(speakers.c.id, fingerprint))
        )
        order = speakers.c.legal_basis.is_(None), speakers.c.last_used_at.desc()
        with self._database.read() as sql:
            return list(sql.scalars(query.order_by(*order)))

    def cache(self, speaker: str, version: int, fingerprint: str, voiceprint: Voiceprint) -> None:
        """Does nothing if the voice has changed, or was erased, since it was read at `version`."""
        with self._database.change() as change:
            row = find(change.sql, speaker)
            if row is None or row.voice_change != version:
                return
            change.sql.execute(voiceprints.delete().where(_is_voiceprint(speaker, fingerprint)))
            cipher = self._keyring.cipher(speaker, row.wrapped_key)
            _insert_voiceprint(change, cipher, speaker, fingerprint, voiceprint)
            values = {"change": change.number, "speech_seconds": voiceprint.speech_seconds}
            change.sql.execute(speakers.update().where(speakers.c.id == speaker).values(values))

    def unenroll(self, speaker: str, version: int, speech_seconds: float) -> None:
        """The speech read at `version` is too little for a voiceprint. It stays, for more to complete it."""
        with self._database.change() as change:
            if (row := find(change.sql, speaker)) and row.voice_change == version:
                change.sql.execute(voiceprints.delete().where(voiceprints.c.speaker == speaker))
                update(
                    change, speaker, enrolled=False, speech_seconds=speech_seconds, voice_change=change.number
                )

    def prune(self, keep: Collection[str]) -> int:
        """Deletes the voiceprints of all other models, and counts them."""
        unwanted = voiceprints.c.fingerprint.not_in(keep)
        with self._database.change() as change:
            affected = speakers.c.id.in_(sa.select(voiceprints.c.speaker).where(unwanted))
            change.sql.execute(speakers.update().where(affected).values(change=change.number))
            return change.sql.execute(voiceprints.delete().where(unwanted)).rowcount

    def _check(self, sql: sa.Connection, request: Enrollment, row: sa.Row[Any] | None) -> None:
        clean_text(request.name, "name")
        clean_numbers(request.numbers, self._region)
        watched = clean_text(request.legal_basis, "legal basis")
        if not watched and not clean_text(request.consent, "consent"):
            raise CallprintError(f"no consent is recorded for {request.speaker}: say what they agreed to")
        if row and row.opted_out and not watched:
            raise ConflictError(f"{request.speaker} has opted out, and cannot be enrolled until they opt in")
        if row and row.locked and not request.replace:
            raise ConflictError(f"{request.speaker} is locked: unlock them before adding speech")
        erased = erasures.c.speaker == request.speaker, erasures.c.erased_at >= request.as_of
        if sql.scalar(sa.select(sa.exists().where(*erased))):
            raise ConflictError(f"{request.speaker} has been erased: enroll them singly, with new consent")

    def _cipher_for_writing(self, change: Change, speaker: str) -> Cipher:
        wrapped = find_or_create(change, speaker).wrapped_key
        if wrapped is None:
            wrapped = self._keyring.wrap(active_key(change, self._keyring), speaker)
            update(change, speaker, wrapped_key=wrapped)
        return self._keyring.cipher(speaker, wrapped)

    def _insert(self, change: Change, cipher: Cipher, request: Enrollment, encoded: list[bytes]) -> list[str]:
        totals = sa.select(sa.func.max(recordings.c.position), sa.func.sum(recordings.c.seconds))
        last, held = change.sql.execute(totals.where(recordings.c.speaker == request.speaker)).one()
        if (held or 0) + sum(len(r.samples) for r in request.recordings) / SAMPLE_RATE > MAX_VOICE_SECONDS:
            raise ConflictError(
                f"{request.speaker} would have more than {MAX_VOICE_SECONDS // 60} minutes of recordings: "
                "give less, or remove some"
            )
        consent = clean_text(request.consent, "consent")
        ids = [uuid.uuid4().hex[:16] for _ in encoded]
        for index, (recording, flac) in enumerate(zip(request.recordings, encoded, strict=True)):
            notes = {
                "name": storable(recording.name),
                "recorded_by": request.actor,
                "consent": consent,
                "legal_basis": clean_text(request.legal_basis, "legal basis"),
                "transcript": recording.transcript,
            }
            insert = recordings.insert().values(
                id=ids[index],
                speaker=request.speaker,
                position=(last or 0) + 1 + index,
                created_at=now(),
                seconds=len(recording.samples) / SAMPLE_RATE,
                consented=consent is not None,
                notes=cipher.seal(json.dumps(notes).encode(), "consent", ids[index]),
                speech=cipher.seal(flac, "speech", ids[index]),
            )
            change.sql.execute(insert)
        return ids

    def _infos(self, sql: sa.Connection, speaker: sa.Row[Any]) -> list[RecordingInfo]:
        column = recordings.c
        query = sa.select(column.id, column.seconds, column.created_at, column.notes)
        infos = []
        for row in sql.execute(query.where(column.speaker == speaker.id).order_by(column.position)).all():
            notes = self._keyring.cipher(speaker.id, speaker.wrapped_key).open(row.notes, "consent", row.id)
            infos.append(
                RecordingInfo(row.id, seconds=row.seconds, created_at=row.created_at, **json.loads(notes))
            )
        return infos

    def _flac(self, sql: sa.Connection, speaker: sa.Row[Any] | None, recording: str) -> bytes:
        sealed = sql.scalar(sa.select(recordings.c.speech).where(recordings.c.id == recording))
        if speaker is None or sealed is None:
            raise NotFoundError(f"there is no recording {recording!r}")
        return self._keyring.cipher(speaker.id, speaker.wrapped_key).open(sealed, "speech", recording)


def active_key(change: Change, keyring: Keyring) -> str:
    """The master key's id. A key is made only for a store that has never had one."""
    if change.key_id:
        return change.key_id
    key_id = next(iter(keyring.ids()), None) or keyring.add()
    change.sql.execute(state.update().values(key_id=key_id))
    return key_id


def watch(change: Change, speaker: str, legal_basis: str, days: int, actor: str) -> None:
    update(change, speaker, legal_basis=legal_basis, watched_until=now() + timedelta(days))
    note(change.sql, actor, "watchlisted", speaker, days=days)


def drop_recordings(change: Change, speaker: str, *which: sa.ColumnElement[bool]) -> bool:
    """Deletes recordings and all that came from them, with the speaker's key if none is left."""
    theirs = recordings.c.speaker == speaker
    if not change.sql.execute(recordings.delete().where(theirs, *which)).rowcount:
        return False
    change.sql.execute(voiceprints.delete().where(voiceprints.c.speaker == speaker))
    emptied = {"enrolled": False, "speech_seconds": 0.0, "wrapped_key": None}
    left = change.sql.scalar(sa.select(sa.exists().where(theirs)))
    update(change, speaker, voice_change=change.number, **({} if left else emptied))
    change.sql.execute(state.update().values(needs_scrub=True))
    return True


def _is_voiceprint(speaker: str | sa.ColumnElement[str], fingerprint: str) -> sa.ColumnElement[bool]:
    return (voiceprints.c.speaker == speaker) & (voiceprints.c.fingerprint == fingerprint)


def _insert_voiceprint(
    change: Change, cipher: Cipher, speaker: str, fingerprint: str, made: Voiceprint
) -> None:
    insert = voiceprints.insert().values(
        speaker=speaker,
        fingerprint=fingerprint,
        summary=cipher.seal(made.summary, "voiceprint", "summary", fingerprint),
        detail=cipher.seal(made.detail, "voiceprint", "detail", fingerprint),
    )
    change.sql.execute(insert)


def _encode(recording: Recording) -> bytes:
    flac = io.BytesIO()
    soundfile.write(flac, recording.samples, SAMPLE_RATE, "PCM_16", format="FLAC")
    return flac.getvalue()


def _decode(flac: bytes) -> NDArray[np.int16]:
    return np.asarray(soundfile.read(io.BytesIO(flac), dtype="int16")[0], np.int16)
