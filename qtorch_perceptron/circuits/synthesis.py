"""Syntheses: the ways to turn a pattern and a weight vector into a circuit."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Gate

from qtorch_perceptron.circuits.chip import Chip
from qtorch_perceptron.circuits.compact import diagonal_circuit
from qtorch_perceptron.circuits.compiling import Compiler, basic_gates
from qtorch_perceptron.circuits.packing import Packing
from qtorch_perceptron.circuits.paper import paper_circuit, paper_gates
from qtorch_perceptron.circuits.placement import Placement, best_patch
from qtorch_perceptron.circuits.programs import PerPairProgram, Program, TemplateProgram
from qtorch_perceptron.signs import Signs, num_qubits, to_signs

# Gate counts double with each qubit. Past these widths one circuit takes many seconds to build.
MAX_QUBITS = 12
MAX_QUBITS_AS_DIAGONAL = 16
MAX_QUBITS_COMPILED_PER_PAIR = 8


class Synthesis(ABC):
    """Builds a neuron's circuit, decodes its shots and counts its gates.

    A subclass needs a ``name`` and ``circuit``. It gets placed and compiled pair by pair.

    Attributes:
        name: What results and journals call it.
        ancillas: The qubits that it needs besides those of the signs.
        fires_when: The measurement that counts as a hit, in words.
        has_outcomes: Whether outcome ``k`` is the readout of the weights times Walsh function
            ``k``.
        packs: Whether its circuits can run side by side on one chip.
        max_qubits_drawn: The widest neuron that a report draws gate by gate.
    """

    name: str
    ancillas = 0
    fires_when = "all qubits read 0"
    has_outcomes = False
    packs = False
    max_qubits_drawn = 4

    @abstractmethod
    def circuit(self, pattern: Signs, weight: Signs) -> QuantumCircuit:
        """The circuit of one pair, for no particular device. It measures into ``meas``."""

    def decode(self, measured: NDArray[np.integer]) -> NDArray[np.integer]:
        """The outcome of each shot's ``meas``: zero where the neuron fired."""
        return measured

    def gates(self, pattern: Signs, weight: Signs) -> tuple[int, int]:
        """All gates, and the CX gates among them, once broken down into one-qubit gates and CX."""
        return basic_gates(self.circuit(pattern, weight))

    def outline(self, qubits: int) -> QuantumCircuit:
        """The circuit with a box for each long run of gates."""
        circuit = QuantumCircuit(qubits + self.ancillas)
        circuit.append(Gate(self.name, circuit.num_qubits, [], label=self.name), circuit.qubits)
        return circuit

    def max_qubits(self, compiler: Compiler) -> int:
        """The widest neuron whose circuit is built in reasonable time for this compiler."""
        compiles = compiler.target is not None or compiler.pass_manager is not None
        return MAX_QUBITS_COMPILED_PER_PAIR if compiles else MAX_QUBITS

    def check_width(self, qubits: int, compiler: Compiler) -> None:
        """Raise a ``ValueError`` for a neuron that is wider than ``max_qubits``."""
        if qubits > (limit := self.max_qubits(compiler)):
            raise ValueError(
                f"{qubits} qubits are too many for synthesis={self.name!r} on this sampler: the "
                f"limit is {limit} qubits ({2**limit:,} features). "
                "Use fewer features, or no sampler"
            )

    def place(self, qubits: int, compiler: Compiler, packing: Packing | None = None) -> Placement:
        """The patches for neurons of this width; none if there is no chip to choose them on."""
        self.check_width(qubits, compiler)
        if not compiler.places:
            return ()
        chip, width = Chip(compiler.target), qubits + self.ancillas
        return (best_patch(chip, width),) if packing is None else packing.place(chip, width)

    def program(self, qubits: int, compiler: Compiler, placement: Placement) -> Program:
        """What turns pairs into a sampler's PUBs on these patches, and its shots into counts."""
        passes = compiler.passes(placement)
        return PerPairProgram(qubits, placement, self.circuit, self.decode, passes)


class Compact(Synthesis):
    """Hadamards around one diagonal of ``pattern * weight``."""

    name = "compact"
    has_outcomes = packs = True

    def circuit(self, pattern: Signs, weight: Signs) -> QuantumCircuit:
        return TemplateProgram(num_qubits(len(pattern)), (), None).circuit(pattern, weight)

    def gates(self, pattern: Signs, weight: Signs) -> tuple[int, int]:
        qubits, parities = num_qubits(len(pattern)), len(pattern) - 1
        # H twice on each qubit, an RZ for each parity, and a CX for each that no wire starts with.
        return 2 * qubits + parities + (parities - qubits), parities - qubits

    def outline(self, qubits: int) -> QuantumCircuit:
        circuit = _boxes_between_hadamards(qubits, "signs of x·w")
        circuit.measure_all()
        return circuit

    def max_qubits(self, compiler: Compiler) -> int:
        return MAX_QUBITS_AS_DIAGONAL if _as_diagonal(compiler) else MAX_QUBITS

    def program(self, qubits: int, compiler: Compiler, placement: Placement) -> Program:
        if _as_diagonal(compiler):
            return PerPairProgram(qubits, placement, diagonal_circuit, self.decode, None)
        return TemplateProgram(qubits, placement, compiler.passes(placement))


class Paper(Synthesis):
    """One hypergraph state for the pattern, one for the weights, and an ancilla."""

    name = "paper"
    ancillas = 1
    fires_when = "the ancilla reads 1"
    max_qubits_drawn = 6

    def circuit(self, pattern: Signs, weight: Signs) -> QuantumCircuit:
        return paper_circuit(pattern, weight)

    def decode(self, measured: NDArray[np.integer]) -> NDArray[np.integer]:
        return 1 - measured

    def gates(self, pattern: Signs, weight: Signs) -> tuple[int, int]:
        return paper_gates(pattern, weight)

    def outline(self, qubits: int) -> QuantumCircuit:
        circuit = _boxes_between_hadamards(qubits, "signs of x", "signs of w")
        circuit.x(range(qubits))
        circuit.add_register(QuantumRegister(1, "ancilla"), ClassicalRegister(1, "meas"))
        circuit.mcx(list(range(qubits)), qubits)
        circuit.measure(qubits, 0)
        return circuit


def _as_diagonal(compiler: Compiler) -> bool:
    return compiler.takes_diagonals and compiler.pass_manager is None


def _boxes_between_hadamards(qubits: int, *labels: str) -> QuantumCircuit:
    circuit = QuantumCircuit(qubits)
    circuit.h(circuit.qubits)
    for label in labels:
        circuit.append(Gate(label, qubits, [], label=label), circuit.qubits)
    circuit.h(circuit.qubits)
    return circuit


def as_synthesis(synthesis: str | Synthesis) -> Synthesis:
    """The synthesis that a name stands for."""
    if isinstance(synthesis, Synthesis):
        return synthesis
    for known in (Compact, Paper):
        if synthesis == known.name:
            return known()
    raise ValueError(f"synthesis must be 'compact', 'paper' or a Synthesis, got {synthesis!r}")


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
    pattern: ArrayLike, weight: ArrayLike, synthesis: str | Synthesis = "compact"
) -> QuantumCircuit:
    """The measured circuit of one neuron on one pattern, for no particular device.

    With probability ``(weight . pattern / m)**2`` the ``"compact"`` circuit reads all zeros, and
    the ``"paper"`` circuit's ancilla reads 1. Qubit ``q`` holds bit ``q`` of a sign's index.

    Args:
        pattern: ``m = 2**n`` values, which count by their signs.
        weight: As many weights, which count by their signs too.
        synthesis: ``"compact"``, ``"paper"`` or a ``Synthesis``.
    """
    pair, synthesis = as_pair(pattern, weight), as_synthesis(synthesis)
    synthesis.check_width(num_qubits(len(pair[0])), Compiler())
    return synthesis.circuit(*pair)
