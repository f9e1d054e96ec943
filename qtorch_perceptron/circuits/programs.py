"""Programs: how pairs of sign vectors become a sampler's PUBs, and its shots become counts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.primitives import BitArray, SamplerPubLike
from qiskit.transpiler import PassManager

from qtorch_perceptron.circuits.compact import outcome_order, parity_angles, template
from qtorch_perceptron.circuits.parity import gray_network
from qtorch_perceptron.circuits.placement import Placement, network_for
from qtorch_perceptron.signs import Signs

Tallies = NDArray[np.int64]

# Circuits that differ from pair to pair are priced by this many of them.
SAMPLES = 4


class Program(ABC):
    """The circuits of one width on fixed qubits. They measure into a register ``meas``.

    A circuit has a slot for each patch, and each slot holds one pair.
    """

    # Whether a job is one circuit and a table of angles, in place of many circuits.
    is_template = False

    def __init__(self, qubits: int, placement: Placement) -> None:
        self.qubits, self.placement = qubits, placement
        self.slots = max(1, len(placement))

    @abstractmethod
    def circuit(self, pattern: Signs, weight: Signs) -> QuantumCircuit:
        """The bound circuit with one pair in every slot."""

    @abstractmethod
    def pubs(self, patterns: Signs, weights: Signs) -> list[SamplerPubLike]:
        """What a sampler takes to run ``(circuits, slots, m)`` signs."""

    @abstractmethod
    def outcomes(self, bits: BitArray, slot: int) -> NDArray[np.integer]:
        """``(circuits, shots)`` outcomes of one slot. The neuron fires on outcome 0."""

    @abstractmethod
    def samples(self, patterns: Signs, weights: Signs) -> list[QuantumCircuit]:
        """Circuits that stand for those of all these pairs."""

    @cached_property
    def typical(self) -> list[QuantumCircuit]:
        """Circuits that stand for pairs that are not known yet."""
        rng = np.random.default_rng(0)
        return self.samples(*rng.choice(np.array([-1, 1], np.int8), (2, SAMPLES, 2**self.qubits)))

    def tally(self, results: Sequence[BitArray], columns: int) -> Tallies:
        """``(circuits, slots, columns)`` shots by outcome. The last column takes the rest."""
        return np.concatenate([self._tally(bits, columns) for bits in results])

    def _tally(self, bits: BitArray, columns: int) -> Tallies:
        """A PUB at a time, since a backend's counts need not all add up to the same shots."""
        tallies = np.empty((bits.size, self.slots, columns), dtype=np.int64)
        starts = columns * np.arange(bits.size)[:, None]
        for slot in range(self.slots):
            cells = starts + np.minimum(self.outcomes(bits, slot), columns - 1)
            counted = np.bincount(cells.ravel(), minlength=bits.size * columns)
            tallies[:, slot] = counted.reshape(-1, columns)
        return tallies


class PerPairProgram(Program):
    """Builds, and if need be compiles, a circuit for each pair."""

    def __init__(
        self,
        qubits: int,
        placement: Placement,
        build: Callable[[Signs, Signs], QuantumCircuit],
        decode: Callable[[NDArray[np.integer]], NDArray[np.integer]],
        passes: PassManager | None,
    ) -> None:
        super().__init__(qubits, placement)
        self._build, self._decode, self._passes = build, decode, passes
        self._latest: tuple[bytes, QuantumCircuit | None] = b"", None

    def circuit(self, pattern: Signs, weight: Signs) -> QuantumCircuit:
        circuit = self._build(pattern, weight)
        return circuit if self._passes is None else self._passes.run(circuit)

    def pubs(self, patterns: Signs, weights: Signs) -> list[SamplerPubLike]:
        """Equal pairs in a row share one circuit, also from one job to the next."""
        pubs, latest = [], self._latest
        for pattern, weight in zip(patterns[:, 0], weights[:, 0], strict=True):
            if latest[0] != (key := pattern.tobytes() + weight.tobytes()):
                latest = key, self.circuit(pattern, weight)
            pubs.append(latest[1])
        self._latest = latest
        return pubs

    def outcomes(self, bits: BitArray, slot: int) -> NDArray[np.integer]:
        return self._decode(_field(bits, 0, bits.num_bits))

    def samples(self, patterns: Signs, weights: Signs) -> list[QuantumCircuit]:
        return list(map(self.circuit, patterns, weights))


class TemplateProgram(Program):
    """Compiles the compact circuit once, and sends each pair as its angles."""

    is_template = True

    def __init__(self, qubits: int, placement: Placement, passes: PassManager | None) -> None:
        super().__init__(qubits, placement)
        networks = [network_for(qubits, patch.edges) for patch in placement]
        networks = networks or [gray_network(qubits)]
        self._orders = [outcome_order(qubits, network) for network in networks]
        circuit = template(qubits, *networks)
        self.template = circuit if passes is None else passes.run(circuit)

    def circuit(self, pattern: Signs, weight: Signs) -> QuantumCircuit:
        return self.template.assign_parameters(np.tile(parity_angles(pattern * weight), self.slots))

    def pubs(self, patterns: Signs, weights: Signs) -> list[SamplerPubLike]:
        return [(self.template, parity_angles(patterns * weights).reshape(len(patterns), -1))]

    def outcomes(self, bits: BitArray, slot: int) -> NDArray[np.integer]:
        return self._orders[slot][_field(bits, slot * self.qubits, self.qubits)]

    def samples(self, patterns: Signs, weights: Signs) -> list[QuantumCircuit]:
        return [self.template]


def _field(bits: BitArray, start: int, width: int) -> NDArray[np.int64]:
    """Bits ``start`` to ``start + width`` of every shot as a number, a row for each circuit."""
    lowest_first = bits.array.reshape(bits.size, bits.num_shots, -1)[..., ::-1]
    values = np.zeros(lowest_first.shape[:2], dtype=np.int64)
    # Counts may come without their leading zeros.
    held = lowest_first[..., start // 8 : (start + width + 7) // 8]
    for place in range(held.shape[2]):
        values |= held[..., place].astype(np.int64) << 8 * place
    return values >> start % 8 & (1 << width) - 1
