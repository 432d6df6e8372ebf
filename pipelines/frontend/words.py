"""Vosk as a recognizer: its words, aligned to HMM states with the dictionary."""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import soxr
import vosk

from ...models import hmm
from ...models.acoustics import Acoustics
from ...models.errors import CallprintError
from ...models.lexicon import Lexicon
from ...models.spectra import FRAME_RATE, RATE
from .blocks import BLOCK_FRAMES, Block
from .recognizers import Alignment, PhoneRecognizer, Word

# Less than half the CPU of the model's own beam, for the same word error on telephone audio.
_SEARCH = "\n--max-active=600\n--min-active=50\n--beam=8\n"
_MOST_LAG_FRAMES = 3 * FRAME_RATE
_QUIET_BLOCKS = 2


def load_vosk(folder: Path) -> Any:
    """Vosk reads its beam from the model's folder, so it is shown a copy made of links."""
    vosk.SetLogLevel(-2)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            for part in ("am", "graph", "ivector"):
                Path(scratch, part).symlink_to((folder / part).resolve(strict=True))
            Path(scratch, "conf").mkdir()
            shutil.copyfile(folder / "conf/mfcc.conf", Path(scratch, "conf/mfcc.conf"))
            Path(scratch, "conf/model.conf").write_text((folder / "conf/model.conf").read_text() + _SEARCH)
            return vosk.Model(scratch)
        except Exception as error:  # Vosk raises nothing narrower
            raise CallprintError(
                f"{folder} is damaged; delete it and run `callprint models download`"
            ) from error


class Decoder:
    """One stream through Vosk. Long silences are left out, since they cost as much to decode as speech."""

    def __init__(self, model: Any) -> None:
        self._vosk = vosk.KaldiRecognizer(model, 2 * RATE)
        self._vosk.SetWords(True)
        self._vosk.SetPartialWords(True)
        self._upsampler = soxr.ResampleStream(RATE, 2 * RATE, 1, "int16", "LQ")
        self._skipped = 0
        self._quiet = _QUIET_BLOCKS

    def feed(self, block: Block, final: bool) -> tuple[list[Word], bool]:
        """The words of the present utterance so far, and whether it is over."""
        self._quiet = 0 if block.speech.any() else self._quiet + 1
        if self._quiet > _QUIET_BLOCKS:
            self._skipped += BLOCK_FRAMES
            return [], True
        over = self._vosk.AcceptWaveform(self._upsampler.resample_chunk(block.samples).tobytes())
        if final or self._quiet == _QUIET_BLOCKS:
            return self._words(self._vosk.FinalResult(), "result"), True
        if over:
            return self._words(self._vosk.Result(), "result"), True
        return self._words(self._vosk.PartialResult(), "partial_result"), False

    def _words(self, result: str, key: str) -> list[Word]:
        return [
            Word(word["word"], *(self._skipped + round(word[at] * FRAME_RATE) for at in ("start", "end")))
            for word in json.loads(result).get(key, [])
        ]


class WordRecognizer:
    """Frames settle as Vosk's words do, or after three seconds at most.

    Frames that no word covers keep the phone recognizer's states. A revision never reopens a settled frame,
    or gives a word again.
    """

    def __init__(self, acoustics: Acoustics, lexicon: Lexicon, model: Any) -> None:
        self._acoustics, self._lexicon = acoustics, lexicon
        self._phones = PhoneRecognizer(acoustics)
        self._decoder = Decoder(model)
        self._open = Alignment.nothing()
        self._settled = 0
        self._last: Word | None = None

    def feed(self, block: Block, final: bool = False, with_words: bool = True) -> Alignment:
        held = Alignment.joined([self._open, self._phones.feed(block, final)])
        frames, speech, states = held.frames, held.speech, held.states
        audible = block if with_words else replace(block, speech=np.zeros_like(block.speech))
        words, over = self._decoder.feed(audible, final)
        count = len(states) if over else max(0, len(states) - _MOST_LAG_FRAMES)
        fresh = []
        for word in words if over else words[:-1]:  # the last may be only the start of a word
            start, end = max(0, word.start - self._settled), min(len(states), word.end - self._settled)
            if 2 * (end - start) > word.end - word.start:
                if self._last is None or 2 * word.start > self._last.start + self._last.end:
                    fresh.append(word)  # and not a longer reading of the word last given
                    self._last = word
                count = max(count, end)
                scores = self._acoustics.state_scores(frames[start:end], np.ones(end - start, bool))
                shares = hmm.occupancies(scores, [self._lexicon.units(word.text)], pauses=False)
                states[start:end] = np.where(shares.sum(1) > 0.5, shares.argmax(1), states[start:end])
        self._open = Alignment(frames[count:], speech[count:], states[count:])
        self._settled += count
        return Alignment(frames[:count], speech[:count], states[:count], tuple(fresh))
