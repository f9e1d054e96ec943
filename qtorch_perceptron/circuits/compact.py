"""The compact circuit: Hadamards around one diagonal of ``pattern * weight``, and no ancilla.

All qubits then read 0 with probability ``(weight . pattern / m)**2``.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import CircuitInstruction, ParameterVector
from qiskit.circuit.library import DiagonalGate

from qtorch_perceptron.circuits.parity import Network
from qtorch_perceptron.signs import Signs, num_qubits


def parity_angles(signs: Signs) -> NDArray[np.float64]:
    """The RZ angles that turn ``phase_block`` into ``diag(signs)``, up to a global phase.

    Entry ``p - 1`` of the last axis belongs to the parity of the qubits in bit mask ``p``.
    They are a Walsh-Hadamard transform, so the angles of two blocks in a row add up.
    """
    size = signs.shape[-1]
    spectrum = np.ascontiguousarray(signs < 0, dtype=np.float64)
    for qubit in range(num_qubits(size)):
        halves = spectrum.reshape(-1, 2, 1 << qubit)
        halves[:, 0], halves[:, 1] = halves[:, 0] + halves[:, 1], halves[:, 0] - halves[:, 1]
    return spectrum[..., 1:] * (-2 * np.pi / size)


def phase_block(qubits: int, network: Network, *angles: ParameterVector) -> QuantumCircuit:
    """The network's CX gates, with RZ gates wherever a wire first holds a parity.

    The wires are not restored, so the block also relabels the basis states. That leaves the
    uniform superposition, and with it the all-zeros outcome, as it is.
    """
    block = QuantumCircuit(qubits)
    wires = [1 << wire for wire in range(qubits)]
    seen = set()

    def rotate(wire: int) -> None:
        if wires[wire] not in seen:
            seen.add(wires[wire])
            for vector in angles:
                block.rz(vector[wires[wire] - 1], wire)

    for wire in range(qubits):
        rotate(wire)
    for control, target in network:
        block.cx(control, target)
        wires[target] ^= wires[control]
        rotate(target)
    return block


def template(qubits: int, network: Network, *angles: ParameterVector) -> QuantumCircuit:
    """The unmeasured compact circuit, for any signs.

    It has no parameter on a controlled gate, because Aer's sampler would not bind one.
    """
    circuit = QuantumCircuit(qubits, name="compact")
    circuit.h(circuit.qubits)
    circuit.compose(phase_block(qubits, network, *angles), inplace=True)
    circuit.h(circuit.qubits)
    return circuit


def diagonal_circuit(pattern: Signs, weight: Signs) -> QuantumCircuit:
    """The measured compact circuit with its diagonal as one gate, the fastest form to simulate."""
    opening, closing = _ends(num_qubits(len(pattern)))
    circuit = opening.copy()
    diagonal = DiagonalGate((pattern * weight).astype(complex).tolist())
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
