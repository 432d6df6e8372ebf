import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from callprint.pipelines.evaluation.manifest import Row
from callprint.pipelines.evaluation.trials import Trials

NEVER = np.nan


def call(audio, speaker=None, gender=None):
    return Row(0, audio, Path(audio), speaker, "test", gender)


TRIALS = Trials(
    label="fast",
    calls=[call("./a, 1.wav", "alice"), call("b.wav", "bob", "M"), call("c.wav", "carol"), call("d.wav")],
    targets=["alice", "bob", "dana"],
    target_genders=["F", "M", "F"],
    seconds=[2.5, 10.0],
    llr=np.array([np.zeros((4, 3)), [[9, 20, -9], [20, 9, 20], [-9, -9, -9], [20, 20, 20]]]),
    accepted_at=np.array([[4, 1, NEVER], [1, 31, 1], [NEVER, NEVER, 6], [1, 1, 1]]),
    rejected_at=np.array([[2, NEVER, 3], [NEVER] * 3, [NEVER] * 3, [NEVER] * 3]),
    duration=np.array([30, 40, 12.25, 5]),
    assured_at=np.array([[2, 1, 9], [1, 20, 1], [NEVER, NEVER, 6], [1, 1, 1]]),
)


def table(path):
    return list(csv.reader(path.read_text().splitlines()))


def test_only_labelled_calls_and_comparable_impostors_are_counted():
    assert TRIALS.genuine.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0], [0, 0, 0]]
    assert TRIALS.impostor.tolist() == [[0, 0, 1], [0, 0, 0], [1, 1, 1], [0, 0, 0]]
    assert replace(TRIALS, target_genders=[None] * 3).impostor.sum() == 7


def test_summary():
    summary = TRIALS.summary()
    assert [(cut.seconds, cut.eer) for cut in summary.cuts] == [(2.5, 0.5), (10, 0)]
    assert summary.cuts[0].cllr == pytest.approx(1)
    assert (summary.genuine_trials, summary.impostor_trials, summary.impostor_accepts) == (2, 4, 1)
    assert 0.25 == summary.impostors_accepted < summary.impostors_accepted_bound <= 1
    assert (summary.genuine_accepted, summary.genuine_rejected) == (0.5, 0.5)
    assert summary.median_accept_seconds == 17.5


def test_a_rate_with_no_trials_is_none():
    summary = TRIALS.of_calls([False, False, False, True]).summary()
    assert summary.cuts == ()
    assert summary.impostors_accepted is summary.impostors_accepted_bound is summary.genuine_accepted is None


def test_scores_file(tmp_path):
    TRIALS.write_scores(tmp_path / "scores.csv")
    rows = table(tmp_path / "scores.csv")
    assert rows[:3] == [
        ["audio", "target", "seconds", "llr"],
        ["./a, 1.wav", "alice", "2.5", "0.0000"],
        ["./a, 1.wav", "alice", "10", "9.0000"],
    ]
    assert len(rows) == 1 + 2 * 4 * 3


def test_decisions_file_prefers_an_accept_then_a_reject(tmp_path):
    TRIALS.write_decisions(tmp_path / "decisions.csv")
    rows = table(tmp_path / "decisions.csv")
    assert rows[0] == ["audio", "target", "decision", "seconds"]
    assert rows[1] == ["./a, 1.wav", "alice", "accept", "4"]
    assert rows[3] == ["./a, 1.wav", "dana", "reject", "3"]
    assert rows[7] == ["c.wav", "alice", "undecided", "12.25"]


def test_a_spreadsheet_runs_no_id_as_a_formula(tmp_path):
    replace(TRIALS, targets=["=1+1", "+15550100", "@x"]).write_decisions(tmp_path / "decisions.csv")
    assert [row[1] for row in table(tmp_path / "decisions.csv")[1:4]] == ["'=1+1", "+15550100", "'@x"]
