from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from callprint.pipelines.evaluation.charts import Axis, probit, ticks_to
from callprint.pipelines.evaluation.manifest import Row
from callprint.pipelines.evaluation.report import percent, write_report
from callprint.pipelines.evaluation.trials import Trials

MARKUP = '"><script src="x">{{ 7 * 7 }}</script>'


class Page(HTMLParser):
    def __init__(self, path, trials):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        write_report(path, trials)
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def trials():
    targets = [f"s{index}" for index in range(20)]
    genders = ["F", "M"] * 10
    calls = [
        Row(0, "a.wav", Path("a.wav"), speaker, "test", gender, condition)
        for speaker, gender in zip(targets, genders, strict=True)
        for condition in ("matched", MARKUP) * 3
    ]
    same = np.array([[call.speaker == target for target in targets] for call in calls])
    llr = np.where(same, 3, -3) + np.random.default_rng(0).normal(scale=2.4, size=(2, *same.shape))
    times = [np.where(side * llr[1] > 4, 2.5, np.nan) for side in (1, -1)]
    return Trials(MARKUP, calls, targets, genders, [3, 10], llr, *times, np.full(len(calls), 30.0), times[0])


def test_the_page_shows_the_figures_by_condition_and_gender(tmp_path, trials):
    page = Page(tmp_path / "report.html", trials)
    women = trials.of_calls([call.gender == "F" for call in trials.calls])
    row = page.texts.index("female")
    assert page.texts[row + 1 : row + 4] == ["60", *(percent(cut.eer) for cut in women.summary().cuts)]
    assert percent(trials.summary().genuine_accepted) in page.texts
    assert {"By handset condition", "By gender", "Calibration", "Time to decision"} <= set(page.texts)
    assert page.tags.count("svg") == 12
    assert all(len(value.split()) > 1 for name, value in page.attributes if name == "points")


def test_the_page_loads_nothing_and_text_stays_text(tmp_path, trials):
    page = Page(tmp_path / "report.html", trials)
    assert MARKUP in page.texts
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert not {"src", "href"} & {name for name, _ in page.attributes}


@pytest.mark.parametrize("gain", [0, 100])
def test_a_system_that_knows_nothing_or_everything_is_drawn(tmp_path, trials, gain):
    llr = np.stack([np.where(trials.genuine, gain, -gain)] * 2).astype(float)
    page = Page(tmp_path / "report.html", replace(trials, llr=llr))
    assert ("0.0%" if gain else "50.0%") == page.texts[page.texts.index("3 s") + 1]


def test_unlabelled_calls_get_a_page_that_says_what_is_missing(tmp_path, trials):
    unlabelled = replace(trials, calls=[replace(call, speaker=None) for call in trials.calls])
    assert "give the test rows a speaker" in "".join(Page(tmp_path / "report.html", unlabelled).texts)


def test_axes():
    assert ticks_to(30) == [0, 5, 10, 15, 20, 25, 30]
    assert ticks_to(7.3) == [0, 2, 4, 6, 8]
    deviations = Axis("", [2.275, 97.725], probit)
    assert deviations.place([0, 15.866, 50, 100], 0, 400) == pytest.approx([0, 100, 200, 400], abs=0.1)
