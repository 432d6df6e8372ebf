"""Calibrates newly trained weights, for every profile that the installed models allow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...models.calibration import REFERENCE_RATE, Calibration
from ..engine import SYSTEMS, Engine
from ..evaluation.calibration import Sites, cross_validated, fit, simulated_sites
from ..evaluation.manifest import Row
from ..evaluation.observing import Observed, observe
from ..evaluation.trials import Summary
from ..profiles import EMBEDDING, PAPER_SYSTEMS, PROFILE_SYSTEMS, installed_profiles, needs_words

Population = Mapping[str, Observed]  # its calls over each kind of line


def calibrate_weights(
    weights: Path,
    trial_weights: Path,
    models: Path,
    trials: Sequence[Row],
    strangers: Mapping[str, Mapping[str, Sequence[Row]]],
) -> tuple[list[Calibration], list[Summary]]:
    """`trial_weights` are the same models, less all that they learned from the `strangers`."""
    calibrations, checks, unfamiliar = [], [], {}
    for profile in installed_profiles(models):
        if profile != "full":  # it has the embedding of `fast`, and Vosk would take ten times as long
            engine = Engine(profile, models, weights, PROFILE_SYSTEMS, trial_weights)
            unfamiliar = {
                name: {line: observe(engine, rows) for line, rows in lines.items()}
                for name, lines in strangers.items()
            }
        systems = [name for name in SYSTEMS if profile == "full" or not needs_words(name)]
        engine = Engine(profile, models, weights, [EMBEDDING, *systems], weights)
        observed = observe(engine, trials)
        calibrations += selections(observed, unfamiliar, profile, engine.weights_digest)
        checks += promise_checks(observed, unfamiliar, profile)
    return calibrations, checks


def selections(
    observed: Observed, unfamiliar: Mapping[str, Population], profile: str, digest: str
) -> Iterator[Calibration]:
    """The profile's own selection of systems, and those that `evaluate --system` offers."""
    papers = [PAPER_SYSTEMS] if set(PAPER_SYSTEMS) <= set(observed.systems) else []
    for scoring in (PROFILE_SYSTEMS, (EMBEDDING,), *((name,) for name in observed.systems), *papers):
        known = unfamiliar.values() if set(scoring) <= set(PROFILE_SYSTEMS) else ()
        strangers = [simulated_sites(seen, scoring) for lines in known for seen in lines.values()]
        yield fit(simulated_sites(observed, scoring), profile, digest, strangers)


def promise_checks(
    observed: Observed, unfamiliar: Mapping[str, Population], profile: str
) -> Iterator[Summary]:
    """Decisions at sites of each size, by calibrations that were not fitted to the speakers judged."""
    sites = simulated_sites(observed, PROFILE_SYSTEMS)
    replays = {
        (name, line): simulated_sites(seen, PROFILE_SYSTEMS)
        for name, lines in unfamiliar.items()
        for line, seen in lines.items()
    }

    def labels(calls: str, each: Sites) -> list[str]:
        return [f"{profile}, {calls}, {site.enrolled} enrolled" for site in each]

    judged = cross_validated(sites, REFERENCE_RATE, "", list(replays.values()))
    for label, trials in zip(labels("calibration calls", sites), judged, strict=True):
        yield replace(trials, label=label).summary()
    for (name, line), own in replays.items():
        calibration = fit(sites, profile, "", [each for key, each in replays.items() if key[0] != name])
        for label, site in zip(labels(f"{name}* on {line}", own), own, strict=True):
            yield site.trials(calibration, REFERENCE_RATE, label).summary()
