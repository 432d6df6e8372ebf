import io
import shutil
import socket
import subprocess
import wave
from importlib.resources import files

import av
import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from callprint.pipelines.frontend.audio import AudioError, read_audio

CLIPS = files("callprint.agent") / "clips"
ALICE, BOB = (read_audio(CLIPS / f"{name}-call.opus")[:24000] for name in ("alice", "bob"))


def save(path, *sides, codec="pcm_s16le", rate=8000, bit_rate=None):
    samples = np.stack(sides, axis=1)
    if rate != 8000:
        samples = soxr.resample(samples, 8000, rate)
    layout = {1: "mono", 2: "stereo"}[len(sides)]
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), layout=layout)
    frame.sample_rate = rate
    with av.open(path, "w") as file:
        track = file.add_stream(codec, rate=rate, layout=layout)
        track.bit_rate = bit_rate or 24_000 * len(sides)
        file.mux(track.encode(frame) + track.encode(None))
    return path


def wav_bytes(samples, rate=8000, channels=1):
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return buffer.getvalue()


def likeness(heard, spoken):
    """The correlation at the best lag, since some codecs delay the signal."""
    heard, spoken = heard.astype(float), spoken.astype(float)
    size = 1 << 16
    products = np.fft.irfft(np.fft.rfft(heard, size) * np.fft.rfft(spoken, size).conj())
    return products.max() / np.linalg.norm(heard) / np.linalg.norm(spoken)


def refusal(*arguments, **options):
    with pytest.raises(AudioError) as caught:
        read_audio(*arguments, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.fixture
def sox():
    if not shutil.which("sox"):
        pytest.skip("needs sox")
    return lambda *arguments: (
        subprocess.run(["sox", "-D", *arguments], check=True, capture_output=True).stdout
    )


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s16le"),
        ("a.wav", "pcm_s24le"),
        ("a.wav", "pcm_f32le"),
        ("a.wav", "pcm_f64le"),
        ("a.flac", "flac"),
        ("a.m4a", "alac"),
        ("a.aiff", "pcm_s16be"),
    ],
)
def test_lossless_audio_at_8_khz_is_bit_exact(tmp_path, name, codec):
    samples = np.arange(-32768, 32768).astype(np.int16)
    heard = read_audio(save(tmp_path / name, samples, codec=codec))
    assert heard.dtype == np.int16
    assert np.array_equal(heard, samples)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.wav", ["-e", "mu-law"]),
        ("a.wav", ["-e", "a-law"]),
        ("a.WAV", ["-e", "gsm-full-rate"]),
        ("a.ulaw", ["-t", "ul"]),
        ("A.ALAW", ["-t", "al"]),
        ("a.sln", ["-t", "s16"]),
        ("a.gsm", ["-t", "gsm"]),
    ],
)
def test_pbx_formats_decode_exactly_as_sox_decodes_them(tmp_path, sox, name, kind):
    path = tmp_path / name
    sox(save(tmp_path / "source.wav", ALICE), *kind, path)
    described = [*kind, "-r", "8000", "-c", "1"] if kind[0] == "-t" else []
    expected = np.frombuffer(sox(*described, path, "-t", "s16", "-"), np.int16)
    assert np.array_equal(read_audio(path), expected)
    assert np.array_equal(read_audio(io.BytesIO(path.read_bytes()), name=name), expected)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.wav", "pcm_s16le", 16000),
        ("a.wav", "pcm_u8", 11025),
        ("a.wav", "pcm_f32le", 44100),
        ("a.flac", "flac", 96000),
        ("a.mp3", "libmp3lame", 8000),
        ("a.mp3", "libmp3lame", 44100),
        ("a.m4a", "aac", 16000),
        ("a.m4a", "aac", 48000),
        ("a.ogg", "libopus", 48000),
        ("a.webm", "libopus", 16000),
    ],
)
def test_any_rate_and_duplicated_stereo_give_the_same_speech(tmp_path, name, codec, rate, channels):
    heard = read_audio(save(tmp_path / name, *[ALICE] * channels, codec=codec, rate=rate))
    assert abs(len(heard) - len(ALICE)) < 800
    assert likeness(heard, ALICE) > 0.9
    assert heard.std() == pytest.approx(ALICE.std(), rel=0.1)


def test_ogg_vorbis_and_wideband_sln(tmp_path, sox):
    source = save(tmp_path / "source.wav", ALICE)
    sox(source, "-r", "22050", "-c", "2", tmp_path / "a.ogg")
    sox(source, "-r", "16000", "-t", "s16", tmp_path / "a.sln16")
    assert likeness(read_audio(tmp_path / "a.ogg"), ALICE) > 0.98
    assert likeness(read_audio(tmp_path / "a.sln16"), ALICE) > 0.99


def test_content_decides_the_format_when_the_suffix_is_wrong(tmp_path):
    path = save(tmp_path / "a.flac", ALICE, codec="flac").rename(tmp_path / "a.mp3")
    assert np.array_equal(read_audio(path), ALICE)


def test_one_voice_at_two_levels_is_one_side(tmp_path):
    assert np.array_equal(read_audio(save(tmp_path / "a.wav", ALICE, ALICE // 2)), ALICE)


@pytest.mark.parametrize(
    "other",
    [BOB, BOB // 30, np.zeros_like(BOB), BOB // 2 + ALICE // 4],
    ids=["agent", "quiet", "silent", "with-echo"],
)
@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.mp3", "libmp3lame")])
def test_two_sides_are_never_mixed_or_guessed(tmp_path, other, name, codec):
    assert "--channel (1 to 2)" in refusal(save(tmp_path / name, ALICE, other, codec=codec))


def test_channels_count_from_one(tmp_path):
    path = save(tmp_path / "call.wav", ALICE, BOB)
    assert np.array_equal(read_audio(path, 1), ALICE)
    assert np.array_equal(read_audio(path, 2), BOB)
    assert "no channel 0" in refusal(path, 0)
    assert "no channel 3" in refusal(path, 3)


def test_two_tracks_are_not_guessed_between(tmp_path):
    with av.open(tmp_path / "a.mka", "w") as file:
        tracks = [file.add_stream("pcm_s16le", rate=8000, layout="mono") for _ in range(2)]
        for track, side in zip(tracks, (ALICE, BOB), strict=True):
            frame = av.AudioFrame.from_ndarray(side[None], layout="mono")
            frame.sample_rate, frame.pts = 8000, 0
            file.mux(track.encode(frame))
    assert "2 audio tracks" in refusal(tmp_path / "a.mka")


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.flac", "flac"), ("a.mp3", "mp3")])
def test_a_recording_that_was_cut_off_gives_what_it_holds(tmp_path, name, codec):
    whole = save(tmp_path / name, ALICE, codec=codec).read_bytes()
    heard = read_audio(io.BytesIO(whole[: len(whole) * 3 // 4 | 1]))
    assert len(ALICE) / 2 < len(heard) < len(ALICE)
    assert likeness(heard, ALICE[: len(heard)]) > 0.95


def test_floats_out_of_range_are_clipped(tmp_path):
    data = save(tmp_path / "a.wav", np.zeros(100, np.int16), codec="pcm_f32le").read_bytes()
    wild = np.array([np.nan, np.inf, -np.inf, 3, -3], "<f4").tobytes()
    heard = read_audio(io.BytesIO(data[: -len(wild)] + wild))
    assert heard[-5:].tolist() == [0, 32767, -32768, 32767, -32768]


def test_errors_name_the_file_and_the_cause(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "notes.wav").write_text("These are not samples.\n" * 100)
    assert refusal(tmp_path / "gone.wav") == f"{tmp_path}/gone.wav: No such file or directory"
    assert "Is a directory" in refusal(tmp_path)
    assert "empty.wav: is empty" in refusal(tmp_path / "empty.wav")
    assert "notes.wav: damaged, or not in a format" in refusal(tmp_path / "notes.wav")
    assert "holds no audio" in refusal(io.BytesIO(wav_bytes(ALICE[:0])))
    assert "\x1b" not in refusal(io.BytesIO(b"?"), name="\x1b[2J\n.wav")


def test_limits():
    assert len(read_audio(io.BytesIO(wav_bytes(ALICE)), max_seconds=3)) == len(ALICE)
    assert "limit of 2 seconds" in refusal(io.BytesIO(wav_bytes(ALICE)), max_seconds=2)
    assert "1 Hz" in refusal(io.BytesIO(wav_bytes(ALICE, rate=1)))
    assert "12 channels" in refusal(io.BytesIO(wav_bytes(ALICE, channels=12)))


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.mp3", "mp3"), ("a.m4a", "aac")])
def test_a_file_cannot_lead_to_another_file(tmp_path, monkeypatch, name, codec):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / name, ALICE, codec=codec)
    playlists = {
        "list.ffconcat": f"ffconcat version 1.0\nfile {name}\n",
        "list.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{tmp_path / name}\n#EXT-X-ENDLIST\n",
    }
    for playlist, text in playlists.items():
        (tmp_path / playlist).write_text(text)
        assert "not in a format" in refusal(tmp_path / playlist)
        assert "not in a format" in refusal(io.BytesIO(text.encode()), name=playlist)


def test_a_file_cannot_lead_to_a_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"
        path = tmp_path / "list.m3u8"
        path.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{url}\n#EXT-X-ENDLIST\n")
        assert "not in a format" in refusal(path)
        assert len(read_audio(io.BytesIO(wav_bytes(ALICE)), name=url)) == len(ALICE)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.fixture(scope="module")
def small_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    codecs = {"wav": "pcm_mulaw", "flac": "flac", "mp3": "mp3", "m4a": "aac", "ogg": "libopus"}
    return [
        save(folder / f"a.{end}", ALICE[:3000], codec=codec).read_bytes() for end, codec in codecs.items()
    ]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    which=st.integers(0, 4), damage=st.dictionaries(st.integers(-700, 120), st.integers(0, 255), max_size=6)
)
def test_a_damaged_file_gives_samples_or_one_line(small_files, which, damage):
    data = bytearray(small_files[which])
    for position, value in damage.items():
        data[position] = value
    try:
        heard = read_audio(io.BytesIO(data))
    except AudioError as error:
        assert str(error).startswith("the recording: ") and str(error).isprintable()
    else:
        assert heard.dtype == np.int16 and heard.ndim == 1
