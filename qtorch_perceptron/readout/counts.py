"""Raw shot counts, and the readouts and confidence intervals that follow from them."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Damping:
    """A device's response: it reads ``scale * readout + offset`` in place of ``readout``.

    Where pairs ran on different qubits, each has a scale and an offset of its own.
    """

    scale: float | NDArray[np.float64] = 1.0
    offset: float | NDArray[np.float64] = 0.0

    def undo(self, measured: NDArray[np.float64]) -> NDArray[np.float64]:
        """The readouts that would give these measured shares, kept between 0 and 1."""
        return np.clip((measured - self.offset) / self.scale, 0.0, 1.0)


@dataclass(frozen=True)
class Counts:
    """For each pattern and neuron, how many shots were run and in how many the neuron fired.

    Two of them add up to their pooled shots, and an index picks rows as it does of an array.

    Attributes:
        hits: The shots in which the neuron fired, as ``(patterns, neurons)``.
        shots: The shots that were run, in the same shape.
        damping: The device's response, which ``readouts`` and ``interval`` undo.
    """

    hits: NDArray[np.int64]
    shots: NDArray[np.int64]
    damping: Damping = Damping()

    def __add__(self, other: "Counts") -> "Counts":
        """Pooled shots are damped by the mean of their dampings, weighted by the shots."""
        shots, ours, theirs = self.shots + other.shots, self.damping, other.damping
        if np.any(ours.scale != theirs.scale) or np.any(ours.offset != theirs.offset):
            share = other.shots / np.maximum(shots, 1)
            ours = Damping(
                ours.scale + share * (theirs.scale - ours.scale),
                ours.offset + share * (theirs.offset - ours.offset),
            )
        return Counts(self.hits + other.hits, shots, ours)

    def __getitem__(self, rows: Any) -> "Counts":
        scale, offset = (
            part[rows] if isinstance(part, np.ndarray) else part
            for part in (self.damping.scale, self.damping.offset)
        )
        return Counts(self.hits[rows], self.shots[rows], Damping(scale, offset))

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
