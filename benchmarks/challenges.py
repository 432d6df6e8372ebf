"""Spoken challenges through harsh lines: how often the right answer passes, and how often a wrong one.

    python benchmarks/challenges.py MANIFEST NOISE MODELS [--population an4-] [--talkers so-]

The callers are the population's speakers whom the digit network was not trained on. Each enrolls over G.711
with the recordings that are not digit strings, less the few seconds that open a call. The answers are digits
cut from the other recordings, and the caller's first digit string is also in a remembered call. The talkers
give babble, and speech that is no answer.
"""

import copy
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from numpy.random import Generator
from tables import table

from callprint.agent.calls.challenges import DIGITS, SHOWN_SECONDS
from callprint.models.digit_search import DIGIT_OF
from callprint.models.digits import DigitNetwork
from callprint.models.lexicon import words_of
from callprint.models.spectra import HOP, MELS, RATE, Floats, Samples
from callprint.pipelines.decision.policy import Policy
from callprint.pipelines.decision.state import CallState, Challenge
from callprint.pipelines.decision.verification import Verification
from callprint.pipelines.engine import Engine
from callprint.pipelines.enrollment import derive
from callprint.pipelines.evaluation.manifest import Row, read_manifest
from callprint.pipelines.evaluation.report import percent
from callprint.pipelines.evaluation.traffic import gallery_of
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.frontend.blocks import BLOCK, Block, FrontEnd
from callprint.pipelines.session import Session
from callprint.pipelines.speakers.challenge import ChallengeRecognizer, Said
from callprint.pipelines.speakers.replays import audio_fingerprint
from callprint.pipelines.speakers.voiceprint import Recording
from callprint.pipelines.training.channel import Background, band_pass, transmit
from callprint.pipelines.training.corpus import Corpus
from callprint.pipelines.training.transcripts import aligned, is_test_speaker
from callprint.pipelines.workers.batch import in_parallel

OPENING_SECONDS = 6
ANSWERS = 2  # of each kind, by each caller
WRONG_STRINGS = 12  # tried on each answer
RECORDINGS, STRINGS_PER_RECORDING = 40, 25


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
    opening: Samples  # other words, which are not in the enrollment
    aside: Samples  # and more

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
    *recordings, aside = (read_audio(row.path, row.channel) for row in others)
    enrollment, opening = np.split(np.concatenate(recordings), [-OPENING_SECONDS * RATE])
    strings = digit_strings(engine, rows, speaker)
    return Caller(speaker, others[0].gender, strings, band_pass(enrollment, None), opening, aside)


def over_a_line(opening: Samples, answer: Samples, rng: Generator, background: Background) -> Samples:
    sound = np.concatenate([opening, quiet(rng.uniform(0.3, 0.8)), answer, quiet(0.5)])
    return transmit(sound.astype(np.float32), rng, background)


def sayings(engine: Engine, blocks: Sequence[Block], digits: str) -> list[Said]:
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


class Result(NamedTuple):
    assured: bool  # when the challenge was put
    found: bool
    passed: bool
    replay: bool


class Site:
    """All the callers, enrolled in one profile."""

    def __init__(self, engine: Engine, callers: Sequence[Caller]) -> None:
        prints = {each.name: derive(engine, [Recording(each.enrollment)]) for each in callers}
        earlier = {
            each.name: FrontEnd(engine.gate).whole(band_pass(each.strings[0].samples, None))
            for each in callers
        }
        remembered = {name: audio_fingerprint(blocks).tobytes() for name, blocks in earlier.items()}
        self._gallery = gallery_of(engine, prints, remembered)

    def challenge(self, claim: str, opening: Samples, answer: Samples, digits: str) -> Result:
        policy = Policy(shortlist=1)
        session = Session(self._gallery, policy)
        call = Verification(self._gallery.registry, policy.false_accept_rate, CallState(claim))
        for evidence in session.score(call.request(opening)):
            call.take(evidence)
        assured = call.state.assurance is not None
        call.change(call.state.challenged(digits, len(opening), SHOWN_SECONDS))
        steps = session.score(call.request(answer, final=True))
        for evidence in steps:
            call.take(evidence)
        found = any(each.answer and each.answer.score for each in steps)
        return Result(assured, found, call.state.liveness == "passed", call.state.replayed)


def share(outcomes: Sequence[bool] | np.ndarray) -> str:
    return f"{percent(sum(outcomes) / max(1, len(outcomes)))} ({sum(outcomes):,} of {len(outcomes):,})"


Answer = tuple[list[Block], str]
Trial = Callable[[Caller, Generator], tuple[Samples, str]]


def trials(callers: Sequence[Caller]) -> dict[str, Trial]:
    """Each is put to a caller who has opened the call. The same audio twice would be a loop."""

    def fresh(way: Trial) -> Trial:
        return lambda caller, rng: way(replace(caller, strings=caller.strings[1:]), rng)

    def by_another(caller: Caller, rng: Generator) -> tuple[Samples, str]:
        rivals = [each for each in callers if each is not caller and each.gender == caller.gender]
        return rivals[rng.integers(len(rivals))].fluently(rng)

    return {
        **{kind: fresh(way) for kind, way in KINDS.items() if kind != "Twice"},
        "By another speaker, on the same line": by_another,
        "Spliced from the remembered call": lambda caller, rng: replace(
            caller, strings=caller.strings[:1]
        ).with_pauses(rng),
    }


def right_digits(engine: Engine, callers: Sequence[Caller], background: Background) -> None:
    site, rows = Site(engine, callers), []

    def result(trial: Trial, seed: int) -> Result:
        rng, caller = np.random.default_rng(seed), callers[seed % len(callers)]
        speech, digits = trial(caller, rng)
        opening, answer = np.split(
            over_a_line(caller.opening, speech, rng, background), [len(caller.opening)]
        )
        return site.challenge(caller.name, opening, answer, digits)

    for at, (name, trial) in enumerate(trials(callers).items()):
        seeds = range(1000 * at, 1000 * at + ANSWERS * len(callers) * (1 if name in KINDS else 3))
        assured, found, passed, replay = np.transpose(list(in_parallel(partial(result, trial), seeds, name)))
        passed &= ~replay
        rows.append((name, *map(share, (found, passed, passed[assured], replay))))
    header = ("Answer", "Digits found", "Passed", "Passed, after an `assurance`", "`replay`")
    table(f"The right digits, with `{engine.profile}`", header, rows)


def wrong_digits(
    engine: Engine, answers: Sequence[Answer], recordings: dict[str, list[list[Block]]], rng: Generator
) -> list[tuple[str, str]]:
    """Whether the digits are found, whatever the voice."""
    engine = copy.copy(engine)
    engine.digit_network = CachedNetwork(engine.digit_network)
    outcomes: dict[str, list[bool]] = {}

    def attempt(name: str, blocks: Sequence[Block], digits: str) -> None:
        outcomes.setdefault(name, []).append(bool(sayings(engine, blocks, digits)))

    for blocks, digits in answers:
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

    callers = [each for each in callers if len(each.strings) > 1]
    for each in engines:
        right_digits(each, callers, corpus.background)

    def blocks_of(speech: Samples) -> list[Block]:
        return FrontEnd(engine.gate).whole(over_a_line(quiet(0), speech, rng, corpus.background))

    length = round(SHOWN_SECONDS * RATE)
    speech = {
        "25 s of digits": [
            np.concatenate([each.fluently(rng)[0] for _ in range(20)]) for each in (callers * 2)[:RECORDINGS]
        ],
        "25 s of other speech": [voice.samples for voice in corpus.voices[:RECORDINGS]],
    }
    recordings = {name: [blocks_of(each[:length]) for each in sounds] for name, sounds in speech.items()}
    said = [way(each, rng) for way in KINDS.values() for each in callers * ANSWERS]
    everything = [(blocks_of(speech), digits) for speech, digits in said]
    table("Wrong answers", ("Answer", "Digits found"), wrong_digits(engine, everything, recordings, rng))
    costs = [(name, cpu_ms(engine, calls, rng)) for name, calls in recordings.items()]
    table("CPU of a pending challenge", ("Audio", "ms a second"), costs)


if __name__ == "__main__":
    main()
