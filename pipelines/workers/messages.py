"""What the pool and its workers say to each other. Each message is pickled, after its length."""

import pickle
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..decision.evidence import Evidence, SampleRequest, ScoreRequest
from ..decision.policy import Policy
from ..decision.thresholds import KindThreshold
from ..profiles import Profile
from ..speakers.learning import CallSample

HEADER_BYTES = 8

R = TypeVar("R")


class SessionLost(Exception):
    """The session's evidence is gone, with its worker or through a fault in it."""


class Question(Generic[R]):
    """A message that is answered with an R, or with SessionLost. Any other gets no answer."""


@dataclass(frozen=True)
class Ready:
    fingerprint: str  # of the models
    costs: dict[Profile, float]  # the CPU that a second of speech takes, in each profile on offer


@dataclass(frozen=True)
class Start(Question[Ready]):
    profile: Profile
    models: Path
    home: Path
    policy: Policy
    warm_up: NDArray[np.int16]  # speech to run before the first call, so that no caller waits for a model


@dataclass(frozen=True)
class SetSpeakers:
    changed: Mapping[str, bytes | None]  # summaries; None removes a speaker
    watchlist: Collection[str]

    def apply(self, summaries: dict[str, bytes]) -> None:
        for speaker, summary in self.changed.items():
            if summary is None:
                summaries.pop(speaker, None)
            else:
                summaries[speaker] = summary


@dataclass(frozen=True)
class Open:
    session: int
    profile: Profile
    start: int  # the call's sample at which the session begins


@dataclass(frozen=True)
class ScoreAudio(Question[list[Evidence]]):
    session: int
    request: ScoreRequest

    def __reduce__(self) -> tuple[Any, ...]:
        """It is sent twice a second for every call, and plain values pickle several times as fast."""
        return _score_audio, (self.session, self.request.samples.tobytes(), *self.request[1:])


def _score_audio(session: int, samples: bytes, *rest: Any) -> ScoreAudio:
    return ScoreAudio(session, ScoreRequest(np.frombuffer(samples, np.int16), *rest))


@dataclass(frozen=True)
class GetSample(Question[CallSample | None]):
    session: int
    request: SampleRequest


@dataclass(frozen=True)
class GetThresholds(Question[Sequence[KindThreshold] | None]):
    """The answer is None while they are being measured."""


@dataclass(frozen=True)
class Close:
    session: int


@dataclass(frozen=True)
class Ping(Question[None]):
    pass


@dataclass(frozen=True)
class LoadDetail(Question[bytes | None]):
    """From a worker, on a socket of its own: a speaker's adapted models, if they can be had."""

    speaker: str
    fingerprint: str


@dataclass(frozen=True)
class LoadCalls(Question[bytes | None]):
    """Likewise, the audio fingerprints of a speaker's calls. None asks the worker to try again."""

    speaker: str


Notice = SetSpeakers | Open | Close


def encode(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(data).to_bytes(HEADER_BYTES) + data
