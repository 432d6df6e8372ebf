"""Fits the LLR and the decision thresholds to labelled calls."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from ...models.calibration import REFERENCE_RATE, Calibration, conditions
from ...models.errors import CallprintError
from ..profiles import EMBEDDING
from .observing import Observed
from .simulation import SimulatedSite
from .trials import Trials

LEAST_SPEAKERS, LEAST_CALLS = 10, 30
_SITE_SIZES = (1, 5, 15)  # and all the speakers there are
_GENUINE_REJECTED = 0.01
_TAIL = 0.004  # the share of impostor calls from whose peaks the accept threshold is extrapolated
_CAUTIONS = (0.0, 3.0)
_FOLDS = 5

Sites = Sequence[SimulatedSite]


def simulated_sites(observed: Observed, scoring: Sequence[str]) -> list[SimulatedSite]:
    """The same calls at sites of rising size."""
    sizes = [size for size in _SITE_SIZES if 1.5 * size < len(observed.targets)]
    return [SimulatedSite(observed, scoring, size) for size in (*sizes, None)]


def fit(
    sites: Sites,
    profile: str,
    fingerprint: str,
    strangers: Sequence[Sites] = (),
    used: np.ndarray | None = None,
) -> Calibration:
    """The accept threshold also holds on each set of `strangers`. `used` picks trials of `sites`."""
    blank = sites[0].blank
    speakers, calls = blank.genuine.any(0).sum(), blank.genuine.sum()
    if speakers < LEAST_SPEAKERS or calls < LEAST_CALLS or not blank.impostor.any():
        raise CallprintError(
            f"calibration needs {LEAST_CALLS} labelled calls from {LEAST_SPEAKERS} enrolled speakers; "
            f"there are {calls} from {speakers}"
        )
    genuine, impostor = (kind if used is None else kind & used for kind in (blank.genuine, blank.impostor))
    calibration = _regress(sites, genuine, impostor, profile, fingerprint)
    troughs = np.concatenate(
        [np.array([call.llrs(calibration).min(0) for call in site.calls])[genuine] for site in sites]
    )
    calibration = _cautious(calibration, sites[-1], [others[-1] for others in strangers], genuine, impostor)
    sizes, thresholds, tails = np.array(
        [_accept_threshold(site, _peaks(site, calibration), impostor) for site in sites]
    ).T
    if (
        impostor.sum() < 3 / REFERENCE_RATE
    ):  # too few to show the rate, so keep to the bound that theory gives
        thresholds = np.maximum(thresholds, -np.log(REFERENCE_RATE))
    for others in strangers:
        at, needed, slopes = np.array(
            [_accept_threshold(s, _peaks(s, calibration), s.blank.impostor) for s in others]
        ).T
        thresholds, tails = (
            np.maximum(thresholds, np.interp(np.log1p(sizes), np.log1p(at), needed)),
            [*tails, *slopes],
        )
    return replace(
        calibration,
        cohort_sizes=sizes.tolist(),
        accept_at=np.maximum.accumulate(thresholds[::-1])[::-1]
        .round(2)
        .tolist(),  # never lower at a smaller site
        tail=round(float(np.median(tails)), 2),
        reject_at=min(-3.0, round(float(np.quantile(troughs, _GENUINE_REJECTED)), 2)),
    )


def cross_validated(sites: Sites, rate: float, label: str, strangers: Sequence[Sites] = ()) -> list[Trials]:
    """For each site, its trials as judged by calibrations that saw neither the caller nor the target."""
    observed = sites[0].observed
    names = sorted({*observed.targets, *(call.speaker or "" for call in observed.calls)})
    fold = {name: index % _FOLDS for index, name in enumerate(names)}
    callers = np.array([fold[call.speaker or ""] for call in observed.calls])[:, None]
    targets = np.array([fold[target] for target in observed.targets])
    results = [replace(site.blank, label=label) for site in sites]
    for pair in combinations_with_replacement(range(_FOLDS), 2):
        calibration = fit(sites, "", "", strangers, ~np.isin(callers, pair) & ~np.isin(targets, pair))
        held = (np.minimum(callers, targets) == pair[0]) & (np.maximum(callers, targets) == pair[1])
        for at, site in enumerate(sites):
            trials = site.trials(calibration, rate, label, held)
            merged = {
                name: np.where(held, getattr(trials, name), getattr(results[at], name))
                for name in ("llr", "accepted_at", "rejected_at", "assured_at")
            }
            results[at] = replace(results[at], **merged)
    return results


def _regress(
    sites: Sites, genuine: np.ndarray, impostor: np.ndarray, profile: str, fingerprint: str
) -> Calibration:
    """Logistic regression, both kinds of trial weighted equally, on steps that thin out as a call goes on."""
    parts = []
    for site in sites:
        for call, own, tried in zip(site.calls, genuine, genuine | impostor, strict=True):
            scored = np.flatnonzero(~np.isnan(call.scores).all((1, 2)))
            for step in scored[[at for at in (0, 2, 4, 7, 12, 20, 34, 54) if at < len(scored)]]:
                basis = conditions(call.seconds[step, 0], call.cohort_sizes[tried])
                parts.append((call.scores[step, tried], basis, own[tried]))
    if not any(labels.any() for _, _, labels in parts):
        raise CallprintError("too few of the calls have enough speech to calibrate on")
    scores, basis, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
    systems, usual = sites[0].scoring, np.nanmean(scores[labels], 0).astype(float)
    centres = (usual + np.nanmean(scores[~labels], 0)) / 2
    # Adapted models score a stranger on the enrollment's own line far above a usual genuine call.
    ceilings = dict(zip(systems, usual.round(5).tolist(), strict=True)) if EMBEDDING in systems else {}
    ceilings.pop(EMBEDDING, None)
    unweighted = Calibration(profile, systems, fingerprint, centres.round(5).tolist(), (), ceilings)
    spreads = np.append(np.nanstd(scores[~labels], 0) + 1e-6, 1)
    terms = np.column_stack([unweighted.centred(scores), np.ones(len(labels))]) / spreads
    inputs = (terms[:, :, None] * basis[:, None, :]).reshape(len(labels), -1)
    balance = np.where(labels, 0.5 / labels.sum(), 0.5 / (~labels).sum())
    ridge = 0.01 / genuine.sum()  # keeps the LLR modest when a few calls happen to separate perfectly
    weights = np.zeros(inputs.shape[1])
    for _ in range(12):
        belief = (1 + np.tanh(inputs @ weights / 2)) / 2
        curvature = (inputs.T * (balance * belief * (1 - belief))) @ inputs + ridge * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, inputs.T @ (balance * (belief - labels)) + ridge * weights)
    return replace(
        unweighted, weights=(weights.reshape(len(spreads), -1) / spreads[:, None]).round(5).tolist()
    )


def _cautious(
    calibration: Calibration, site: SimulatedSite, strangers: Sites, genuine: np.ndarray, impostor: np.ndarray
) -> Calibration:
    """With the least caution that accepts nearly as many genuine calls as any, since it delays them."""
    options = [replace(calibration, caution=caution) for caution in _CAUTIONS]
    accepted = []
    for option in options:
        peaks = _peaks(site, option)
        needed = [_accept_threshold(each, _peaks(each, option), each.blank.impostor) for each in strangers]
        threshold = max(found[1] for found in (_accept_threshold(site, peaks, impostor), *needed))
        accepted.append(np.mean(peaks[genuine] >= threshold))
    return next(o for o, share in zip(options, accepted, strict=True) if share > max(accepted) - 0.05)


def _peaks(site: SimulatedSite, calibration: Calibration) -> np.ndarray:
    """[call, target]: the lowest accept threshold that would have refused it throughout."""
    return np.array(
        [
            (call.llrs(calibration) - calibration.early_margin(call.voice_seconds)).max(0)
            for call in site.calls
        ]
    )


def _accept_threshold(
    site: SimulatedSite, peaks: np.ndarray, impostor: np.ndarray
) -> tuple[float, float, float]:
    """The cohort's size, the LLR that REFERENCE_RATE of impostor calls ever reach, and the tail's slope.

    So few calls reach it that it is extrapolated from the highest peaks, as an exponential tail. The
    threshold is the upper quartile of that estimate over resampled speakers.
    """
    calls, targets = np.nonzero(impostor)
    peaks = peaks[calls, targets]
    order = np.argsort(-peaks)
    callers = np.unique([call.speaker or "" for call in site.observed.calls], return_inverse=True)[1][calls]
    peaks, callers, targets = peaks[order], callers[order], targets[order]
    share, rng, estimates = min(0.5, max(_TAIL, 30 / len(peaks))), np.random.default_rng(0), []
    for _ in range(100):
        counts = (
            rng.exponential(1, callers.max() + 1)[callers] * rng.exponential(1, targets.max() + 1)[targets]
        )
        size = np.clip(np.searchsorted(np.cumsum(counts), share * counts.sum()), 1, len(peaks) - 1)
        slope = np.average(peaks[:size] - peaks[size], weights=counts[:size])
        estimates.append((peaks[size] + slope * np.log(share / REFERENCE_RATE), slope))
    thresholds, slopes = np.array(estimates).T
    return (
        float(np.median([call.cohort_sizes for call in site.calls])),
        np.quantile(thresholds, 0.75),
        np.median(slopes),
    )
