"""Neurons that each read a few of the input's bits."""

from math import prod
from typing import TYPE_CHECKING, Unpack

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn.functional import linear

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.nn import surrogate
from qtorch_perceptron.nn.layer import MAX_OUTCOME_QUBITS, QuantumPerceptronLayer
from qtorch_perceptron.nn.wiring import CONSTANT, draw_wiring
from qtorch_perceptron.ops import (
    blank_overlaps,
    blocks,
    exact_dtype,
    full_precision,
    is_traced,
    padded,
)
from qtorch_perceptron.readout import Counts, Demand, ReadoutOptions
from qtorch_perceptron.readout.base import Seed, make_rng

if TYPE_CHECKING:
    from qtorch_perceptron.devices import Cost

# The signs that one call of a readout gets, at the most.
_MOST_SIGNS = 2**25


class WiredLayer(QuantumPerceptronLayer):
    """A layer whose neurons each read ``2**qubits`` of the bits, however many there are.

    Row ``k`` of the buffer ``wiring`` lists the features of neuron ``k``, where ``in_features``
    stands for a constant +1. It starts at random, and ``wire`` draws it from data.

    Args:
        in_features: Size of a pattern.
        out_features: Number of neurons.
        qubits: The width of every neuron.
        **options: How to read out, as for ``QuantumPerceptronLayer``.
    """

    wiring: Tensor

    def __init__(
        self,
        in_features: int,
        out_features: int,
        qubits: int = 6,
        **options: Unpack[ReadoutOptions],
    ) -> None:
        require_positive(in_features=in_features, qubits=qubits)
        if qubits > MAX_OUTCOME_QUBITS:
            raise ValueError(
                f"qubits={qubits} is past a wired neuron's limit of {MAX_OUTCOME_QUBITS}"
            )
        super().__init__(2**qubits, out_features, **options)
        self.in_features = in_features
        self.register_buffer("wiring", torch.zeros(self.counters.shape, dtype=torch.long))
        self._draw(np.ones(in_features), options.get("seed"))

    @property
    def width(self) -> int:
        return self.in_features + 1

    def wire(self, samples: Tensor, seed: Seed = None) -> None:
        """Draw the wiring from training samples, among the bits that vary in them.

        For images ``(N, C, H, W)``, each neuron reads a neighbourhood through all channels.
        For samples of any other shape, it reads bits from all over.
        """
        if prod(samples.shape[1:]) > self.in_features:
            raise ValueError(
                f"samples of shape {tuple(samples.shape[1:])} have over {self.in_features} features"
            )
        shares = (samples > 0).float().mean(0).numpy(force=True).astype(float)
        if not (variances := shares * (1 - shares)).any():
            raise ValueError("no bit varies among these samples, so there is nothing to wire")
        self._draw(variances, seed)

    def forward(self, x: Tensor) -> Tensor:
        rows, readout = self._rows(x), self.readout
        if readout.is_exact:
            readouts = self._exact(rows)
        elif readout.is_ideal and not is_traced():
            exact = self._exact(rows)
            drawn = torch.from_numpy(readout.draw(exact).readouts).to(exact)
            readouts = drawn + (exact - exact.detach())
        else:
            if len(rows) > self._rows_a_call:  # A budget must refuse all of the calls or none.
                readout.approve([self._demand(rows)], "reading these samples")
            calls = map(self._pairs, rows.split(self._rows_a_call))
            readouts = torch.cat([surrogate.read(*pairs, readout) for pairs in calls])
        return readouts.to(self._counters_for(x).dtype).reshape(*x.shape[:-1], self.out_features)

    def counts(
        self,
        x: ArrayLike | Tensor,
        *,
        shots: int | None = None,
        wanted: NDArray[np.bool_] | None = None,
    ) -> Counts:
        rows = self._rows(torch.as_tensor(x))
        if self.readout.is_ideal:
            return self.readout.draw(self._exact(rows), shots=shots, wanted=wanted)
        wanted = None if wanted is None else wanted.reshape(-1, 1)
        counts = self.readout.count(*self._agreements(rows), shots=shots, wanted=wanted)
        return counts[np.arange(len(counts.hits)).reshape(-1, self.out_features), 0]

    def estimate(self, x: ArrayLike | Tensor) -> "Cost":
        rows = self._rows(torch.as_tensor(x))
        if len(rows) > self._rows_a_call:
            return self.readout.plan([self._demand(rows)])
        return self.readout.estimate(*self._agreements(rows))

    def inputs_of_neurons(self, signs: Tensor) -> Tensor:
        wired = padded(signs, self.width).index_select(1, self.wiring.flatten().to(signs.device))
        return wired.unflatten(1, self.wiring.shape)

    def overlaps(self, signs: Tensor) -> Tensor:
        with full_precision(signs.device):
            return padded(signs, self.width) @ self.by_feature(self.weight).T

    def by_feature(self, by_weight: Tensor) -> Tensor:
        places = by_weight.new_zeros(len(by_weight), self.width)
        return places.scatter_add(1, self.wiring.to(places.device), by_weight)

    def by_weight(self, by_feature: Tensor) -> Tensor:
        return by_feature.gather(1, self.wiring)

    def _circuit_pair(self, row: Tensor, neuron: int) -> tuple[Tensor, Tensor]:
        pairs, ones = self._pairs(row)
        return pairs[neuron], ones[0]

    def _exact(self, rows: Tensor) -> Tensor:
        """By one product over all the features, which is far quicker than picking each neuron's."""
        counters = self._counters_for(rows)
        dtype = exact_dtype(counters)
        weights = self.by_feature(surrogate.weights(counters, dtype)) / counters.shape[1]
        blank, raised = blank_overlaps(weights, self.in_features), 2 * weights[:, :-1]
        with full_precision(rows.device):
            parts = [linear(surrogate.bits(part, dtype), raised, blank) for part in blocks(rows)]
        return (torch.cat(parts) if len(parts) > 1 else parts[0]).square()

    @property
    def _rows_a_call(self) -> int:
        return max(1, _MOST_SIGNS // self.counters.numel())

    def _demand(self, rows: Tensor) -> Demand:
        return Demand(self.num_qubits, len(rows) * self.out_features)

    def _agreements(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """``_pairs`` as bits, which have no gradient and take a quarter of the memory."""
        pairs = self.inputs_of_neurons(rows > 0) == self._counters_for(rows).gt(0)
        return pairs.flatten(0, 1), self._counters_for(rows).new_ones(1, pairs.shape[2])

    def _pairs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each neuron has a pattern of its own, so its weights are multiplied in beforehand."""
        pairs = self.products(x).flatten(0, 1)
        return pairs, pairs.new_ones(1, pairs.shape[1])

    def _draw(self, variances: NDArray[np.float64], seed: Seed) -> None:
        wiring = draw_wiring(variances, self.out_features, self.num_qubits, make_rng(seed))
        self.wiring.copy_(torch.from_numpy(np.where(wiring == CONSTANT, self.in_features, wiring)))
