"""Fits the perceptrons that fuse the acoustic, phonetic and lexical scores, on other speakers' calls."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...models.perceptron import Perceptron
from ...models.shipped import save_arrays
from ..engine import Engine
from ..evaluation.manifest import Row
from ..evaluation.observing import Observed, observe
from ..evaluation.simulation import SimulatedSite
from ..systems.fusion import PARTS

_STEPS = (5, 9, 19, 59)  # after 3, 5, 10 and 30 s: one perceptron serves a call of any length


def train_fusions(weights: Path, models: Path, trials: Sequence[Row]) -> None:
    """It needs Vosk, and `weights` must hold everything else."""
    engine = Engine("full", models, weights, [name for parts in PARTS.values() for name in parts], weights)
    fit_fusions(observe(engine, trials), weights)


def fit_fusions(observed: Observed, weights: Path) -> None:
    for estimate, parts in PARTS.items():
        replay = SimulatedSite(observed, parts)
        scores = np.stack([call.scores.take(_STEPS, 0, mode="clip") for call in replay.calls], 1)
        kinds = (replay.blank.genuine, replay.blank.impostor)
        genuine, impostor = (scores[:, kind].reshape(-1, len(parts)) for kind in kinds)
        save_arrays(weights, f"fusion-{estimate}", Perceptron.fit(genuine, impostor).arrays())
