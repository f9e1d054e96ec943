"""The quantum perceptron as a PyTorch layer."""

from math import prod
from typing import TYPE_CHECKING, Self, Unpack

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.nn.neurons import QuantumNeurons
from qtorch_perceptron.nn.surrogate import read
from qtorch_perceptron.ops import refuse_nan
from qtorch_perceptron.readout import Counts, ReadoutOptions
from qtorch_perceptron.signs import to_signs

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

    from qtorch_perceptron.devices import Cost


class QuantumPerceptronLayer(QuantumNeurons):
    """Maps ``(..., in_features)`` to the readouts ``(w . x / m)**2``, ``(..., out_features)``.

    ``x`` is the input's signs (above zero is +1, anything else -1), padded with +1 to
    ``m = 2**num_qubits``. The weights on the padding act as a bias.

    Args:
        in_features: Size of a pattern.
        out_features: Number of neurons.
        **options: How to read out. With none, exactly. ``shots`` adds exact shot noise, and a
            ``sampler`` runs circuits, made by ``synthesis`` "compact" or "paper". ``seed`` fixes
            the first weights and the shot noise. ``ReadoutOptions`` lists the rest.
    """

    def __init__(
        self, in_features: int, out_features: int, **options: Unpack[ReadoutOptions]
    ) -> None:
        require_positive(in_features=in_features, out_features=out_features)
        super().__init__(in_features, out_features, **options)
        self.in_features = in_features
        self.out_features = out_features

    @classmethod
    def from_weights(cls, weights: ArrayLike | Tensor, **options: Unpack[ReadoutOptions]) -> Self:
        """A layer with the given ``(neurons, m)`` weights, where ``m`` is a power of two."""
        signs = torch.atleast_2d(torch.as_tensor(weights))
        if signs.ndim != 2 or signs.shape[1] < 2 or signs.shape[1].bit_count() != 1:
            raise ValueError(
                f"weights must have shape (neurons, m) with m = 2, 4, 8, ..., "
                f"got {tuple(signs.shape)}"
            )
        if not ((signs == 1) | (signs == -1)).all():
            raise ValueError("weights must all be +1 or -1")
        layer = cls(signs.shape[1], signs.shape[0], **options)
        with torch.no_grad():
            layer.counters.copy_(signs / signs.shape[1] ** 0.5)
        return layer

    def forward(self, x: Tensor) -> Tensor:
        readouts = read(self._rows(x), self._counters_for(x), self.readout)
        return readouts.reshape(*x.shape[:-1], self.out_features)

    def counts(
        self,
        x: ArrayLike | Tensor,
        *,
        shots: int | None = None,
        wanted: NDArray[np.bool_] | None = None,
    ) -> Counts:
        """Raw counts and confidence intervals from fresh shots, a row for each pattern.

        Only the ``wanted`` pairs of pattern and neuron get shots: by default, all.
        """
        rows = self._rows(torch.as_tensor(x))
        return self.readout.count(rows, self.weight, shots=shots, wanted=wanted)

    def estimate(self, x: ArrayLike | Tensor) -> "Cost":
        """What ``layer(x)`` would send to the sampler. Nothing is sent."""
        return self.readout.estimate(self._rows(torch.as_tensor(x)), self.weight)

    def circuit(self, x: ArrayLike | Tensor, neuron: int = 0) -> "QuantumCircuit":
        """The bound circuit for one pattern and one neuron, just as the sampler would get it."""
        rows = self._rows(torch.as_tensor(x))
        if len(rows) != 1:
            raise ValueError(f"a circuit holds one pattern, got {len(rows)}")
        if not 0 <= neuron < self.out_features:
            raise ValueError(f"neuron={neuron} is not in 0 to {self.out_features - 1}")
        pattern = to_signs(rows[0].gt(0).cpu(), 2**self.num_qubits)
        weight = to_signs(self.counters[neuron].gt(0).cpu(), 2**self.num_qubits)
        return self.readout.circuit(pattern, weight)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, num_qubits={self.num_qubits}"

    def _rows(self, x: Tensor) -> Tensor:
        if x.ndim == 0 or x.shape[-1] != self.in_features:
            raise ValueError(
                f"expected {self.in_features} features in the last dimension, "
                f"got shape {tuple(x.shape)}"
            )
        refuse_nan(x)
        return x.reshape(prod(x.shape[:-1]), self.in_features)
