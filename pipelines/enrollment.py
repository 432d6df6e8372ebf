"""From recordings to a voiceprint, and the checks that keep a wrong voice out of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..models.calibration import REFERENCE_RATE
from ..models.cohort import Cohort, Narrowband, pooled, steadiness_of, voice_of
from ..models.errors import CallprintError
from ..models.lexicon import words_of
from ..models.spectra import FRAME_RATE, Floats
from .decision.evidence import EVIDENCE_SECONDS
from .decision.policy import Policy
from .decision.registry import Registry
from .decision.thresholds import at_rate, attempt_share
from .engine import Engine
from .frontend.blocks import Block, FrontEnd
from .frontend.lines import narrowband
from .profiles import EMBEDDING
from .session import verify
from .speakers.gallery import Gallery, compare
from .speakers.learning import Learned, with_learned
from .speakers.replays import audio_fingerprint
from .speakers.sampling import MOST_SECONDS
from .speakers.tracking import has_two_voices
from .speakers.voiceprint import (
    AUDIO_KEY,
    MIN_SPEECH_SECONDS,
    NARROWBAND_KEY,
    VOICE_SIZE,
    Recording,
    Summary,
    Voiceprint,
)
from .systems import Speech
from .systems.embedding import CHUNK, Chunk, VoiceSpace, chunks_of

_MOST_WORDS_A_SECOND = 9
_SHORT_SECONDS = 3  # recordings with less speech are too short to judge, and are taken together
_MATCH_LLR = 2.5  # between recordings that are given together
_SIMILAR = 8
_NARROWBAND_BLOCKS = 60


class EnrollmentError(CallprintError):
    """Recordings that cannot make a trustworthy voiceprint."""


class VoiceMismatchError(EnrollmentError):
    """A recording that is not surely the same person as the rest."""


class TooLittleSpeechError(EnrollmentError):
    def __init__(self, speech_seconds: float) -> None:
        super().__init__(speech_seconds)
        self.speech_seconds = speech_seconds

    def __str__(self) -> str:
        return f"too little speech: found {self.speech_seconds:.1f} s, and need {MIN_SPEECH_SECONDS:g} s"


@dataclass(frozen=True)
class _Sample:
    """The voice in one recording, or in several short ones."""

    engine: Engine
    name: str
    blocks: Sequence[Block]
    chunks: Floats  # the embedding of each
    voice: Floats
    seconds: float

    @cached_property
    def narrowband(self) -> Floats:
        """The first of the speech, through sharp band edges."""
        space, spoken = self.engine.space, [block.latest for block in self.blocks if block.speech.any()]
        filtered = narrowband(np.concatenate(spoken[:_NARROWBAND_BLOCKS]))
        speech = Speech(FrontEnd(self.engine.gate).whole(filtered), [])
        chunks = chunks_of(space.embedder, speech.blocks)
        return _voice(space, chunks, _seconds(speech))[0] if chunks else self.voice


def derive(engine: Engine, recordings: Sequence[Recording]) -> Voiceprint:
    """The voiceprint of recordings that were checked when they were enrolled."""
    speeches = [recognize(engine, recording) for recording in recordings if not recording.learned]
    return _voiceprint(engine, speeches, _samples(engine, speeches), recordings)


def enroll(engine: Engine, recordings: Sequence[Recording]) -> Voiceprint:
    """The voiceprint of a new speaker, if the recordings hold one voice."""
    speeches, samples = _checked(engine, recordings, MIN_SPEECH_SECONDS)
    cohort = Cohort.of(engine.space.background, [])
    for count, sample in enumerate(samples[1:], 1):
        if _compare(engine, cohort, sample, samples[:count], REFERENCE_RATE)[0] < _MATCH_LLR:
            raise VoiceMismatchError(f"{sample.name}: the voice does not match the other recordings")
    return _voiceprint(engine, speeches, samples)


def add_speech(
    gallery: Gallery, policy: Policy, speaker: str, existing: Sequence[Recording], new: Sequence[Recording]
) -> Voiceprint:
    """The voiceprint of all the recordings, if each new one would be accepted as a call from the speaker.

    A call is judged by its latest speech, so each recording as a whole must also reach the accept threshold.
    It may well be the recording of an earlier call, so there is no replay check.
    """
    engine, registry = gallery.engine, gallery.registry
    if speaker in registry.watchlist:  # no call is accepted as them, but their entry can grow
        registry = Registry(registry.summaries)
    added, samples = _checked(engine, new, 1)
    earlier = [recognize(engine, recording) for recording in existing if not recording.learned]
    enrolled, rate = _samples(engine, earlier), policy.false_accept_rate * attempt_share(1)
    shift = float(gallery.thresholds.shifts(_pooled(enrolled)[None])[0])
    for sample in samples:
        llr, threshold = _compare(engine, gallery.cohort, sample, enrolled, rate, shift)
        if llr < threshold:
            advice = " surely enough; try a longer or cleaner recording" if llr >= _MATCH_LLR else ""
            raise VoiceMismatchError(f"{sample.name}: the voice does not match the enrolled one{advice}")
        audio = np.concatenate([block.latest for block in sample.blocks])
        *_, verdict = verify(gallery, replace(policy, allow_replays=True), audio, speaker, registry)
        if verdict.decision != "accept":
            cause = verdict.reason or "the voice does not match the enrolled one"
            raise VoiceMismatchError(f"{sample.name}: it would not be accepted as a call ({cause})")
    return _voiceprint(engine, [*earlier, *added], [*enrolled, *samples], existing)


def similar_voices(gallery: Gallery, summary: bytes, listed: bool = False) -> list[str]:
    """Speakers who would be accepted on this voice, likeliest first.

    Between the watchlist and an account, it is enough that they are more likely one voice than not.
    """
    vector, watchlist = Summary.read(summary).voice, gallery.registry.watchlist
    ids = gallery.nearest(vector, _SIMILAR)
    vectors = gallery.vectors[[gallery.index[speaker] for speaker in ids]]
    llrs, thresholds = compare(
        gallery.engine, gallery.cohort.without(vector), vector, EVIDENCE_SECONDS, vectors
    )
    likely = max(_MATCH_LLR, np.log(max(1, len(gallery.ids if listed else watchlist))))
    across = np.array([(speaker in watchlist) != listed for speaker in ids], bool)
    thresholds = np.where(across, np.minimum(thresholds, likely), thresholds)
    return [ids[at] for at in np.argsort(-llrs) if llrs[at] >= thresholds[at]]


def recognize(engine: Engine, recording: Recording) -> Speech:
    blocks, recognizer = FrontEnd(engine.gate).whole(recording.samples), engine.recognizer()
    alignments = [recognizer.feed(block, block is blocks[-1]) for block in blocks]
    return Speech(blocks, alignments, recording.transcript, recording.name or "the recording")


def embed(engine: Engine, recording: Recording) -> Learned:
    """Where these models find no speech in it, it weighs nothing."""
    speech = Speech(FrontEnd(engine.gate).whole(recording.samples), [])
    found = [
        Learned(sample.voice, min(sample.seconds, MOST_SECONDS)) for sample in _samples(engine, [speech])
    ]
    return found[0] if found else Learned(np.zeros(VOICE_SIZE, np.float32), 0)


def _checked(
    engine: Engine, recordings: Sequence[Recording], least_seconds: float
) -> tuple[list[Speech], list[_Sample]]:
    """The recordings' speech, and its samples with the longest first, if each is one voice."""
    speeches = [recognize(engine, recording) for recording in recordings]
    samples = sorted(_samples(engine, speeches), key=lambda sample: -sample.seconds)
    if sum(sample.seconds for sample in samples) < least_seconds:
        raise TooLittleSpeechError(sum(map(_seconds, speeches)))
    for speech in speeches:
        if len(words_of(speech.transcript or "")) > _MOST_WORDS_A_SECOND * (_seconds(speech) + 1):
            raise EnrollmentError(f"{speech.name}: the transcript has more words than the speech could hold")
    for sample in samples:
        if has_two_voices(engine.space, sample.chunks):
            raise EnrollmentError(f"{sample.name}: there seem to be two voices; use a recording of one alone")
    return speeches, samples


def _seconds(speech: Speech) -> float:
    return sum(int(block.speech.sum()) for block in speech.blocks) / FRAME_RATE


def _samples(engine: Engine, speeches: Sequence[Speech]) -> list[_Sample]:
    groups = [[speech] for speech in speeches if _seconds(speech) >= _SHORT_SECONDS]
    groups.append([speech for speech in speeches if _seconds(speech) < _SHORT_SECONDS])
    space, samples = engine.space, []
    for group in groups:
        blocks = [block for speech in group for block in speech.blocks]
        if chunks := chunks_of(space.embedder, blocks):
            name = group[0].name if len(group) == 1 else f"{group[0].name} and the other short recordings"
            seconds = sum(map(_seconds, group))
            voice, whole = _voice(space, chunks, seconds)
            samples.append(_Sample(engine, name, blocks, whole, voice, seconds))
    return samples


def _voice(space: VoiceSpace, chunks: Sequence[Chunk], seconds: float) -> tuple[Floats, Floats]:
    """And the embeddings of its whole chunks."""
    whole = np.array([space.vector([chunk]) for chunk in chunks[: int(seconds * FRAME_RATE / CHUNK)]])
    return voice_of(space.vector(chunks), steadiness_of(whole)), whole


def _pooled(samples: Sequence[_Sample], narrow: bool = False) -> Floats:
    """Another day and handset say more than another minute does, so a long recording's weight is capped."""
    weights = [min(sample.seconds, EVIDENCE_SECONDS) for sample in samples]
    return pooled([sample.narrowband if narrow else sample.voice for sample in samples], weights)


def _narrowband(samples: Sequence[_Sample]) -> Narrowband:
    return Narrowband(voice := _pooled(samples, narrow=True), voice, _pooled(samples))


def _compare(
    engine: Engine, cohort: Cohort, sample: _Sample, known: Sequence[_Sample], rate: float, shift: float = 0
) -> tuple[float, float]:
    """The LLR that it is the known voice, and the accept threshold."""
    llrs, thresholds = compare(
        engine, cohort, sample.voice, sample.seconds, _pooled(known)[None], [_narrowband(known)]
    )
    return float(llrs[0]), at_rate(thresholds[0] + shift, engine.calibration_for([EMBEDDING]).tail, rate)


def _voiceprint(
    engine: Engine, speeches: Sequence[Speech], samples: Sequence[_Sample], stored: Sequence[Recording] = ()
) -> Voiceprint:
    """Of the `stored` recordings, only the learned ones are added."""
    if not samples:
        raise TooLittleSpeechError(sum(map(_seconds, speeches)))
    detail = engine.dump({name: system.enroll(speeches) for name, system in engine.systems.items()})
    made = Voiceprint(_pooled(samples).tobytes(), detail, round(sum(map(_seconds, speeches)), 2))
    audio = np.concatenate([audio_fingerprint(speech.blocks) for speech in speeches])
    made = made.with_arrays({NARROWBAND_KEY: np.array(_narrowband(samples)), AUDIO_KEY: audio})
    learned = [embed(engine, recording) for recording in stored if recording.learned]
    return with_learned(made, learned) if learned else made
