"""Each training voice as several short calls over different lines."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...models.acoustics import Acoustics
from ...models.runtime import Network
from ...models.spectra import RATE
from ..frontend.blocks import FrontEnd
from ..frontend.recognizers import PhoneRecognizer
from ..systems import Speech, System
from ..workers.batch import in_parallel
from .channel import transmit
from .corpus import Corpus

_SECONDS, _MOST = 12, 6
_LEAST_FRAMES = 100

Sessions = list[list[Speech]]  # of each speaker


def simulated_sessions(corpus: Corpus, acoustics: Acoustics, gate: Network) -> Sessions:
    """No two share any speech, and they are spread over all that the speaker recorded."""

    def of_speaker(speaker: int) -> list[Speech]:
        rng, samples = np.random.default_rng([6, speaker]), corpus.voices[speaker].samples
        made = []
        for piece in np.array_split(samples, np.clip(len(samples) // (_SECONDS * RATE), 2, _MOST)):
            sound = transmit(piece[: _SECONDS * RATE].astype(np.float32), rng, corpus.background)
            blocks, recognizer = FrontEnd(gate).whole(sound), PhoneRecognizer(acoustics)
            speech = Speech(blocks, [recognizer.feed(block, block is blocks[-1]) for block in blocks])
            if sum(block.speech.sum() for block in speech.blocks) >= _LEAST_FRAMES:
                made.append(
                    replace(speech, blocks=[replace(b, window=sound[:0].copy()) for b in speech.blocks])
                )
        return made

    return [made for made in in_parallel(of_speaker, range(len(corpus.voices)), "Simulating calls") if made]


def mean_scores(system: System, models: Sequence[Any], speech: Speech, blocks: Sequence[int]) -> np.ndarray:
    """[cut, model, part]: what a call has accumulated after so many blocks; NaN where there is nothing."""
    sums, counts = (
        np.zeros((len(blocks), len(models), system.width)),
        np.zeros((len(blocks), 1, system.width)),
    )
    for at, segment in enumerate(map(system.segmenter(), speech.blocks[: max(blocks)], speech.alignments)):
        if segment:
            later = np.greater(blocks, at)
            sums[later] += np.array([system.score(model, segment) for model in models]).reshape(
                sums.shape[1:]
            )
            counts[later] += segment.count
    return sums / np.where(counts > 0, counts, np.nan)
