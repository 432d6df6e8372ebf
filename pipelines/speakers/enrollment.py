"""From recordings to a voiceprint, and the checks that keep a wrong voice out of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...models.calibration import REFERENCE_RATE
from ...models.cohort import Cohort, steadiness_of, voice_of
from ...models.embedding import unit
from ...models.errors import CallprintError
from ...models.lexicon import words_of
from ...models.spectra import FRAME_RATE, Floats
from ..engine import Engine
from ..frontend.blocks import FrontEnd
from ..profiles import EMBEDDING
from ..systems import Speech
from ..systems.embedding import CHUNK, chunks_of
from .gallery import Gallery
from .tracking import MEMORY_SECONDS, has_two_voices
from .voiceprint import Recording, Voiceprint

MIN_SPEECH_SECONDS = 5.0
_MOST_WORDS_A_SECOND = 9
_SHORT_SECONDS = 3  # recordings with less speech are too short to judge, and are taken together
_MATCH_LLR = 2.0  # between recordings that are given together
_ADD_LLR = 4.0  # for speech added later, which would open the account to its speaker
_SIMILAR = 8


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

    name: str
    chunks: Floats  # the embedding of each
    voice: Floats
    seconds: float


def derive(engine: Engine, recordings: Sequence[Recording]) -> Voiceprint:
    """The voiceprint of recordings that were checked when they were enrolled."""
    speeches = [hear(engine, recording) for recording in recordings]
    return _voiceprint(engine, speeches, _samples(engine, speeches))


def enroll(
    engine: Engine, new: Sequence[Recording], existing: Sequence[Recording] = (), cohort: Cohort | None = None
) -> Voiceprint:
    """The voiceprint of all the recordings, if the new ones hold one voice, and the same as the existing."""
    earlier, added = ([hear(engine, recording) for recording in part] for part in (existing, new))
    enrolled, samples = _samples(engine, earlier), _samples(engine, added)
    known, seconds = list(enrolled), sum(sample.seconds for sample in samples)
    if seconds < (1 if enrolled else MIN_SPEECH_SECONDS):
        raise TooLittleSpeechError(sum(map(_seconds, added)))
    for speech in added:
        if len(words_of(speech.transcript or "")) > _MOST_WORDS_A_SECOND * (_seconds(speech) + 1):
            raise EnrollmentError(f"{speech.name}: the transcript has more words than the speech could hold")
    for sample in sorted(samples, key=lambda sample: -sample.seconds):
        if has_two_voices(engine.space, sample.chunks):
            raise EnrollmentError(f"{sample.name}: there seem to be two voices; use a recording of one alone")
        if enrolled and (llr := _against(engine, cohort, sample, enrolled)) < _ADD_LLR:
            advice = " surely enough; try a longer or cleaner recording" if llr >= _MATCH_LLR else ""
            raise VoiceMismatchError(f"{sample.name}: the voice does not match the enrolled one{advice}")
        if not enrolled and known and _against(engine, cohort, sample, known) < _MATCH_LLR:
            raise VoiceMismatchError(f"{sample.name}: the voice does not match the other recordings")
        known.append(sample)
    return _voiceprint(engine, [*earlier, *added], known)


def similar_voices(gallery: Gallery, voiceprint: Voiceprint) -> list[str]:
    """Enrolled speakers who would be accepted on this voice, likeliest first."""
    vector = np.frombuffer(voiceprint.summary, np.float32)
    ids = gallery.nearest(vector, _SIMILAR)
    vectors = gallery.vectors[[gallery.index[speaker] for speaker in ids]]
    llrs, lines = _llrs(
        gallery.engine, gallery.cohort.without(vector), vector, voiceprint.speech_seconds, vectors
    )
    return [ids[at] for at in np.argsort(-llrs) if llrs[at] >= lines[at]]


def _llrs(
    engine: Engine, cohort: Cohort, vector: Floats, seconds: float, vectors: Floats
) -> tuple[np.ndarray, np.ndarray]:
    """One voice against others by the embedding alone, and the accept line of each."""
    calibration, targets = engine.calibration_for([EMBEDDING]), cohort.prepare(vectors)
    shares = calibration.shares(cohort.scores(vector, targets)[:, None], seconds, targets.peers)
    return shares[:, 0], calibration.accept_threshold(REFERENCE_RATE, targets.peers, seconds)


def hear(engine: Engine, recording: Recording) -> Speech:
    blocks, recognizer = FrontEnd(engine.gate).whole(recording.samples), engine.recognizer()
    settled = [recognizer.feed(block, block is blocks[-1]) for block in blocks]
    return Speech(blocks, settled, recording.transcript, recording.name or "the recording")


def _seconds(speech: Speech) -> float:
    return sum(int(block.speech.sum()) for block in speech.blocks) / FRAME_RATE


def _samples(engine: Engine, speeches: Sequence[Speech]) -> list[_Sample]:
    groups = [[speech] for speech in speeches if _seconds(speech) >= _SHORT_SECONDS]
    groups.append([speech for speech in speeches if _seconds(speech) < _SHORT_SECONDS])
    space, samples = engine.space, []
    for group in groups:
        if chunks := chunks_of(space.embedder, [block for speech in group for block in speech.blocks]):
            name = group[0].name if len(group) == 1 else f"{group[0].name} and the other short recordings"
            seconds = sum(map(_seconds, group))
            whole = np.array([space.vector([chunk]) for chunk in chunks[: int(seconds * FRAME_RATE / CHUNK)]])
            samples.append(
                _Sample(name, whole, voice_of(space.vector(chunks), steadiness_of(whole)), seconds)
            )
    return samples


def _pooled(samples: Sequence[_Sample]) -> Floats:
    """Another day and handset say more than another minute does, so a long recording's weight is capped."""
    weights = [min(sample.seconds, MEMORY_SECONDS) for sample in samples]
    mean = np.average([sample.voice for sample in samples], 0, weights).astype(np.float32)
    return voice_of(unit(mean[:-1]), mean[-1])


def _against(engine: Engine, cohort: Cohort | None, sample: _Sample, known: Sequence[_Sample]) -> float:
    """The LLR that it is the known voice."""
    cohort = cohort or Cohort.of(engine.space.background, [])
    llrs, _ = _llrs(engine, cohort, sample.voice, sample.seconds, _pooled(known)[None])
    return float(llrs[0])


def _voiceprint(engine: Engine, speeches: Sequence[Speech], samples: Sequence[_Sample]) -> Voiceprint:
    if not samples:
        raise TooLittleSpeechError(sum(map(_seconds, speeches)))
    detail = engine.dump({name: system.enroll(speeches) for name, system in engine.systems.items()})
    return Voiceprint(_pooled(samples).tobytes(), detail, round(sum(map(_seconds, speeches)), 2))
