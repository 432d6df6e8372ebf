"""A recording as it would sound through a trunk with sharp band edges."""

import io

import numpy as np
import soundfile

from ...models.spectra import RATE, Samples

NARROWBAND = (300, 3400)
_REACH = 150  # samples on either side


def band_passed(sound: np.ndarray, low_hz: float, high_hz: float) -> np.ndarray:
    """By a windowed sinc, without its delay."""
    taps = np.arange(-_REACH, _REACH + 1)
    low, high = (2 * hz / RATE * np.sinc(2 * hz / RATE * taps) for hz in (low_hz, high_hz))
    response = ((high - low) * np.kaiser(len(taps), 12)).astype(np.float32)
    return np.convolve(sound.astype(np.float32), response)[_REACH:-_REACH]


def coded(samples: Samples, codec: str) -> Samples:
    """Through one of libsndfile's codecs."""
    soundfile.write(file := io.BytesIO(), samples, RATE, codec, format="WAV")
    file.seek(0)
    return np.asarray(soundfile.read(file, len(samples), dtype="int16")[0], np.int16)


def narrowband(samples: Samples) -> Samples:
    return coded(np.clip(band_passed(samples, *NARROWBAND).round(), -32768, 32767).astype(np.int16), "ULAW")
