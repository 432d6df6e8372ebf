"""Keeps the start of a call's voice, and at the end picks what may be learned from it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...models.spectra import Floats, Samples
from ..decision.evidence import EVIDENCE_SECONDS, SampleRequest, Score
from ..decision.thresholds import claim_threshold
from ..profiles import EMBEDDING
from .accumulator import Statistics, Step
from .gallery import Gallery
from .learning import CallSample, CallSpeech, Learned
from .scoring import Scorer, evidence_of

LEAST_SECONDS, MOST_SECONDS = 3, 20  # of a call's speech, to be learned
_MOST_BLOCKS = 60


class _Embedded(NamedTuple):
    statistics: Statistics
    embedding: Floats
    blocks: int | None  # of the kept audio, that hold all of its speech


class Sampler:
    def __init__(self, keep_audio: bool) -> None:
        self._keep_audio = keep_audio
        self._voice_start: int | None = None

    def feed(self, step: Step) -> None:
        statistics = step.statistics
        if statistics.voice_start != self._voice_start:
            self._voice_start, self._keeping = statistics.voice_start, self._keep_audio
            self._steps: list[_Embedded] = []
            self._audio: list[Samples] = []
        if statistics.voice_seconds > EVIDENCE_SECONDS:
            return
        self._keeping &= statistics.voice_seconds <= MOST_SECONDS + 1 and len(self._audio) < _MOST_BLOCKS
        if self._keeping and step.block.speech.any():
            self._audio.append(step.block.latest.copy())
        embedding, clear = statistics.embedding, not (statistics.voice_in_doubt or statistics.poor_audio)
        if clear and embedding is not None and not (self._steps and self._steps[-1].embedding is embedding):
            self._steps.append(_Embedded(statistics, embedding, len(self._audio) if self._keeping else None))

    def sample(self, gallery: Gallery, request: SampleRequest, scores: Floats) -> CallSample | None:
        """`scores` are the other systems', for the claim."""
        engine = gallery.engine
        if self._voice_start is None or not self._steps or EMBEDDING not in engine.calibration.systems:
            return None
        own, trials = gallery.summary(request.speaker), None
        if request.accept_rate:  # only then is it known whose call it was
            call = np.array([step.embedding for step in self._steps])
            seconds = np.array([step.statistics.embedding_seconds for step in self._steps])
            trials = gallery.thresholds.trials(engine.calibration, own.enrolled, call, seconds)
        speech = self._speech(gallery, request, scores)
        if trials is None and speech is None:
            return None
        return CallSample(request.speaker, engine.fingerprint, own.enrolled, trials, speech)

    def _speech(self, gallery: Gallery, request: SampleRequest, scores: Floats) -> CallSpeech | None:
        """The longest start of the call that passes by itself, so that whoever speaks later is left out."""
        engine, own, site = gallery.engine, gallery.summary(request.speaker), gallery.thresholds
        calibration, others = engine.calibration, site.cohort.others(own.enrolled[None])
        steps = [s for s in self._steps[::-1] if s.blocks and s.statistics.embedding_seconds >= LEAST_SECONDS]
        if (detail := gallery.detail(request.speaker)) is None:
            return None
        narrow, shifts = detail.narrowband, site.shifts(own.enrolled[None])
        if request.other_number:
            shifts = np.maximum(shifts, 0)
        tests = (
            (own.enrolled, narrow._replace(voice=narrow.enrolled), request.accept_rate, True),
            (own.voice, narrow, request.vouched_rate, False),
        )
        for voice, narrowband, rate, accepted in tests:
            targets = site.cohort.prepare(voice[None], others, [narrowband])
            scorer = Scorer(site.cohort, targets, list(engine.systems), shifts)
            for statistics, embedding, blocks in steps if rate else ():
                scored = scorer.score(replace(statistics, scores=scores), calibration.systems)
                llr, threshold = scored.llrs(calibration), scored.thresholds(calibration)
                margin = scored.margins(calibration, llr - threshold)
                score = Score(request.speaker, None, llr.item(), threshold.item(), margin.item())
                evidence = evidence_of(statistics, calibration)
                if score.llr >= claim_threshold(score, evidence, rate or 0, request.attempt):
                    learned = Learned(embedding, statistics.embedding_seconds)
                    return CallSpeech(np.concatenate(self._audio[:blocks]), learned, accepted)
        return None
