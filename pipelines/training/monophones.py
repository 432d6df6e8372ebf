"""Trains the speaker-independent phone models from transcribed speech, from a flat start."""

from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from ...models import hmm
from ...models.acoustics import Acoustics
from ...models.errors import CallprintError
from ...models.features import DIMENSIONS, discriminants
from ...models.lexicon import Lexicon, words_of
from ...models.mixtures import Indices, Mixtures
from ...models.runtime import Network
from ...models.spectra import RATE, Floats, Mask
from ..frontend.blocks import FrontEnd
from ..workers.batch import in_parallel
from .channel import transmit
from .corpus import Corpus

_SECONDS_PER_SPEAKER = 40
_GAUSSIANS_BY_ROUND = (1, 1, 1, 1, 2, 2, 4, 4, 8, 8, 16, 16)


@dataclass(frozen=True)
class Utterance:
    speaker: int
    parameters: Floats
    speech: Mask
    words: list[list[int]]


def transcribed_utterances(corpus: Corpus, lexicon: Lexicon, gate: Network) -> list[Utterance]:
    """Some of each speaker's utterances over a random line, less those with a word that the lexicon lacks."""

    def of_speaker(speaker: int) -> list[Utterance]:
        rng, voice, seconds = np.random.default_rng([3, speaker]), corpus.voices[speaker], 0.0
        made = []
        for span, text in voice.utterances:
            words = [lexicon.units(word) for word in words_of(text)]
            if seconds < _SECONDS_PER_SPEAKER and words and not any(hmm.ANY in word for word in words):
                blocks = FrontEnd(gate).whole(
                    transmit(voice.samples[span].astype(np.float32), rng, corpus.background)
                )
                speech = np.concatenate([block.speech for block in blocks])
                if speech.sum() > hmm.STATES_PER_UNIT * sum(map(len, words)):
                    made.append(
                        Utterance(speaker, np.concatenate([b.parameters for b in blocks]), speech, words)
                    )
                    seconds += (span.stop - span.start) / RATE
        return made

    batches = in_parallel(of_speaker, range(len(corpus.voices)), "Preparing transcribed speech")
    utterances = [utterance for batch in batches for utterance in batch]
    if not utterances:
        raise CallprintError(
            "training needs rows with speech, and a `text` whose words are all in the lexicon"
        )
    return utterances


def train_monophones(utterances: list[Utterance], units: int) -> Acoustics:
    rng, count = np.random.default_rng(4), hmm.STATES_PER_UNIT * units
    parameters = np.concatenate([utterance.parameters[utterance.speech] for utterance in utterances])
    states = np.concatenate([_evenly(utterance) for utterance in utterances])
    acoustics = single_gaussians(parameters, states, count)
    for gaussians in tqdm(_GAUSSIANS_BY_ROUND, "Training phone models", disable=None):
        states = np.concatenate([align(acoustics, utterance) for utterance in utterances])
        if gaussians == 1:
            acoustics = single_gaussians(parameters, states, count)
            continue
        mixtures, frames = acoustics.mixtures, parameters @ acoustics.imelda
        if mixtures.weights.shape[1] < gaussians:
            mixtures = mixtures.split(rng)
        for _ in range(4):
            mixtures = mixtures.reestimated(mixtures.count(frames, states, np.ones(len(frames), np.float32)))
        acoustics = Acoustics(acoustics.imelda, mixtures, unit_bigram(states, units))
    return acoustics


def align(acoustics: Acoustics, utterance: Utterance) -> Indices:
    """The likeliest state of each speech frame."""
    scores = acoustics.state_scores(utterance.parameters @ acoustics.imelda, utterance.speech)
    states = hmm.occupancies(scores, utterance.words).argmax(1)
    silent = states < hmm.STATES_PER_UNIT
    states[silent] = scores[silent, : hmm.STATES_PER_UNIT].argmax(1)
    return states[utterance.speech]


def unit_bigram(states: Indices, units: int) -> Floats:
    spoken = states // hmm.STATES_PER_UNIT
    changes = np.flatnonzero(np.diff(spoken))
    counts = np.ones((units, units))
    np.add.at(counts, (spoken[changes + 1], spoken[changes]), 1)
    return np.log(counts / counts.sum(0)).astype(np.float32)


def _evenly(utterance: Utterance) -> Indices:
    """The flat start: every state gets the same share of the speech, and the quietest frames are silence."""
    chain = (hmm.STATES_PER_UNIT * np.concatenate(utterance.words)[:, None] + np.arange(3)).ravel()
    level = utterance.parameters[utterance.speech, :8].max(1)
    states = chain[np.arange(len(level)) * len(chain) // len(level)]
    quiet = np.flatnonzero(level <= np.quantile(level, 0.03))
    states[quiet] = quiet % hmm.STATES_PER_UNIT
    return states


def single_gaussians(parameters: Floats, states: Indices, count: int) -> Acoustics:
    """IMELDA for this alignment, and one Gaussian for each state in its space."""
    shape, ones = (count, 1, DIMENSIONS), np.ones(len(states), np.float32)
    flat = Mixtures(np.ones((count, 1), np.float32), np.zeros(shape, np.float32), np.ones(shape, np.float32))
    centres = flat.reestimated(flat.count(parameters, states, ones)).means[states, 0]
    residuals = parameters - centres
    imelda = discriminants(residuals.T @ residuals / len(states), centres.T @ centres / len(states))
    mixtures = flat.reestimated(flat.count(parameters @ imelda, states, ones))
    return Acoustics(imelda, mixtures, unit_bigram(states, count // hmm.STATES_PER_UNIT))
