"""The path from samples to evidence. Files, the evaluator and live calls all run this."""

from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...models.spectra import FRAME_RATE, RATE, Floats, Samples
from ..engine import Engine
from ..frontend.blocks import BLOCK, Block, FrontEnd
from ..frontend.quality import LineQuality
from ..frontend.recognizers import Word
from ..profiles import needs_words
from ..systems import Segment
from ..systems.fused import spans
from .tracking import MEMORY_SECONDS, Pace, VoiceTrack

POOR_AUDIO = "poor audio"
_KEPT_BLOCKS = 40  # of speech, on which a target that is named late is scored


@dataclass(frozen=True)
class Look:
    """The evidence at one moment, before it meets a cohort or a calibration."""

    audio_seconds: float
    speech_seconds: float
    voice: int  # how many voices came before this one
    voice_seconds: float  # this voice's speech
    vector: Floats | None
    vector_seconds: float
    scores: Floats  # [followed target, system]: the mean per frame or token; NaN until there is one
    doubt: str | None  # why no claim may be newly accepted just now


class Evidence:
    def __init__(self, engine: Engine, all_words: bool = False) -> None:
        """Unless something reads them, words are recognized only in the first 30 s of each voice."""
        self._engine = engine
        self._all_words = all_words or any(map(needs_words, engine.systems))
        self._listener = FrontEnd(engine.gate)
        self._recognizer = engine.recognizer()
        self.quality = LineQuality()
        self.pace: Pace = "usual"
        self.block: Block | None = None
        self.words: Sequence[Word] = ()  # those that the last block settled
        self._followed: dict[Hashable, Sequence[Any]] = {}
        self._spans = spans(engine.systems.values())
        self._totals = np.zeros((0, self._spans[-1][1].stop, 2))
        self._received = self._heard = self._speech_frames = 0
        self._voice = -1
        self.restart()

    def restart(self) -> None:
        """Forget the voice: someone else is known to be speaking from here on."""
        self._track = VoiceTrack(self._engine.space)
        self._begin_voice()

    def follow(self, targets: Mapping[Any, Sequence[Any]]) -> None:
        """Accumulate for these targets, each with a model for every system, and no longer for others."""
        earlier = dict(zip(self._followed, self._totals, strict=True))
        self._totals = np.zeros((len(targets), *self._totals.shape[1:]))
        for totals, (key, models) in zip(self._totals, targets.items(), strict=True):
            if key in earlier:
                totals += earlier[key]
            else:
                for segments in self._kept:
                    self._accumulate(totals[None], [models], segments)
        self._followed = dict(targets)

    def feed(self, samples: Samples) -> Iterator[Look]:
        """One look for every half second completed."""
        self._received += len(samples)
        for block in self._listener.feed(samples):
            self._heard += BLOCK
            yield self._hear(block, final=False)

    def finish(self) -> Look:
        self._heard = self._received
        return self._hear(self._listener.finish(), final=True)

    def look(self) -> Look:
        sums, counts = self._totals[..., 0], self._totals[..., 1]
        means = sums / np.where(counts > 0, counts, np.nan)
        doubt = (
            POOR_AUDIO
            if self.quality.poor
            else "the voice may have changed"
            if self._track.in_doubt
            else None
        )
        return Look(
            self._heard / RATE,
            self._speech_frames / FRAME_RATE,
            self._voice,
            (self._speech_frames - self._voice_began) / FRAME_RATE,
            self._track.vector,
            self._track.seconds,
            np.array([system.fuse(means[:, span]) for system, span in self._spans], np.float32).T,
            doubt,
        )

    def _hear(self, block: Block, final: bool) -> Look:
        self.quality.feed(block)
        early = self._speech_frames - self._voice_began <= MEMORY_SECONDS * FRAME_RATE
        settled = self._recognizer.feed(block, final, early or self._all_words)
        if self._track.feed(block, final, self.pace):
            self._begin_voice()
        self._speech_frames += int(block.speech.sum())
        segments = [listen(block, settled) for listen in self._listening]
        if any(segments):
            self._kept.append(segments)
            self._accumulate(self._totals, list(self._followed.values()), segments)
        self.block, self.words = block, settled.words
        return self.look()

    def _begin_voice(self) -> None:
        self._voice += 1
        self._voice_began = self._speech_frames
        self._listening = [system.segmenter() for system in self._engine.systems.values()]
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
