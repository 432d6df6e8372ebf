"""What the speed benchmark runs on: real callers, among as many synthetic speakers as are wanted."""

import io
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from callprint.agent import Verifier
from callprint.agent.store import schema
from callprint.agent.store.voices import Enrollment
from callprint.models.cohort import voice_of
from callprint.models.embedding import unit
from callprint.models.spectra import RATE, Samples
from callprint.pipelines.engine import Engine
from callprint.pipelines.enrollment import derive
from callprint.pipelines.evaluation.manifest import Row, read_manifest
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.speakers.voiceprint import Recording
from callprint.telephony.media.codecs import MU_LAW

TALKING = 0.7  # of a call. With the pauses inside a turn, about 60% is speech.
FULL_SIZE = 1000  # the models of later speakers are stored compressed, to spare 18 GB of disk
_PIECE = RATE // 10


class Voice(NamedTuple):
    speaker: str
    path: Path  # of one call, in mu-law

    @property
    def samples(self) -> Samples:
        return MU_LAW.decode(self.path.read_bytes())


class Sites:
    """Makes each site and call once in `folder`, and a site again when the models change."""

    def __init__(self, manifest: Path, models: Path, folder: Path, callers: int) -> None:
        rows = read_manifest(manifest)
        self.enrollments = [row for row in rows if row.role == "enroll"][:callers]
        self.models, self._folder = models, folder
        theirs = (
            [row for row in rows if (row.speaker, row.role) == (enrolled.speaker, "test")]
            for enrolled in self.enrollments
        )
        self.calls: list[Row] = [row for turn in itertools.zip_longest(*theirs) for row in turn if row]

    def voices(self, count: int, seconds: float) -> list[Voice]:
        """At most `count` different calls, from each speaker in turn."""
        self._folder.mkdir(parents=True, exist_ok=True)
        voices = []
        for row in self.calls[:count]:
            path = self._folder / f"{row.speaker}-{row.path.stem}-{seconds:g}.ulaw"
            if not path.exists():
                path.write_bytes(MU_LAW.encode(conversation(row, seconds))[0])
            voices.append(Voice(row.speaker, path))
        return voices

    def settings(self, profile: str, speakers: int, calls: int) -> dict[str, object]:
        """For a site with `speakers` enrolled, among them whoever makes the first so many calls."""
        enrollments = self.enrollments[:calls]
        real = self._folder / f"{profile}-{len(enrollments)}"
        common = {"models": self.models, "profile": profile, "allow_replays": True}  # the calls repeat
        with Verifier(home=real, **common) as verifier:
            engine, voices = verifier.engine, verifier.store.voices
            for row in enrollments:
                if not voices.voiceprint(row.speaker, engine.fingerprint):
                    speech = [Recording(read_audio(row.path))]
                    request = Enrollment(row.speaker, speech, "benchmark", "public corpus", replace=True)
                    made = derive(engine, speech)
                    version = voices.admit(request).version
                    voices.save(request, version, made.speech_seconds, (engine.fingerprint, made))
        home, draft = self._folder / f"{real.name}-of-{speakers}-{engine.fingerprint}", self._folder / "draft"
        if not home.exists():
            shutil.rmtree(draft, ignore_errors=True)
            shutil.copytree(real, draft)
            with Verifier(home=draft, **common) as verifier:
                _invent(verifier, speakers - len(enrollments), enrollments[0].speaker)
            draft.rename(home)
        return {"home": home, **common}


def conversation(row: Row, seconds: float) -> Samples:
    """Turns of 3 to 9 s from one recording, which repeats, with its own line noise between them."""
    recording = read_audio(row.path)
    rng = np.random.default_rng(row.line)
    pieces = recording[: len(recording) // _PIECE * _PIECE].reshape(-1, _PIECE)
    quietest = pieces[np.argsort(pieces.std(1))[: len(pieces) // 20]]
    speech, parts = itertools.cycle(pieces), []
    while len(parts) * _PIECE < seconds * RATE:
        turn = int(rng.integers(30, 90))
        parts += itertools.islice(speech, turn)
        parts += list(rng.choice(quietest, round(turn * (1 - TALKING) / TALKING)))
    return np.concatenate(parts)[: round(seconds * RATE)]


def _invent(verifier: Verifier, count: int, like: str) -> None:
    """Voiceprints with no speech behind them, sealed and stored as real ones are."""
    store, fingerprint = verifier.store, verifier.engine.fingerprint
    plain, compressed = io.BytesIO(), io.BytesIO()
    real = np.load(io.BytesIO(store.voices.voiceprint(like, fingerprint).detail))
    flat = {name: np.full_like(values, values.mean()) for name, values in real.items()}
    np.savez(plain, **flat)
    np.savez_compressed(compressed, **flat)
    summaries = synthetic_summaries(verifier.engine)
    times = dict.fromkeys(("created_at", "updated_at", "last_used_at"), schema.now())
    with store.database.change() as change:
        for start in range(0, count, FULL_SIZE):
            detail = (compressed if start else plain).getvalue()
            speakers, voiceprints = [], []
            for index in range(start, min(count, start + FULL_SIZE)):
                speaker = f"synthetic-{index}"
                wrapped = store.keyring.wrap(change.key_id, speaker)
                cipher = store.keyring.cipher(speaker, wrapped)
                speakers.append(
                    {
                        "id": speaker,
                        "enrolled": True,
                        "change": change.number,
                        "wrapped_key": wrapped,
                        **times,
                    }
                )
                parts = {"summary": next(summaries), "detail": detail}
                sealed = {name: cipher.seal(parts[name], "voiceprint", name, fingerprint) for name in parts}
                voiceprints.append({"speaker": speaker, "fingerprint": fingerprint, **sealed})
            change.sql.execute(schema.speakers.insert(), speakers)
            change.sql.execute(schema.voiceprints.insert(), voiceprints)


def synthetic_summaries(engine: Engine) -> Iterator[bytes]:
    """Random embeddings with the mean and covariance of the training voices."""
    voices = engine.space.background.embeddings
    rng, mean = np.random.default_rng(0), voices.mean(0)
    while True:
        mixes = rng.standard_normal((FULL_SIZE, len(voices)), np.float32) / len(voices) ** 0.5
        for embedding in unit(mean + mixes @ (voices - mean)):
            yield voice_of(embedding, 0).tobytes()
