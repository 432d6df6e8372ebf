"""Synthetic things that a line carries besides speech: noise, signalling tones and hold music."""

import numpy as np
from numpy.random import Generator

from ...models.spectra import RATE, Floats

_SIGNAL_HZ = (350, 400, 425, 440, 480, 620, 697, 770, 852, 941, 1100, 1209, 1336, 1477, 1633, 2100)
_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])


def noise(length: int, rng: Generator) -> Floats:
    """Coloured noise, sometimes pulsing, sometimes over mains hum."""
    spectrum = np.fft.rfft(rng.standard_normal(length, np.float32))
    sound = np.fft.irfft(spectrum / (np.arange(len(spectrum)) + 30) ** rng.uniform(-0.3, 1.2), length)
    time = np.arange(length) / RATE
    if rng.random() < 0.3:
        sound *= 1 + rng.random() * np.sin(2 * np.pi * rng.uniform(0.2, 8) * time)
    if rng.random() < 0.15:
        sound += np.sign(np.sin(2 * np.pi * rng.choice([50, 60]) * time)) * sound.std() * rng.uniform(0, 4)
    return sound.astype(np.float32)


def tones(length: int, rng: Generator) -> Floats:
    """Keypad digits, ringing, beeps and sweeps."""
    sound = np.zeros(length, np.float32)
    on, off = np.exp(rng.uniform(np.log(0.05), np.log(3), 2))
    at = 0
    while at < length:
        time = np.arange(min(length - at, int(on * RATE))) / RATE
        sweep = rng.normal(0, 300) if rng.random() < 0.15 else 0
        for _ in range(rng.integers(1, 3)):
            hz = rng.choice(_SIGNAL_HZ) if rng.random() < 0.7 else rng.uniform(100, 3400)
            sound[at : at + len(time)] += np.sin(2 * np.pi * (hz + sweep * time) * time)
        at += len(time) + int(off * RATE * rng.random())
    return sound


def music(length: int, rng: Generator) -> Floats:
    """A few instruments in one key, with or without drums."""
    beat, key = rng.uniform(0.2, 0.7), rng.uniform(0, 12)
    sound = sum(_part(length, rng, beat, key) * rng.uniform(0.3, 1) for _ in range(rng.integers(1, 5)))
    if rng.random() < 0.5:
        since_hit = np.arange(length) / RATE % (beat * rng.choice([0.5, 1, 2]))
        drum = noise(length, rng) * np.exp(-since_hit / rng.uniform(0.01, 0.12))
        sound = sound + drum / drum.std() * np.std(sound) * rng.uniform(0.1, 1.2)
    return np.asarray(sound, np.float32)


def _part(length: int, rng: Generator, beat: float, key: float) -> Floats:
    sound = np.zeros(length, np.float32)
    harmonics = np.arange(1, rng.integers(2, 25))
    timbre = harmonics ** -rng.uniform(0.2, 2.5) * rng.lognormal(0, 0.7, len(harmonics))
    attack, decay = np.exp(rng.uniform(np.log([0.003, 0.06]), np.log([0.15, 4])))
    lowest, voices, ring = rng.uniform(55, 500), rng.choice([1, 1, 3]), rng.uniform(0.6, 2.5)
    vibrato = rng.choice([0, 0, rng.uniform(0, 0.025)])
    at = 0
    while at < length:
        step = int(beat * rng.choice([0.5, 0.5, 1, 1, 2, 4]) * RATE)
        time = np.arange(min(length - at, int(step * ring)), dtype=np.float32) / RATE
        envelope = np.minimum(time / attack, 1) * np.exp(-time / decay) * np.minimum(time[::-1] / 0.02, 1)
        for degree in rng.integers(10) + 2 * np.arange(voices):
            hz = lowest * 2 ** ((key + _SCALE[degree % 7]) / 12 + degree // 7)
            phase = 2 * np.pi * hz * (time + vibrato / 35 * np.sin(35 * time))
            audible = harmonics * hz < RATE / 2
            partials = np.sin(np.outer(phase, harmonics[audible]).astype(np.float32))
            sound[at : at + len(time)] += partials @ timbre[audible].astype(np.float32) * envelope
        at += step
    return sound / (sound.std() + 1e-6)
