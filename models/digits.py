"""The network that hears a challenge's digits, as a score for each phone state."""

from pathlib import Path

import numpy as np

from .networks import DIGIT_FRAMES, digit_network, gate_input
from .runtime import Network
from .shipped import SHIPPED, Arrays
from .spectra import MELS, Floats

FILE = "digits.npy"  # not an .npz file, as those are the ones that voiceprints and calibrations depend on


def save_digit_network(weights: Path, arrays: Arrays) -> None:
    fields = [(name, array.dtype, array.shape) for name, array in arrays.items()]
    with (partial := weights / f"{FILE}.partial").open("wb") as file:
        np.save(file, np.array(tuple(arrays.values()), fields))
    partial.replace(weights / FILE)


class DigitNetwork:
    def __init__(self, weights: Path) -> None:
        """A site's weights that have no digit network use the shipped one."""
        record = np.load(weights / FILE if (weights / FILE).exists() else SHIPPED / FILE)
        arrays = {name: record[name] for name in record.dtype.names}
        self._network = Network(digit_network, arrays, (DIGIT_FRAMES, MELS), exact=True)

    def scores(self, mels: Floats) -> Floats:
        """[frame, state] log probabilities, up to a constant for each frame, of DIGIT_FRAMES of log mels."""
        (logits,) = self._network(gate_input(mels))
        return logits.T.repeat(2, 0)
