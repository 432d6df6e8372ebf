"""Trial calls from a population that training never saw, for measuring the thresholds' margin."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator

from ...models.spectra import RATE, Floats, Samples
from ..evaluation.manifest import Row
from .channel import transmit
from .corpus import Corpus, Voice

_SECONDS = 30  # at most, of each enrollment and each call
_LEAST_SPEECH_FRAMES = 1300
_QUIET_LINE, _HANDSET = 62, 5  # seeds: no room, noise 30 dB down, no loss


def stranger_trials(
    corpus: Corpus, voices: Sequence[Voice], genders: Mapping[str | None, str | None], folder: Path
) -> dict[str, list[Row]]:
    """Two sets: all on one quiet line, where strangers sound most alike, and each on a random line."""

    def shared(sound: Floats, rng: Generator) -> Samples:
        def hiss(length: int, _: Generator) -> Floats:
            return rng.standard_normal(length, np.float32)

        return transmit(sound, np.random.default_rng(_QUIET_LINE), hiss, _HANDSET)

    def random(sound: Floats, rng: Generator) -> Samples:
        return transmit(sound, rng, corpus.ambience)

    folder.mkdir(parents=True, exist_ok=True)
    sets = {}
    for name, line in (("one line", shared), ("random lines", random)):
        rows = []
        for index, voice in enumerate(v for v in voices if v.spoken.sum() >= _LEAST_SPEECH_FRAMES):
            rng, sound = np.random.default_rng([6, index]), voice.samples[: 2 * _SECONDS * RATE]
            for role, half in zip(
                ("enroll", "test"), np.array_split(sound.astype(np.float32), 2), strict=True
            ):
                path = folder / f"{line.__name__}-{index}-{role}.wav"
                soundfile.write(path, line(half, rng), RATE)
                rows.append(Row(len(rows), path.name, path, voice.name, role, genders[voice.name]))
        sets[name] = rows
    return sets
