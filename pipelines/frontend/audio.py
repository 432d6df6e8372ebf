"""Audio files as a PBX or a phone saves them, read as mono 16-bit samples at 8 kHz."""

from collections.abc import Iterator
from contextlib import nullcontext
from os import SEEK_END
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
import soxr
from av.container import InputContainer
from av.error import FFmpegError, InvalidDataError
from numpy.typing import NDArray

from ...models.errors import CallprintError
from ...models.spectra import RATE

MAX_SECONDS = 2 * 3600
MAX_CHANNELS = 8
SOURCE_RATES = range(4000, 384_001)

# Playlists and other formats that name further files are left out, and no protocol may be opened.
_CONTAINERS = "wav,w64,flac,mp3,ogg,mov,aac,amr,matroska,au,aiff,caf"
_NO_PROTOCOL = "none"
_HEADERLESS = {
    ".ulaw": ("mulaw", 8000),
    ".alaw": ("alaw", 8000),
    ".sln": ("s16le", 8000),
    ".sln16": ("s16le", 16000),
    ".gsm": ("gsm", 8000),
}
_SAME_SIDE_CORRELATION = 0.95
_DAMAGED_PACKETS = 2  # a recording that was cut off ends in a broken packet


class AudioError(CallprintError):
    """A recording that cannot be used."""


def read_audio(
    source: Path | BinaryIO,
    channel: int | None = None,
    *,
    name: str | None = None,
    max_seconds: float = MAX_SECONDS,
) -> NDArray[np.int16]:
    """Channels count from 1. `name` appears in errors, and its suffix identifies headerless audio."""
    name = name or (str(source) if isinstance(source, Path) else "the recording")
    try:
        with source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
            sides = _decode(file, Path(name).suffix.lower(), max_seconds)
        return _pick_side(sides, channel)
    except AudioError as error:
        cause = str(error)
    except FFmpegError:
        cause = (
            "damaged, or not in a format that Callprint reads "
            "(WAV, FLAC, MP3, Ogg, M4A, or headerless .ulaw, .alaw, .sln or .gsm)"
        )
    except OSError as error:
        cause = error.strerror or str(error)
    raise AudioError(f"{name if name.isprintable() else ascii(name)}: {cause}")


class _Source:
    """A file as FFmpeg sees it: nameless, and answering an impossible seek with failure, not an exception."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.read, self.tell = file.read, file.tell

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError):
            return -1


def _decode(file: BinaryIO, suffix: str, max_seconds: float) -> NDArray[np.int16]:
    """Samples by channel, at 8 kHz."""
    if not file.seek(0, SEEK_END):
        raise AudioError("is empty")
    file.seek(0)
    raw_format, raw_rate = _HEADERLESS.get(suffix, (None, None))
    options = {"protocol_whitelist": _NO_PROTOCOL, "format_whitelist": raw_format or _CONTAINERS}
    if raw_format:
        options["sample_rate"] = str(raw_rate)
    pieces: list[NDArray[np.int16]] = []
    resampler, seconds = None, 0.0
    with av.open(_Source(file), "r", raw_format, container_options=options) as container:
        for block, rate in _blocks(container):
            seconds += len(block) / rate
            if seconds > max_seconds:
                raise AudioError(f"longer than the limit of {max_seconds:g} seconds")
            if rate != RATE:
                resampler = resampler or soxr.ResampleStream(rate, RATE, block.shape[1])
                block = resampler.resample_chunk(block)
            pieces.append(_to_int16(block))
    if not pieces:
        raise AudioError("holds no audio")
    if resampler:
        nothing = np.empty((0, pieces[0].shape[1]), np.float32)
        pieces.append(_to_int16(resampler.resample_chunk(nothing, last=True)))
    return np.concatenate(pieces).T


def _blocks(container: InputContainer) -> Iterator[tuple[NDArray[np.float32], int]]:
    """Long runs of float samples, a column to a channel, with their rate."""
    converter = av.AudioResampler(format="flt", frame_size=1 << 16)
    for frame in _frames(container):
        for block in converter.resample(frame):
            samples = np.asarray(block.to_ndarray(), np.float32).reshape(block.samples, -1)
            yield np.nan_to_num(samples, posinf=1, neginf=-1), block.sample_rate


def _frames(container: InputContainer) -> Iterator[av.AudioFrame | None]:
    """Decoded frames, all of one shape, then None."""
    tracks = container.streams.audio
    if len(tracks) != 1:
        raise AudioError(f"holds {len(tracks)} audio tracks; it must hold one")
    shape, damaged = None, 0
    for packet in container.demux(tracks[0]):
        try:
            frames = packet.decode()
        except InvalidDataError:
            damaged += 1
            if damaged > _DAMAGED_PACKETS:
                raise
            continue
        for frame in frames:
            if frame.sample_rate not in SOURCE_RATES:
                raise AudioError(f"a sample rate of {frame.sample_rate} Hz is outside 4 to 384 kHz")
            if frame.layout.nb_channels > MAX_CHANNELS:
                raise AudioError(f"has {frame.layout.nb_channels} channels; the limit is {MAX_CHANNELS}")
            previous, shape = shape, (frame.sample_rate, frame.layout.name, frame.format.name)
            if previous not in (None, shape):
                raise AudioError("changes its sample rate or channels part way through")
            yield frame
    yield None


def _to_int16(block: NDArray[np.float32]) -> NDArray[np.int16]:
    return np.rint(np.clip(block, -1, 32767 / 32768) * 32768).astype(np.int16)


def _pick_side(sides: NDArray[np.int16], channel: int | None) -> NDArray[np.int16]:
    count = len(sides)
    if channel is None:
        if not all(_same_side(sides[0], other) for other in sides[1:]):
            raise AudioError(
                f"its {count} channels differ, as the sides of a call do; "
                f"say which is the speaker's with --channel (1 to {count})"
            )
        channel = 1
    if not 1 <= channel <= count:
        raise AudioError(f"has no channel {channel}, only {count}; channels count from 1")
    return np.ascontiguousarray(sides[channel - 1])


def _same_side(first: NDArray[np.int16], second: NDArray[np.int16]) -> bool:
    """Whether two channels are one signal, but for level and coding noise."""
    if np.array_equal(first, second):
        return True
    a, b = (side - side.mean(dtype=np.float32) for side in (first, second))
    return abs(float(a @ b)) > _SAME_SIDE_CORRELATION * float(np.linalg.norm(a) * np.linalg.norm(b))
