"""The open systems that Callprint is compared with, used as their own examples use them.

    python benchmarks/peers.py MANIFEST MODELS [--peer sherpa-onnx] [--speakers 12]

Needs the `bench` extra. The Vosk peer also needs vosk-model-spk-0.4, from Vosk's site, in MODELS.
"""

import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import click
import numpy as np
import sherpa_onnx
import soxr
import vosk
from campplus_onnx import export
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from callprint.models.pretrained import VOSK
from callprint.pipelines.evaluation.manifest import Row, read_manifest
from callprint.pipelines.evaluation.trials import Trials
from callprint.pipelines.frontend.audio import RATE, read_audio


class Peer(Protocol):
    name: str

    def embed(self, samples: NDArray[np.int16]) -> np.ndarray:
        """All zeros where the peer gives no embedding."""
        ...


class SherpaOnnx:
    """CAM++ in float32, one pass a clip."""

    name = "sherpa-onnx"

    def __init__(self, models_dir: Path) -> None:
        with tempfile.TemporaryDirectory() as cache:
            model = Path(cache, "campplus.onnx")
            export(models_dir, model)
            config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(model), num_threads=1)
            self._extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)

    def embed(self, samples: NDArray[np.int16]) -> np.ndarray:
        stream = self._extractor.create_stream()
        stream.accept_waveform(16000, soxr.resample(samples / np.float32(32768), RATE, 16000))
        stream.input_finished()
        if not self._extractor.is_ready(stream):
            return np.zeros(self._extractor.dim)
        return np.array(self._extractor.compute(stream))


class Vosk:
    """Its x-vector of each utterance, averaged by length."""

    name = "vosk"

    def __init__(self, models_dir: Path) -> None:
        vosk.SetLogLevel(-1)
        self._words = vosk.Model(str(VOSK.path(models_dir)))
        self._voices = vosk.SpkModel(str(models_dir / "vosk-model-spk-0.4"))

    def embed(self, samples: NDArray[np.int16]) -> np.ndarray:
        recognizer = vosk.KaldiRecognizer(self._words, 16000)
        recognizer.SetSpkModel(self._voices)
        wide = soxr.resample(samples, RATE, 16000)
        results = [
            recognizer.Result()
            for start in range(0, len(wide), 4000)
            if recognizer.AcceptWaveform(wide[start : start + 4000].tobytes())
        ]
        total = np.zeros(128)
        for result in map(json.loads, [*results, recognizer.FinalResult()]):
            if "spk" in result:
                total += result["spk_frames"] * np.array(result["spk"])
        return total


PEERS = {peer.name: peer for peer in (SherpaOnnx, Vosk)}


class Result(NamedTuple):
    """The scores are cosines, not LLRs, so Cllr means nothing; and a peer makes no decisions."""

    trials: Trials
    cpu_ms: float  # per second of call audio


def some_speakers(rows: Sequence[Row], count: int | None) -> list[Row]:
    """The rows of `count` speakers spread evenly through the manifest, or of them all."""
    speakers = list(dict.fromkeys(row.speaker for row in rows))
    chosen = {speakers[int(at)] for at in np.linspace(0, len(speakers) - 1, count or len(speakers))}
    return [row for row in rows if row.speaker in chosen]


def score(peer: Peer, rows: Sequence[Row], seconds: Sequence[float] = (3, 5, 10)) -> Result:
    """Every test row against every enrolled speaker, by cosine."""
    voices: dict[str, list[np.ndarray]] = {}
    genders: dict[str, str | None] = {}
    calls, heard, durations = [], [], []
    cpu = audio_seconds = 0.0
    with threadpool_limits(1):
        for row in tqdm(rows, desc=peer.name, unit="file", disable=None):
            samples = read_audio(row.path, row.channel)
            if row.role == "enroll" and row.speaker:
                voices.setdefault(row.speaker, []).append(_unit(peer.embed(samples)))
                genders[row.speaker] = row.gender
                continue
            clips = [samples[: round(cut * RATE)] for cut in seconds]
            start = time.process_time()
            heard.append([_unit(peer.embed(clip)) for clip in clips])
            cpu += time.process_time() - start
            audio_seconds += sum(map(len, clips)) / RATE
            calls.append(row)
            durations.append(len(samples) / RATE)
    enrolled = np.array([_unit(np.mean(takes, axis=0)) for takes in voices.values()])
    cosines = np.einsum("csd,td->sct", np.array(heard), enrolled)
    never = np.full(cosines.shape[1:], np.nan)
    targets = list(voices), list(genders.values())
    trials = Trials(
        peer.name, calls, *targets, list(seconds), cosines, never, never, np.array(durations), never
    )
    return Result(trials, 1000 * cpu / audio_seconds)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.linalg.norm(vector) or 1)


@click.command(help=__doc__)
@click.argument("manifest", type=Path)
@click.argument("models", type=Path)
@click.option("--peer", "names", type=click.Choice(list(PEERS)), multiple=True, default=list(PEERS))
@click.option("--speakers", type=int, help="Use only this many of the manifest's speakers.")
def main(manifest: Path, models: Path, names: Sequence[str], speakers: int | None) -> None:
    rows = some_speakers(read_manifest(manifest), speakers)
    for name in names:
        trials, cpu_ms = score(PEERS[name](models), rows)
        rates = ", ".join(f"{cut.eer:.1%} after {cut.seconds:g} s" for cut in trials.summary().cuts)
        click.echo(f"{name}: EER {rates}; {cpu_ms:.1f} ms of CPU per audio second; {len(trials.calls)} calls")


if __name__ == "__main__":
    main()
