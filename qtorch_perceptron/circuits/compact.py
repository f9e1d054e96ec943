"""The compact circuit: Hadamards around one diagonal of ``pattern * weight``, and no ancilla.

All qubits then read 0 with probability ``(weight . pattern / m)**2``.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import CircuitInstruction, Gate, Parameter, ParameterVector

from qtorch_perceptron.circuits.parity import Network, gray_network
from qtorch_perceptron.signs import Signs, num_qubits, walsh


def parity_angles(signs: Signs) -> NDArray[np.float64]:
    """The RZ angles on all parities that together make ``diag(signs)``, up to a global phase.

    Entry ``p - 1`` of the last axis belongs to the parity of the qubits in bit mask ``p``.
    They are a Walsh-Hadamard transform, so the angles of two blocks in a row add up.
    """
    return walsh(signs < 0)[..., 1:] * (-2 * np.pi / signs.shape[-1])


def _phased_superposition(
    circuit: QuantumCircuit, wires: range, network: Network, angles: Sequence[Parameter]
) -> None:
    """Hadamards, then the network's CX gates with an RZ wherever a wire first holds a parity.

    No parameter sits on a controlled gate, where Aer's sampler would leave it unbound.
    """
    circuit.h(wires)
    parities = [1 << wire for wire in range(len(wires))]
    for wire, parity in zip(wires, parities, strict=True):
        circuit.rz(angles[parity - 1], wire)
    seen = set(parities)
    for control, target in network:
        circuit.cx(wires[control], wires[target])
        parities[target] ^= parities[control]
        if parities[target] not in seen:
            seen.add(parities[target])
            circuit.rz(angles[parities[target] - 1], wires[target])


def template(qubits: int, *networks: Network) -> QuantumCircuit:
    """A compact circuit for each network, side by side, with their angles left as parameters.

    Each takes ``parity_angles(pattern * weight)``. The wires are not restored. That relabels the
    outcomes, as ``outcome_order`` says, and leaves the all-zeros outcome as it is.
    """
    count = 2**qubits - 1
    angles = ParameterVector("angle", count * len(networks))
    circuit = QuantumCircuit(qubits * len(networks), name="compact")
    for slot, network in enumerate(networks):
        wires = range(slot * qubits, (slot + 1) * qubits)
        _phased_superposition(circuit, wires, network, angles[slot * count : (slot + 1) * count])
    circuit.h(circuit.qubits)
    circuit.measure_all()
    return circuit


def outcome_order(qubits: int, network: Network) -> NDArray[np.intp]:
    """For each measured number, the outcome that restored wires would have given.

    It is the XOR of the final parities of the wires that read 1.
    """
    parities = [1 << wire for wire in range(qubits)]
    for control, target in network:
        parities[target] ^= parities[control]
    order = np.zeros(1, dtype=np.intp)
    for parity in parities:
        order = np.r_[order, order ^ parity]
    return order


def hypergraph_state(qubits: int) -> QuantumCircuit:
    """Prepares ``signs / sqrt(m)``, up to a global phase, from ``parity_angles(signs)``."""
    restore = tuple((wire - 1, wire) for wire in range(qubits - 1, 0, -1))
    circuit = QuantumCircuit(qubits, name="hypergraph")
    angles = ParameterVector("angle", 2**qubits - 1)
    _phased_superposition(circuit, range(qubits), gray_network(qubits) + restore, angles)
    return circuit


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
