"""Trains our speaker network to tell the corpus's voices apart over any line."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...models.networks import SPEAKER_DIMENSIONS, speaker_trunk
from ...models.shipped import Arrays
from ...models.spectra import BAND_LIMIT_HZ, HOP, MELS, band_limit, log_mels, power_spectra
from ..workers.batch import in_parallel
from .corpus import Corpus
from .neural import DEVICE, FAST_BFLOAT16, TorchLayers, fit

# Each speed with each shift of the formants counts as another speaker, which multiplies the voices.
SPEEDS = (0.8, 0.9, 1.0, 1.1, 1.2)
_FORMANTS, _ENVELOPE_CEPSTRA = (0.92, 1.0, 1.08), 12
_FRAMES = 400
_EXAMPLE = np.dtype([("mels", np.int8, (_FRAMES, MELS)), ("class", np.int32)])
_MEL_STEP = 0.125  # half a decibel
_MARGIN, _SCALE = 0.2, 30


def speaker_examples(corpus: Corpus, count: int, path: Path) -> np.ndarray:
    """Speech frames after a random line, and their class. They are kept at `path`, as memory is too small."""

    def example(seed: int) -> tuple[np.ndarray, int]:
        rng = np.random.default_rng([1, seed])
        speaker, speed = corpus.pick(rng), int(rng.integers(len(SPEEDS)))
        samples, spoken = corpus.excerpt(speaker, _FRAMES, rng, SPEEDS[speed])
        mels = log_mels(power_spectra(band_limit(samples)))
        spoken = spoken & samples.reshape(-1, HOP).any(1)  # as on a call, lost packets are not speech
        speech = np.resize(mels[spoken[1 : len(mels) + 1]], (_FRAMES, MELS))
        return np.rint(speech / _MEL_STEP).clip(-128, 127).astype(np.int8), speaker * len(SPEEDS) + speed

    if not path.exists():
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            for made in in_parallel(example, range(count), "Simulating calls"):
                file.write(np.array(made, _EXAMPLE).tobytes())
        partial.replace(path)
    return np.memmap(path, _EXAMPLE, "c")


def train_speaker_network(
    examples: np.ndarray, steps: int, batch: int, checkpoint: Path, start: Arrays | None = None
) -> Arrays:
    numbered = np.unique(examples["class"], return_inverse=True)[1]
    mels, classes = (torch.from_numpy(array).to(DEVICE) for array in (examples["mels"], numbered))
    warps = torch.from_numpy(np.array([_formant_warp(factor) for factor in _FORMANTS])).to(DEVICE)
    net, class_count = TorchLayers(start), (int(classes.max()) + 1) * len(warps)

    def loss(progress: float) -> Tensor:
        chosen, warp = (torch.randint(len(each), (batch,), device=DEVICE) for each in (mels, warps))
        # Short crops teach the most for their cost; the last steps use the length of a call's chunks.
        crops = _masked(_crop(mels[chosen] * _MEL_STEP, 100 if progress < 0.75 else 200) @ warps[warp])
        pooled = _pooled(net, crops.transpose(1, 2)[:, None].contiguous())
        embedding = net.norm(net.conv(pooled, "embedding", SPEAKER_DIMENSIONS), "embedding.bn").flatten(1)
        centres = net.layer("classes", lambda: nn.Linear(SPEAKER_DIMENSIONS, class_count, bias=False))
        cosines = functional.normalize(embedding) @ functional.normalize(centres.get_parameter("weight")).T
        own = (classes[chosen] * len(warps) + warp)[:, None]
        angle = cosines.gather(1, own).clamp(-0.999, 0.999).acos() + _MARGIN * min(1, progress / 0.6)
        return functional.cross_entropy(_SCALE * cosines.scatter(1, own, angle.cos()), own[:, 0])

    fit(net, loss, steps, checkpoint, "Training the speaker network")
    return net.weights()


def _pooled(net: TorchLayers, crops: Tensor) -> Tensor:
    with torch.autocast(DEVICE.type, torch.bfloat16, FAST_BFLOAT16):
        values, weights = speaker_trunk(net, crops)
    values, weights = values.float(), weights.float() / weights.float().sum(3, keepdim=True)
    mean = (weights * values).sum(3, keepdim=True)
    deviation = ((weights * values**2).sum(3, keepdim=True) - mean**2).clamp(1e-5).sqrt()
    return torch.cat([mean, deviation], 1)


def _formant_warp(factor: float) -> np.ndarray:
    """A matrix that moves the envelope of log mels along the frequencies, and leaves the pitch."""
    bands = np.arange(MELS)
    mels = np.linspace(np.log1p(100 / 700), np.log1p(BAND_LIMIT_HZ / 700), MELS + 2)[1:-1]
    sources = np.interp(np.log1p(np.expm1(mels) / factor), mels, bands)
    plain, moved = (np.cos(np.pi * np.outer(at + 0.5, bands) / MELS) for at in (bands, sources))
    change = ((moved - plain) * (bands < _ENVELOPE_CEPSTRA)) @ np.linalg.inv(plain)
    return (np.eye(MELS) + change).T.astype(np.float32)


def _draw(limit: int, batch: Tensor) -> Tensor:
    return torch.randint(limit, (len(batch), 1, 1), device=DEVICE)


def _crop(mels: Tensor, frames: int) -> Tensor:
    """Two pieces of each example at another tempo, less a mean that covers them or more, as on a call."""
    time = torch.arange(frames, device=DEVICE)[:, None]
    tempo = ((2 * torch.rand(len(mels), 1, 1, device=DEVICE) - 1) * 0.15).exp()
    at = _draw(_FRAMES, mels) + (time * tempo).long() + (time > _draw(frames, mels)) * _draw(_FRAMES, mels)
    crop = mels.gather(1, (at % _FRAMES).expand(-1, -1, MELS))
    return crop - torch.where(_draw(2, mels) == 0, crop.mean(1, keepdim=True), mels.mean(1, keepdim=True))


def _masked(crops: Tensor) -> Tensor:
    """With a few bands and a few frames blanked."""
    time, band = torch.arange(frames := crops.shape[1], device=DEVICE), torch.arange(MELS, device=DEVICE)
    bands_kept = (band - _draw(MELS, crops)).abs() >= _draw(4, crops)
    return crops * (bands_kept & ((time[:, None] - _draw(frames, crops)).abs() >= _draw(8, crops)))
