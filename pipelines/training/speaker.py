"""Trains our speaker network to tell the corpus's voices apart over any line."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...models.networks import SPEAKER_DIMENSIONS, speaker_trunk
from ...models.spectra import HOP, MELS, band_limit, log_mels, power_spectra
from ..workers.batch import in_parallel
from .corpus import Corpus
from .neural import DEVICE, TorchLayers, fit

# Each speed counts as another speaker, which multiplies the voices to learn from.
SPEEDS = (0.8, 0.9, 1.0, 1.1, 1.2)
_FRAMES = 400
_MARGIN, _SCALE = 0.2, 30


def speaker_examples(corpus: Corpus, count: int, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log mels of speech frames, (count, frames, bands), and each one's class, of the `wanted` speakers."""

    def example(seed: int) -> tuple[np.ndarray, int]:
        rng = np.random.default_rng([1, seed])
        while not wanted[speaker := corpus.pick(rng)]:
            pass
        speed = int(rng.integers(len(SPEEDS)))
        samples, spoken = corpus.excerpt(speaker, _FRAMES, rng, SPEEDS[speed])
        mels = log_mels(power_spectra(band_limit(samples)))
        spoken = spoken & samples.reshape(-1, HOP).any(1)  # as on a call, lost packets are not speech
        speech = np.resize(mels[spoken[1 : len(mels) + 1]], (_FRAMES, MELS))
        return speech.astype(np.float16), speaker * len(SPEEDS) + speed

    mels, classes = np.empty((count, _FRAMES, MELS), np.float16), np.empty(count, np.int64)
    for index, made in enumerate(in_parallel(example, range(count), "Simulating calls")):
        mels[index], classes[index] = made
    return mels, classes


def train_speaker_network(
    examples: tuple[np.ndarray, np.ndarray], steps: int, batch: int, checkpoint: Path
) -> dict[str, np.ndarray]:
    numbered = np.unique(examples[1], return_inverse=True)[1]
    mels, classes = (torch.from_numpy(array).to(DEVICE) for array in (examples[0], numbered))
    net, class_count = TorchLayers(), int(classes.max()) + 1

    def loss(progress: float) -> Tensor:
        chosen = torch.randint(len(mels), (batch,), device=DEVICE)
        # Short crops teach the most for their cost; the last steps use the length of a call's chunks.
        with torch.autocast("cuda", torch.bfloat16, DEVICE.type == "cuda"):
            values, weights = speaker_trunk(net, _crop(mels[chosen].float(), 100 if progress < 0.75 else 200))
        values, weights = values.float(), weights.float() / weights.float().sum(3, keepdim=True)
        mean = (weights * values).sum(3, keepdim=True)
        deviation = ((weights * values**2).sum(3, keepdim=True) - mean**2).clamp(1e-5).sqrt()
        pooled = torch.cat([mean, deviation], 1)
        embedding = net.norm(net.conv(pooled, "embedding", SPEAKER_DIMENSIONS), "embedding.bn").flatten(1)
        centres = net.layer("classes", lambda: nn.Linear(SPEAKER_DIMENSIONS, class_count, bias=False))
        cosines = functional.normalize(embedding) @ functional.normalize(centres.get_parameter("weight")).T
        own = classes[chosen, None]
        angle = cosines.gather(1, own).clamp(-0.999, 0.999).acos() + _MARGIN * min(1, progress / 0.6)
        return functional.cross_entropy(_SCALE * cosines.scatter(1, own, angle.cos()), own[:, 0])

    fit(net, loss, steps, checkpoint, "Training the speaker network")
    return net.weights()


def _crop(mels: Tensor, frames: int) -> Tensor:
    """A segment of each example, less a mean that covers it or more, as on a call; some of it blanked."""

    def draw(limit: int) -> Tensor:
        return torch.randint(limit, (len(mels), 1, 1), device=DEVICE)

    time, band = torch.arange(frames, device=DEVICE)[:, None], torch.arange(MELS, device=DEVICE)
    crop = mels.gather(1, (draw(_FRAMES - frames + 1) + time).expand(-1, -1, MELS))
    crop = crop - torch.where(draw(2) == 0, crop.mean(1, keepdim=True), mels.mean(1, keepdim=True))
    kept = ((band - draw(MELS)).abs() >= draw(4)) & ((time - draw(frames)).abs() >= draw(8))
    return (crop * kept).transpose(1, 2)[:, None]
