"""The compact circuit: Hadamards around one diagonal of ``pattern * weight``, and no ancilla.

All qubits then read 0 with probability ``(weight . pattern / m)**2``.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import CircuitInstruction, Gate, ParameterVector

from qtorch_perceptron.circuits.parity import Network, gray_network
from qtorch_perceptron.signs import Signs, num_qubits


def parity_angles(signs: Signs) -> NDArray[np.float64]:
    """The RZ angles on all parities that together make ``diag(signs)``, up to a global phase.

    Entry ``p - 1`` of the last axis belongs to the parity of the qubits in bit mask ``p``.
    They are a Walsh-Hadamard transform, so the angles of two blocks in a row add up.
    """
    size = signs.shape[-1]
    spectrum = np.ascontiguousarray(signs < 0, dtype=np.float64)
    for qubit in range(num_qubits(size)):
        halves = spectrum.reshape(-1, 2, 1 << qubit)
        halves[:, 0], halves[:, 1] = halves[:, 0] + halves[:, 1], halves[:, 0] - halves[:, 1]
    return spectrum[..., 1:] * (-2 * np.pi / size)


def _phased_superposition(qubits: int, network: Network, name: str) -> QuantumCircuit:
    """Hadamards, then the network's CX gates with an RZ wherever a wire first holds a parity.

    No parameter sits on a controlled gate, where Aer's sampler would leave it unbound.
    """
    angles = ParameterVector("angle", 2**qubits - 1)
    circuit = QuantumCircuit(qubits, name=name)
    circuit.h(circuit.qubits)
    wires = [1 << wire for wire in range(qubits)]
    for wire, parity in enumerate(wires):
        circuit.rz(angles[parity - 1], wire)
    seen = set(wires)
    for control, target in network:
        circuit.cx(control, target)
        wires[target] ^= wires[control]
        if wires[target] not in seen:
            seen.add(wires[target])
            circuit.rz(angles[wires[target] - 1], target)
    return circuit


def template(qubits: int, network: Network) -> QuantumCircuit:
    """The compact circuit with ``parity_angles(pattern * weight)`` left as parameters.

    The wires are not restored. That relabels the basis states, which leaves the uniform
    superposition, and with it the all-zeros outcome, as it is.
    """
    circuit = _phased_superposition(qubits, network, "compact")
    circuit.h(circuit.qubits)
    circuit.measure_all()
    return circuit


def hypergraph_state(qubits: int) -> QuantumCircuit:
    """Prepares ``signs / sqrt(m)``, up to a global phase, from ``parity_angles(signs)``."""
    restore = tuple((wire - 1, wire) for wire in range(qubits - 1, 0, -1))
    return _phased_superposition(qubits, gray_network(qubits) + restore, "hypergraph")


class SignDiagonal(Gate):
    """``diag(signs)``, under the name by which Aer applies it in one step.

    Unlike Qiskit's ``DiagonalGate`` it exports to OpenQASM 3 and equals a copy of itself.
    """

    def __init__(self, signs: Signs) -> None:
        super().__init__("diagonal", num_qubits(len(signs)), [])
        self._params = signs.astype(float).tolist()  # Skips a slow check of each entry.

    def _define(self) -> None:
        signs = np.array(self.params, dtype=np.int8)
        state = hypergraph_state(self.num_qubits).assign_parameters(parity_angles(signs))
        self.definition = QuantumCircuit.from_instructions(
            state.data[self.num_qubits :],  # All but the Hadamards.
            qubits=state.qubits,
            global_phase=np.pi * np.mean(signs < 0),
        )


def diagonal_circuit(pattern: Signs, weight: Signs) -> QuantumCircuit:
    """The measured compact circuit with its diagonal as one gate, the fastest form to simulate."""
    opening, closing = _ends(num_qubits(len(pattern)))
    circuit = opening.copy()
    diagonal = SignDiagonal(pattern * weight)
    for instruction in (CircuitInstruction(diagonal, circuit.qubits), *closing):
        circuit._append(instruction)
    return circuit


@cache
def _ends(qubits: int) -> tuple[QuantumCircuit, list[CircuitInstruction]]:
    data, bits = QuantumRegister(qubits, "q"), ClassicalRegister(qubits, "meas")
    opening = QuantumCircuit(data, bits, name="compact")
    opening.h(data)
    closing = opening.copy()
    closing.measure(data, bits)
    return opening, list(closing.data)
