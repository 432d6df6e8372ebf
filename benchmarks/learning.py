"""What a site gains from its own voices and calls, what abuse does to that, and what it costs.

    python benchmarks/learning.py MANIFEST MODELS [--part decisions] [--profile fast]

Each speaker's first four calls, or half if they have fewer than eight, are traffic, and the rest are judged.
"""

import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from sites import conversation, synthetic_summaries
from tables import table

from callprint.agent import Verifier
from callprint.agent.store.voices import Enrollment
from callprint.models.calibration import REFERENCE_RATE
from callprint.pipelines.decision.policy import Policy
from callprint.pipelines.decision.state import CallState
from callprint.pipelines.decision.verification import Verification
from callprint.pipelines.engine import Engine
from callprint.pipelines.enrollment import derive
from callprint.pipelines.evaluation.manifest import Row, read_manifest
from callprint.pipelines.evaluation.observing import Observed, observe
from callprint.pipelines.evaluation.report import percent
from callprint.pipelines.evaluation.simulation import SimulatedSite, live_accounts
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.profiles import Profile
from callprint.pipelines.session import Session
from callprint.pipelines.speakers.gallery import Gallery
from callprint.pipelines.speakers.site_thresholds import SiteThresholds
from callprint.pipelines.speakers.voiceprint import Recording, Summary, Voiceprint
from callprint.pipelines.workers.batch import in_parallel

PARTS = ("decisions", "abuse", "cost")
SIZES, MANY = (1, 5, 15), 100_000
HEADER = (
    "",
    "Impostors accepted",
    "95% bound",
    "Genuine accepted",
    "Median",
    "Rejected",
    "Assured",
    "Impostors assured",
)


class Case(NamedTuple):
    name: str
    observed: Observed
    traffic: Sequence[Row] = ()
    enrolled: int | None = None
    identify: bool = False
    also_enrolled: Mapping[str, Voiceprint] = {}
    repeats: bool = False  # its traffic has the same recordings many times, which stand for fresh calls


def split(observed: Observed) -> tuple[list[Row], Observed]:
    counts, seen, is_traffic = Counter(row.speaker for row in observed.calls), Counter(), []
    for row in observed.calls:
        seen[row.speaker] += 1
        is_traffic.append(seen[row.speaker] <= min(4, counts[row.speaker] // 2))
    judged = [not each for each in is_traffic]
    rest = {
        name: list(itertools.compress(getattr(observed, name), judged)) for name in ("calls", "steps", "cuts")
    }
    return list(itertools.compress(observed.calls, is_traffic)), replace(observed, **rest)


def judge(engine: Engine, title: str, cases: Sequence[Case]) -> None:
    def run(case: Case) -> tuple[list[str], dict[str, float]]:
        observed, count = case.observed, len(case.observed.targets)
        everyone = replace(observed, voiceprints={**observed.voiceprints, **case.also_enrolled})
        accounts = live_accounts(
            engine, Policy(learn=True, allow_replays=case.repeats), everyone, case.traffic, case.enrolled
        )
        accounts = accounts._replace(
            **{name: getattr(accounts, name)[:count] for name in ("voiceprints", "members", "shifts")}
        )
        site = SimulatedSite(observed, engine.scoring, accounts=accounts)
        found = site.trials(engine.calibration, REFERENCE_RATE, "").summary()
        cells = [
            case.name,
            f"{found.impostor_accepts} of {found.impostor_trials:,}",
            *map(percent, (found.impostors_accepted_bound, found.genuine_accepted)),
            f"{found.median_accept_seconds or 0:g} s",
            *map(percent, (found.genuine_rejected, found.genuine_assured, found.impostors_assured)),
        ]
        identified = case.identify and site.identification(engine.calibration, REFERENCE_RATE)
        return cells, asdict(identified) if identified else {}

    results = list(in_parallel(run, cases, title))
    table(f"{title}, with `{engine.profile}`", HEADER, [cells for cells, _ in results])
    if identified := {cells[0]: shares for cells, shares in results if shares}:
        rows = ([name, *map(percent, shares.values())] for name, shares in identified.items())
        table("With no claim", ["", *next(iter(identified.values()))], rows)


def decisions(observed: Observed) -> Iterator[Case]:
    traffic, judged = split(observed)
    for size in (len(observed.targets), *SIZES):
        whole = size not in SIZES
        yield Case(f"{size} enrolled, after traffic", judged, traffic, size, whole)
        yield Case(f"{size} enrolled", observed, (), size, whole)


def abuse(engine: Engine, observed: Observed) -> Iterator[Case]:
    traffic, judged = split(observed)
    rng, genders = np.random.default_rng(0), dict(zip(observed.targets, observed.genders, strict=True))

    def posing(row: Row) -> Row:
        others = [each for each, gender in genders.items() if gender == row.gender and each != row.speaker]
        return replace(row, speaker=str(rng.choice(others)))

    own = [row for row in traffic if row.speaker == traffic[0].speaker]
    rings = [own[at % len(own)] for at in range(500)]
    rings = [row if at % 2 else posing(row) for at, row in enumerate(rings)]
    yield Case(
        "One person rings 500 times, every other time as someone else",
        judged,
        [*rings, *traffic],
        repeats=True,
    )
    mixed = [posing(row) if at % 10 == 0 else row for at, row in enumerate(traffic)]
    yield Case("One call in ten is an impostor's", judged, mixed)
    parts = [part for row in own for part in np.array_split(read_audio(row.path), -(-19 // len(own)))]
    ids = {f"again-{at}": derive(engine, [Recording(part)]) for at, part in enumerate(parts[:19])}
    yield Case("One person is enrolled under twenty ids", judged, traffic, also_enrolled=ids)


def cost(profile: Profile, models: Path, observed: Observed, seconds: float) -> list[str]:
    """Every call is new to its account, so each that is accepted is stored, learned and counted.

    The long ones repeat their speech, so there is no replay check.
    """
    spent = Counter[str]()

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        started = time.process_time()
        yield
        spent[name] += time.process_time() - started

    calls = list({row.speaker: row for row in observed.calls}.values())
    with (
        tempfile.TemporaryDirectory() as home,
        Verifier(home=home, models=models, profile=profile, allow_replays=True) as verifier,
    ):
        roster, store, fingerprint = verifier.roster, verifier.store, verifier.engine.fingerprint
        for speaker, made in observed.voiceprints.items():
            request = Enrollment(speaker, [Recording(np.zeros(1, np.int16))], "benchmark", "public corpus")
            store.voices.save(request, 0, made.speech_seconds, (fingerprint, made))
        samples = []
        for row in (calls[0], *calls):
            call = Verification(roster.directory, REFERENCE_RATE, CallState(row.speaker))
            session, audio = Session(roster.gallery, roster.policy), conversation(row, seconds)
            with timed("scoring" if spent else "warming up"):
                for evidence in session.score(call.request(audio, final=True)):
                    call.take(evidence)
            with timed("learning"):
                if sample := (request := call.sample_request()) and session.sample(request):
                    store.learning.hold(str(row.line), sample)
                    samples.append(sample)
        with timed("learning"):
            store.learning.add_trials(samples)
            learned = store.learning.learn_due(timedelta(0), fingerprint)
            roster.refresh()
            roster.audit_thresholds()
    scoring, learning = (1000 * spent[name] / len(calls) for name in ("scoring", "learning"))
    return [
        f"{seconds:g} s",
        f"{learned} of {len(calls)}",
        f"{scoring:.0f} ms",
        f"{learning:.1f} ms",
        percent(learning / scoring),
    ]


def update_cost(engine: Engine, count: int) -> list[str]:
    """What a worker spends on taking up a round in which a thousand speakers' trials have changed."""
    voices = {str(at): each for at, each in enumerate(itertools.islice(synthetic_summaries(engine), count))}
    gallery, times = Gallery(engine, voices, lambda _: None), []
    changing = [*gallery.sample, *voices.values()][:1000]
    ids = {summary: speaker for speaker, summary in voices.items()}
    for turn in range(5):
        trials = np.array([128, *[turn] * 30], np.float32)
        changed = {ids[each]: Summary.read(each)._replace(trials=trials).to_bytes() for each in changing}
        started = time.process_time()
        assert gallery.learn(changed)
        sample, taken = gallery.sample, time.process_time()
        assert SiteThresholds.of(engine, sample).kinds
        times.append((taken - started, time.process_time() - taken))
    return [f"{count:,}", *(f"{1000 * seconds:.0f} ms" for seconds in np.median(times, 0))]


@click.command(help=__doc__)
@click.argument("manifest", type=Path)
@click.argument("models", type=Path)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS)
@click.option("--profile", type=click.Choice(["builtin", "fast", "full"]), default="fast", show_default=True)
def main(manifest: Path, models: Path, parts: Sequence[str], profile: Profile) -> None:
    with tempfile.TemporaryDirectory() as home:
        engine = Engine(profile, models, Path(home))
        observed = observe(engine, read_manifest(manifest))
        if "decisions" in parts:
            judge(engine, "Decisions", list(decisions(observed)))
        if "abuse" in parts:
            judge(engine, "Abuse", list(abuse(engine, observed)))
        if "cost" in parts:
            rows = [cost(profile, models, observed, seconds) for seconds in (20, 120)]
            table("CPU for each call", ("Length", "Learned", "Scoring", "Learning", "Share"), rows)
            rows = [update_cost(engine, count) for count in (1000, MANY)]
            table("An update of the thresholds", ("Speakers", "Calls wait", "On a thread"), rows)


if __name__ == "__main__":
    main()
