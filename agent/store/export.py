"""All that is held about one person, as a ZIP archive."""

import zipfile
from collections.abc import Collection
from typing import IO, Any

import sqlalchemy as sa
from pydantic_core import to_json

from . import Store
from .calls import mentioning
from .errors import NotFoundError
from .privacy import their_calls
from .schema import calls, voiceprints
from .speakers import describe, find


def export_speaker(store: Store, speaker: str, target: IO[bytes], *, actor: str) -> None:
    """Other speakers are left out of the calls, as the archive is meant for the person."""
    with store.database.read() as sql:
        details = describe(sql, speaker) if find(sql, speaker) else None
        fingerprints = sql.scalars(
            sa.select(voiceprints.c.fingerprint).where(voiceprints.c.speaker == speaker)
        ).all()
        theirs = sql.execute(calls.select().where(their_calls(speaker)).order_by(calls.c.ended_at)).all()
        compared = sql.execute(sa.select(calls.c.id, calls.c.event).where(mentioning(speaker))).all()
    audit = store.audit.search(speaker=speaker).items
    if not (details or theirs or audit):
        raise NotFoundError(f"there is no speaker {speaker[:128]!r}")
    store.audit.add(actor, "exported", speaker)
    recordings = store.voices.recordings(speaker)
    record = {
        "speaker": details,
        "recordings": recordings,
        "calls": [_their_part(call, speaker, details.numbers if details else ()) for call in theirs],
        "scores": [
            {"call_id": call, "time": event["time"], **candidate}
            for call, event in compared
            for candidate in event.get("candidates", ())
            if candidate["speaker"] == speaker
        ],
        "audit": audit,
    }
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr("record.json", to_json(record, indent=2))
        for recording in recordings:
            archive.writestr(f"recordings/{recording.id}.flac", store.voices.flac(speaker, recording.id))
        for call, codes in store.call_fingerprints.of(speaker).items():
            archive.writestr(f"calls/{call}.fingerprint", codes)
        for number, fingerprint in enumerate(fingerprints, 1):
            if voiceprint := store.voices.voiceprint(speaker, fingerprint):
                archive.writestr(f"voiceprints/{number}.summary", voiceprint.summary)
                archive.writestr(f"voiceprints/{number}.detail", voiceprint.detail)


def _their_part(call: sa.Row[Any], speaker: str, numbers: Collection[str]) -> dict[str, Any]:
    """Anyone may have made a call that names the speaker, so nothing in it tells of the caller."""
    event, enrollment = call.event, call.event.get("enrollment") or {}
    claimed = call.claim == speaker
    return {
        **{name: event.get(name) for name in ("call_id", "time", "source", "audio_seconds")},
        **{name: event.get(name) if claimed else None for name in ("claim", "decision", "llr")},
        "timeline": call.timeline if claimed else [],
        "match": speaker if call.match == speaker else None,
        "caller": call.caller_number if call.caller_number in numbers else None,
        "enrollment": enrollment["state"] if enrollment.get("speaker") == speaker else None,
        "mark": call.mark,
    }
