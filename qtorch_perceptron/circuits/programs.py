"""Programs: how pairs of sign vectors become circuits for one kind of sampler."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit, generate_preset_pass_manager, transpile
from qiskit.primitives import BitArray, SamplerPubLike
from qiskit.transpiler import PassManager, Target

from qtorch_perceptron.circuits.compact import diagonal_circuit, parity_angles, template
from qtorch_perceptron.circuits.paper import paper_circuit
from qtorch_perceptron.circuits.parity import gray_network
from qtorch_perceptron.circuits.placement import place
from qtorch_perceptron.signs import Signs, num_qubits, to_signs

SYNTHESES = ("compact", "paper")

# Gate counts double with each qubit. Past these widths one circuit takes many seconds to build.
MAX_QUBITS = 12
MAX_QUBITS_AS_DIAGONAL = 16
MAX_QUBITS_PAPER_COMPILED = 8


class Program(ABC):
    """Builds the circuits of one width and synthesis. They measure into a register ``meas``."""

    def __init__(self, synthesis: str) -> None:
        self.synthesis = synthesis

    @abstractmethod
    def circuit(self, pattern: Signs, weight: Signs) -> QuantumCircuit:
        """The bound circuit of one pair."""

    @abstractmethod
    def pubs(self, patterns: Signs, weights: Signs) -> list[SamplerPubLike]:
        """What a sampler takes to run row ``i`` of both arrays as its ``i``-th circuit."""

    def hits(self, bits: BitArray) -> NDArray[np.int64]:
        """For each circuit in a PUB's result, the number of shots in which the neuron fired."""
        any_one = bits.array.any(axis=-1).sum(axis=-1).reshape(-1)
        return any_one if self.synthesis == "paper" else bits.num_shots - any_one


class PerPairProgram(Program):
    """Builds, and if need be compiles, a circuit for each pair."""

    def __init__(
        self,
        synthesis: str,
        build: Callable[[Signs, Signs], QuantumCircuit],
        pass_manager: PassManager | None = None,
    ) -> None:
        super().__init__(synthesis)
        self._build = build
        self._pass_manager = pass_manager
        self._latest: tuple[bytes, QuantumCircuit] | None = None

    def circuit(self, pattern: Signs, weight: Signs) -> QuantumCircuit:
        circuit = self._build(pattern, weight)
        return circuit if self._pass_manager is None else self._pass_manager.run(circuit)

    def pubs(self, patterns: Signs, weights: Signs) -> list[SamplerPubLike]:
        """Equal pairs in a row share one circuit, also from one job to the next."""
        pubs = []
        for pattern, weight in zip(patterns, weights, strict=True):
            key = pattern.tobytes() + weight.tobytes()
            if self._latest is None or self._latest[0] != key:
                self._latest = key, self.circuit(pattern, weight)
            pubs.append(self._latest[1])
        return pubs


class TemplateProgram(Program):
    """Compiles the compact circuit once, and sends each pair as its angles."""

    def __init__(
        self, qubits: int, target: Target | None, pass_manager: PassManager | None
    ) -> None:
        super().__init__("compact")
        check_width(qubits, "compact")
        network = gray_network(qubits)
        if pass_manager is None and target is not None:
            layout, network = place(qubits, target)
            pass_manager = pass_manager_for(target, qubits, layout)
        circuit = template(qubits, network)
        self.template = circuit if pass_manager is None else pass_manager.run(circuit)

    def circuit(self, pattern: Signs, weight: Signs) -> QuantumCircuit:
        return self.template.assign_parameters(parity_angles(pattern * weight))

    def pubs(self, patterns: Signs, weights: Signs) -> list[SamplerPubLike]:
        return [(self.template, parity_angles(patterns * weights))]


def check_synthesis(synthesis: str) -> None:
    if synthesis not in SYNTHESES:
        raise ValueError(f"synthesis must be 'compact' or 'paper', got {synthesis!r}")


def make_program(
    qubits: int,
    synthesis: str,
    *,
    target: Target | None = None,
    pass_manager: PassManager | None = None,
    takes_diagonals: bool = False,
) -> Program:
    """The program for a sampler: compiled by ``pass_manager``, else for ``target``, else not."""
    check_synthesis(synthesis)
    compiled = target is not None or pass_manager is not None
    if synthesis == "paper":
        check_width(qubits, synthesis, MAX_QUBITS_PAPER_COMPILED if compiled else MAX_QUBITS)
        if pass_manager is None and target is not None:
            pass_manager = pass_manager_for(target, qubits + 1)
        return PerPairProgram(synthesis, paper_circuit, pass_manager)
    if takes_diagonals and not compiled:
        check_width(qubits, synthesis, MAX_QUBITS_AS_DIAGONAL)
        return PerPairProgram(synthesis, diagonal_circuit)
    return TemplateProgram(qubits, target, pass_manager)


def pass_manager_for(target: Target, width: int, layout: list[int] | None = None) -> PassManager:
    """A repeatable compilation of circuits on ``width`` qubits for a device."""
    if target.num_qubits is not None and width > target.num_qubits:
        raise ValueError(f"the circuit needs {width} qubits but the device has {target.num_qubits}")
    return generate_preset_pass_manager(2, target=target, initial_layout=layout, seed_transpiler=0)


def check_width(qubits: int, synthesis: str, limit: int = MAX_QUBITS) -> None:
    if qubits > limit:
        raise ValueError(
            f"{qubits} qubits are too many for synthesis={synthesis!r} on this sampler: the limit "
            f"is {limit} qubits ({2**limit:,} features). Use fewer features, or no sampler"
        )


def as_pair(pattern: ArrayLike, weight: ArrayLike) -> tuple[Signs, Signs]:
    """The signs of one pattern and one weight vector, which must have ``2**n`` entries each."""
    shape, weight_shape = np.shape(pattern), np.shape(weight)
    if len(shape) != 1 or shape != weight_shape or shape[0] != 2 ** num_qubits(shape[0]):
        raise ValueError(
            "pattern and weight must be vectors of one length, a power of two from 2 up; "
            f"got shapes {shape} and {weight_shape}"
        )
    return to_signs(pattern, shape[0]), to_signs(weight, shape[0])


def build_circuit(
    pattern: ArrayLike, weight: ArrayLike, synthesis: str = "compact"
) -> QuantumCircuit:
    """The measured circuit of one neuron on one pattern, for no particular device.

    With probability ``(weight . pattern / m)**2`` the ``"compact"`` circuit reads all zeros, and
    the ``"paper"`` circuit's ancilla reads 1. Qubit ``q`` holds bit ``q`` of a sign's index.
    """
    pair = as_pair(pattern, weight)
    return make_program(num_qubits(len(pair[0])), synthesis).circuit(*pair)


def two_qubit_gates(circuit: QuantumCircuit) -> int:
    """The number of two-qubit gates, once any wider gate is broken down into CX gates."""
    if circuit.size(lambda item: len(item.qubits) > 2 and not item.is_directive()):
        circuit = transpile(circuit, basis_gates=["u", "cx", "cz"], optimization_level=0)
    return circuit.size(lambda item: len(item.qubits) == 2 and not item.is_directive())
