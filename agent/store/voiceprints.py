"""Voiceprints as rows, sealed for one speaker and one set of models."""

from typing import Any

import sqlalchemy as sa

from ...pipelines.speakers.voiceprint import VOICE_BYTES, Voiceprint
from .database import Change
from .keys import Cipher, Keyring
from .schema import speakers, voiceprints


def is_voiceprint(speaker: str | sa.ColumnElement[str], fingerprint: str | None) -> sa.ColumnElement[bool]:
    return (voiceprints.c.speaker == speaker) & (voiceprints.c.fingerprint == fingerprint)


def read_voiceprint(
    sql: sa.Connection, keyring: Keyring, speaker: str, fingerprint: str
) -> Voiceprint | None:
    query = sa.select(voiceprints, speakers.c.wrapped_key, speakers.c.speech_seconds).join(speakers)
    if (row := sql.execute(query.where(is_voiceprint(speaker, fingerprint))).first()) is None:
        return None
    cipher = keyring.cipher(speaker, row.wrapped_key)
    detail = cipher.open(row.detail, "voiceprint", "detail", fingerprint)
    return Voiceprint(open_summary(cipher, row, fingerprint), detail, row.speech_seconds)


def insert_voiceprint(
    change: Change, cipher: Cipher, speaker: str, fingerprint: str, made: Voiceprint
) -> None:
    detail = cipher.seal(made.detail, "voiceprint", "detail", fingerprint)
    values = {"speaker": speaker, "fingerprint": fingerprint, "detail": detail}
    change.sql.execute(voiceprints.insert(), values | seal_summary(cipher, made.summary, fingerprint))


def open_summary(cipher: Cipher, row: sa.Row[Any], fingerprint: str) -> bytes:
    parts = {"summary": row.summary, "from_calls": row.from_calls}
    return b"".join(
        cipher.open(part, "voiceprint", name, fingerprint) for name, part in parts.items() if part
    )


def seal_summary(cipher: Cipher, summary: bytes, fingerprint: str) -> dict[str, bytes]:
    """By column."""
    parts = {"summary": summary[:VOICE_BYTES], "from_calls": summary[VOICE_BYTES:]}
    return {name: cipher.seal(part, "voiceprint", name, fingerprint) for name, part in parts.items() if part}
