"""Where weights live: arrays in .npz files, in the wheel or in a folder that `callprint train` wrote."""

import hashlib
from pathlib import Path

import numpy as np

from .errors import CallprintError

SHIPPED = Path(__file__).parent / "weights"
# Raise this whenever the same weights would make a different voiceprint, so that stored ones are rebuilt.
_VOICEPRINT_VERSION = 1
Arrays = dict[str, np.ndarray]


def load_arrays(folder: Path, name: str) -> Arrays:
    path = folder / f"{name}.npz"
    if not path.is_file():
        raise CallprintError(f"{path} is missing; `callprint train` writes it")
    with np.load(path) as arrays:
        return dict(arrays)


def save_arrays(folder: Path, name: str, arrays: Arrays) -> None:
    partial = folder / f"{name}.partial.npz"
    np.savez_compressed(partial, allow_pickle=False, **arrays)
    partial.replace(folder / f"{name}.npz")


def weights_of(home: Path) -> Path:
    """The site's own, if it has trained any."""
    return home / "weights" if (home / "weights").is_dir() else SHIPPED


def weights_digest(weights: Path) -> str:
    digest = hashlib.sha256(str(_VOICEPRINT_VERSION).encode())
    for path in sorted(weights.glob("*.npz")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
