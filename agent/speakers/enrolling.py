"""Enrolling a speaker: the voiceprint is prepared first, which takes seconds, and then saved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from ...models.spectra import RATE
from ...pipelines.decision.policy import VOUCHED_RATE
from ...pipelines.enrollment import (
    TooLittleSpeechError,
    VoiceMismatchError,
    add_speech,
    embed,
    enroll,
)
from ...pipelines.speakers.learning import CallSample, CallSpeech
from ...pipelines.speakers.voiceprint import MIN_SPEECH_SECONDS, Recording, Voiceprint
from ..store import Store
from ..store.errors import VoiceChangedError
from ..store.voices import Enrollment, Voice
from .rebuilding import rebuild_speaker
from .roster import Roster
from .similar import Similar, accounts_like_listed, find_similar

# When another change to the voice came first, the enrollment is checked against that.
retried = retry(retry=retry_if_exception_type(VoiceChangedError), stop=stop_after_attempt(5), reraise=True)

_VOUCHED_SECONDS = 40  # of audio, at most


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
    vouched: CallSample | None = None  # to be learned after a wait, in place of all that

    def save(self, store: Store, confirm: Callable[[], None] = lambda: None) -> Enrolled:
        request, flagged = self.request, accounts_like_listed(self.similar)
        if self.vouched is None:
            store.voices.save(
                request, self.version, self.result.speech_seconds, self.derived, confirm, flagged
            )
            return self.result
        confirm()
        if not store.learning.hold(request.call or "", self.vouched, request.actor):
            raise VoiceMismatchError("the voice does not match the enrolled one surely enough")
        return self.result


@retried
def enroll_speaker(
    roster: Roster, request: Enrollment, *, collect: bool = False, warn: bool = True
) -> Enrolled:
    """Enrolls, adds to or replaces a voice. An error leaves the speaker as they were.

    With `collect`, speech that is still too little is kept, for a later call to complete. With `warn`, the
    result names the voices that are like this one.
    """
    return prepare(roster, request, collect=collect, warn=warn).save(roster.store)


def prepare(
    roster: Roster, request: Enrollment, *, collect: bool = False, warn: bool = True, assured: bool = False
) -> Prepared:
    """`assured` says that the recording's call has met the assurance at which it can be vouched for."""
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
        if assured and voice.enrolled and (vouched := _vouched(roster, request, voice)):
            return vouched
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


def _vouched(roster: Roster, request: Enrollment, voice: Voice) -> Prepared | None:
    speaker, gallery = roster.store.speakers.get(request.speaker), roster.gallery
    if not (roster.policy.learn and request.learn and speaker.learn):
        return None
    (recording,) = request.recordings
    recording = replace(recording, samples=recording.samples[-_VOUCHED_SECONDS * RATE :])
    try:
        policy = replace(roster.policy, false_accept_rate=VOUCHED_RATE)
        add_speech(gallery, policy, speaker.id, voice.recordings, [recording])
    except VoiceMismatchError:
        return None
    speech = CallSpeech(recording.samples, embed(roster.engine, recording), accepted=False)
    sample = CallSample(
        speaker.id, roster.engine.fingerprint, gallery.summary(speaker.id).enrolled, None, speech
    )
    result = Enrolled(
        speaker.id, 1, True, speaker.speech_seconds, ["the speech joins the voiceprint after a wait"]
    )
    return Prepared(request, voice.version, None, result, vouched=sample)


def _not_held(offered: Sequence[Recording], held: Sequence[Recording]) -> list[Recording]:
    known = {recording.samples.tobytes() for recording in held}
    distinct = {recording.samples.tobytes(): recording for recording in offered}
    return [recording for samples, recording in distinct.items() if samples not in known]
