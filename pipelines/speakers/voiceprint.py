"""What goes into an enrollment, and what comes out of it."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...models.cohort import Narrowband

MIN_SPEECH_SECONDS = 5.0
VOICE_SIZE = 193  # an embedding of either network, and its steadiness
VOICE_BYTES = 4 * VOICE_SIZE
CALL_BYTES, SPEAKER_BYTES = 120_000, 240_000  # of calls' audio fingerprints: five and ten minutes of speech
NARROWBAND_KEY, AUDIO_KEY = "narrowband.voices", "audio.fingerprint"


@dataclass(frozen=True)
class Recording:
    samples: NDArray[np.int16]
    transcript: str | None = None
    name: str = ""  # for error messages
    learned: bool = False  # from a call: it counts in the embedding, and vouches for no other speech


@dataclass(frozen=True)
class Voiceprint:
    """Meaningful only to an engine with the fingerprint of the one that made it."""

    summary: bytes  # a `Summary`, which is held in memory for every speaker
    detail: bytes  # the adapted models, loaded for claimed and shortlisted speakers
    speech_seconds: float  # as enrolled

    @property
    def audio_fingerprint(self) -> bytes:
        return arrays_of(self.detail)[AUDIO_KEY].tobytes()

    def with_arrays(self, arrays: Mapping[str, np.ndarray]) -> Self:
        np.savez(detail := io.BytesIO(), allow_pickle=False, **{**arrays_of(self.detail), **arrays})
        return replace(self, detail=detail.getvalue())


def arrays_of(detail: bytes) -> Mapping[str, np.ndarray]:
    return np.load(io.BytesIO(detail))


def narrowband_of(detail: bytes) -> Narrowband:
    return Narrowband(*arrays_of(detail)[NARROWBAND_KEY])


class Summary(NamedTuple):
    """In bytes, the parts follow one another as float32. Until a call has added to it, it is only `voice`."""

    voice: NDArray[np.float32]  # the embedding, which every call is compared with
    enrolled: NDArray[np.float32]  # the same, of the enrolled speech alone
    trials: NDArray[
        np.float32
    ]  # the cohort's size, then peak LLRs of the speaker's calls on others' accounts

    @classmethod
    def read(cls, summary: bytes) -> Self:
        values = np.frombuffer(summary, np.float32)
        voice, enrolled = values[:VOICE_SIZE], values[VOICE_SIZE : 2 * VOICE_SIZE]
        return cls(voice, enrolled if len(enrolled) else voice, values[2 * VOICE_SIZE :])

    def to_bytes(self) -> bytes:
        return np.concatenate(self, dtype=np.float32).tobytes()
