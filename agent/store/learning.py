"""Speech from calls: held, vouched for, joined to the voiceprint after a wait, and taken back."""

import logging
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import sqlalchemy as sa

from ...pipelines.speakers.learning import MOST_LEARNED, CallSample, Learned, is_of, learn, with_trials
from .audit import note
from .database import Change, Database
from .errors import ConflictError
from .keys import Cipher, DamagedError, Keyring
from .recordings import SAMPLE_RATE, drop_recordings, encode, insert_recording, list_recordings, open_notes
from .schema import now, recordings, speakers, voiceprints
from .speakers import Speaker, describe, update
from .voiceprints import insert_voiceprint, is_voiceprint, open_summary, read_voiceprint, seal_summary

log = logging.getLogger(__name__)

ACTOR = "callprint"
HELD_DAYS = 7  # for an operator to vouch, and again for a node to learn what is due
_MOST_HELD = {"unvouched": 2, "vouched": MOST_LEARNED}

_ACCOUNT = speakers.c.enrolled & ~speakers.c.locked & ~speakers.c.opted_out & speakers.c.legal_basis.is_(None)
_LEARNS = _ACCOUNT & speakers.c.learn


class Learning:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database, self._keyring = database, keyring

    def allow(self, speaker: str, allowed: bool, *, actor: str) -> Speaker:
        """Records that the consent covers learning, or erases all that was learned and stops it."""
        with self._database.change() as change:
            _check(change, speaker, allowed)
            set_consent(change, speaker, allowed, actor)
            result = describe(change.sql, speaker)
        self._database.scrub()
        return result

    def allow_many(self, named: Collection[str] = (), *, actor: str) -> int:
        """For those named, or else for every account that was never asked. It counts them."""
        never_asked = sa.select(speakers.c.id).where(_ACCOUNT, speakers.c.learn.is_(None))
        with self._database.change() as change:
            found = list(dict.fromkeys(named or change.sql.scalars(never_asked)))
            for speaker in found:
                _check(change, speaker, True)
                set_consent(change, speaker, True, actor)
        return len(found)

    def hold(self, call: str, sample: CallSample, vouched_by: str | None = None) -> bool:
        """Keeps the call's speech until it is due, if the speaker learns and has room for it."""
        speaker, speech = sample.speaker, sample.speech
        with self._database.read() as sql:
            if speech is None or not self._judged(sql, sample, _LEARNS):
                return False
        status = "accepted" if speech.accepted else "vouched" if vouched_by else "unvouched"
        flac = encode(speech.samples)
        with self._database.change() as change:
            if not (found := self._judged(change.sql, sample, _LEARNS)):
                return False
            held = list_recordings(change.sql, cipher := found[0], speaker)
            waiting = sum(each.status in ("accepted", "vouched") for each in held)
            # The oldest keep their turn, or someone who calls often would never be learned from.
            if any(each.call_id == call for each in held) or (speech.accepted and waiting >= MOST_LEARNED):
                return False
            seconds = len(speech.samples) / SAMPLE_RATE
            notes = {
                "name": f"{seconds:.0f} s of a call",
                "recorded_by": vouched_by or ACTOR,
                "consent": next((each.consent for each in held if each.consent), None),
                "fingerprint": sample.fingerprint,
                "embedding": [speech.embedding.voice.tobytes().hex(), speech.embedding.seconds],
            }
            since = None if status == "unvouched" else now()
            insert_recording(
                change,
                cipher,
                speaker,
                flac,
                notes,
                seconds=seconds,
                status=status,
                call=call,
                waiting_since=since,
            )
            _drop_surplus(change, speaker)
        return True

    def add_trials(self, samples: Sequence[CallSample]) -> None:
        with self._database.change() as change:
            for sample in samples:
                if found := self._judged(change.sql, sample, _ACCOUNT):
                    sealed = seal_summary(found[0], with_trials(found[1], sample), sample.fingerprint)
                    theirs = is_voiceprint(sample.speaker, sample.fingerprint)
                    change.sql.execute(voiceprints.update().where(theirs).values(sealed))
                    change.sql.execute(
                        speakers.update().where(speakers.c.id == sample.speaker).values(change=change.number)
                    )

    def learn_due(self, wait: timedelta, fingerprint: str, busy: Collection[str] = ()) -> int:
        """Counts the recordings learned. A `busy` speaker's wait, as their call would lose its accept."""
        due = sa.select(*recordings.c["id", "speaker", "notes"], speakers.c.wrapped_key).join(speakers)
        due = due.where(recordings.c.waiting_since <= now() - wait, _LEARNS)
        with self._database.read() as sql:
            found = sql.execute(
                due.with_only_columns(*recordings.c["id", "speaker"]).order_by(recordings.c.waiting_since)
            ).all()
        count = 0
        for recording, speaker in ((each.id, each.speaker) for each in found):
            try:
                if speaker not in busy:
                    with self._database.change() as change:
                        if row := change.sql.execute(due.where(recordings.c.id == recording)).first():
                            count += self._learn(change, row, fingerprint)
            except DamagedError as error:
                log.error("%s; a call's speech is dropped", error)
                with self._database.change() as change:
                    drop_recordings(change, speaker, recordings.c.id == recording)
        return count

    def _learn(self, change: Change, row: sa.Row[Any], fingerprint: str) -> bool:
        sql, speaker, column = change.sql, row.speaker, recordings.c
        if (voiceprint := read_voiceprint(sql, self._keyring, speaker, fingerprint)) is None:
            return False  # until it has been rebuilt
        cipher = self._keyring.cipher(speaker, row.wrapped_key)
        notes = open_notes(cipher, row)
        learned = sa.select(column.id).where(column.speaker == speaker, column.status == "learned")
        ids = [*sql.scalars(learned.order_by(column.position)), row.id]
        if notes["fingerprint"] == fingerprint:
            voice, seconds = notes["embedding"]
            voiceprint, dropped = learn(
                voiceprint, Learned(np.frombuffer(bytes.fromhex(voice), np.float32), seconds)
            )
        else:  # the models have changed since the call, so the voiceprint is rebuilt
            voiceprint, dropped = None, 0 if len(ids) > MOST_LEARNED else None
        gone = [] if dropped is None else [ids[dropped]]
        sql.execute(recordings.delete().where(column.id.in_(gone)))
        if row.id in gone:
            return False
        # The voiceprint holds the learned recordings in the order of their positions.
        last = sql.execute(
            sa.select(sa.func.max(column.position)).where(column.speaker == speaker)
        ).scalar_one()
        sql.execute(
            recordings.update()
            .where(column.id == row.id)
            .values(status="learned", waiting_since=None, position=last + 1)
        )
        sql.execute(voiceprints.delete().where(voiceprints.c.speaker == speaker))
        if voiceprint:
            insert_voiceprint(change, cipher, speaker, fingerprint, voiceprint)
        update(change, speaker, voice_change=change.number)
        note(sql, ACTOR, "speech_learned", speaker, recordings=[row.id], replaced=gone)
        return True

    def _judged(
        self, sql: sa.Connection, sample: CallSample, standing: sa.ColumnElement[bool]
    ) -> tuple[Cipher, bytes] | None:
        """The speaker's cipher and summary, if they stand so, and are enrolled as the call found them."""
        query = sa.select(*voiceprints.c["summary", "from_calls"], speakers.c.wrapped_key).join(speakers)
        if row := sql.execute(
            query.where(is_voiceprint(sample.speaker, sample.fingerprint), standing)
        ).first():
            cipher = self._keyring.cipher(sample.speaker, row.wrapped_key)
            if is_of(summary := open_summary(cipher, row, sample.fingerprint), sample):
                return cipher, summary
        return None


def _check(change: Change, speaker: str, allowed: bool) -> None:
    found = describe(change.sql, speaker)
    if allowed and not found.enrolled:
        raise ConflictError(f"{speaker} has no voiceprint to improve: enroll them first")
    if allowed and found.legal_basis:
        raise ConflictError(f"{speaker} is on the watchlist, and nothing is learned from a listed voice")


def set_consent(change: Change, speaker: str, allowed: bool, actor: str) -> bool:
    """Whether any speech was erased."""
    if change.sql.scalar(sa.select(speakers.c.learn).where(speakers.c.id == speaker)) == allowed:
        return False
    update(change, speaker, learn=allowed)
    dropped = [] if allowed else drop_recordings(change, speaker, recordings.c.status != "enrolled")
    note(
        change.sql, actor, "learning_allowed" if allowed else "learning_stopped", speaker, recordings=dropped
    )
    return bool(dropped)


def follow_mark(change: Change, call: str, mark: str | None, actor: str) -> None:
    """`genuine` vouches for the call's speech, and `fraudulent` erases it."""
    column = recordings.c
    if mark == "fraudulent":
        for speaker in set(change.sql.scalars(sa.select(column.speaker).where(column.call == call))):
            dropped = drop_recordings(change, speaker, column.call == call)
            note(change.sql, actor, "recording_removed", speaker, recordings=dropped, call_id=call)
        return
    old, new, since = ("unvouched", "vouched", now()) if mark else ("vouched", "unvouched", None)
    query = recordings.update().where(column.call == call, column.status == old)
    marked = change.sql.scalars(query.values(status=new, waiting_since=since).returning(column.speaker))
    for speaker in set(marked):
        _drop_surplus(change, speaker)


def _drop_surplus(change: Change, speaker: str) -> None:
    """The latest stay."""
    column = recordings.c
    for status, most in _MOST_HELD.items():
        held = sa.select(column.id).where(column.speaker == speaker, column.status == status)
        surplus = change.sql.scalars(held.order_by(column.position)).all()[:-most]
        change.sql.execute(recordings.delete().where(column.id.in_(surplus)))


def held_too_long(time: datetime, wait: timedelta) -> sa.ColumnElement[bool]:
    limit = time - timedelta(HELD_DAYS)
    unvouched = (recordings.c.status == "unvouched") & (recordings.c.created_at < limit)
    return unvouched | (recordings.c.waiting_since < limit - wait)
