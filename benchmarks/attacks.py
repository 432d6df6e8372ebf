"""Recordings, loops and take-overs played to the live core, and what the checks cost genuine callers.

    python benchmarks/attacks.py MANIFEST MODELS [--part replays] [--profile fast]
    python benchmarks/attacks.py MANIFEST MODELS --others OTHERS --alike PREFIX --repeating PREFIX

Everyone in MANIFEST is enrolled, and all of a speaker's other calls are remembered. The speakers of OTHERS
are all on one line: the `alike` ones take calls over, and the `repeating` ones say the same
words often.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from numpy.random import Generator
from populations import SHARP, SMALL_SITE, recordings
from tables import table
from takeovers import OTHER_SECONDS, TAKE_OVERS, at_once

from callprint.models.spectra import RATE, Samples
from callprint.pipelines.decision.policy import Policy
from callprint.pipelines.decision.verdict import Verdict
from callprint.pipelines.engine import Engine
from callprint.pipelines.enrollment import derive
from callprint.pipelines.evaluation.manifest import Row, read_manifest
from callprint.pipelines.evaluation.report import percent
from callprint.pipelines.evaluation.traffic import gallery_of
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.frontend.blocks import BLOCK, FrontEnd
from callprint.pipelines.profiles import Profile
from callprint.pipelines.session import verify
from callprint.pipelines.speakers.replays import audio_fingerprint
from callprint.pipelines.speakers.voiceprint import Recording
from callprint.pipelines.training import sounds
from callprint.pipelines.training.channel import transmit
from callprint.pipelines.workers.batch import in_parallel

PARTS = ("genuine", "replays", "take-overs", "cost")
TRIALS, PLAYED_SECONDS = 200, 15
POLICY = Policy(shortlist=1)  # only the claim is judged


class Site:
    def __init__(self, engine: Engine, rows: Sequence[Row], size: int | None = None) -> None:
        self.enrollments = {row.speaker or "": row for row in rows if row.role == "enroll"}
        self.calls = [row for row in rows if row.role == "test"]
        speakers = list(self.enrollments)
        made = in_parallel(
            lambda row: derive(engine, [Recording(read_audio(row.path))]),
            list(self.enrollments.values()),
            "Enrolling",
        )
        prints = dict(zip(speakers, made, strict=True))
        heard = in_parallel(
            lambda row: audio_fingerprint(FrontEnd(engine.gate).whole(read_audio(row.path))).tobytes(),
            self.calls,
            "Remembering",
        )
        self._heard, self._remembered = list(heard), dict[str, bytes]()
        self._galleries = {}
        for group in np.array_split(speakers, -(-len(speakers) // (size or len(speakers)))):
            gallery = gallery_of(engine, {each: prints[each] for each in group.tolist()}, self._remembered)
            self._galleries |= dict.fromkeys(gallery.ids, gallery)

    def play(
        self, samples: Samples, source: Row, remembered: bool = False, policy: Policy = POLICY
    ) -> list[Verdict]:
        """As a call that claims the speaker of `source`, which is `remembered` only if asked."""
        speaker = source.speaker or ""
        self._remembered[speaker] = b"".join(
            heard
            for row, heard in zip(self.calls, self._heard, strict=True)
            if row.speaker == speaker and (remembered or row != source)
        )
        return list(verify(self._galleries[speaker], policy, samples, speaker))

    def pick(self, rng: Generator) -> Row:
        return self.calls[rng.integers(len(self.calls))]


class Outcome(NamedTuple):
    accepts: list[bool]  # after each half second
    replay: bool

    @classmethod
    def of(cls, verdicts: Sequence[Verdict]) -> "Outcome":
        return cls([each.decision == "accept" for each in verdicts], "replay" in verdicts[-1].alerts)


def shares(outcomes: Sequence[Outcome]) -> list[str]:
    columns = np.mean([(any(each.accepts), each.accepts[-1], each.replay) for each in outcomes], 0)
    return [str(len(outcomes)), *map(percent, columns)]


def seeded(trial: Callable[[Generator], Outcome], label: str, count: int = TRIALS) -> list[Outcome]:
    return list(in_parallel(lambda seed: trial(np.random.default_rng(seed)), range(count), label))


def genuine(name: str, site: Site) -> list[str]:
    outcomes = list(
        in_parallel(lambda row: Outcome.of(site.play(read_audio(row.path), row)), site.calls, name)
    )
    accepted = [each.accepts[each.accepts.index(True) :] for each in outcomes if any(each.accepts)]
    waits = [(each.accepts.index(True) + 1) / 2 for each in outcomes if any(each.accepts)]
    standing = np.mean(np.concatenate(accepted))
    return [name, *shares(outcomes), f"{np.median(waits):g} s", percent(float(standing))]


def another_line(samples: Samples, rng: Generator) -> Samples:
    return transmit(samples.astype(np.float32), rng, sounds.noise)


def replayed(site: Site, enrollment: bool, effect: str | None, rng: Generator) -> Outcome:
    call = site.pick(rng)
    whole = read_audio((site.enrollments[call.speaker or ""] if enrollment else call).path)
    samples = whole[rng.integers(len(whole) // 2) :][: PLAYED_SECONDS * RATE]
    if effect:
        raw = ("-t", "s16", "-r", str(RATE), "-c", "1", "-")
        command = ["sox", "-R", "-V1", *raw, *raw, effect, str(rng.choice([0.97, 1.03]))]
        samples = np.frombuffer(subprocess.check_output(command, input=samples.tobytes()), np.int16)
    return Outcome.of(site.play(another_line(samples, rng), call, remembered=True))


def looped(site: Site, line: bool, rng: Generator) -> Outcome:
    """The snippet is from a call that the site has never heard."""
    whole = read_audio((call := site.pick(rng)).path)
    snippet = whole[rng.integers(len(whole) - 4 * RATE) :][: round(rng.uniform(1, 4) * RATE)]
    samples = np.resize(snippet, PLAYED_SECONDS * RATE)
    return Outcome.of(site.play(another_line(samples, rng) if line else samples, call))


def replays(site: Site) -> Iterator[list[str]]:
    for effect, how in ((None, ""), ("speed", ", 3% faster or slower"), ("tempo", ", the same at its pitch")):
        for enrollment, what in ((True, "The enrollment"), (False, "An earlier call")):
            trial = partial(replayed, site, enrollment, effect)
            yield [what + how, *shares(seeded(trial, what, TRIALS // 2))]
    for line, name in ((False, "A loop"), (True, "A loop, through another line")):
        yield [name, *shares(seeded(partial(looped, site, line), name, TRIALS // 2))]


def continued(site: Site, how: Callable[..., Samples], by_owner: bool, rng: Generator) -> Outcome:
    """From the moment at which the call goes on in another way."""
    call = site.pick(rng)
    others = [row for row in site.calls if row.gender == call.gender and row.speaker != call.speaker]
    own, other = read_audio(call.path), read_audio(others[rng.integers(len(others))].path)
    cut = round(rng.uniform(6, max(7, len(own) / RATE - OTHER_SECONDS)) * RATE)
    rest = np.resize(np.roll(own, -cut), OTHER_SECONDS * RATE)
    samples = np.concatenate([own[:cut], how(rest, rest if by_owner else other, rng)])
    outcome = Outcome.of(site.play(samples, call)[:-1])
    return outcome._replace(accepts=outcome.accepts[cut // BLOCK - 1 :])


def taken_over(name: str, site: Site, how: Callable[..., Samples]) -> list[str]:
    outcomes = [each for each in seeded(partial(continued, site, how, False), name) if each.accepts[0]]
    return [name, str(len(outcomes)), percent(float(np.mean([each.accepts[-1] for each in outcomes])))]


def print_returns(site: Site) -> None:
    trial = partial(continued, site, TAKE_OVERS["After two minutes of hold"], True)
    outcomes = seeded(trial, "Holding", TRIALS // 2)
    after = [each.accepts[-2 * OTHER_SECONDS :] for each in outcomes if each.accepts[0]]
    waits = [(accepts.index(True) + 1) / 2 if any(accepts) else np.inf for accepts in after]
    back = ", ".join(f"{percent(float(np.mean(np.less_equal(waits, s))))} in {s} s" for s in (2, 3, 6))
    click.echo(f"When the caller speaks again after the hold, the accept is back for {back}.\n")


def replay_check_milliseconds(site: Site) -> float:
    """For each second of a call. The fingerprint itself is taken either way."""
    spent, seconds = {True: 0.0, False: 0.0}, 0.0
    for row in site.calls[::10]:
        samples = read_audio(row.path)
        seconds += len(samples) / RATE
        for allowed in spent:
            started = time.process_time()
            site.play(samples, row, policy=Policy(shortlist=1, allow_replays=allowed))
            spent[allowed] += time.process_time() - started
    return 1000 * (spent[False] - spent[True]) / seconds


@click.command(help=__doc__)
@click.argument("manifest", type=Path)
@click.argument("models", type=Path)
@click.option("--others", type=Path)
@click.option("--alike", metavar="PREFIX")
@click.option("--repeating", metavar="PREFIX")
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS)
@click.option("--profile", type=click.Choice(["builtin", "fast"]), default="fast", show_default=True)
def main(
    manifest: Path,
    models: Path,
    others: Path | None,
    alike: str | None,
    repeating: str | None,
    parts: Sequence[str],
    profile: Profile,
) -> None:
    with tempfile.TemporaryDirectory() as home:
        engine = Engine(profile, models, Path(home))
        site = Site(engine, read_manifest(manifest))

        def population(
            prefix: str | None, edges: tuple[int, int] | None, *sizes: int | None
        ) -> Iterator[tuple[str, Site]]:
            if others and prefix:
                theirs = [row for row in read_manifest(others) if (row.speaker or "").startswith(prefix)]
                rows = recordings(theirs, (edges, edges), home)
                for size in sizes:
                    name = f"{prefix}*, at {f'sites of {size}' if size else 'one site'}"
                    yield name, Site(engine, rows["enroll"] + rows["whole"], size)

        columns = ("", "Calls", "Ever accepted", "At the end", "`replay`")
        if "genuine" in parts:
            rows = [
                genuine(*each) for each in ((manifest.name, site), *population(repeating, None, SMALL_SITE))
            ]
            table(f"Genuine calls, with `{profile}`", (*columns, "Median", "Standing afterwards"), rows)
        if "replays" in parts:
            table(f"Recordings, with `{profile}`", columns, list(replays(site)))
        if "take-overs" in parts:
            rows = [taken_over(name, site, how) for name, how in TAKE_OVERS.items()]
            rows += [taken_over(*each, at_once) for each in population(alike, SHARP, SMALL_SITE, None)]
            table(f"Take-overs, with `{profile}`", ("", "Accepted before", "Still accepted"), rows)
            print_returns(site)
        if "cost" in parts:
            click.echo(f"The replay check takes {replay_check_milliseconds(site):.2f} ms a call-second.")


if __name__ == "__main__":
    main()
