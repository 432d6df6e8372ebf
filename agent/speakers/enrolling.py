"""Enrolling a speaker: the voiceprint is prepared first, which takes seconds, and then saved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ...pipelines.enrollment import (
    TooLittleSpeechError,
    VoiceMismatchError,
    add_speech,
    enroll,
)
from ...pipelines.speakers.voiceprint import MIN_SPEECH_SECONDS, Recording, Voiceprint
from ..store import Store
from ..store.errors import VoiceChangedError
from ..store.voices import Enrollment
from .rebuilding import rebuild_speaker
from .roster import Roster
from .similar import Similar, find_similar, flag_accounts

_ATTEMPTS = 5


@dataclass(frozen=True)
class Enrolled:
    """`added` counts the recordings that were new. Until `enrolled`, more speech is needed."""

    speaker: str
    added: int
    enrolled: bool
    speech_seconds: float
    warnings: list[str] = field(default_factory=list)
    needed_seconds: float = MIN_SPEECH_SECONDS


@dataclass(frozen=True)
class Prepared:
    """An enrollment that has passed its checks against the voice at `version`, and is not yet stored."""

    request: Enrollment
    version: int
    derived: tuple[str, Voiceprint] | None
    result: Enrolled
    similar: Sequence[Similar] = ()

    def save(self, store: Store, confirm: Callable[[], None] = lambda: None) -> Enrolled:
        store.voices.save(self.request, self.version, self.result.speech_seconds, self.derived, confirm)
        flag_accounts(store, self.similar, self.request.actor)
        return self.result


def enroll_speaker(
    roster: Roster, request: Enrollment, *, collect: bool = False, warn: bool = True
) -> Enrolled:
    """Enrolls, adds to or replaces a voice. An error leaves the speaker as they were.

    With `collect`, speech that is still too little is kept, for a later call to complete. With `warn`, the
    result names the voices that are like this one.
    """
    for _ in range(_ATTEMPTS - 1):
        try:
            return prepare(roster, request, collect=collect, warn=warn).save(roster.store)
        except VoiceChangedError:
            continue
    return prepare(roster, request, collect=collect, warn=warn).save(roster.store)


def prepare(roster: Roster, request: Enrollment, *, collect: bool = False, warn: bool = True) -> Prepared:
    store, speaker = roster.store, request.speaker
    voice = store.voices.admit(request)
    new = _not_held(request.recordings, voice.recordings)
    request = replace(request, recordings=new)
    if voice.enrolled and not new:
        result = Enrolled(speaker, 0, True, store.speakers.get(speaker).speech_seconds)
        return Prepared(request, voice.version, None, result)
    try:
        if voice.enrolled:
            rebuild_speaker(roster, speaker)
            roster.refresh()
            voiceprint = add_speech(roster.gallery, roster.policy, speaker, voice.recordings, new)
        else:
            voiceprint = enroll(roster.engine, [*voice.recordings, *new])
    except VoiceMismatchError:
        if voice.recordings:
            store.audit.add(request.actor, "speech_refused", speaker)
        raise
    except TooLittleSpeechError as error:
        if not collect or voice.enrolled or request.replace:
            raise
        return Prepared(
            request, voice.version, None, Enrolled(speaker, len(new), False, error.speech_seconds)
        )
    similar = find_similar(roster, speaker, voiceprint, listing=bool(request.legal_basis)) if warn else []
    warnings = [each.warning for each in similar]
    result = Enrolled(speaker, len(new), True, voiceprint.speech_seconds, warnings)
    return Prepared(request, voice.version, (roster.engine.fingerprint, voiceprint), result, similar)


def _not_held(offered: Sequence[Recording], held: Sequence[Recording]) -> list[Recording]:
    known = {recording.samples.tobytes() for recording in held}
    distinct = {recording.samples.tobytes(): recording for recording in offered}
    return [recording for samples, recording in distinct.items() if samples not in known]
