"""Trains the network that tells speech from noise, tones and music."""

from pathlib import Path

import numpy as np
import soxr
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...models.networks import GATE_FRAMES, gate_input, speech_gate
from ...models.spectra import HOP, RATE, band_limit, log_mels, power_spectra
from ..workers.batch import in_parallel
from . import sounds
from .channel import transmit
from .corpus import Corpus
from .neural import DEVICE, TorchLayers, fit

_FRAMES = 4 * GATE_FRAMES


def gate_examples(corpus: Corpus, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Seconds of log mels, half of them from speech, and which of their frames are spoken."""

    def example(seed: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([2, seed])
        if seed % 2:
            samples, spoken = corpus.excerpt(corpus.pick(rng), _FRAMES, rng, rng.uniform(0.85, 1.25))
        else:
            source = (sounds.music, sounds.music, sounds.tones, corpus.ambience)[rng.integers(4)]
            sound = soxr.resample(source(6 * RATE, rng), RATE * rng.uniform(0.6, 1.4), RATE)
            plain = (sound / (np.abs(sound).max() + 1e-9) * rng.uniform(1000, 30000)).astype(np.int16)
            samples = plain if rng.random() < 0.25 else transmit(sound, rng, corpus.ambience)
            spoken = np.zeros(len(samples) // HOP, bool)
        silent = rng.integers(GATE_FRAMES)  # as at the start of a call
        samples[: silent * HOP], spoken[:silent] = 0, False
        mels = log_mels(power_spectra(band_limit(samples)))[:_FRAMES]
        windows = gate_input(mels.reshape(4, GATE_FRAMES, -1)).astype(np.float16)
        return windows, spoken[1 : _FRAMES + 1 : 2].reshape(4, -1)

    mels, spoken = zip(*in_parallel(example, range(count), "Simulating lines"), strict=True)
    return np.concatenate(mels), np.concatenate(spoken)


def train_gate(
    examples: tuple[np.ndarray, np.ndarray], steps: int, checkpoint: Path
) -> dict[str, np.ndarray]:
    mels, spoken = (torch.from_numpy(array).to(DEVICE) for array in examples)
    net = TorchLayers()
    # The scale of the odds grows too slowly for a short run to become sure of any speech.
    nn.init.constant_(net.layer("out.bn", lambda: nn.BatchNorm2d(1)).get_parameter("weight"), 5)

    def loss(_: float) -> Tensor:
        chosen = torch.randint(len(mels), (256,), device=DEVICE)
        (odds,) = speech_gate(net, mels[chosen].float().transpose(1, 2)[:, None])
        return functional.binary_cross_entropy_with_logits(odds.flatten(1), spoken[chosen].float())

    fit(net, loss, steps, checkpoint, "Training the speech gate")
    return net.weights()
