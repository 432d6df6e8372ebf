"""From samples to the statistics of the present voice: its embedding, and each system's running scores."""

from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...models.spectra import FRAME_RATE, Floats, Samples
from ..decision.evidence import EVIDENCE_SECONDS, Lapse
from ..decision.policy import Policy
from ..engine import Engine
from ..frontend.blocks import BLOCK, Block, FrontEnd
from ..frontend.quality import LineQuality
from ..frontend.recognizers import Word
from ..profiles import needs_words
from ..systems import Segment
from ..systems.fused import spans
from .replays import Heard, Listener
from .tracking import Look, VoiceTrack

_KEPT_BLOCKS = 40  # of speech, on which a target that is named late is scored


@dataclass(frozen=True)
class Statistics:
    """A call up to the sample `end`, before it meets a cohort or a calibration."""

    end: int
    speech_seconds: float
    voice_start: int  # the sample at which the present voice was first noticed
    voice_seconds: float  # its speech
    embedding: Floats | None
    embedding_seconds: float
    scores: Floats  # [target, system]: the mean per frame or token; NaN until there is one
    voice_in_doubt: bool
    poor_audio: bool
    snr_db: float | None
    looks: Sequence[Look]  # the latest few
    lapse: Lapse | None
    seconds_since_lapse: float  # of speech
    heard: Heard | None  # in the last half second

    @property
    def look(self) -> int:
        return self.looks[-1].number if self.looks else -1


class Step(NamedTuple):
    block: Block
    final: bool
    words: Sequence[Word]  # those that became final with the block
    statistics: Statistics


class Accumulator:
    def __init__(self, engine: Engine, policy: Policy, start: int = 0) -> None:
        """Unless something reads them, words are recognized only in the first 30 s of each voice."""
        self.reduced = False  # whether to spare the speaker network more of the speech
        self._engine, self._thorough = engine, policy.thorough
        self._all_words = policy.transcripts or policy.thorough or any(map(needs_words, engine.systems))
        self._front_end = FrontEnd(engine.gate)
        self._recognizer = engine.recognizer()
        self._quality, self._listener = LineQuality(), Listener()
        self._targets: dict[Hashable, Sequence[Any]] = {}
        self._spans = spans(engine.systems.values())
        self._totals = np.zeros((0, self._spans[-1][1].stop, 2))
        self._received = self._end = start
        self._speech_frames = 0
        self.restart()

    def restart(self) -> None:
        """Forget the voice: someone else is known to be speaking from here on."""
        self._track = VoiceTrack(self._engine.space, self._thorough)
        self._begin_voice()

    def resume(self) -> None:
        """The call goes on after a long hold, in which it sent no audio."""
        self._track.interrupt("hold")

    def set_targets(self, targets: Mapping[Any, Sequence[Any]]) -> None:
        """Accumulate for these targets, each with a model for every system, and no longer for others."""
        earlier = dict(zip(self._targets, self._totals, strict=True))
        self._totals = np.zeros((len(targets), *self._totals.shape[1:]))
        for totals, (key, models) in zip(self._totals, targets.items(), strict=True):
            if key in earlier:
                totals += earlier[key]
            else:
                for segments in self._kept:
                    self._accumulate(totals[None], [models], segments)
        self._targets = dict(targets)

    def feed(self, samples: Samples, final: bool = False) -> Iterator[Step]:
        """A step for every half second completed, and with `final` one more for what is left."""
        self._received += len(samples)
        for block in self._front_end.feed(samples):
            self._end += BLOCK
            yield self._step(block, final=False)
        if final:
            self._end = self._received
            yield self._step(self._front_end.finish(), final=True)

    def statistics(self, heard: Heard | None = None) -> Statistics:
        sums, counts = self._totals[..., 0], self._totals[..., 1]
        means = sums / np.where(counts > 0, counts, np.nan)
        return Statistics(
            self._end,
            self._speech_frames / FRAME_RATE,
            self._voice_start,
            (self._speech_frames - self._earlier_frames) / FRAME_RATE,
            self._track.vector,
            self._track.seconds,
            np.array([system.fuse(means[:, span]) for system, span in self._spans], np.float32).T,
            self._track.in_doubt,
            self._quality.poor,
            self._quality.snr_db,
            self._track.looks,
            self._track.lapse,
            self._track.frames_since_lapse / FRAME_RATE,
            heard,
        )

    def _step(self, block: Block, final: bool) -> Step:
        self._quality.feed(block)
        early = self._speech_frames - self._earlier_frames <= EVIDENCE_SECONDS * FRAME_RATE
        alignment = self._recognizer.feed(block, final, early or self._all_words)
        if self._track.feed(block, final, self.reduced, self._quality.unheard):
            self._begin_voice()
        self._speech_frames += int(block.speech.sum())
        segments = [segmenter(block, alignment) for segmenter in self._segmenters]
        if any(segments):
            self._kept.append(segments)
            self._accumulate(self._totals, list(self._targets.values()), segments)
        return Step(block, final, alignment.words, self.statistics(self._listener.feed(block)))

    def _begin_voice(self) -> None:
        self._voice_start, self._earlier_frames = self._end, self._speech_frames
        self._segmenters = [system.segmenter() for system in self._engine.systems.values()]
        self._kept: deque[list[Segment | None]] = deque(maxlen=_KEPT_BLOCKS)
        self._totals[:] = 0

    def _accumulate(
        self, totals: np.ndarray, targets: Sequence[Sequence[Any]], segments: Sequence[Segment | None]
    ) -> None:
        for index, ((system, span), segment) in enumerate(zip(self._spans, segments, strict=True)):
            if segment:
                scores = np.array([system.score(models[index], segment) for models in targets])
                totals[:, span, 0] += scores.reshape(-1, system.width)
                totals[:, span, 1] += segment.count
