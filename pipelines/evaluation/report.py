"""An evaluation as tables, and as one web page that needs nothing else."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

from . import metrics
from .charts import Axis, Chart, Line, probit, ticks_to
from .metrics import Scores
from .trials import ACCEPT_WITHIN_SECONDS, Summary, Trials

Table = list[list[str]]  # the first row is the header

MAX_GROUPS = 12
_DET_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 40, 60)
_LLR_TICKS = (-12, -8, -4, 0, 4, 8, 12)
_SECONDS = "Seconds of audio"
_GENDERS = {"F": "female", "M": "male"}


@dataclass(frozen=True)
class Section:
    """Shown in this order, less the parts that are empty."""

    title: str = ""
    note: str = ""
    tiles: Sequence[Sequence[str]] = ()  # each a title, a figure and a note
    table: Table | None = None
    charts: Sequence[Chart] = ()


def percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.2%}" if 0 < rate < 0.01 else f"{rate:.1%}"


def accuracy_table(summary: Summary) -> Table:
    rows = [["Audio", "Equal error rate", "Cllr", "minDCF", "False rejects at 1% false accepts"]]
    for cut in summary.cuts:
        costs = f"{cut.cllr:.3f}", f"{cut.min_dcf:.3f}"
        rows.append([f"{cut.seconds:g} s", percent(cut.eer), *costs, percent(cut.false_reject_at_1_percent)])
    return rows


def promise_table(summaries: Sequence[Summary]) -> Table:
    rows = (
        [
            summary.label,
            f"{summary.impostor_accepts} of {summary.impostor_trials:,}",
            percent(summary.impostors_accepted_bound),
            percent(summary.genuine_accepted),
            percent(summary.genuine_rejected),
        ]
        for summary in summaries
    )
    return [["Calls", "Impostors accepted", "95% bound", "Genuine accepted", "Genuine rejected"], *rows]


def decision_table(summary: Summary) -> Table:
    median = summary.median_accept_seconds
    return [
        ["Decision", "Result", "Trials"],
        [
            "Impostor calls ever accepted",
            percent(summary.impostors_accepted),
            f"{summary.impostor_accepts:,} of {summary.impostor_trials:,}; "
            f"95% upper bound over speakers {percent(summary.impostors_accepted_bound)}",
        ],
        [
            f"Genuine calls accepted within {ACCEPT_WITHIN_SECONDS:g} s",
            percent(summary.genuine_accepted),
            f"of {summary.genuine_trials:,}",
        ],
        ["Genuine calls ever rejected", percent(summary.genuine_rejected), f"of {summary.genuine_trials:,}"],
        [
            "Median audio before an accept",
            "n/a" if median is None else f"{median:.1f} s",
            "of those accepted",
        ],
        [
            "Genuine calls with an assurance of 1% or better",
            percent(summary.genuine_assured),
            f"and {percent(summary.impostors_assured)} of impostor calls",
        ],
    ]


def write_report(path: Path, trials: Trials) -> None:
    write_page(path, trials.label, list(_sections(trials)))


def write_page(path: Path, label: str, sections: Sequence[Section]) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html").render(label=label, sections=sections)
    path.write_text(page, encoding="utf-8")


def _sections(trials: Trials) -> Iterator[Section]:
    summary = trials.summary()
    yield Section(
        note=f"{len(trials.calls):,} calls against {len(trials.targets):,} enrolled speakers: "
        f"{summary.genuine_trials:,} genuine and {summary.impostor_trials:,} impostor trials. "
        "Impostors are of the target's gender, where genders are known. Times include silence.",
        tiles=decision_table(summary)[1:],
    )
    if not summary.cuts:
        yield Section(note="Error rates need both genuine and impostor trials: give the test rows a speaker.")
        return
    by_cut = {f"{seconds:g} s": trials.scores(cut) for cut, seconds in enumerate(trials.seconds)}
    decided_at = {
        "genuine, accepted": trials.accepted_at[trials.genuine],
        "impostor, rejected": trials.rejected_at[trials.impostor],
        "genuine, rejected": trials.rejected_at[trials.genuine],
        "impostor, accepted": trials.accepted_at[trials.impostor],
    }
    yield Section(
        "All calls",
        table=accuracy_table(summary),
        charts=[
            det_chart("Detection error trade-off", by_cut),
            _errors_against_seconds(summary),
            _calibration("Calibration", by_cut),
            _time_to_decision(trials, decided_at),
        ],
    )
    yield from _breakdown("handset condition", trials, [call.condition for call in trials.calls])
    yield from _breakdown("gender", trials, [_GENDERS.get(gender) for gender in trials.call_genders])


def _breakdown(column: str, trials: Trials, values: Sequence[str | None]) -> Iterator[Section]:
    counts = Counter(value for value in values if value)
    names = sorted(name for name, _ in counts.most_common(MAX_GROUPS))
    groups = {name: trials.of_calls([value == name for value in values]) for name in names}
    groups = {name: group for name, group in groups.items() if group.has_both_kinds}
    if not groups:
        return
    summaries = {name: group.summary() for name, group in groups.items()}
    cut = int(np.argmin(np.abs(np.array(trials.seconds) - 5)))
    after = f"after {trials.seconds[cut]:g} s"
    scores = {name: group.scores(cut) for name, group in groups.items()}

    rows = [
        [column.capitalize(), "Calls"]
        + [f"EER {seconds:g} s" for seconds in trials.seconds]
        + [title for title, *_ in decision_table(summaries[next(iter(groups))])[1:]]
    ]
    for name, summary in summaries.items():
        decisions = [figure for _, figure, _ in decision_table(summary)[1:]]
        rows.append([name, f"{counts[name]:,}", *(percent(cut.eer) for cut in summary.cuts), *decisions])
    eers = {name: [cut.eer for cut in summary.cuts] for name, summary in summaries.items()}
    accepts = {f"{name}, accepted": group.accepted_at[group.genuine] for name, group in groups.items()}

    left_out = len(counts) - len(groups)
    yield Section(
        f"By {column}",
        f"{left_out:,} more groups are too small to show." if left_out else "",
        table=rows,
        charts=[
            det_chart(f"Detection error trade-off {after}", scores),
            _against_seconds("Equal error rate", trials.seconds, eers),
            _calibration(f"Calibration {after}", scores),
            _time_to_decision(trials, accepts),
        ],
    )


def det_chart(title: str, scores: Mapping[str, tuple[Scores, Scores]]) -> Chart:
    lines = []
    for name, pair in scores.items():
        rates = 100 * np.array(metrics.det_curve(*pair))
        inside = (rates >= _DET_TICKS[0]).all(axis=0)
        false_accept, false_reject = rates[:, inside] if inside.sum() > 1 else rates
        lines.append(Line(name, false_accept, false_reject))
    return Chart(
        title,
        "Both errors at every threshold. Nearer the lower left is better.",
        Axis("False accepts (%)", _DET_TICKS, probit),
        Axis("False rejects (%)", _DET_TICKS, probit),
        lines,
        diagonal=True,
    )


def _errors_against_seconds(summary: Summary) -> Chart:
    rates = {
        "equal error rate": [cut.eer for cut in summary.cuts],
        "false rejects at 1% false accepts": [cut.false_reject_at_1_percent for cut in summary.cuts],
    }
    return _against_seconds("Error", [cut.seconds for cut in summary.cuts], rates)


def _against_seconds(measure: str, seconds: Sequence[float], rates: Mapping[str, Sequence[float]]) -> Chart:
    order = np.argsort(seconds)
    return Chart(
        f"{measure} against seconds of audio",
        "Each call is scored on its first seconds alone.",
        Axis(_SECONDS, ticks_to(max(seconds))),
        Axis(f"{measure} (%)", ticks_to(100 * max(map(max, rates.values())))),
        [
            Line(name, np.take(seconds, order), 100 * np.take(y, order), dots=True)
            for name, y in rates.items()
        ],
    )


def _calibration(title: str, scores: Mapping[str, tuple[Scores, Scores]]) -> Chart:
    return Chart(
        title,
        "Honest LLRs lie on the diagonal. A flatter line is overconfident.",
        Axis("LLR given", _LLR_TICKS),
        Axis("LLR observed", _LLR_TICKS),
        [Line(name, *metrics.observed_llr(*pair), dots=True) for name, pair in scores.items()],
        diagonal=True,
    )


def _time_to_decision(trials: Trials, times: Mapping[str, Scores]) -> Chart:
    ticks = ticks_to(float(np.median(trials.duration)))
    clock = np.linspace(0, ticks[-1], 401)
    return Chart(
        "Time to decision",
        "The share of trials that have had each decision by then.",
        Axis(_SECONDS, ticks),
        Axis("Trials (%)", ticks_to(100)),
        [
            Line(name, clock, 100 * np.searchsorted(np.sort(at), clock, "right") / len(at))
            for name, at in times.items()
        ],
    )
