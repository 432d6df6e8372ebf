"""Trains what the two papers' systems need beyond the phone models."""

from collections import Counter
from pathlib import Path

import numpy as np

from ...models.acoustics import Acoustics
from ...models.compact import halved, mixtures_of
from ...models.eigenchannels import Eigenchannels
from ...models.lexicon import words_of
from ...models.mixtures import Counts
from ...models.ngrams import Grams, packed
from ...models.runtime import Network
from ...models.shipped import save_arrays
from ..frontend.recognizers import Alignment
from ..systems import Speech, gmm, lexical
from .corpus import Corpus
from .gaussians import grown_mixtures, train_contexts
from .monophones import Utterance
from .sessions import Sessions, simulated_sessions
from .streams import background, fuse_streams, train_tokenizer

_GAUSSIANS = 512
_FRAME_CHANNELS, _GMM_CHANNELS = 16, 30
_TOKENIZER_UNITS = (24, 48)


def train_paper_systems(
    corpus: Corpus, utterances: list[Utterance], acoustics: Acoustics, gate: Network, out_folder: Path
) -> None:
    """`out_folder` must already hold `acoustics`."""
    sessions = simulated_sessions(corpus, acoustics, gate)
    save_arrays(out_folder, "contexts", train_contexts(utterances, acoustics).arrays())
    _train_frame_channels(sessions, acoustics, out_folder)
    _train_gmm(sessions, out_folder)
    _train_streams(sessions, acoustics, out_folder)
    _count_words(corpus, out_folder)


def _train_frame_channels(sessions: Sessions, acoustics: Acoustics, folder: Path) -> None:
    def counted(speech: Speech) -> Counts:
        aligned = Alignment.joined(speech.alignments)
        frames, states = aligned.frames[aligned.spoken], aligned.states[aligned.spoken]
        return acoustics.mixtures.count(frames, states, np.ones(len(frames), np.float32))

    counts = ([counted(speech) for speech in speaker] for speaker in sessions)
    save_arrays(
        folder, "frames-channels", Eigenchannels.fit(acoustics.mixtures, counts, _FRAME_CHANNELS).arrays()
    )


def _train_gmm(sessions: Sessions, folder: Path) -> None:
    speakers = [[gmm.warped(speech) for speech in speaker] for speaker in sessions]
    frames = np.concatenate([call for speaker in speakers for call in speaker])
    arrays = halved(grown_mixtures(frames, np.zeros(len(frames), np.int64), 1, _GAUSSIANS))
    save_arrays(folder, "gmm", arrays)
    mixture = mixtures_of(arrays)
    counts = ([gmm.counted(mixture, call) for call in speaker] for speaker in speakers)
    save_arrays(folder, "gmm-channels", Eigenchannels.fit(mixture, counts, _GMM_CHANNELS).arrays())


def _train_streams(sessions: Sessions, acoustics: Acoustics, folder: Path) -> None:
    streams = {"phones": background(sessions, acoustics)}
    for units in _TOKENIZER_UNITS:
        tokenizer = train_tokenizer([speech for speaker in sessions for speech in speaker], units)
        streams[f"units-{units}"] = tokenizer.arrays() | background(sessions, tokenizer)
    for name, arrays in streams.items():
        save_arrays(folder, f"stream-{name}", arrays)
    fuse_streams(sessions, list(streams), folder)


def _count_words(corpus: Corpus, folder: Path) -> None:
    texts = (text for voice in corpus.voices for _, text in voice.utterances)
    counts = Counter(key for text in texts for key in Grams(lexical.ORDER).feed([*words_of(text), None]))
    save_arrays(folder, "lexical", packed(counts))
