"""A random telephone line: room, background, handset, distortion, codec and packet loss."""

import subprocess
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from ...models.spectra import RATE, Floats, Samples
from ..frontend.lines import coded

Background = Callable[[int, Generator], Floats]
_PACKET = 160
_RAW = ("-t", "s16", "-r", str(RATE), "-c", "1", "-")  # our samples, to SoX


def transmit(speech: Floats, rng: Generator, background: Background, handset: int | None = None) -> Samples:
    """Send sound down a line, keeping its length. Equal `handset` seeds give the same handset and codec."""
    device = np.random.default_rng(handset) if handset is not None else rng
    sound = _level(speech)
    if rng.random() < 0.35:
        sound = _level(_filter(sound, _room(rng)))
    if rng.random() < 0.85:
        sound = sound + _level(background(len(sound), rng)) * 10 ** (-rng.uniform(5, 35) / 20)
    if device.random() < 0.9:
        sound = _filter(sound, _handset(device))
    if device.random() < 0.5:
        drive, bias = device.uniform(0.1, 0.8), device.uniform(-0.3, 0.3)
        sound = np.tanh(_level(sound) * drive + bias) - np.tanh(bias)
    sound = _level(sound) * 32768 * 10 ** (-rng.uniform(15, 38) / 20)
    samples = _code(np.clip(sound, -32768, 32767).astype(np.int16), device)
    if rng.random() < 0.4:
        for start in np.flatnonzero(rng.random(len(samples) // _PACKET) < rng.uniform(0, 0.06)) * _PACKET:
            samples[start : start + _PACKET] = 0
    return samples


def band_pass(samples: Samples, edges: tuple[float, float] | None) -> Samples:
    """Through G.711, and first through a filter with sharp edges at these frequencies. 0 is no lower edge."""
    if edges:
        command = ["sox", "-R", *_RAW, *_RAW, "sinc", f"{round(edges[0]) or ''}-{round(edges[1])}"]
        filtered = subprocess.run(command, input=samples.tobytes(), capture_output=True, check=True).stdout
        samples = np.frombuffer(filtered, np.int16)
    return coded(samples, "ULAW")


def _level(sound: np.ndarray) -> Floats:
    return sound / (sound.std() + 1e-9)


def _filter(sound: np.ndarray, response: Floats) -> Floats:
    size = -(-(len(sound) + len(response)) // 8192) * 8192
    filtered = np.fft.irfft(np.fft.rfft(sound, size) * np.fft.rfft(response, size), size)
    return filtered[: len(sound)].astype(np.float32, copy=False)


def _room(rng: Generator) -> Floats:
    time = np.arange(int(rng.uniform(0.1, 0.8) * RATE)) / RATE
    tail = rng.standard_normal(len(time)) * 10 ** (-3 * time / time[-1]) * (time > rng.uniform(0.001, 0.01))
    tail *= 10 ** (-rng.uniform(-2, 16) / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return tail.astype(np.float32)


def _handset(rng: Generator) -> Floats:
    hz = np.linspace(1, RATE / 2, 129)
    points = rng.integers(4, 14)
    decibels = np.interp(hz, np.linspace(0, RATE / 2, points), rng.normal(0, rng.uniform(1, 6), points))
    gain = 10 ** ((decibels + rng.normal(0, 2.5) * np.log2((hz + 200) / 1200)) / 20)
    gain /= np.sqrt(1 + (rng.uniform(50, 450) / hz) ** (2 * rng.integers(1, 6)))
    gain /= np.sqrt(1 + (hz / rng.uniform(2900, 4000)) ** (2 * rng.integers(4, 20)))
    return (np.roll(np.fft.irfft(gain), 64)[:129] * np.hanning(129)).astype(np.float32)


def _code(samples: Samples, rng: Generator) -> Samples:
    codec = rng.choice(["ULAW", "ALAW", "GSM610", "G721_32", "amr"], p=[0.23, 0.1, 0.3, 0.05, 0.32])
    heard = _through_amr(samples, int(rng.integers(8))) if codec == "amr" else coded(samples, codec)
    return np.resize(heard, len(samples)).astype(np.int16)


def _through_amr(samples: Samples, mode: int) -> Samples:
    """SoX is the one common tool that still encodes AMR."""
    data = samples.tobytes()
    for arguments in ([*_RAW, "-t", "amr-nb", "-C", str(mode), "-"], ["-t", "amr-nb", "-", *_RAW]):
        data = subprocess.run(["sox", *arguments], input=data, capture_output=True, check=True).stdout
    return np.frombuffer(data, np.int16)
