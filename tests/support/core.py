"""Engines, galleries and real speech for tests of the core, each made once."""

from functools import cache
from pathlib import Path

import numpy as np

from callprint.pipelines.decision.verdict import Policy
from callprint.pipelines.engine import Engine
from callprint.pipelines.evaluation.manifest import read_manifest
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.session import Session
from callprint.pipelines.speakers.enrollment import derive
from callprint.pipelines.speakers.gallery import Gallery
from callprint.pipelines.speakers.voiceprint import Recording

RATE = 8000
SPEECH = Path(__file__).resolve().parents[3] / "shared" / "speech"


@cache
def engine_of(profile, models=Path("no-models")):
    return Engine(profile, models, Path("no-home"))


@cache
def dev_rows():
    return read_manifest(SPEECH / "dev.csv")


def men(count):
    """With a call on their own handset. ls-1255 stays undecided, which is no use for testing what follows."""
    rows = (row for row in dev_rows() if (row.gender, row.condition) == ("M", "matched"))
    return list(dict.fromkeys(row.speaker for row in rows if row.speaker != "ls-1255"))[:count]


@cache
def enrollment(speaker):
    row = next(row for row in dev_rows() if (row.speaker, row.role) == (speaker, "enroll"))
    return Recording(read_audio(row.path), row.text, row.audio)


@cache
def call_from(speaker, condition="matched"):
    return read_audio(next(r.path for r in dev_rows() if (r.speaker, r.condition) == (speaker, condition)))


@cache
def voiceprint(engine, speaker):
    return derive(engine, [enrollment(speaker)])


def gallery_of(engine, speakers, watchlist=()):
    """`speakers` are dev speakers, or map ids to them."""
    speakers = speakers if isinstance(speakers, dict) else {speaker: speaker for speaker in speakers}
    prints = {name: voiceprint(engine, speaker) for name, speaker in speakers.items()}
    summaries = {name: made.summary for name, made in prints.items()}
    return Gallery(engine, summaries, lambda name: prints[name].detail, watchlist)


def run(gallery, samples, claim=None, **policy):
    session = Session(gallery, Policy(**policy), claim)
    return [*session.feed(samples), session.finish()]


def scaled(sound, rms=3000):
    return np.clip(sound / sound.std() * rms, -32768, 32767).astype(np.int16)
