from statistics import NormalDist

import numpy as np
import pytest

from callprint.pipelines.evaluation import metrics


def honest_llrs(separation, count=100_000):
    """Gaussian scores that are their own LLRs, with means `separation` deviations apart."""
    noise = np.random.default_rng(1).normal(scale=separation, size=(2, count))
    return noise[0] + separation**2 / 2, noise[1] - separation**2 / 2


def test_det_curve_by_hand():
    curve = metrics.det_curve(np.array([1.0, 3.0]), np.array([0.0, 1.0, 2.0, -1.0]))
    assert curve.false_accept.tolist() == [1, 0.75, 0.5, 0.25, 0, 0]
    assert curve.false_reject.tolist() == [0, 0, 0, 0.5, 0.5, 1]


def test_rates_match_the_theory_for_gaussian_scores():
    scores, normal = honest_llrs(3), NormalDist()
    assert metrics.eer(*scores) == pytest.approx(normal.cdf(-1.5), abs=0.002)
    assert metrics.false_reject_at(*scores, 0.01) == pytest.approx(
        normal.cdf(normal.inv_cdf(0.99) - 3), abs=0.01
    )
    line = np.log(99) / 3
    cost = normal.cdf(line - 1.5) + 99 * normal.cdf(-line - 1.5)
    assert metrics.min_dcf(*scores) == pytest.approx(cost, abs=0.02)


def test_perfect_useless_and_backward_systems():
    high, low, nothing = np.full(5, 800.0), np.full(7, -800.0), np.zeros(6)
    measures = metrics.eer, metrics.cllr, metrics.min_dcf
    assert [measure(high, low) for measure in measures] == [0, 0, 0]
    assert [measure(nothing, nothing) for measure in measures] == pytest.approx([0.5, 1, 1])
    assert [measure(low, high) for measure in measures] == pytest.approx([1, 800 / np.log(2), 1])
    assert metrics.false_reject_at(nothing, nothing, 0.1) == 1


def test_overconfidence_shows_in_cllr_and_in_the_observed_llr():
    genuine, impostor = honest_llrs(2)
    assert metrics.cllr(genuine, impostor) < metrics.cllr(3 * genuine, 3 * impostor)
    for scale in (1, 3):
        given, observed = metrics.observed_llr(scale * genuine, scale * impostor)
        assert np.polyfit(given, observed, 1)[0] == pytest.approx(1 / scale, rel=0.1)


def grid(speakers, calls):
    callers, targets, _ = np.indices((speakers, speakers, calls)).reshape(3, -1)
    return callers, targets


def test_a_clean_run_is_bounded_by_its_speakers_not_by_its_calls():
    def bound(speakers, calls):
        callers, targets = grid(speakers, calls)
        return metrics.rate_upper_bound(np.zeros(len(callers)), callers, targets)

    assert bound(30, 1) == bound(30, 20) == pytest.approx(3 / 900, rel=0.01)
    assert 0 < bound(60, 1) < bound(30, 1)
    assert bound(1, 1) == pytest.approx(0.95)


def test_errors_on_one_voice_widen_the_bound():
    callers, targets = grid(30, 4)
    spread = metrics.rate_upper_bound(callers == targets, callers, targets)
    for one_voice in (callers == 0, targets == 0):
        assert metrics.rate_upper_bound(one_voice, callers, targets) > 1.5 * spread > 1.5 / 30


def test_the_bound_covers_the_true_rate_when_voices_differ():
    random = np.random.default_rng(2)
    callers, targets = grid(30, 3)
    covered = 0
    for _ in range(100):
        wolves, lambs = random.exponential(size=(2, 30))
        errors = random.random(len(callers)) < 0.005 * wolves[callers] * lambs[targets]
        covered += metrics.rate_upper_bound(errors, callers, targets, rounds=300) >= 0.005
    assert covered >= 92
