"""What calls add to a voiceprint. It needs no model, as each call brings its own embedding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...models.cohort import pooled
from .voiceprint import NARROWBAND_KEY, Summary, Voiceprint, arrays_of, narrowband_of

MOST_LEARNED = 4  # recordings
_ENROLLED_SECONDS = 25  # the weight of the enrolled speech, beside each learned recording's seconds
_REPEAT_COSINE = 0.95
_MOST_TRIALS = 120
_STALE_SIZE = 1.5  # trials go out of date once the cohort's size has changed by this factor
_KEY = "learned.voices"


class Learned(NamedTuple):
    voice: NDArray[np.float32]
    seconds: float  # of speech


class CallSpeech(NamedTuple):
    samples: NDArray[np.int16]
    embedding: Learned
    accepted: bool  # against the enrolled speech alone. If not, it joins only on an operator's word


@dataclass(frozen=True)
class CallSample:
    """What one call says of its speaker, by the models with this fingerprint."""

    speaker: str
    fingerprint: str
    enrolled: NDArray[np.float32]  # the embedding that it was judged against
    trials: NDArray[np.float32] | None
    speech: CallSpeech | None


def learn(voiceprint: Voiceprint, new: Learned) -> tuple[Voiceprint, int | None]:
    """The voiceprint with one more recording, and the place of the learned one that must go, if any.

    Of the two that are most alike, the older goes, so that those which stay are of different days and lines.
    """
    rows = arrays_of(voiceprint.detail).get(_KEY, ())
    learned = [*(Learned(row[:-1], float(row[-1])) for row in rows), new]
    enrolled = Summary.read(voiceprint.summary).enrolled
    embeddings = np.array([*(each.voice for each in learned), enrolled])[:, :-1]
    nearest = np.triu(embeddings @ embeddings.T + 1, 1)[:-1].max(1) - 1
    dropped = None
    if len(learned) > MOST_LEARNED or nearest.max() > _REPEAT_COSINE:
        del learned[dropped := int(nearest.argmax())]
    return (with_learned(voiceprint, learned) if learned else voiceprint), dropped


def with_learned(voiceprint: Voiceprint, learned: Sequence[Learned]) -> Voiceprint:
    """With these recordings, and no others, beside the enrolled speech."""
    summary = Summary.read(voiceprint.summary)

    def joined(enrolled: NDArray[np.float32]) -> NDArray[np.float32]:
        return pooled(*zip(Learned(enrolled, _ENROLLED_SECONDS), *learned, strict=True))

    narrow = narrowband_of(voiceprint.detail)
    arrays = {
        _KEY: np.array([np.append(*each) for each in learned], np.float32),
        NARROWBAND_KEY: np.array(narrow._replace(voice=joined(narrow.enrolled))),
    }
    return replace(
        voiceprint.with_arrays(arrays), summary=summary._replace(voice=joined(summary.enrolled)).to_bytes()
    )


def with_trials(summary: bytes, sample: CallSample) -> bytes:
    """With the sample's trials, and the latest of the earlier ones."""
    known = Summary.read(summary)
    if sample.trials is None or not is_of(summary, sample):
        return summary
    trials = sample.trials
    if are_current(known.trials, trials[0]):
        trials = np.concatenate([known.trials[:1], trials[1:], known.trials[1:]])[: 1 + _MOST_TRIALS]
    return known._replace(trials=trials).to_bytes()


def is_of(summary: bytes, sample: CallSample) -> bool:
    """Whether the enrolled speech is still what the call was judged against."""
    return np.array_equal(Summary.read(summary).enrolled, sample.enrolled)


def are_current(trials: NDArray[np.float32], cohort_size: float) -> bool:
    return len(trials) > 1 and 1 / _STALE_SIZE < float(trials[0] / cohort_size) < _STALE_SIZE
