"""Enrollment speech, which is the record, and the voiceprints derived from it, which are a cache."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from ...models.errors import CallprintError
from ...pipelines.speakers.voiceprint import Recording, Voiceprint
from .audit import note
from .database import Change, Database
from .errors import ConflictError, NotFoundError, VoiceChangedError
from .keys import Cipher, Keyring
from .learning import set_consent
from .recordings import (
    IN_VOICEPRINT,
    SAMPLE_RATE,
    RecordingInfo,
    decode,
    drop_recordings,
    encode,
    insert_recording,
    list_recordings,
)
from .schema import erasures, now, recordings, speakers, state, storable, voiceprints
from .speakers import clean_id, clean_numbers, clean_text, find, find_or_create, set_details, update
from .voiceprints import insert_voiceprint, is_voiceprint, read_voiceprint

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
    learn: bool = True
    """Whether the consent covers learning from calls. That starts only with a new voice, unless refused."""
    call: str | None = None
    """That the recordings are from."""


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
                Recording(
                    decode(self._flac(sql, row, info.id)),
                    info.transcript,
                    info.name,
                    info.status == "learned",
                )
                for info in self._infos(sql, row)
                if info.status in IN_VOICEPRINT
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
        like_listed: Collection[str] = (),
    ) -> None:
        """Adds the request's recordings to the voice that was read at `version`, all or nothing.

        `derived` is the fingerprint and voiceprint of the whole, or None while it is too little to enroll.
        `confirm` is called when nothing is left to wait for, and can still call it off by raising.
        `like_listed` are the accounts to flag.
        """
        speaker = request.speaker
        encoded = [encode(recording.samples) for recording in request.recordings]
        with self._database.change() as change:
            row = find_or_create(change, speaker)
            self._check(change.sql, request, row)
            if row.voice_change != version:
                raise VoiceChangedError(f"someone else is changing the voice of {speaker}: try again")
            confirm()
            set_details(change, speaker, request.name, clean_numbers(request.numbers, self._region))
            if legal_basis := clean_text(request.legal_basis, "legal basis"):
                watch(change, speaker, legal_basis, request.watchlist_days, request.actor)
            flag_accounts(change.sql, like_listed, request.actor)
            is_new = request.replace or not row.enrolled
            replaced = request.replace and (encoded or derived) and drop_recordings(change, speaker)
            if encoded or derived:
                cipher = self._cipher_for_writing(change, speaker)
                added = self._insert(change, cipher, request, encoded, None if is_new else request.call)
                change.sql.execute(voiceprints.delete().where(voiceprints.c.speaker == speaker))
                values = {"enrolled": derived is not None, "speech_seconds": speech_seconds}
                agreed = is_new and row.learn is None and clean_text(request.consent, "consent")
                learn = {"learn": request.learn} if agreed else {}
                update(change, speaker, voice_change=change.number, last_used_at=now(), **values, **learn)
                if derived:
                    insert_voiceprint(change, cipher, speaker, *derived)
                action = "voice_replaced" if replaced else "enrolled" if derived else "speech_collected"
                note(change.sql, request.actor, action, speaker, recordings=added, **learn)
            forgot = not request.learn and set_consent(change, speaker, False, request.actor)
        if replaced or forgot:
            self._database.scrub()

    def remove(self, speaker: str, recording: str, *, actor: str) -> None:
        """The voiceprints go with it, to be rebuilt from what is left."""
        with self._database.change() as change:
            if not (dropped := drop_recordings(change, speaker, recordings.c.id == recording)):
                raise NotFoundError(f"{speaker[:128]!r} has no recording {recording[:40]!r}")
            note(change.sql, actor, "recording_removed", speaker, recordings=dropped)
        self._database.scrub()

    def flag(self, accounts: Collection[str], *, actor: str) -> None:
        with self._database.write() as sql:
            flag_accounts(sql, accounts, actor)

    def voiceprint(self, speaker: str, fingerprint: str) -> Voiceprint | None:
        with self._database.read() as sql:
            return read_voiceprint(sql, self._keyring, speaker, fingerprint)

    def stale(self, fingerprint: str) -> list[str]:
        """Who lacks a voiceprint from these models: the watchlist, then the latest callers."""
        query = sa.select(speakers.c.id).where(
            speakers.c.enrolled, ~sa.exists().where(is_voiceprint(speakers.c.id, fingerprint))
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
            change.sql.execute(voiceprints.delete().where(is_voiceprint(speaker, fingerprint)))
            cipher = self._keyring.cipher(speaker, row.wrapped_key)
            insert_voiceprint(change, cipher, speaker, fingerprint, voiceprint)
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

    def _insert(
        self, change: Change, cipher: Cipher, request: Enrollment, encoded: list[bytes], call: str | None
    ) -> list[str]:
        enrolled = recordings.c.speaker == request.speaker, recordings.c.status == "enrolled"
        held = change.sql.scalar(sa.select(sa.func.sum(recordings.c.seconds)).where(*enrolled)) or 0
        if held + sum(len(r.samples) for r in request.recordings) / SAMPLE_RATE > MAX_VOICE_SECONDS:
            raise ConflictError(
                f"{request.speaker} would have more than {MAX_VOICE_SECONDS // 60} minutes of recordings: "
                "give less, or remove some"
            )
        added = []
        for recording, flac in zip(request.recordings, encoded, strict=True):
            notes = {
                "name": storable(recording.name),
                "recorded_by": request.actor,
                "consent": clean_text(request.consent, "consent"),
                "legal_basis": clean_text(request.legal_basis, "legal basis"),
                "transcript": recording.transcript,
            }
            seconds = len(recording.samples) / SAMPLE_RATE
            added.append(
                insert_recording(change, cipher, request.speaker, flac, notes, seconds=seconds, call=call)
            )
        return added

    def _infos(self, sql: sa.Connection, speaker: sa.Row[Any]) -> list[RecordingInfo]:
        if speaker.wrapped_key is None:
            return []
        return list_recordings(sql, self._keyring.cipher(speaker.id, speaker.wrapped_key), speaker.id)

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


def flag_accounts(sql: sa.Connection, accounts: Collection[str], actor: str) -> None:
    """The entry that they sound like is not named, since an account's audit log goes into its export."""
    for account in accounts:
        note(sql, actor, "sounds_watchlisted", account)
