"""Forced alignment of clean recordings to their transcripts."""

import zlib

import numpy as np

from ...models import features, hmm
from ...models.acoustics import Acoustics
from ...models.grammar import Arc, Grammar, states_of
from ...models.lexicon import Lexicon, words_of
from ...models.mixtures import Indices
from ...models.spectra import HOP, Samples, band_limit, log_mels, power_spectra
from .corpus import spoken_frames

Span = tuple[str, int, int]  # a word, its first frame and its end frame


def is_test_speaker(speaker: str) -> bool:
    """True of half of all ids. Digits are scarce, so the other half of a held-out population is used."""
    return zlib.crc32(speaker.encode()) % 2 == 0


def aligned(
    samples: Samples, text: str, acoustics: Acoustics, lexicon: Lexicon
) -> tuple[list[Span], Indices]:
    """The words, and each frame's state. Both are empty if the text does not fit or a word is unknown."""
    words = [(word, lexicon.units(word)) for word in words_of(text)]
    speech = spoken_frames(samples[: len(samples) // HOP * HOP])
    if not words or not speech.any() or any(hmm.ANY in units for _, units in words):
        return [], np.empty(0, np.int64)
    padded = np.pad(samples, (features.CONTEXT + 2) * HOP, "reflect")
    parameters = features.parameters(log_mels(power_spectra(band_limit(padded))))[1 : len(speech) + 1]
    frames = (parameters - parameters[speech].mean(0)) @ acoustics.imelda
    scores = acoustics.state_scores(frames, speech)
    scores[:, hmm.SILENCE] = scores[:, : hmm.STATES_PER_UNIT].max(1)
    arcs = [Arc(at, at + 1, states_of(units), word=word) for at, (word, units) in enumerate(words)]
    arcs += [Arc(at, at, [hmm.SILENCE]) for at in range(len(words) + 1)]
    path, states = Grammar(arcs).align(np.exp((scores - scores.max(1, keepdims=True)).clip(-40) / 2))
    return [(arc.word, start, end) for arc, start, end in path if arc.word], states
