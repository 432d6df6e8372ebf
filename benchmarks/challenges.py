"""Spoken challenges through harsh lines: how often the right answer passes, and how often a wrong one.

    python benchmarks/challenges.py MANIFEST NOISE MODELS [--population an4-] [--talkers so-]

The callers are the population's speakers whom the digit network was not trained on. Each enrolls over G.711
with the recordings that are not digit strings, and answers with digits cut from those that are. The talkers
give babble, and speech that is no answer.
"""

import copy
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from tables import table

from callprint.agent.calls.challenges import DIGITS, SHOWN_SECONDS
from callprint.models.digit_search import DIGIT_OF
from callprint.models.digits import DigitNetwork
from callprint.models.lexicon import words_of
from callprint.models.spectra import HOP, MELS, RATE, Floats, Samples
from callprint.pipelines.decision.policy import Policy
from callprint.pipelines.decision.state import Challenge
from callprint.pipelines.decision.thresholds import challenge_threshold
from callprint.pipelines.engine import Engine
from callprint.pipelines.enrollment import derive
from callprint.pipelines.evaluation.manifest import Row, read_manifest
from callprint.pipelines.evaluation.report import percent
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.frontend.blocks import BLOCK, Block, FrontEnd
from callprint.pipelines.speakers.accumulator import Accumulator
from callprint.pipelines.speakers.challenge import ChallengeRecognizer
from callprint.pipelines.speakers.gallery import Gallery
from callprint.pipelines.speakers.scoring import evidence_of
from callprint.pipelines.speakers.shortlist import Shortlist
from callprint.pipelines.speakers.voiceprint import Recording
from callprint.pipelines.training.channel import Background, band_pass, transmit
from callprint.pipelines.training.corpus import Corpus
from callprint.pipelines.training.transcripts import aligned, is_test_speaker

ANSWERS = 5  # of each kind, by each caller
WRONG_STRINGS = 8  # tried on each answer
RECORDINGS, STRINGS_PER_RECORDING = 40, 50

Voices = list[tuple[Floats, float]]


class DigitString(NamedTuple):
    samples: Samples
    digits: str
    spans: list[tuple[int, int]]  # of each digit, in samples


def is_digit_string(row: Row) -> bool:
    return bool(words := words_of(row.text or "")) and all(word in DIGIT_OF for word in words)


def digit_strings(engine: Engine, rows: Sequence[Row], speaker: str) -> list[DigitString]:
    """The speaker's recordings that hold nothing but digits, before any line."""
    strings = []
    for row in rows:
        if row.speaker == speaker and is_digit_string(row):
            samples = read_audio(row.path, row.channel)
            words, _ = aligned(samples, row.text or "", engine.acoustics, engine.lexicon)
            spans = [(start * HOP, end * HOP) for _, start, end in words]
            strings.append(DigitString(samples, "".join(DIGIT_OF[word] for word, _, _ in words), spans))
    return strings


def quiet(seconds: float) -> Samples:
    return np.zeros(round(seconds * RATE), np.int16)


@dataclass(frozen=True)
class Caller:
    """Each way of answering gives the speech, and its digits."""

    name: str
    gender: str | None
    strings: list[DigitString]
    enrollment: Samples
    aside: Samples  # other words, which are not in the enrollment

    def fluently(self, rng: Generator) -> tuple[Samples, str]:
        """From a random place in a string, and on into another if it ends too soon."""
        parts, digits = [], ""
        for at in np.resize(rng.permutation(len(self.strings)), DIGITS):
            samples, said, spans = self.strings[at]
            if count := min(DIGITS - len(digits), len(said)):
                first = rng.integers(len(said) - count + 1)
                parts += [samples[spans[first][0] : spans[first + count - 1][1]], quiet(0.2)]
                digits += said[first : first + count]
        return np.concatenate(parts), digits

    def with_pauses(self, rng: Generator) -> tuple[Samples, str]:
        """Single digits, in a random order."""
        cut = [
            (samples[start:end], digit)
            for samples, said, spans in self.strings
            for digit, (start, end) in zip(said, spans, strict=True)
        ]
        chosen = [cut[at] for at in np.resize(rng.permutation(len(cut)), DIGITS)]
        parts = [part for samples, _ in chosen for part in (samples, quiet(rng.uniform(0.1, 1)))]
        return np.concatenate(parts), "".join(digit for _, digit in chosen)

    def among_words(self, rng: Generator) -> tuple[Samples, str]:
        samples, digits = self.fluently(rng)
        before, after = np.array_split(self.aside, 2)
        return np.concatenate([before, samples, after]), digits

    def twice(self, rng: Generator) -> tuple[Samples, str]:
        samples, digits = self.fluently(rng)
        return np.concatenate([samples, quiet(0.5), samples]), digits


KINDS: dict[str, Callable[[Caller, Generator], tuple[Samples, str]]] = {
    "Fluent": Caller.fluently,
    "Random order, with pauses": Caller.with_pauses,
    "Among other words": Caller.among_words,
    "Twice": Caller.twice,
}


def held_out(rows: Sequence[Row], prefix: str) -> list[str]:
    speakers = dict.fromkeys(row.speaker or "" for row in rows)
    return [speaker for speaker in speakers if speaker.startswith(prefix) and is_test_speaker(speaker)]


def caller(engine: Engine, rows: Sequence[Row], speaker: str) -> Caller:
    others = [row for row in rows if row.speaker == speaker and not is_digit_string(row)]
    *enrollment, aside = (read_audio(row.path, row.channel) for row in others)
    strings = digit_strings(engine, rows, speaker)
    return Caller(speaker, others[0].gender, strings, band_pass(np.concatenate(enrollment), None), aside)


def over_a_line(engine: Engine, speech: Samples, rng: Generator, background: Background) -> list[Block]:
    sound = np.concatenate([quiet(rng.uniform(0.3, 0.8)), speech, quiet(0.5)]).astype(np.float32)
    return FrontEnd(engine.gate).whole(transmit(sound, rng, background))


def sayings(engine: Engine, blocks: Sequence[Block], digits: str) -> Voices:
    recognizer = ChallengeRecognizer(engine, Challenge(1, digits, 0, SHOWN_SECONDS))
    return [
        voice
        for count, block in enumerate(blocks, 1)
        for voice in recognizer.feed(block, count * BLOCK, count == len(blocks))
    ]


def changed(digits: str, count: int, rng: Generator) -> str:
    values = np.array(list(map(int, digits)))
    values[rng.choice(len(values), count, replace=False)] += rng.integers(1, 10, count)
    return "".join(map(str, values % 10))


def random_digits(rng: Generator) -> str:
    return "".join(map(str, rng.integers(10, size=DIGITS)))


class CachedNetwork(DigitNetwork):
    """Many strings are tried on the same audio."""

    def __init__(self, network: DigitNetwork) -> None:
        self._scores = lru_cache(64)(lambda mels: network.scores(np.frombuffer(mels, "f4").reshape(-1, MELS)))

    def scores(self, mels: Floats) -> Floats:
        return self._scores(mels.tobytes())


class Site:
    """All the callers, enrolled in one profile."""

    def __init__(self, engine: Engine, callers: Sequence[Caller]) -> None:
        self.engine = engine
        prints = {each.name: derive(engine, [Recording(each.enrollment)]) for each in callers}
        summaries = {name: made.summary for name, made in prints.items()}
        accumulator = Accumulator(engine, Policy())
        gallery = Gallery(engine, summaries, lambda name: prints[name].detail)
        self._shortlist = Shortlist(gallery, accumulator, len(callers))
        self._shortlist.choose(None, None)
        self._statistics = accumulator.statistics()
        self._evidence = evidence_of(self._statistics, engine.calibration)

    def excess(self, claim: str, voices: Voices) -> float:
        """The best LLR less the threshold, for a call's first challenge at the default false-accept rate."""
        scores = filter(None, (self._shortlist.score_alone(claim, self._statistics, *v) for v in voices))
        rate = Policy().false_accept_rate
        return max((s.llr - challenge_threshold(s, self._evidence, rate, 1) for s in scores), default=-np.inf)


def share(outcomes: Sequence[bool]) -> str:
    return f"{percent(sum(outcomes) / len(outcomes))} ({sum(outcomes):,} of {len(outcomes):,})"


Answer = tuple[Caller, list[Block], str]


def right_digits(site: Site, callers: Sequence[Caller], answers: dict[str, list[Answer]]) -> None:
    """Each answer also claims every other caller of its gender."""
    rows, genuine, impostors = [], [], []
    for kind, theirs in answers.items():
        found, own, others = [], [], []
        for speaker, blocks, digits in theirs:
            voices = sayings(site.engine, blocks, digits)
            found.append(bool(voices))
            own.append(site.excess(speaker.name, voices))
            rivals = [each for each in callers if each is not speaker and each.gender == speaker.gender]
            others += [site.excess(each.name, voices) for each in rivals]
        voice = reaching(np.compress(found, own), 0)
        rows.append((kind, share(found), voice, reaching(own, 0), reaching(others, 0)))
        genuine += own
        impostors += others
    header = ("Challenge passed", "By another speaker")
    table(
        f"The right digits, with `{site.engine.profile}`",
        ("Answer", "Digits found", "Voice passed, of those", *header),
        rows,
    )
    table(
        f"All answers, at other thresholds, with `{site.engine.profile}`",
        ("Threshold lower by", *header),
        [(by, reaching(genuine, -by), reaching(impostors, -by)) for by in range(8)],
    )


def reaching(excesses: ArrayLike, least: float) -> str:
    return percent(float(np.mean(np.asarray(excesses) >= least)))


def wrong_digits(
    engine: Engine, answers: Sequence[Answer], recordings: dict[str, list[list[Block]]], rng: Generator
) -> list[tuple[str, str]]:
    """Whether the digits are found, whatever the voice."""
    engine = copy.copy(engine)
    engine.digit_network = CachedNetwork(engine.digit_network)
    outcomes: dict[str, list[bool]] = {}

    def attempt(name: str, blocks: Sequence[Block], digits: str) -> None:
        outcomes.setdefault(name, []).append(bool(sayings(engine, blocks, digits)))

    for _, blocks, digits in answers:
        for _ in range(WRONG_STRINGS):
            attempt("Six random digits", blocks, random_digits(rng))
        for count in (3, 2, 1):
            attempt(f"{count} of six wrong", blocks, changed(digits, count, rng))
    for name, calls in recordings.items():
        for blocks in calls:
            for _ in range(STRINGS_PER_RECORDING):
                attempt(name, blocks, random_digits(rng))
    return [(name, share(each)) for name, each in outcomes.items()]


def cpu_ms(engine: Engine, calls: Sequence[Sequence[Block]], rng: Generator) -> str:
    """For each second of a challenge that stays pending."""
    start = time.process_time()
    for blocks in calls:
        sayings(engine, blocks, random_digits(rng))
    return f"{1000 * (time.process_time() - start) / (sum(map(len, calls)) * BLOCK / RATE):.1f}"


@click.command(help=__doc__)
@click.argument("manifest", type=Path)
@click.argument("noise", type=Path)
@click.argument("models", type=Path)
@click.option("--population", default="an4-", show_default=True, metavar="PREFIX")
@click.option("--talkers", default="so-", show_default=True, metavar="PREFIX")
def main(manifest: Path, noise: Path, models: Path, population: str, talkers: str) -> None:
    rows, rng = read_manifest(manifest), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as home:
        engines = [Engine(profile, models, Path(home)) for profile in ("fast", "builtin")]
    engine, talking = engines[0], held_out(rows, talkers)
    noises = sorted(path for path in noise.iterdir() if path.suffix != ".txt")
    corpus = Corpus([row for row in rows if row.speaker in talking], noises)
    callers = [caller(engine, rows, speaker) for speaker in held_out(rows, population)]

    def answer(speaker: Caller, kind: str) -> Answer:
        speech, digits = KINDS[kind](speaker, rng)
        return speaker, over_a_line(engine, speech, rng, corpus.background), digits

    answers = {kind: [answer(each, kind) for each in callers * ANSWERS] for kind in KINDS}
    for each in engines:
        right_digits(Site(each, callers), callers, answers)

    length = round(SHOWN_SECONDS * RATE)
    speech = {
        "25 s of digits": [
            np.concatenate([each.fluently(rng)[0] for _ in range(20)]) for each in (callers * 2)[:RECORDINGS]
        ],
        "25 s of other speech": [voice.samples for voice in corpus.voices[:RECORDINGS]],
    }
    recordings = {
        name: [over_a_line(engine, each[:length], rng, corpus.background) for each in sounds]
        for name, sounds in speech.items()
    }
    everything = [each for kind in KINDS for each in answers[kind]]
    table("Wrong answers", ("Answer", "Digits found"), wrong_digits(engine, everything, recordings, rng))
    costs = [(name, cpu_ms(engine, calls, rng)) for name, calls in recordings.items()]
    table("CPU of a pending challenge", ("Audio", "ms a second"), costs)


if __name__ == "__main__":
    main()
