"""Error measures for detection scores. Rates are fractions, and LLRs are natural logarithms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Scores = NDArray[np.floating]
CONFIDENCE = 0.95


class Det(NamedTuple):
    """Both error rates at every distinct threshold, from accepting all trials to accepting none."""

    false_accept: NDArray[np.float64]
    false_reject: NDArray[np.float64]


def det_curve(genuine: Scores, impostor: Scores) -> Det:
    thresholds = np.unique(np.concatenate([genuine, impostor]))
    missed = np.searchsorted(np.sort(genuine), thresholds) / len(genuine)
    admitted = 1 - np.searchsorted(np.sort(impostor), thresholds) / len(impostor)
    return Det(np.append(admitted, 0.0), np.append(missed, 1.0))


def eer(genuine: Scores, impostor: Scores) -> float:
    """The equal error rate, interpolated between the two thresholds around it."""
    curve = det_curve(genuine, impostor)
    return float(np.interp(0, curve.false_reject - curve.false_accept, curve.false_reject))


def cllr(genuine: Scores, impostor: Scores) -> float:
    """The cost of the LLRs in bits: 0 is perfect, and always answering 0 costs 1."""
    return float((np.logaddexp(0, -genuine).mean() + np.logaddexp(0, impostor).mean()) / (2 * np.log(2)))


def min_dcf(genuine: Scores, impostor: Scores, prior: float = 0.01) -> float:
    """The least detection cost at equal error costs, where the better fixed answer costs 1."""
    curve = det_curve(genuine, impostor)
    costs = prior * curve.false_reject + (1 - prior) * curve.false_accept
    return float(costs.min() / min(prior, 1 - prior))


def false_reject_at(genuine: Scores, impostor: Scores, false_accept: float) -> float:
    """The least false rejection of any threshold whose false acceptance is at most `false_accept`."""
    curve = det_curve(genuine, impostor)
    return float(curve.false_reject[curve.false_accept <= false_accept + 1e-12].min())


def observed_llr(genuine: Scores, impostor: Scores) -> tuple[Scores, Scores]:
    """The mean LLR given in each band of scores, and the LLR that the trials in that band bear out.

    A band needs at least two trials of each kind.
    """
    edges = np.arange(-13, 14, 2)
    same, different = (np.histogram(scores, edges)[0] for scores in (genuine, impostor))
    known = (same >= 2) & (different >= 2)
    means = [
        np.histogram(scores, edges, weights=scores)[0][known] / counts[known]
        for scores, counts in ((genuine, same), (impostor, different))
    ]
    return np.mean(means, axis=0), np.log(same[known] / len(genuine) * len(impostor) / different[known])


def rate_upper_bound(errors: ArrayLike, callers: ArrayLike, targets: ArrayLike, rounds: int = 2000) -> float:
    """A 95% upper bound on an error rate, from each trial's outcome, calling speaker and target.

    Errors cluster on a few voices, so callers and targets are resampled, not trials. Resampling
    cannot show an error that was never seen, so the bound also leaves the room that a clean run
    would, counting each pair of caller and target as one trial.
    """
    rows, columns = (np.unique(np.asarray(ids), return_inverse=True)[1] for ids in (callers, targets))
    tried = np.zeros((rows.max() + 1, columns.max() + 1))
    failed = np.zeros_like(tried)
    np.add.at(tried, (rows, columns), 1)
    np.add.at(failed, (rows, columns), np.asarray(errors, float))

    random = np.random.default_rng(0)
    by_row, by_column = (random.multinomial(n, np.full(n, 1 / n), rounds) for n in tried.shape)
    failures, trials = (((by_row @ counts) * by_column).sum(axis=1) for counts in (failed, tried))
    resampled = np.quantile(failures[trials > 0] / trials[trials > 0], CONFIDENCE)

    rate = failed.sum() / tried.sum()
    unseen = 1 - (1 - CONFIDENCE) ** (1 / np.count_nonzero(tried))
    return float(max(resampled, rate + (1 - rate) * unseen))
