"""The voices that the tests speak with, and the profile that hears them.

With both ../shared and CALLPRINT_TEST_MODELS, they are real speech and `fast`. Otherwise they are the demo's
clips and `builtin`. CALLPRINT_TEST_CLIPS=1 hides the corpus and the models.
"""

import os
import re
from functools import cache
from pathlib import Path

import numpy as np
import soxr

from callprint.agent.calls.prompts import CLIPS
from callprint.pipelines.evaluation.manifest import read_manifest
from callprint.pipelines.frontend.audio import RATE, read_audio
from callprint.pipelines.speakers.voiceprint import Recording

_CHECKOUT = Path(__file__).resolve().parents[2]
SHARED = MODELS = None
if not os.environ.get("CALLPRINT_TEST_CLIPS"):
    if (_CHECKOUT.parent / "shared" / "speech").is_dir():
        SHARED = _CHECKOUT.parent / "shared"
    if _folder := os.environ.get("CALLPRINT_TEST_MODELS"):
        MODELS = Path(_folder).resolve()
REAL = bool(SHARED and MODELS)

_CLIPS_OF = {
    "alice": ["alice-enroll", "alice-call"],
    "bob": ["bob-enroll", "bob-call"],
    "stranger": ["stranger-call", "greeting", "challenge", *(f"digit-{digit}" for digit in range(10))],
}
# Played at another speed, a voice has another pitch and other formants, and is someone else to `builtin`.
_SYNTHETIC = {
    f"{voice}-{speed}": (voice, speed)
    for voice, speed in [
        *[("alice", 100), ("bob", 100), ("bob", 125), ("alice", 80)],
        *[("bob", 80), ("stranger", 100), ("stranger", 80), ("alice", 125)],
        *[("stranger", 125), ("alice", 65), ("bob", 65), ("stranger", 65)],
    ]
}

if REAL:
    PROFILE = {"profile": "fast", "models": str(MODELS)}
    PEOPLE = {"alice": "ls-3536", "bob": "ls-2428", "carol": "ls-1673", "dave": "ls-174"}
    ANYONE, TWICE_RECORDED, ANOTHER = "ls-116", "ls-1272", "ls-1988"
    CALLS_START = 20
else:
    PROFILE = {"profile": "builtin", "allow_replays": True}  # the calls overlap the enrollments
    PEOPLE = {"alice": "stranger-100", "bob": "bob-125", "carol": "alice-65", "dave": "bob-100"}
    ANYONE, TWICE_RECORDED, ANOTHER = "alice-100", "bob-125", "alice-80"
    # At a site of two, `builtin` accepts a short call only if it is cut from the enrolled speech itself.
    CALLS_START = 5


@cache
def dev_rows():
    return read_manifest(SHARED / "speech" / "dev.csv")


def men(count):
    """Of the corpus, for a test that has the `speech` fixture."""
    return [row.speaker for row in dev_rows() if row.role == "enroll" and row.gender == "M"][:count]


def cast(count):
    """Up to twelve different voices. Tests count on which is where, the first four above all."""
    return men(count) if REAL else list(_SYNTHETIC)[:count]


@cache
def _played(speaker):
    voice, speed = _SYNTHETIC[speaker]
    clips = (read_audio(CLIPS / f"{name}.opus") for name in _CLIPS_OF[voice])
    return [soxr.resample(clip, RATE * speed / 100, RATE) for clip in clips]


@cache
def enrollment(speaker):
    if speaker in _SYNTHETIC:
        clip = _CLIPS_OF[_SYNTHETIC[speaker][0]][0]
        script = (_CHECKOUT / "scripts" / "synthesize_clips.py").read_text()
        return Recording(_played(speaker)[0], re.search(f'"{clip}": """([^"]+)', script)[1], speaker)
    row = next(row for row in dev_rows() if (row.speaker, row.role) == (speaker, "enroll"))
    return Recording(read_audio(row.path), row.text, row.audio)


@cache
def long_recording(speaker):
    """Half a minute or more, which begins with the enrollment."""
    return np.concatenate(_played(speaker)) if speaker in _SYNTHETIC else enrollment(speaker).samples


@cache
def second_recording(speaker):
    """Other words than the enrollment's, over the same line."""
    if speaker in _SYNTHETIC:
        return np.concatenate(_played(speaker)[1:])
    return read_audio(SHARED / "speech" / "dev" / speaker / "enroll-more.opus")


@cache
def call_from(speaker, condition="matched"):
    """The clips have one condition, and are so short that a call may share some of the enrollment."""
    if speaker in _SYNTHETIC:
        return {"matched": long_recording(speaker)[-20 * RATE :]}[condition]
    return read_audio(next(r.path for r in dev_rows() if (r.speaker, r.condition) == (speaker, condition)))
