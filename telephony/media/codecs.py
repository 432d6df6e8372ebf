"""Payloads to and from 8 kHz samples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, cast

import av
import numpy as np
from av.error import FFmpegError

from ..call import RATE, Samples


class Coder(Protocol):
    def decode(self, payload: bytes) -> Samples:
        """Raises ValueError on a payload that is not audio."""
        ...

    def encode(self, samples: Samples) -> list[bytes]: ...


class G711:
    def __init__(self, magnitudes: np.ndarray, positive: np.ndarray) -> None:
        self._samples = np.where(positive, magnitudes, -magnitudes).astype(np.int16)
        self._codes = np.argsort(self._samples, kind="stable").astype(np.uint8)
        levels = self._samples[self._codes].astype(np.int32)
        self._edges = (levels[:-1] + levels[1:]) // 2

    def decode(self, payload: bytes) -> Samples:
        return self._samples.take(np.frombuffer(payload, np.uint8))

    def encode(self, samples: Samples) -> list[bytes]:
        return [self._codes[self._edges.searchsorted(samples, side="right")].tobytes()]


def _mu_law() -> G711:
    code = np.arange(256) ^ 0xFF
    segment, step = code >> 4 & 7, code & 15
    return G711(((8 * step + 132) << segment) - 132, code < 128)


def _a_law() -> G711:
    code = np.arange(256) ^ 0x55
    segment, step = code >> 4 & 7, code & 15
    return G711(np.where(segment, (16 * step + 264) << segment >> 1, 16 * step + 8), code >= 128)


MU_LAW = _mu_law()
A_LAW = _a_law()


class Linear:
    def decode(self, payload: bytes) -> Samples:
        return np.frombuffer(payload, ">i2").astype(np.int16)

    def encode(self, samples: Samples) -> list[bytes]:
        return [samples.astype(">i2").tobytes()]


def _frame(samples: Samples, rate: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], format="s16", layout="mono")
    frame.sample_rate = rate
    return frame


class Downsampler:
    """One stream of frames, at any one rate and layout, to 8 kHz mono."""

    def __init__(self) -> None:
        self._resampler = av.AudioResampler("s16", "mono", RATE)

    def convert(self, *frames: av.AudioFrame) -> Samples:
        parts = [part.to_ndarray()[0] for frame in frames for part in self._resampler.resample(frame)]
        return np.concatenate([np.empty(0, np.int16), *parts], dtype=np.int16)


class PcmStream:
    """Little-endian PCM at `rate`, cut anywhere, even inside a sample."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._odd_byte = b""
        self._downsampler = Downsampler()

    def decode(self, data: bytes) -> Samples:
        data = self._odd_byte + data
        samples = np.frombuffer(data, "<i2", len(data) // 2)
        self._odd_byte = data[samples.nbytes :]
        if self.rate == RATE or not len(samples):
            return samples
        return self._downsampler.convert(_frame(samples, self.rate))


class Wideband:
    def __init__(self, name: str, rate: int) -> None:
        self._decoder = cast(av.AudioCodecContext, av.CodecContext.create(name, "r"))
        self._encoder = cast(av.AudioCodecContext, av.CodecContext.create(name, "w"))
        for context in self._decoder, self._encoder:
            context.format, context.layout, context.sample_rate = "s16", "mono", rate
        self._downsampler = Downsampler()

    def decode(self, payload: bytes) -> Samples:
        try:
            return self._downsampler.convert(*self._decoder.decode(av.Packet(payload)))
        except FFmpegError as error:
            raise ValueError(error) from None

    def encode(self, samples: Samples) -> list[bytes]:
        """Payloads of 20 ms each; the encoder keeps what is left over."""
        return [bytes(packet) for packet in self._encoder.encode(_frame(samples, RATE))]


@dataclass(frozen=True)
class Codec:
    name: str
    clock_rate: int
    payload_type: int
    coder: Callable[[], Coder]
    channels: int = 1

    @property
    def rtpmap(self) -> str:
        return f"{self.name}/{self.clock_rate}" + (f"/{self.channels}" if self.channels > 1 else "")


CODECS = {
    codec.name: codec
    for codec in (
        Codec("PCMU", 8000, 0, lambda: MU_LAW),
        Codec("PCMA", 8000, 8, lambda: A_LAW),
        # G.722 is sampled at 16 kHz, but RFC 3551 keeps its RTP clock at 8000.
        Codec("G722", 8000, 9, lambda: Wideband("g722", 16000)),
        Codec("opus", 48000, 111, lambda: Wideband("libopus", 48000), channels=2),
        Codec("L16", 8000, 118, Linear),
    )
}
