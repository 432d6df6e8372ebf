"""The enrolled speakers, as calls see them."""

import copy
import heapq
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from ...models.cohort import SAMPLED_VOICES, Cohort, Narrowband, voice_of
from ...models.mixtures import Indices
from ...models.spectra import Floats
from ..decision.evidence import EVIDENCE_SECONDS
from ..decision.registry import Registry
from ..engine import Engine
from ..profiles import EMBEDDING
from .site_thresholds import SiteThresholds
from .voiceprint import AUDIO_KEY, NARROWBAND_KEY, VOICE_BYTES, VOICE_SIZE, Summary, arrays_of

_CACHED_DETAILS = 256


class Detail(NamedTuple):
    models: Sequence[Any]  # adapted, for each system
    narrowband: Narrowband
    audio_fingerprint: bytes  # of the enrolled recordings


def compare(
    engine: Engine,
    cohort: Cohort,
    vector: Floats,
    seconds: float,
    vectors: Floats,
    narrowband: Sequence[Narrowband] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """One voice against others by the embedding alone: the LLRs, and thresholds at the reference rate."""
    calibration, targets = engine.calibration_for([EMBEDDING]), cohort.prepare(vectors, narrowband=narrowband)
    scores = cohort.normalize(vector, targets).scores[:, None]
    llrs = calibration.shares(scores, seconds, targets.cohort_sizes)[:, 0]
    return llrs, calibration.accept_threshold(targets.cohort_sizes, seconds)


class Gallery:
    """Make another when the speakers change, unless `learn` can take the change."""

    def __init__(
        self,
        engine: Engine,
        summaries: Mapping[str, bytes],
        load_detail: Callable[[str], bytes | None],
        watchlist: Collection[str] = (),
        load_calls: Callable[[str], bytes | None] = lambda speaker: b"",
    ) -> None:
        """`load_calls` gives the audio fingerprints of a speaker's calls. A loader's None means not yet."""
        self.engine, self._load_calls = engine, load_calls
        self.registry = Registry(dict(summaries), {speaker for speaker in watchlist if speaker in summaries})
        self.ids = list(summaries)
        self.index = {speaker: index for index, speaker in enumerate(self.ids)}
        voices = bytearray().join([summary[:VOICE_BYTES] for summary in summaries.values()])
        self.vectors = np.frombuffer(voices, np.float32).reshape(len(self.ids), VOICE_SIZE)
        self.watched = np.zeros(len(self.ids), bool)
        self.watched[[self.index[speaker] for speaker in self.registry.watchlist]] = True
        self.watched_count = len(self.registry.watchlist)
        self._load_detail = load_detail
        self._details = LRUCache[str, Detail](_CACHED_DETAILS)

    @property
    def cohort(self) -> Cohort:
        return self.thresholds.cohort

    @cached_property
    def thresholds(self) -> SiteThresholds:
        return SiteThresholds.of(self.engine, self.sample)

    @property
    def sample(self) -> tuple[bytes, ...]:
        """The summaries that the thresholds come from."""
        return tuple(self.registry.summaries[speaker] for speaker in self._sampled)

    @cached_property
    def _sampled(self) -> list[str]:
        """By the low bits of the enrolled embedding, so that no id, date or call decides who is in it."""
        summaries = self.registry.summaries

        def low_bits(speaker: str) -> bytes:
            return summaries[speaker][VOICE_BYTES : VOICE_BYTES + 8] or summaries[speaker][:8]

        return heapq.nsmallest(SAMPLED_VOICES, summaries, low_bits)

    def learn(self, changed: Mapping[str, bytes | None]) -> bool:
        """Takes the summaries if they differ only by what calls have taught. It leaves the thresholds."""
        taught = {
            speaker: summary
            for speaker, summary in changed.items()
            if summary and speaker in self.index
            if np.array_equal(Summary.read(summary).enrolled, self.summary(speaker).enrolled)
        }
        if len(taught) < len(changed):
            return False
        for speaker, summary in taught.items():
            self.registry.summaries[speaker] = summary
            self.vectors[self.index[speaker]] = Summary.read(summary).voice
            self._details.pop(speaker, None)
        return True

    def summary(self, speaker: str) -> Summary:
        return Summary.read(self.registry.summaries[speaker])

    def with_engine(self, engine: Engine) -> "Gallery":
        """The same speakers and loaded models, for an engine that reads the same voiceprints."""
        thresholds, other = SiteThresholds.of(engine, self.sample), copy.copy(self)
        other.engine, other.thresholds = engine, thresholds
        return other

    def resemblance(self, speaker: str, other: str) -> float:
        """The LLR that two voiceprints are of one voice, by their embeddings."""
        vector, target = (self.vectors[self.index[each]] for each in (speaker, other))
        llrs, _ = compare(self.engine, self.cohort, vector, EVIDENCE_SECONDS, target[None])
        return float(llrs[0])

    def nearest(self, vector: Floats, count: int) -> list[str]:
        return [self.ids[row] for row in self.nearest_rows(vector, count)]

    def nearest_rows(
        self, vector: Floats, count: int, among: Indices | None = None, favour: Floats | float = 0.0
    ) -> Indices:
        """The ordinary speakers closest to a voice, and as many from the watchlist, in order of row.

        `favour` is added to the cosine of each of the rows that are searched.
        """
        searched = slice(None) if among is None else among
        cosines, watched = self.vectors[searched] @ voice_of(vector[:-1], 0) + favour, self.watched[searched]
        best = [
            group[np.argpartition(-cosines[group], count)[:count]] if len(group) > count else group
            for group in (np.flatnonzero(~watched), np.flatnonzero(watched))
        ]
        found = np.sort(np.concatenate(best))
        return found if among is None else among[found]

    def detail(self, speaker: str) -> Detail | None:
        """None while it cannot be had."""
        if speaker not in self._details and (detail := self._load_detail(speaker)) is not None:
            arrays = arrays_of(detail)
            narrowband, audio = Narrowband(*arrays[NARROWBAND_KEY]), arrays[AUDIO_KEY].tobytes()
            self._details[speaker] = Detail(self.engine.load(detail), narrowband, audio)
        return self._details.get(speaker)

    def stored_audio(self, speaker: str) -> bytes | None:
        """The audio fingerprints of their recordings and latest calls. None while they cannot be had."""
        if (detail := self.detail(speaker)) is None or (calls := self._load_calls(speaker)) is None:
            return None
        return detail.audio_fingerprint + calls
