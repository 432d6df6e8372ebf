"""The loaded models of a profile, shared by every call in a process."""

import copy
import hashlib
import io
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..models.acoustics import Acoustics
from ..models.calibration import Calibration, read_calibrations
from ..models.digits import DigitNetwork
from ..models.errors import CallprintError
from ..models.lexicon import Lexicon
from ..models.pretrained import CAMPPLUS, VOSK
from ..models.shipped import Arrays, load_arrays, weights_digest, weights_of
from .frontend.blocks import load_gate
from .frontend.recognizers import PhoneRecognizer, Recognizer
from .profiles import EMBEDDING, PROFILE_SYSTEMS, Profile, default_profile, needs_words
from .systems import System
from .systems.embedding import VoiceSpace, campplus_embedder, own_embedder
from .systems.frames import FrameSystem

log = logging.getLogger(__name__)

_VOICEPRINT_VERSION = 3  # of what is derived from the speech; a new one has every voiceprint rebuilt


def _file(name: str) -> Any:
    """A system's module, imported only when it is selected."""
    return import_module(f".systems.{name}", __package__)


SYSTEMS: dict[str, Callable[["Engine"], System]] = {
    "frames": lambda engine: FrameSystem(engine.acoustics, engine.lexicon, engine.weights),
    "gmm": lambda engine: _file("gmm").GmmSystem(engine.weights),
    "phonetic": lambda engine: _file("phonetic").phonetic_system(engine.weights, "map"),
    "phonetic-ml": lambda engine: _file("phonetic").phonetic_system(engine.weights, "ml"),
    "lexical": lambda engine: _file("lexical").lexical_system(engine.weights, engine.profile, "map"),
    "lexical-ml": lambda engine: _file("lexical").lexical_system(engine.weights, engine.profile, "ml"),
    "fusion": lambda engine: _file("fusion").fusion_system(engine.weights, engine.profile, "map"),
    "fusion-ml": lambda engine: _file("fusion").fusion_system(engine.weights, engine.profile, "ml"),
}


class Engine:
    """Not for use by two threads at once.

    `home` may hold a site's own `weights` folder and `calibration.json`. `scoring` names the systems whose
    scores make the LLR, where that is not the site's selection or else the profile's.
    """

    def __init__(
        self,
        profile: Profile | None,
        models: Path,
        home: Path,
        scoring: Sequence[str] | None = None,
        weights: Path | None = None,
    ) -> None:
        profile = profile or default_profile(models, home, scoring or ())
        for model in {"builtin": (), "fast": (CAMPPLUS,), "full": (CAMPPLUS, VOSK)}[profile]:
            if not model.installed(models):
                raise CallprintError(
                    f"the {profile} profile needs {model.title} in {models}; run `callprint models download`"
                )
        threadpool_limits(1, "blas")  # calls are the unit of parallel work
        self.profile: Profile = profile
        self.weights = weights or weights_of(home)
        self._models = models
        self._home = home
        self._site = self._site_calibrations()
        if (others := {entry.profile for entry in read_calibrations(home)}) and profile not in others:
            log.warning("This site has calibrated %s, but not %s; calibrate again.", min(others), profile)
        self.scoring = tuple(scoring or (self._site[-1].systems if self._site else PROFILE_SYSTEMS))
        if unknown := set(self.scoring) - {EMBEDDING, *SYSTEMS}:
            raise CallprintError(
                f"no system is called {min(unknown)}; there are {', '.join([EMBEDDING, *SYSTEMS])}"
            )

        self.gate = load_gate(self.weights)
        self.acoustics = Acoustics.of(load_arrays(self.weights, "acoustics"))
        self.lexicon = Lexicon(load_arrays(self.weights, "lexicon"))
        embedder = own_embedder(self.weights) if profile == "builtin" else campplus_embedder(models)
        self.space = VoiceSpace(embedder, self.weights)
        self.systems = {
            name: make(self) for name, make in SYSTEMS.items() if name in ("frames", *self.scoring)
        }

    def _site_calibrations(self) -> list[Calibration]:
        entries = [entry for entry in read_calibrations(self._home) if entry.profile == self.profile]
        if any(entry.fingerprint != self.weights_digest for entry in entries):
            log.warning(
                "This site's calibration was fitted with other models and is ignored; calibrate again."
            )
            return []
        return entries

    def without_words(self) -> "Engine | None":
        """`full` as `fast`, on the same models and voiceprints, if that would keep the site's promise."""
        if self.profile != "full" or any(map(needs_words, self.scoring)):
            return None
        _ = self.vosk  # loaded now, so that the two share it
        fast = copy.copy(self)
        fast.profile = "fast"
        fast._site = fast._site_calibrations()
        if self._site and not any(set(entry.systems) == set(self.scoring) for entry in fast._site):
            return None
        try:
            fast.calibration = fast.calibration_for(self.scoring)
        except CallprintError:
            return None
        return fast

    @cached_property
    def weights_digest(self) -> str:
        return weights_digest(self.weights)

    @property
    def fingerprint(self) -> str:
        """Changes with anything that changes a voiceprint."""
        systems = hashlib.sha256(f"{' '.join(self.systems)} {_VOICEPRINT_VERSION}".encode()).hexdigest()[:4]
        return f"{self.profile}-{self.weights_digest}{systems}"

    @cached_property
    def calibration(self) -> Calibration:
        return self.calibration_for(self.scoring)

    @cached_property
    def _shipped(self) -> list[Calibration]:
        return read_calibrations(self.weights)

    def calibration_for(self, systems: Sequence[str]) -> Calibration:
        """The site's own, or else the one that came with the weights."""
        for calibration in (*self._site, *self._shipped):
            if (calibration.profile, set(calibration.systems)) == (self.profile, set(systems)):
                return calibration
        raise CallprintError(
            f"no calibration fits {' + '.join(systems)} in the {self.profile} profile with these models; "
            "run `callprint calibrate`"
        )

    @cached_property
    def digit_network(self) -> DigitNetwork:
        return DigitNetwork(self.weights)

    @cached_property
    def vosk(self) -> Future[Any]:
        """Loaded on first use, which takes a second, on a thread of its own so that other calls go on."""
        from .frontend.words import load_vosk

        loader = ThreadPoolExecutor(1, "vosk")
        loading = loader.submit(load_vosk, VOSK.path(self._models))
        loader.shutdown(wait=False)
        return loading

    def recognizer(self) -> Recognizer:
        if self.profile != "full":
            return PhoneRecognizer(self.acoustics)
        from .frontend.words import WordRecognizer

        return WordRecognizer(self.acoustics, self.lexicon, self.vosk.result())

    def dump(self, enrolled: Mapping[str, Arrays]) -> bytes:
        """A voiceprint's detail, from what each system stores."""
        arrays = {f"{name}.{key}": value for name in self.systems for key, value in enrolled[name].items()}
        np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
        return file.getvalue()

    def load(self, detail: bytes) -> list[Any]:
        """A speaker's model for each system."""
        stored: dict[str, Arrays] = {name: {} for name in self.systems}
        for key, value in np.load(io.BytesIO(detail)).items():
            name, _, part = key.partition(".")
            stored.setdefault(name, {})[part] = value
        return [system.load(stored[name]) for name, system in self.systems.items()]
