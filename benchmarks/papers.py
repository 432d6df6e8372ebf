"""The tables of the two papers, rerun on Callprint's systems, and their DET curves.

    python benchmarks/papers.py MANIFEST MODELS --curves papers.html

Each speaker's first enrollment row is the 30 s condition, and all the rows together the 150 s one.
"""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement
from pathlib import Path
from typing import get_args

import click
import numpy as np
from tables import table

from callprint.models.calibration import REFERENCE_RATE
from callprint.models.perceptron import NIST_PRIOR, Perceptron
from callprint.pipelines.engine import SYSTEMS, Engine
from callprint.pipelines.enrollment import recognize
from callprint.pipelines.evaluation import calibration, metrics, report
from callprint.pipelines.evaluation.manifest import Row, read_manifest
from callprint.pipelines.evaluation.observing import observe
from callprint.pipelines.evaluation.simulation import SimulatedSite
from callprint.pipelines.frontend.audio import read_audio
from callprint.pipelines.profiles import PAPER_SYSTEMS, PROFILE_SYSTEMS, Profile
from callprint.pipelines.speakers.voiceprint import Recording
from callprint.pipelines.systems import Speech, System
from callprint.pipelines.systems.frames import FrameSystem
from callprint.pipelines.systems.fusion import PARTS
from callprint.pipelines.systems.gmm import GmmSystem
from callprint.pipelines.systems.phonetic import stream_names
from callprint.pipelines.training.sessions import mean_scores
from callprint.pipelines.workers.batch import in_parallel

SECONDS = (5, 10, 30)
BLOCKS = [2 * seconds for seconds in SECONDS]
CUTS = [f"{seconds} s" for seconds in SECONDS]
FOLDS = 5
TIMED_CALLS, TIMED_TARGETS = 10, (1, 50)
Enrollment = Callable[[list[Speech]], list[Speech]]
Scores = Mapping[str, np.ndarray]  # each [cut, call, target]


def unsupervised(speeches: list[Speech]) -> list[Speech]:
    return [replace(speech, transcript=None) for speech in speeches]


def first_30(speeches: list[Speech]) -> list[Speech]:
    return unsupervised(speeches[:1])


def first_10(speeches: list[Speech]) -> list[Speech]:
    return [Speech(speeches[0].blocks[:20], speeches[0].alignments[:20])]


@dataclass(frozen=True)
class Key:
    """Who is who in the trials, [call, target]."""

    calls: list[Row]
    genders: dict[str, str | None]  # of each target

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Key":
        genders = {row.speaker or "": row.gender for row in rows if row.role == "enroll"}
        return cls([row for row in rows if row.role == "test"], genders)

    @cached_property
    def genuine(self) -> np.ndarray:
        return np.array([[call.speaker == target for target in self.genders] for call in self.calls])

    @cached_property
    def same_gender(self) -> np.ndarray:
        genders = self.genders.values()
        return (
            np.array([[call.gender == gender for gender in genders] for call in self.calls]) & ~self.genuine
        )

    def under(self, condition: str | None) -> np.ndarray:
        """The genuine trials on that handset; with None, all of them."""
        return self.genuine & np.array([[condition in (None, call.condition)] for call in self.calls])

    def false_rejection(self, scores: np.ndarray, condition: str | None = None) -> float:
        """The 1996 measure: at 3% false acceptance of both genders, for each target, then averaged."""
        rates = [
            metrics.false_reject_at(column[own], column[~genuine], 0.03)
            for column, own, genuine in zip(scores.T, self.under(condition).T, self.genuine.T, strict=True)
            if own.any()
        ]
        return 100 * float(np.mean(rates))

    def split(self, scores: np.ndarray, condition: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        return scores[self.under(condition)], scores[self.same_gender]

    def eer(self, scores: np.ndarray, condition: str | None = None) -> float:
        return 100 * metrics.eer(*self.split(scores, condition))

    def fitted(self, inputs: np.ndarray, used: np.ndarray) -> Perceptron:
        """`inputs` are [cut, call, target, system]. One perceptron serves every length, as on a live call."""
        kinds = (
            inputs[:, kind & used].reshape(-1, inputs.shape[-1]) for kind in (self.genuine, self.same_gender)
        )
        return Perceptron.fit(*kinds)

    def cross_validated(self, inputs: np.ndarray) -> np.ndarray:
        """Each trial is fused by a perceptron that saw neither its caller nor its target."""
        speakers = sorted({*self.genders, *(call.speaker or "" for call in self.calls)})
        fold = {speaker: at % FOLDS for at, speaker in enumerate(speakers)}
        callers = np.array([[fold[call.speaker or ""]] for call in self.calls])
        targets = np.array([fold[target] for target in self.genders])
        fused = np.zeros(inputs.shape[:-1])
        for pair in combinations_with_replacement(range(FOLDS), 2):
            held = (np.minimum(callers, targets) == pair[0]) & (np.maximum(callers, targets) == pair[1])
            perceptron = self.fitted(inputs, ~np.isin(callers, pair) & ~np.isin(targets, pair))
            fused[:, held] = np.nan_to_num(perceptron(inputs[:, held]))
        return fused


def experiments(engine: Engine) -> dict[str, tuple[System, Enrollment]]:
    frames = partial(FrameSystem, engine.acoustics, engine.lexicon, engine.weights)
    plain = partial(frames, compensated=False, tempered=False)
    shipped, paper = frames(), plain()
    return {
        "frames": (shipped, list),
        "frames unsupervised": (shipped, unsupervised),
        "frames 30": (shipped, first_30),
        "frames 10": (shipped, first_10),
        "frames contexts": (frames(context_seconds=0), list),
        "frames eigenchannels": (frames(tempered=False), list),
        "1996": (paper, list),
        "1996 unsupervised": (paper, unsupervised),
        "1996 24": (plain(dimensions=24), list),
        "1996 contexts": (plain(context_seconds=0), list),
        "2004": (GmmSystem(engine.weights, compensated=False), list),
        **{
            name: (SYSTEMS[name](engine), list)
            for name in ("gmm", "phonetic", "phonetic-ml", "lexical", "lexical-ml")
        },
    }


def recognized(engine: Engine, row: Row) -> Speech:
    return recognize(engine, Recording(read_audio(row.path, row.channel), row.text))


def enrollment(engine: Engine, rows: Sequence[Row], speaker: str) -> list[Speech]:
    return [recognized(engine, row) for row in rows if (row.role, row.speaker) == ("enroll", speaker)]


def system_scores(engine: Engine, rows: Sequence[Row], key: Key) -> dict[str, np.ndarray]:
    """What each system holds so many seconds into the call. Every recording is recognized once."""
    chosen = experiments(engine)

    def enroll(speaker: str) -> list[object]:
        speeches = enrollment(engine, rows, speaker)
        return [system.load(system.enroll(part(speeches))) for system, part in chosen.values()]

    def call(row: Row) -> list[np.ndarray]:
        speech = recognized(engine, row)
        return [
            mean_scores(s, own, speech, BLOCKS) for (s, _), own in zip(chosen.values(), models, strict=True)
        ]

    engine.recognizer()  # loads Vosk before the workers fork
    models = list(zip(*in_parallel(enroll, list(key.genders), "Enrolling"), strict=True))
    scores = {}
    for name, *calls in zip(chosen, *in_parallel(call, key.calls, "Scoring calls"), strict=True):
        means = np.stack(calls, 1)
        scores[name] = chosen[name][0].fuse(means)
        if name.startswith("phonetic"):
            scores |= {
                f"{name} {stream}": means[..., at] for at, stream in enumerate(stream_names(engine.weights))
            }
    return scores


def system_costs(engine: Engine, rows: Sequence[Row], key: Key) -> dict[str, list[float]]:
    """CPU milliseconds a second of audio beyond the front end and the recognizer, for so many targets."""
    speeches = enrollment(engine, rows, next(iter(key.genders)))
    calls = [recognized(engine, row) for row in key.calls[:: max(1, len(key.calls) // TIMED_CALLS)]]

    def cost(system: System, targets: int) -> float:
        stored = system.enroll(speeches)
        models = [system.load(stored) for _ in range(targets)]
        mean_scores(system, models, calls[0], BLOCKS)  # compiles what it needs
        start = time.process_time()
        for call in calls:
            mean_scores(system, models, call, [len(call.blocks)])
        return 1000 * (time.process_time() - start) / sum(len(call.blocks) / 2 for call in calls)

    return {name: [cost(SYSTEMS[name](engine), count) for count in TIMED_TARGETS] for name in PAPER_SYSTEMS}


def profile_scores(engine: Engine, rows: Sequence[Row]) -> dict[str, np.ndarray]:
    """A live call's own scores, and its LLR by a calibration that saw neither the caller nor the target."""
    observed = observe(engine, rows)
    cuts = [[steps[:blocks][-1] for blocks in BLOCKS] for steps in observed.steps]
    site = SimulatedSite(replace(observed, seconds=list(SECONDS), cuts=cuts), PROFILE_SYSTEMS)
    own = np.stack([call.scores for call in site.cuts], 1)
    return {
        engine.profile: calibration.cross_validated([site], REFERENCE_RATE, engine.profile)[0].llr,
        **{f"{engine.profile} {name}": own[..., at] for at, name in enumerate(PROFILE_SYSTEMS)},
    }


def additions(profile: str) -> dict[str, list[str]]:
    """The scores that are fused in the profile as it ships, and with each thing that it could add."""
    own = [f"{profile} {name}" for name in PROFILE_SYSTEMS]
    others = ["gmm", "phonetic", *(["lexical"] if profile == "full" else [])]
    added = {f"`{profile}` + `{name}`": [*own, name] for name in others}
    return {f"`{profile}`": own, **added, f"`{profile}` + all of them": [*own, *others]}


def profiles(scores: Scores) -> list[str]:
    return [profile for profile in get_args(Profile) if profile in scores]


def fusions(scores: Scores, key: Key) -> dict[str, np.ndarray]:
    inputs = {"papers": [*PAPER_SYSTEMS], "frames + gmm": ["frames", "gmm"]}
    for estimate, (_, *ngrams) in PARTS.items():
        inputs |= {f"{acoustic} + {estimate}": [acoustic, *ngrams] for acoustic in ("2004", "gmm")}
    for profile in profiles(scores):
        inputs |= additions(profile)
    return {
        label: key.cross_validated(np.stack([scores[name] for name in names], -1))
        for label, names in inputs.items()
    }


def print_figures(
    title: str, header: Sequence[str], rows: Mapping[str, Sequence[float]], places: int = 1
) -> None:
    cells = ((label, *(f"{value:.{places}f}" for value in values)) for label, values in rows.items())
    table(title, ("", *header), cells)


def print_1996(scores: Scores, key: Key) -> None:
    handsets = ("matched", "mismatched", None)

    def by_handset(name: str) -> list[float]:
        return [key.false_rejection(cut, handset) for handset in handsets for cut in scores[name]]

    header = [f"{handset or 'combined'} {cut}" for handset in handsets for cut in CUTS]
    labels = {
        "1996": "The paper's system, supervised",
        "1996 unsupervised": "The paper's system, unsupervised",
        "1996 24": "The paper's system, 24 dimensions",
        "1996 contexts": "The paper's system, 730 distributions",
        "frames": "`frames`, supervised",
        "frames unsupervised": "`frames`, unsupervised",
        "frames contexts": "`frames`, 730 distributions",
        "frames 30": "`frames`, unsupervised, 30 s enrolled",
        "frames 10": "`frames`, unsupervised, 10 s enrolled",
        "papers": "The papers' four systems, fused",
        **{name: f"The `{name}` profile" for name in profiles(scores)},
    }
    rows = {label: by_handset(name) for name, label in labels.items()}
    print_figures(
        "False rejection (%) at 3% false acceptance, both genders, averaged per target", header, rows
    )

    labels = {
        "1996": "1996 system",
        "frames eigenchannels": "with eigenchannels",
        "frames": "and tempered (`frames`)",
        "2004": "2004 acoustic baseline",
        "gmm": "with eigenchannels (`gmm`)",
    }
    rows = {
        label: [key.eer(cut, h) for h in handsets for cut in scores[name]] for name, label in labels.items()
    }
    print_figures("Channel compensation: equal error rate (%), same gender", header, rows)


def print_2004(scores: Scores, key: Key, streams: Sequence[str]) -> None:
    eers = {name: [key.eer(cut) for cut in values] for name, values in scores.items()}

    def gain(before: str, after: str) -> float:
        return 100 * (1 - eers[after][-1] / eers[before][-1])

    pairs = {f"Stream `{name}`": (f"phonetic-ml {name}", f"phonetic {name}") for name in streams}
    pairs |= {"Phonetic, streams fused": ("phonetic-ml", "phonetic"), "Lexical": ("lexical-ml", "lexical")}
    header = [*(f"{estimate} {cut}" for estimate in ("ML", "MAP") for cut in CUTS), "MAP's gain at 30 s (%)"]
    rows = {label: [*eers[ml], *eers[adapted], gain(ml, adapted)] for label, (ml, adapted) in pairs.items()}
    print_figures("N-gram models: equal error rate (%), same gender", header, rows)

    rows = {}
    for label, alone, fused in (
        ("Acoustic baseline", "2004", {"+ n-grams, ML": "2004 + ml", "+ n-grams, MAP": "2004 + map"}),
        (
            "`gmm`",
            "gmm",
            {"+ n-grams, ML (`fusion-ml`)": "gmm + ml", "+ n-grams, MAP (`fusion`)": "gmm + map"},
        ),
        ("`frames`", "frames", {"+ `gmm`": "frames + gmm", "+ `gmm` + n-grams, MAP": "papers"}),
    ):
        for line, name in {label: alone, **fused}.items():
            cost = 0.1 * metrics.min_dcf(*key.split(scores[name][-1]), NIST_PRIOR)
            rows[line] = [*eers[name], gain(alone, name), 1000 * cost]
    header = [*CUTS, "Gain at 30 s (%)", "minDCF at 30 s (thousandths)"]
    print_figures("Fusion, cross-validated by speaker: equal error rate (%), same gender", header, rows)


def print_additions(scores: Scores, key: Key) -> None:
    labels = (label for profile in profiles(scores) for label in additions(profile))
    rows = {label: [key.eer(cut) for cut in scores[label]] for label in labels}
    print_figures(
        "Systems added to a profile, cross-validated by speaker: equal error rate (%), same gender",
        CUTS,
        rows,
    )


def write_curves(path: Path, scores: Scores, key: Key) -> None:
    figures = {
        "Phonetic n-grams": {"ML": "phonetic-ml", "MAP": "phonetic"},
        "Lexical n-grams": {"ML": "lexical-ml", "MAP": "lexical"},
        "Fusion": {"acoustic": "2004", "with ML n-grams": "2004 + ml", "with MAP n-grams": "2004 + map"},
        "Shipped systems": {"gmm": "gmm", "frames": "frames", "all four fused": "papers"},
    }
    charts = [
        report.det_chart(title, {label: key.split(scores[name][-1]) for label, name in lines.items()})
        for title, lines in figures.items()
    ]
    note = "After 30 s, against impostors of the same gender."
    report.write_page(path, "the papers", [report.Section(note=note, charts=charts)])


@click.command(help=__doc__)
@click.argument("manifest", type=click.Path(exists=True, path_type=Path))
@click.argument("models", type=click.Path(exists=True, path_type=Path))
@click.option("--curves", type=click.Path(path_type=Path), default="papers.html", help="For the DET curves.")
@click.option("--weights", type=click.Path(exists=True, path_type=Path), help="Instead of the shipped ones.")
def main(manifest: Path, models: Path, curves: Path, weights: Path | None) -> None:
    rows = read_manifest(manifest)
    key = Key.of(rows)
    with tempfile.TemporaryDirectory() as home:
        engine = Engine("full", models, Path(home), weights=weights)
        scores, costs = system_scores(engine, rows, key), system_costs(engine, rows, key)
        for profile in get_args(Profile):
            scores |= profile_scores(Engine(profile, models, Path(home), weights=weights), rows)
    scores = {name: np.nan_to_num(values) for name, values in (scores | fusions(scores, key)).items()}
    print_1996(scores, key)
    print_2004(scores, key, stream_names(engine.weights))
    print_additions(scores, key)
    print_figures("CPU (ms a second of audio), by targets followed", [*map(str, TIMED_TARGETS)], costs)
    write_curves(curves, scores, key)


if __name__ == "__main__":
    main()
