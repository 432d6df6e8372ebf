"""Runs a manifest's calls through the live core, and keeps their statistics for evaluation or calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...models.cohort import Cohort
from ...models.errors import CallprintError
from ...models.spectra import RATE, Floats, Samples
from ..decision.policy import Policy
from ..decision.registry import Registry
from ..engine import Engine
from ..enrollment import EnrollmentError, derive
from ..frontend.audio import read_audio
from ..speakers.accumulator import Accumulator, Statistics
from ..speakers.voiceprint import Recording, Voiceprint
from ..workers.batch import in_parallel
from .manifest import Row
from .traffic import gallery_of


@dataclass(frozen=True)
class Observed:
    systems: list[str]  # the columns of the statistics' scores
    voiceprints: dict[str, Voiceprint]  # as enrolled
    genders: list[str | None]
    cohort: Cohort
    calls: list[Row]
    steps: list[list[Statistics]]  # for each call, one every half second and one at its end
    seconds: list[float]
    cuts: list[list[Statistics]]  # for each call, the last had it ended after each of `seconds`

    @cached_property
    def targets(self) -> list[str]:
        return list(self.voiceprints)

    @cached_property
    def vectors(self) -> Floats:
        return np.array([np.frombuffer(each.summary, np.float32) for each in self.voiceprints.values()])

    @cached_property
    def registry(self) -> Registry:
        return Registry({speaker: each.summary for speaker, each in self.voiceprints.items()})


def observe(
    engine: Engine, rows: Sequence[Row], seconds: Sequence[float] = (), supervised: bool = True
) -> Observed:
    speakers, calls = _split(rows)

    def enroll(speaker: str) -> Voiceprint:
        recordings = [
            Recording(read_audio(row.path, row.channel), row.text if supervised else None)
            for row in speakers[speaker]
        ]
        try:
            return derive(engine, recordings)
        except EnrollmentError as error:
            raise EnrollmentError(f"cannot enroll {speaker}: {error}") from None

    engine.recognizer()  # loads Vosk once, before the workers fork
    voiceprints = dict(zip(speakers, in_parallel(enroll, list(speakers), "Enrolling"), strict=True))
    models = {speaker: engine.load(voiceprint.detail) for speaker, voiceprint in voiceprints.items()}

    def run(samples: Samples) -> list[Statistics]:
        accumulator = Accumulator(engine, Policy())
        accumulator.set_targets(models)
        return [step.statistics for step in accumulator.feed(samples, final=True)]

    def call(row: Row) -> tuple[list[Statistics], list[Statistics]]:
        samples = read_audio(row.path, row.channel)
        steps, ends = run(samples), [round(cut * RATE) for cut in seconds]
        return steps, [run(samples[:end])[-1] if end < len(samples) else steps[-1] for end in ends]

    steps, cuts = zip(*in_parallel(call, calls, "Scoring calls"), strict=True)
    genders = [next((row.gender for row in rows if row.gender), None) for rows in speakers.values()]
    cohort = gallery_of(engine, voiceprints).cohort
    return Observed(
        list(engine.systems), voiceprints, genders, cohort, calls, list(steps), list(seconds), list(cuts)
    )


def _split(rows: Sequence[Row]) -> tuple[dict[str, list[Row]], list[Row]]:
    speakers: dict[str, list[Row]] = {}
    for row in rows:
        if row.role is None:
            raise CallprintError(f"line {row.line}: every row needs a role, enroll, traffic or test")
        if row.role == "enroll":
            if not row.speaker:
                raise CallprintError(f"line {row.line}: an enroll row needs a speaker")
            speakers.setdefault(row.speaker, []).append(row)
        if row.role == "traffic" and not row.speaker:
            raise CallprintError(f"line {row.line}: a traffic row needs the speaker that it claims")
        if not row.path.is_file():
            raise CallprintError(f"line {row.line}: {row.path} is not a file")
    calls = [row for row in rows if row.role == "test"]
    if not speakers or not calls:
        raise CallprintError(f"the manifest has no row whose role is {'test' if speakers else 'enroll'}")
    return speakers, calls
