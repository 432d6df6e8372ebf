"""Thresholds from the site's own voices, with no labels: each is an impostor to the others of its kind.

They are a pure function of the cohort's voiceprints, so every process that has those finds the same ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ...models.calibration import Calibration
from ...models.cohort import Cohort, Targets, distinct
from ...models.embedding import unit
from ...models.errors import CallprintError
from ...models.mixtures import Indices
from ...models.spectra import Floats
from ...models.tails import extrapolate
from ..decision.evidence import EVIDENCE_SECONDS
from ..decision.thresholds import KindThreshold
from ..engine import Engine
from ..profiles import EMBEDDING
from .learning import are_current
from .voiceprint import VOICE_SIZE, Summary

_LEAST_VOICES, _MOST_VOICES = 3, 40  # of a kind
_READY_VOICES = 4  # with more, the benefit of the doubt goes to a higher threshold and no longer to a lower
_GENDER_VOICES, _FOLDS = 20, 12
_LOWEST = 1  # in tails below the calibration's lowest threshold
_CHUNKS = np.array([0.5, 1, 1.5, 2, 3, 5, 8, 15], np.float32)  # after which a simulated call is scored


@dataclass(frozen=True)
class SiteThresholds:
    cohort: Cohort  # of the enrolled speech alone, which no caller can change
    voices: Floats  # the same speakers, with what they have learned
    members: Sequence[Indices]  # of each kind, as rows of the cohort
    centres: Floats
    kinds: Sequence[KindThreshold]

    @classmethod
    def of(cls, engine: Engine, sample: tuple[bytes, ...]) -> "SiteThresholds":
        """From the summaries of the first enrolled voices."""
        return _measure(engine, sample)

    @cached_property
    def same_gender(self) -> float:
        """The chance that a stranger is of an enrolled speaker's gender, where there are enough to tell."""
        sides = self.cohort.site[:, 0] > 0
        return float(sides.mean() ** 2 + (~sides).mean() ** 2) if len(sides) >= _GENDER_VOICES else 1.0

    def shifts(self, voices: Floats) -> Floats:
        """How far each voiceprint's threshold is from the calibration's."""
        shifts = np.array([kind.threshold - kind.calibrated for kind in self.kinds] or [0], np.float32)
        return shifts[self._kinds_of(voices)]

    def trials(
        self, calibration: Calibration, enrolled: Floats, call: Floats, seconds: Floats
    ) -> Floats | None:
        """As `Summary.trials`: a call by the one of the cohort who `enrolled` so, against their kind."""
        own = np.flatnonzero((self.cohort.site == enrolled).all(1))[:1]
        members = next((rows for rows in self.members if np.isin(own, rows).any()), ())
        if len(members) < _LEAST_VOICES:
            return None
        targets = _prepare(self.cohort, self.voices, np.setdiff1d(members, own), own)
        peaks = _peaks(calibration, self.cohort, targets, call, seconds).max(0)
        return np.append(len(self.cohort.site), peaks).astype(np.float32)

    def _kinds_of(self, voices: Floats) -> Indices:
        if not self.kinds:
            return np.zeros(len(voices), np.int64)
        same_side = (voices[:, :1] > 0) == (self.centres[:, 0] > 0)
        return (voices[:, :-1] @ self.centres.T + 2 * same_side).argmax(1)


@lru_cache(4)  # at a large site, most changes leave the sample as it was
def _measure(engine: Engine, sample: tuple[bytes, ...]) -> SiteThresholds:
    background = engine.space.background
    summaries = [Summary.read(summary) for summary in sample]
    enrolled = np.array([each.enrolled for each in summaries], np.float32).reshape(-1, VOICE_SIZE)
    present = np.array([each.voice for each in summaries], np.float32).reshape(-1, VOICE_SIZE)
    kept, same_voice = distinct(enrolled)
    cohort, voices = Cohort(background, enrolled[kept], same_voice), present[kept]
    try:
        calibration = engine.calibration
    except CallprintError:  # newly trained weights have none, and give no decisions
        calibration = None
    if calibration is None or EMBEDDING not in calibration.systems or not len(kept):
        return SiteThresholds(cohort, voices, (), np.empty((0, VOICE_SIZE - 1), np.float32), ())
    members, calls = _kinds(cohort.site), [summaries[row].trials for row in kept]
    centres = unit(np.array([cohort.site[rows, :-1].mean(0) for rows in members]))
    kinds = [_threshold(calibration, cohort, voices, rows, calls) for rows in members]
    return SiteThresholds(cohort, voices, members, centres, kinds)


def _kinds(voices: Floats) -> list[Indices]:
    """The first dimension tells the genders apart. A large group is split again where it varies most."""

    def split(rows: Indices) -> list[Indices]:
        if len(rows) <= _MOST_VOICES:
            return [rows] if len(rows) else []
        centred = voices[rows, :-1] - voices[rows, :-1].mean(0)
        along = np.linalg.eigh(centred @ centred.T)[1][:, -1]
        with_first = (along > 0) == (along[0] > 0)
        return split(rows[with_first]) + split(rows[~with_first])

    return split(np.flatnonzero(voices[:, 0] > 0)) + split(np.flatnonzero(voices[:, 0] <= 0))


def _threshold(
    calibration: Calibration, cohort: Cohort, voices: Floats, rows: Indices, calls: Sequence[Floats]
) -> KindThreshold:
    """Calls can raise it, but never take it under what the enrollments alone give."""
    size = len(voices)
    calibrated = round(float(calibration.accept_threshold(size - 1, EVIDENCE_SECONDS)), 2)
    if len(rows) < _LEAST_VOICES:
        return KindThreshold(len(rows), calibrated, calibrated)
    simulated = _simulated_calls(cohort, rows)
    enrolled = latest = _simulated_trials(calibration, cohort, cohort.site, rows, simulated)
    if not np.array_equal(cohort.site[rows], voices[rows]):
        latest = _simulated_trials(calibration, cohort, voices, rows, simulated)
    called = [are_current(calls[row], size) for row in rows]
    latest = [calls[row][1:] if real else each for row, real, each in zip(rows, called, latest, strict=True)]

    def measured(trials: Sequence[Floats]) -> float:
        needed, margin = extrapolate(trials, calibration.tail)
        at_least = needed + margin * (1 - 2 * min(1, _READY_VOICES / len(rows)))
        return float(np.clip(calibrated, at_least, needed + margin))

    lowest = min(calibration.accept_at) - _LOWEST * calibration.tail
    threshold = round(max(measured(enrolled), measured(latest), lowest), 2)
    peaks = np.concatenate(latest)
    return KindThreshold(
        len(rows), calibrated, threshold, sum(called), len(peaks), int((peaks >= threshold).sum())
    )


def _simulated_calls(cohort: Cohort, rows: Indices) -> Floats:
    """[voice, step]: the embeddings of a call whose chunks are half the enrolled voice, and half noise."""
    rng, training = np.random.default_rng(0), cohort.background.embeddings
    shape = len(rows), len(_CHUNKS)
    noise = training[rng.integers(len(training), size=shape)] * np.sign(
        rng.random((*shape, training.shape[1]), np.float32) - 0.5
    )
    noise = np.cumsum(noise * np.sqrt(np.diff(_CHUNKS, prepend=0), dtype=np.float32)[:, None], 1)
    voices, whole = cohort.site[rows, None], np.floor(_CHUNKS)[:, None]
    steadiness = voices[..., -1:] * np.maximum(whole - 1, 0) / (whole + 1)
    return np.concatenate(
        [unit(_CHUNKS[:, None] * voices[..., :-1] + noise), steadiness], -1, dtype=np.float32
    )


def _simulated_trials(
    calibration: Calibration, cohort: Cohort, voices: Floats, rows: Indices, calls: Floats
) -> list[Floats]:
    """A real impostor is not in the cohort, so the callers are left out of it, a few at a time."""
    places, peaks = np.arange(len(rows)), np.empty((len(rows), len(rows)), np.float32)
    for fold in np.array_split(places, min(len(rows), _FOLDS)):
        targets = _prepare(cohort, voices, rows, rows[fold])
        peaks[fold] = _peaks(calibration, cohort, targets, calls[fold], 2 * _CHUNKS).max(1)
    return [row[places != place] for place, row in enumerate(peaks)]


def _prepare(cohort: Cohort, voices: Floats, rows: Indices, callers: Indices) -> Targets:
    others = np.ones((len(rows), len(cohort.site)), np.float32)
    others[:, callers] = others[np.arange(len(rows)), rows] = 0
    return cohort.prepare(voices[rows], others)


def _peaks(
    calibration: Calibration, cohort: Cohort, targets: Targets, call: Floats, seconds: Floats
) -> Floats:
    """[..., step, target]: the lowest threshold that refuses each step. Other systems count all they can."""
    embedding = cohort.normalize(call, targets).scores
    columns = [
        embedding if name == EMBEDDING else calibration.ceilings.get(name, np.nan)
        for name in calibration.systems
    ]
    llrs = calibration.shares(
        np.stack(np.broadcast_arrays(*columns), -1), seconds[:, None], targets.cohort_sizes
    )
    return llrs.sum(-1) - calibration.early_margin(seconds)[:, None]
