"""Raw shot counts, and the readouts and confidence intervals that follow from them."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Damping:
    """A device's response: it reads ``scale * readout + offset`` in place of ``readout``."""

    scale: float = 1.0
    offset: float = 0.0

    def undo(self, measured: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.clip((measured - self.offset) / self.scale, 0.0, 1.0)


@dataclass(frozen=True)
class Counts:
    """For each pattern and neuron, how many shots were run and in how many the neuron fired."""

    hits: NDArray[np.int64]
    shots: NDArray[np.int64]
    damping: Damping = Damping()

    def __add__(self, other: "Counts") -> "Counts":
        if other.damping != self.damping:
            raise ValueError("counts taken under different calibrations do not add up")
        return Counts(self.hits + other.hits, self.shots + other.shots, self.damping)

    @property
    def raw(self) -> NDArray[np.float64]:
        """The share of shots that fired; zero where none was run."""
        return self.hits / np.maximum(self.shots, 1)

    @property
    def readouts(self) -> NDArray[np.float64]:
        """``raw`` with the device's damping undone."""
        return self.damping.undo(self.raw)

    def interval(self, confidence: float = 0.95) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Wilson's lower and upper bounds on ``readouts``. They cover shot noise only."""
        if not 0 < confidence < 1:
            raise ValueError(f"confidence must lie between 0 and 1, got {confidence}")
        z = NormalDist().inv_cdf((1 + confidence) / 2)
        centre = (self.hits + z**2 / 2) / (self.shots + z**2)
        radius = z * np.sqrt(self.hits * (1 - self.raw) + z**2 / 4) / (self.shots + z**2)
        return self.damping.undo(centre - radius), self.damping.undo(centre + radius)
