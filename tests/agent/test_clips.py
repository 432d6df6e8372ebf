import json
from importlib.resources import files

import numpy as np
import soxr
import vosk

from callprint.models.pretrained import VOSK
from callprint.pipelines.frontend.audio import read_audio

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def test_the_digit_prompts_count_from_zero_to_nine(models_dir):
    clips = files("callprint.agent") / "clips"
    samples = np.concatenate([read_audio(clips / f"digit-{digit}.opus") for digit in range(10)])
    recognizer = vosk.KaldiRecognizer(vosk.Model(str(VOSK.path(models_dir))), 16000, json.dumps(DIGITS))
    recognizer.AcceptWaveform(soxr.resample(samples, 8000, 16000).tobytes())
    assert json.loads(recognizer.FinalResult())["text"].split() == DIGITS
