"""The quantum perceptron as a PyTorch layer."""

from math import prod
from typing import TYPE_CHECKING, Self, Unpack

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.nn import surrogate
from qtorch_perceptron.nn.neurons import QuantumNeurons
from qtorch_perceptron.ops import padded, product, refuse_nan
from qtorch_perceptron.readout import Counts, ReadoutOptions
from qtorch_perceptron.signs import to_signs

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

    from qtorch_perceptron.devices import Cost

MAX_OUTCOME_QUBITS = 12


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
        """A layer with the given weights.

        Args:
            weights: ``(neurons, m)`` values, each +1 or -1, where ``m`` is a power of two.
            **options: How to read out, as for the class.
        """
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
        """The readouts of ``(..., in_features)`` values, as ``(..., out_features)``."""
        readouts = surrogate.read(self._rows(x), self._counters_for(x), self.readout)
        return readouts if x.ndim == 2 else readouts.reshape(*x.shape[:-1], self.out_features)

    def outcomes(self, x: Tensor, *, shots: int | None = None) -> Tensor:
        """The share of every outcome of each neuron's circuit, as ``(..., out_features, m)``.

        Outcome ``k`` is the readout of the weights times Walsh function ``k``, so the first is the
        neuron's own. It costs no more circuits than ``forward``.

        Args:
            x: ``(..., in_features)`` values.
            shots: The shots of each circuit, in place of the readout's own number.
        """
        if self.num_qubits > MAX_OUTCOME_QUBITS:
            raise ValueError(
                f"all outcomes are read up to {MAX_OUTCOME_QUBITS} qubits, not {self.num_qubits}"
            )
        shares = surrogate.read_outcomes(self.products(x).flatten(0, 1), self.readout, shots)
        return shares.reshape(*x.shape[:-1], *self.counters.shape)

    def products(self, x: Tensor) -> Tensor:
        """The signs ``pattern * weight`` of every circuit, as ``(B, out_features, m)``."""
        counters = self._counters_for(x)
        signs = 2 * surrogate.bits(self.inputs_of_neurons(self._rows(x)), counters.dtype) - 1
        return signs * surrogate.weights(counters, counters.dtype)

    def counts(
        self,
        x: ArrayLike | Tensor,
        *,
        shots: int | None = None,
        wanted: NDArray[np.bool_] | None = None,
    ) -> Counts:
        """Raw counts and confidence intervals from fresh shots, a row for each pattern.

        Args:
            x: ``(..., in_features)`` values.
            shots: The shots of each circuit, in place of the readout's own number.
            wanted: A ``(patterns, out_features)`` mask of the pairs that get shots. By default
                all of them do.
        """
        rows = self._rows(torch.as_tensor(x))
        return self.readout.count(rows, self.weight, shots=shots, wanted=wanted)

    def estimate(self, x: ArrayLike | Tensor) -> "Cost":
        """What ``layer(x)`` would send to the sampler. Nothing is sent."""
        return self.readout.estimate(self._rows(torch.as_tensor(x)), self.weight)

    def circuit(self, x: ArrayLike | Tensor, neuron: int = 0) -> "QuantumCircuit":
        """The bound circuit for one pattern and one neuron, just as the sampler would get it.

        Args:
            x: One pattern of ``in_features`` values.
            neuron: The index of the neuron.
        """
        rows = self._rows(torch.as_tensor(x))
        if len(rows) != 1:
            raise ValueError(f"a circuit holds one pattern, got {len(rows)}")
        if not 0 <= neuron < self.out_features:
            raise ValueError(f"neuron={neuron} is not in 0 to {self.out_features - 1}")
        pair = self._circuit_pair(rows, neuron)
        return self.readout.circuit(*(to_signs(v.gt(0).cpu(), 2**self.num_qubits) for v in pair))

    @property
    def width(self) -> int:
        """The length of a pattern with its padding."""
        return 2**self.num_qubits

    def inputs_of_neurons(self, signs: Tensor) -> Tensor:
        """What the neurons read of ``(B, features)`` values. Broadcasts to ``(B, neurons, m)``."""
        return padded(signs, self.width)[:, None]

    def overlaps(self, signs: Tensor) -> Tensor:
        """``w . x`` for ``(B, features)`` signs. No readout has its sign, so it is classical."""
        return product(padded(signs, self.width), self.weight)

    def by_feature(self, by_weight: Tensor) -> Tensor:
        """Each neuron's values for its weights, added up on the ``width`` places that they read."""
        return by_weight

    def by_weight(self, by_feature: Tensor) -> Tensor:
        """Each neuron's values for the ``width`` places, picked for the weights that read them."""
        return by_feature

    def _circuit_pair(self, row: Tensor, neuron: int) -> tuple[Tensor, Tensor]:
        return row[0], self.counters[neuron]

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, num_qubits={self.num_qubits}"

    def _rows(self, x: Tensor) -> Tensor:
        if x.ndim == 0 or x.shape[-1] != self.in_features:
            raise ValueError(
                f"expected {self.in_features} features in the last dimension, "
                f"got shape {tuple(x.shape)}"
            )
        refuse_nan(x)
        return x if x.ndim == 2 else x.reshape(prod(x.shape[:-1]), self.in_features)
