"""A speaker's recordings, sealed with their notes: those enrolled, and those that calls have brought."""

import io
import json
import uuid
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import numpy as np
import soundfile
import sqlalchemy as sa
from numpy.typing import NDArray

from .database import Change
from .keys import Cipher
from .schema import call_fingerprints, now, recordings, speakers, state, voiceprints
from .speakers import update

SAMPLE_RATE = 8000

# The voiceprint is made of the first two. `accepted` and `vouched` speech is waiting to be `learned`.
Status = Literal["enrolled", "learned", "accepted", "vouched", "unvouched"]
IN_VOICEPRINT = ("enrolled", "learned")

_NOTES = ("name", "recorded_by", "consent", "legal_basis", "transcript")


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
    status: Status
    call_id: str | None


def list_recordings(sql: sa.Connection, cipher: Cipher, speaker: str) -> list[RecordingInfo]:
    query = sa.select(*recordings.c["id", "seconds", "created_at", "notes", "status", "call"])
    infos = []
    for row in sql.execute(
        query.where(recordings.c.speaker == speaker).order_by(recordings.c.position)
    ).all():
        notes = open_notes(cipher, row)
        told: dict[str, Any] = {name: notes.get(name) for name in _NOTES}
        infos.append(
            RecordingInfo(
                row.id,
                seconds=row.seconds,
                created_at=row.created_at,
                status=row.status,
                call_id=row.call,
                **told,
            )
        )
    return infos


def open_notes(cipher: Cipher, row: sa.Row[Any]) -> dict[str, Any]:
    return json.loads(cipher.open(row.notes, "consent", row.id))


def insert_recording(
    change: Change, cipher: Cipher, speaker: str, flac: bytes, notes: dict[str, Any], **columns: Any
) -> str:
    last = sa.select(sa.func.max(recordings.c.position)).where(recordings.c.speaker == speaker)
    recording = uuid.uuid4().hex[:16]
    values = {
        "id": recording,
        "speaker": speaker,
        "position": (change.sql.scalar(last) or 0) + 1,
        "created_at": now(),
        "consented": notes["consent"] is not None,
        "notes": cipher.seal(json.dumps(notes).encode(), "consent", recording),
        "speech": cipher.seal(flac, "speech", recording),
    }
    change.sql.execute(recordings.insert(), values | columns)
    return recording


def drop_recordings(change: Change, speaker: str, *which: sa.ColumnElement[bool]) -> list[str]:
    """Deletes recordings and all that came from them, with the speaker's key if none is left."""
    theirs = recordings.c.speaker == speaker
    delete = recordings.delete().where(theirs).returning(recordings.c.id, recordings.c.status)
    dropped = {row.id: row.status for row in change.sql.execute(delete.where(*which))}
    if "enrolled" in dropped.values():  # calls were judged against it
        dropped |= {
            row.id: row.status for row in change.sql.execute(delete.where(recordings.c.status != "enrolled"))
        }
    if set(dropped.values()) & set(IN_VOICEPRINT):
        change.sql.execute(voiceprints.delete().where(voiceprints.c.speaker == speaker))
        emptied = {"enrolled": False, "speech_seconds": 0.0, "wrapped_key": None}
        left = change.sql.scalar(sa.select(sa.exists().where(theirs)))
        if not left:
            change.sql.execute(call_fingerprints.delete().where(call_fingerprints.c.speaker == speaker))
        update(change, speaker, voice_change=change.number, **({} if left else emptied))
    elif dropped:  # so that a restore does not bring them back
        change.sql.execute(speakers.update().where(speakers.c.id == speaker).values(updated_at=now()))
    if dropped:
        change.sql.execute(state.update().values(needs_scrub=True))
    return list(dropped)


def encode(samples: NDArray[np.int16]) -> bytes:
    flac = io.BytesIO()
    soundfile.write(flac, samples, SAMPLE_RATE, "PCM_16", format="FLAC")
    return flac.getvalue()


def decode(flac: bytes) -> NDArray[np.int16]:
    return np.asarray(soundfile.read(io.BytesIO(flac), dtype="int16")[0], np.int16)
