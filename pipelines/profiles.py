"""The profiles, and which of them a site gets."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, cast

from ..models.calibration import read_calibrations
from ..models.pretrained import CAMPPLUS, VOSK
from ..models.shipped import weights_digest, weights_of

Profile = Literal["builtin", "fast", "full"]
EMBEDDING = "embedding"
PROFILE_SYSTEMS = (EMBEDDING, "frames")
PAPER_SYSTEMS = ("frames", "gmm", "phonetic", "lexical")


def needs_words(system: str) -> bool:
    return system.startswith(("lexical", "fusion"))


def installed_profiles(models: Path) -> list[Profile]:
    """Each needs all that the one before it needs."""
    if not CAMPPLUS.installed(models):
        return ["builtin"]
    return ["builtin", "fast", "full"] if VOSK.installed(models) else ["builtin", "fast"]


def default_profile(models: Path, home: Path | None = None, systems: Iterable[str] = ()) -> Profile:
    """`fast` where it is installed. But a site keeps the profile that it last calibrated."""
    if any(map(needs_words, systems)):
        return "full"
    installed = installed_profiles(models)
    if home and (site := read_calibrations(home)):
        digest = weights_digest(weights_of(home))
        for entry in reversed(site):
            if entry.profile in installed and entry.fingerprint == digest:
                return cast(Profile, entry.profile)
    return "fast" if "fast" in installed else "builtin"
