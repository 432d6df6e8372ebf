"""What goes into an enrollment, and what comes out of it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MIN_SPEECH_SECONDS = 5.0


@dataclass(frozen=True)
class Recording:
    samples: NDArray[np.int16]
    transcript: str | None = None
    name: str = ""  # for error messages


@dataclass(frozen=True)
class Voiceprint:
    """Meaningful only to an engine with the fingerprint of the one that made it."""

    summary: bytes  # the embedding, which every call is compared with
    detail: bytes  # the adapted models, loaded for claimed and shortlisted speakers
    speech_seconds: float
