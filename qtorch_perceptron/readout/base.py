"""The contract that every way of reading neurons out fulfils."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.readout.counts import Counts

Seed = int | np.random.SeedSequence | None


def make_rng(seed: Seed) -> np.random.Generator:
    """Without a seed, one is drawn from torch, so that ``torch.manual_seed`` repeats a run."""
    return np.random.default_rng(int(torch.randint(2**62, ())) if seed is None else seed)


class Readout(ABC):
    """Estimates ``(w . x / m)**2`` for every pattern ``x`` and weight vector ``w``."""

    @property
    @abstractmethod
    def description(self) -> str:
        """How the readouts come about, for results to quote."""

    @property
    def is_exact(self) -> bool:
        """Whether a caller may put the closed form in its place, as a convolution does."""
        return False

    @abstractmethod
    def __call__(self, inputs: Tensor, weights: Tensor) -> Tensor:
        """Read ``(B, features)`` inputs against ``(K, m)`` float weights, as ``(B, K)``.

        Both count by their signs, and the inputs are padded to ``m`` with +1. The result has
        the weights' dtype and device.
        """

    @abstractmethod
    def one(self, pattern: NDArray[np.float32], weight: NDArray[np.float32]) -> float:
        """Read one pair of ``m`` signs each, without a batch's overhead."""

    def prepare(self, qubits: int) -> None:  # noqa: B027
        """Get ready for neurons of this width, or refuse it."""

    def reseed(self, seed: Seed) -> None:  # noqa: B027
        """Restart the shot noise, if there is any."""


class CountedReadout(Readout):
    """A readout estimated from a finite number of shots."""

    def __init__(self, shots: int, seed: Seed) -> None:
        require_positive(shots=shots)
        self.shots: int = int(shots)
        self.shots_used: int = 0
        self.reseed(seed)

    def reseed(self, seed: Seed) -> None:
        self.rng = make_rng(seed)

    @abstractmethod
    def count(
        self,
        inputs: Tensor,
        weights: Tensor,
        *,
        shots: int | None = None,
        wanted: NDArray[np.bool_] | None = None,
    ) -> Counts:
        """Run fresh shots, ``self.shots`` by default, on the ``(B, K)`` pairs that are wanted.

        All pairs are wanted by default. The others get zero shots.
        """

    def __call__(self, inputs: Tensor, weights: Tensor) -> Tensor:
        return torch.from_numpy(self.count(inputs, weights).readouts).to(weights)
