"""Speakers and calls put straight into a store, for tests that need no voices."""

import uuid
from datetime import UTC, datetime, timedelta

import numpy as np

from callprint.agent.store.voices import Enrollment
from callprint.pipelines.speakers.voiceprint import Recording, Voiceprint

MODELS = "models-1"


def noise(seed, transcript=None):
    samples = np.random.default_rng(seed).integers(-32768, 32768, 2000, dtype=np.int16)
    return Recording(samples, transcript, f"take-{seed}.wav")


def voiceprint(speaker):
    return Voiceprint(f"summary of {speaker}".encode(), f"detail of {speaker}".encode(), 12.5)


def add(store, speaker, *recordings, **terms):
    terms = terms if "legal_basis" in terms else {"consent": "signed form", **terms}
    request = Enrollment(speaker, recordings or [noise(0)], "tester", **terms)
    store.voices.save(request, store.voices.admit(request).version, 12.5, (MODELS, voiceprint(speaker)))


def ended(claim=None, decision="no_claim", *, days_ago=0, **fields):
    return {
        "type": "call.ended",
        "call_id": str(uuid.uuid4()),
        "time": (datetime.now(UTC) - timedelta(days_ago)).isoformat(),
        "source": "sip",
        "external_id": uuid.uuid4().hex,
        "caller": None,
        "audio_seconds": 20.0,
        "claim": claim,
        "decision": decision,
        "llr": None,
        "match": None,
        "candidates": [],
        "alerts": [],
        **fields,
    }
