"""The contract that every way of reading neurons out fulfils."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.ops import walsh_matrix
from qtorch_perceptron.readout.counts import Counts

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

    from qtorch_perceptron.circuits import Synthesis
    from qtorch_perceptron.devices import Budget, Cost
    from qtorch_perceptron.readout.response import Response

Seed = int | np.random.SeedSequence | None


def make_rng(seed: Seed) -> np.random.Generator:
    """Without a seed, one is drawn from torch, so that ``torch.manual_seed`` repeats a run."""
    return np.random.default_rng(int(torch.randint(2**62, ())) if seed is None else seed)


@dataclass(frozen=True)
class Demand:
    """Calls that a readout will get: each for ``pairs`` pairs, at ``share`` of its shots."""

    qubits: int
    pairs: int
    calls: float = 1
    share: float = 1.0


class Readout(ABC):
    """Estimates ``(w . x / m)**2`` for every pattern ``x`` and weight vector ``w``.

    A subclass needs ``description`` and ``__call__``.

    Attributes:
        shots: The shots of each circuit, or ``None`` if it counts none.
        synthesis: The kind of circuit that it runs or stands for.
        budget: What it may spend and has spent, or ``None`` if it runs no circuits.
    """

    # Only a readout that counts shots has these two.
    shots: int | None = None
    rng: np.random.Generator
    # Whether nobody chose ``shots``, so that a head's own number may replace them.
    shots_are_open = False
    synthesis: "str | Synthesis" = "compact"
    budget: "Budget | None" = None

    @property
    @abstractmethod
    def description(self) -> str:
        """How the readouts come about, for results to quote."""

    @abstractmethod
    def __call__(self, inputs: Tensor, weights: Tensor) -> Tensor:
        """Read ``(B, features)`` inputs against ``(K, m)`` float weights, as ``(B, K)``.

        Both count by their signs, and the inputs are padded to ``m`` with +1. The result has
        the weights' dtype and device.
        """

    @property
    def is_exact(self) -> bool:
        """Whether a caller may put the closed form in its place, as a convolution does."""
        return False

    @property
    def is_ideal(self) -> bool:
        """Whether it only adds shot noise to the closed form, so that a caller may use ``draw``."""
        return False

    def draw(
        self, exact: Tensor, *, shots: int | None = None, wanted: NDArray[np.bool_] | None = None
    ) -> Counts:
        """An ideal readout's ``count``, for a caller with a quicker way to the exact readouts."""
        raise NotImplementedError

    def one(self, pattern: NDArray[np.float32], weight: NDArray[np.float32]) -> float:
        """Read one pair of ``m`` signs each. A subclass may spare it a batch's overhead."""
        return float(self(torch.tensor(pattern[None]), torch.tensor(weight[None])))

    def outcomes(self, signs: Tensor, *, shots: int | None = None) -> Tensor:
        """The share of each outcome, for ``(N, m)`` float signs of ``pattern * weight``.

        Outcome ``k`` is the readout against Walsh function ``k``, and the first is the pair's own.
        """
        return self(signs, walsh_matrix(signs.shape[1], signs))

    def noise_gain(self, qubits: int) -> float | None:
        """The variance of ``outcomes`` as a multiple of ideal shots', if they are simulated.

        A number promises that they are the closed form on average, and training relies on that.
        """
        return None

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
        raise ValueError(f"the readout ({self.description}) has no counts: set shots or a sampler")

    def circuit(self, pattern: ArrayLike, weight: ArrayLike) -> "QuantumCircuit":
        """The bound circuit of one pair of ``m`` signs each, just as a sampler would get it."""
        from qtorch_perceptron.circuits import build_circuit  # imports Qiskit

        return build_circuit(pattern, weight, self.synthesis)

    def estimate(self, inputs: Tensor, weights: Tensor) -> "Cost":
        """What a call would send, with any calibration that is due. Sends nothing."""
        return self.plan([])

    def plan(self, demands: Sequence[Demand]) -> "Cost":
        """The same for many calls whose patterns are not known yet."""
        raise ValueError("without a sampler no circuits are run: there is no cost to estimate")

    def approve(self, demands: Sequence[Demand], what: str) -> None:  # noqa: B027
        """Refuse all of these calls now, if they would run out of budget part-way."""

    def methods(self) -> dict[str, Any]:
        """How everything so far was read out and what it cost, as values for JSON."""
        return {"readout": self.description}

    def response(self, qubits: int) -> "Response | None":
        """What calibration has shown of its device at this width, if anything. Sends nothing."""
        return None

    def keep_journal(self, folder: str | PathLike[str]) -> bool:
        """Journal a remote sampler's jobs in this folder, unless they have one. Says if it will."""
        return False

    def prepare(self, qubits: int) -> None:  # noqa: B027
        """Get ready for neurons of this width, or refuse it."""

    def reseed(self, seed: Seed) -> None:  # noqa: B027
        """Restart the shot noise, if there is any."""


class CountedReadout(Readout):
    """A readout estimated from a finite number of shots. A subclass needs ``count``.

    Args:
        shots: Shots per circuit.
        seed: Repeats the whole sequence of shot noise. By default one is drawn from torch.

    Attributes:
        shots_used: The shots of all its calls so far.
    """

    shots: int

    def __init__(self, shots: int = 1024, seed: Seed = None) -> None:
        require_positive(shots=shots)
        self.shots = int(shots)
        self.shots_used: int = 0
        self.reseed(seed)

    def reseed(self, seed: Seed) -> None:
        self.rng = make_rng(seed)

    def __call__(self, inputs: Tensor, weights: Tensor) -> Tensor:
        readouts = torch.from_numpy(self.count(inputs, weights).readouts)
        return readouts.to(weights.dtype).to(weights.device)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy has shot noise of its own, and shares the rest: sampler, budget and journal."""
        twin = copy(self)
        twin.rng = self.rng.spawn(1)[0]
        return twin

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin
