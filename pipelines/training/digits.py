"""Trains the network that hears a challenge's digits: phone states from any speech, and digits above all."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from ...models.acoustics import Acoustics
from ...models.digit_search import DIGIT_OF
from ...models.hmm import SILENCE
from ...models.lexicon import Lexicon
from ...models.networks import DIGIT_FRAMES, DIGIT_STATES, digit_network
from ...models.shipped import Arrays
from ...models.spectra import HOP, MELS, RATE, Samples, band_limit, log_mels, power_spectra
from ..workers.batch import in_parallel
from .channel import transmit
from .corpus import Corpus, Voice
from .neural import DEVICE, TorchLayers, fit
from .transcripts import Span, aligned

_FRAMES = 600
_DIGIT_SHARE = 0.35  # of the examples

Utterance = tuple[Samples, list[Span], np.ndarray]  # with its words, and each frame's state


def aligned_utterances(voices: Sequence[Voice], acoustics: Acoustics, lexicon: Lexicon) -> list[Utterance]:
    clips = [(voice.samples[span], text) for voice in voices for span, text in voice.utterances]
    alignments = in_parallel(
        lambda at: aligned(clips[at][0], clips[at][1], acoustics, lexicon), range(len(clips)), "Aligning"
    )
    return [(clip, *found) for (clip, _), found in zip(clips, alignments, strict=True) if found[0]]


def digit_examples(
    corpus: Corpus, utterances: Sequence[Utterance], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Log mels, (count, frames, bands), of phrases and pauses over a random line, and each frame's state."""
    anywhere: list[tuple[int, int]] = []
    by_digit: dict[str, list[tuple[int, int]]] = {}
    for index, (_, words, _) in enumerate(utterances):
        for at, (word, _, _) in enumerate(words):
            anywhere.append((index, at))
            if word in DIGIT_OF:
                by_digit.setdefault(word, []).append((index, at))
    digits = list(by_digit.values()) or [anywhere]

    def phrase(of_digits: bool, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        places = digits[rng.integers(len(digits))] if of_digits else anywhere
        index, at = places[rng.integers(len(places))]
        samples, words, states = utterances[index]
        before, after = rng.integers(2, size=2) if of_digits else rng.integers(8, size=2)
        start, end = words[max(0, at - before)][1], words[min(at + after, len(words) - 1)][2]
        sound = samples[start * HOP : end * HOP] / (samples.std() + 1) * rng.uniform(0.7, 1.4)
        pause = int(rng.exponential(30)) * (rng.random() < 0.6)
        return np.pad(sound, (pause * HOP, 0)), np.pad(states[start:end], (pause, 0), constant_values=SILENCE)

    def example(seed: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([7, seed])
        of_digits, speed, phrases = rng.random() < _DIGIT_SHARE, rng.uniform(0.85, 1.18), []
        while sum(len(states) for _, states in phrases) < (_FRAMES + 5) * speed:
            phrases.append(phrase(of_digits, rng))
        sound, states = map(np.concatenate, zip(*phrases, strict=True))
        sound = soxr.resample(sound.astype(np.float32), RATE * speed, RATE)[: (_FRAMES + 3) * HOP]
        mels = log_mels(power_spectra(band_limit(transmit(sound, rng, corpus.background))))
        return mels[:_FRAMES].astype(np.float16), states[((np.arange(_FRAMES) + 1.5) * speed).astype(int)]

    mels, states = np.empty((count, _FRAMES, MELS), np.float16), np.empty((count, _FRAMES), np.uint8)
    for index, made in enumerate(in_parallel(example, range(count), "Simulating answers")):
        mels[index], states[index] = made
    return mels, states


def train_digit_network(
    examples: tuple[np.ndarray, np.ndarray], steps: int, batch: int, checkpoint: Path
) -> Arrays:
    mels, states = (torch.from_numpy(array).to(DEVICE) for array in examples)
    net = TorchLayers()
    nn.init.constant_(net.layer("out.bn", lambda: nn.BatchNorm2d(DIGIT_STATES)).get_parameter("weight"), 2)
    time, band = torch.arange(DIGIT_FRAMES, device=DEVICE)[:, None], torch.arange(MELS, device=DEVICE)

    def draw(limit: int) -> Tensor:
        return torch.randint(limit, (batch, 1, 1), device=DEVICE)

    def loss(_: float) -> Tensor:
        chosen, frames = draw(len(mels))[:, 0], (draw(_FRAMES - DIGIT_FRAMES + 1) + time)[..., 0]
        crop = mels[chosen, frames].float()
        crop = (crop - crop.amax((1, 2), keepdim=True)).clamp(-16) / 4 + 2  # as `gate_input`
        kept = ((band - draw(MELS)).abs() >= draw(4)) & ((time - draw(DIGIT_FRAMES)).abs() >= draw(5))
        (logits,) = digit_network(net, (crop * kept).transpose(1, 2)[:, None])
        return functional.cross_entropy(logits[:, :, 0], states[chosen, frames[:, ::2]].long())

    fit(net, loss, steps, checkpoint, "Training the digit network")
    return net.weights()
