"""Where the store meets the core: enrolling, rebuilding voiceprints, and loading the gallery."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...pipelines.engine import Engine
from ...pipelines.speakers.enrollment import (
    MIN_SPEECH_SECONDS,
    TooLittleSpeechError,
    VoiceMismatchError,
    derive,
    enroll,
    similar_voices,
)
from ...pipelines.speakers.gallery import Gallery
from ...pipelines.speakers.voiceprint import Recording, Voiceprint
from ..store import Store
from ..store.errors import UnavailableError, VoiceChangedError
from ..store.keys import DamagedError
from ..store.voices import Enrollment

logger = logging.getLogger(__name__)

_ATTEMPTS = 5
# Less than enrollment takes, so that a new model which counts speech differently turns nobody out.
_KEEP_SECONDS = MIN_SPEECH_SECONDS * 0.7


@dataclass(frozen=True)
class Enrolled:
    """`added` counts the recordings that were new. Until `enrolled`, more speech is needed."""

    speaker: str
    added: int
    enrolled: bool
    speech_seconds: float
    warnings: list[str] = field(default_factory=list)
    needed_seconds: float = MIN_SPEECH_SECONDS


class Roster:
    """One engine's gallery, kept in step with the store."""

    def __init__(self, store: Store, engine: Engine) -> None:
        self._store = store
        self._engine = engine
        self.directory = store.directory(engine.fingerprint)
        self.gallery = self._build()

    def refresh(self) -> set[str]:
        """Names the speakers who changed. If any did, `gallery` is a new one."""
        if changed := self.directory.refresh():
            self.gallery = self._build()
        return changed

    def warnings(self, speaker: str, voiceprint: Voiceprint) -> list[str]:
        return [
            f"{speaker} sounds like {other}, who is "
            + ("on the watchlist" if other in self.directory.watchlist else "already enrolled")
            for other in similar_voices(self.gallery, voiceprint)
            if other != speaker
        ]

    def _build(self) -> Gallery:
        summaries = dict(self.directory.summaries)
        return Gallery(self._engine, summaries, self._detail, self.directory.watchlist & summaries.keys())

    def _detail(self, speaker: str) -> bytes | None:
        try:
            voiceprint = self._store.voices.voiceprint(speaker, self._engine.fingerprint)
        except UnavailableError as error:
            logger.warning("%s", error)
            return None
        return voiceprint.detail if voiceprint else None


def enroll_speaker(
    store: Store, engine: Engine, request: Enrollment, roster: Roster | None = None, *, collect: bool = False
) -> Enrolled:
    """Enrolls, adds to or replaces a voice. An error leaves the speaker as they were.

    With a `roster`, the result warns of voices like this one. With `collect`, speech that is still too
    little is kept, for a later call to complete.
    """
    for _ in range(_ATTEMPTS - 1):
        try:
            return _enroll(store, engine, request, roster, collect)
        except VoiceChangedError:
            continue
    return _enroll(store, engine, request, roster, collect)


def rebuild(store: Store, engine: Engine, first: Collection[str] = ()) -> Iterator[str]:
    """Derives the voiceprints that this engine lacks, `first` first, and yields each speaker once saved.

    Stop whenever you like: the next run goes on from there.
    """
    for speaker in store.voices.stale(engine.fingerprint, first):
        if rebuild_speaker(store, engine, speaker):
            yield speaker


def rebuild_speaker(store: Store, engine: Engine, speaker: str) -> bool:
    """False if there was nothing to do, or the speaker's recordings are damaged or now too few."""
    try:
        if store.voices.voiceprint(speaker, engine.fingerprint):
            return False
        voice = store.voices.read(speaker)
    except DamagedError as error:
        logger.error("%s", error)
        return False
    if not voice.enrolled:
        return False
    try:
        voiceprint = derive(engine, voice.recordings)
        if voiceprint.speech_seconds < _KEEP_SECONDS:
            raise TooLittleSpeechError(voiceprint.speech_seconds)
    except TooLittleSpeechError as error:
        logger.warning("%s is no longer enrolled: %s", speaker, error)
        store.voices.unenroll(speaker, voice.version, error.speech_seconds)
        return False
    store.voices.cache(speaker, voice.version, engine.fingerprint, voiceprint)
    return True


def _enroll(
    store: Store, engine: Engine, request: Enrollment, roster: Roster | None, collect: bool
) -> Enrolled:
    speaker = request.speaker
    voice = store.voices.admit(request)
    new = _unheard(request.recordings, voice.recordings)
    request = replace(request, recordings=new)
    if voice.enrolled and not new:
        store.voices.save(request, voice.version, 0.0, None)
        return Enrolled(speaker, 0, True, store.speakers.get(speaker).speech_seconds)
    try:
        if voice.enrolled:
            voiceprint = enroll(engine, new, voice.recordings, roster.gallery.cohort if roster else None)
        else:
            voiceprint = enroll(engine, [*voice.recordings, *new])
    except VoiceMismatchError:
        if voice.recordings:
            store.audit.add(request.actor, "speech_refused", speaker)
        raise
    except TooLittleSpeechError as error:
        if not collect or voice.enrolled or request.replace:
            raise
        store.voices.save(request, voice.version, error.speech_seconds, None)
        return Enrolled(speaker, len(new), False, error.speech_seconds)
    if roster:
        roster.refresh()
    warnings = roster.warnings(speaker, voiceprint) if roster else []
    store.voices.save(request, voice.version, voiceprint.speech_seconds, (engine.fingerprint, voiceprint))
    return Enrolled(speaker, len(new), True, voiceprint.speech_seconds, warnings)


def _unheard(offered: Sequence[Recording], held: Sequence[Recording]) -> list[Recording]:
    heard = {recording.samples.tobytes() for recording in held}
    distinct = {recording.samples.tobytes(): recording for recording in offered}
    return [recording for samples, recording in distinct.items() if samples not in heard]
