"""Training speech in memory, and excerpts of it as they would sound on a call."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr
from numpy.random import Generator

from ...models.errors import CallprintError
from ...models.spectra import HOP, RATE, Floats, Mask, Samples
from ..evaluation.manifest import Row
from ..frontend.audio import read_audio
from ..workers.batch import in_parallel
from . import sounds
from .channel import transmit


def spoken_frames(samples: Samples) -> Mask:
    """Which 10 ms frames of a clean recording hold speech, going by their energy."""
    frames = np.diff(samples.astype(np.float32), prepend=0).reshape(-1, HOP)
    frames += 0.3 * samples.reshape(-1, HOP)
    level = 10 * np.log10(np.convolve(frames.var(1), np.ones(3) / 3, "same") + 1)
    floor, peak = np.percentile(level, [5, 97])
    loud = level > np.clip(floor + 9, peak - 32, peak - 14)
    sustained = np.convolve(loud, np.ones(7), "same") >= 4
    return np.convolve(sustained, np.ones(7), "same") > 0


@dataclass(frozen=True)
class Voice:
    """One speaker's recordings, end to end."""

    name: str
    samples: Samples
    spoken: Mask
    utterances: list[tuple[slice, str]]


class Corpus:
    def __init__(self, rows: Sequence[Row], noises: Sequence[Path] = ()) -> None:
        by_speaker: dict[str, list[Row]] = {}
        for row in rows:
            if row.role == "traffic":  # its speaker is only a claim
                continue
            if not row.speaker:
                raise CallprintError(f"line {row.line}: training needs a speaker for {row.audio}")
            by_speaker.setdefault(row.speaker, []).append(row)
        voices = in_parallel(_read_voice, list(by_speaker.items()), "Reading speech")
        self.voices = [voice for voice in voices if voice.spoken.sum() >= 100]
        if len(self.voices) < 4:
            raise CallprintError("training needs at least 4 speakers with a second of speech each")
        self._noises = [sound for path in noises if (sound := read_audio(path).astype(np.float32)).any()]
        self._music = [sounds.music(8 * RATE, np.random.default_rng(seed)) for seed in range(60)]
        share = np.sqrt([voice.spoken.sum() for voice in self.voices])
        self._share = share / share.sum()

    def pick(self, rng: Generator) -> int:
        """A speaker, favouring those with more speech less than in proportion."""
        return int(rng.choice(len(self.voices), p=self._share))

    def excerpt(self, speaker: int, frames: int, rng: Generator, speed: float = 1) -> tuple[Samples, Mask]:
        """A segment with so many frames of speech or more, after a random line, and which frames they are."""
        voice = self.voices[speaker]
        spoken = np.flatnonzero(voice.spoken)
        first = rng.integers(len(spoken))
        laps, last = divmod(first + int(frames * speed) + 30, len(spoken))
        span = np.arange(spoken[first] - 10, spoken[last] + laps * len(voice.spoken) + 10) % len(voice.spoken)
        sound = voice.samples.reshape(-1, HOP)[span].ravel().astype(np.float32)
        if speed != 1:
            sound = soxr.resample(sound, RATE * speed, RATE)
        mask = voice.spoken[span][(np.arange(len(sound) // HOP - 1) * speed).astype(int)]
        return transmit(sound[: len(mask) * HOP], rng, self.background), mask

    def background(self, length: int, rng: Generator) -> Floats:
        kind = rng.random()
        if kind < 0.3:
            talkers = [self.voices[self.pick(rng)].samples for _ in range(rng.integers(3, 8))]
            return np.sum([_loop(talker, length, rng) for talker in talkers], 0)
        if kind < 0.4:
            return _loop(self._music[rng.integers(len(self._music))], length, rng)
        return self.ambience(length, rng)

    def ambience(self, length: int, rng: Generator) -> Floats:
        if self._noises and rng.random() < 0.6:
            return _loop(self._noises[rng.integers(len(self._noises))], length, rng)
        return sounds.noise(length, rng)


def _loop(sound: Floats | Samples, length: int, rng: Generator) -> Floats:
    piece = sound.take(np.arange(length) + rng.integers(len(sound)), mode="wrap").astype(np.float32)
    return piece / (piece.std() + 1e-6)


def _read_voice(entry: tuple[str, list[Row]]) -> Voice:
    name, rows = entry
    clips, utterances, at = [], [], 0
    for row in rows:
        clip = read_audio(row.path, row.channel)
        clips.append(np.pad(clip, (0, max(-len(clip) % HOP, 10 * HOP - len(clip)))))
        if row.text:
            utterances.append((slice(at, at + len(clips[-1])), row.text))
        at += len(clips[-1])
    return Voice(name, np.concatenate(clips), np.concatenate([spoken_frames(c) for c in clips]), utterances)
