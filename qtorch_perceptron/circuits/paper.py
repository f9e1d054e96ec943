"""The paper's circuit: one hypergraph state for the pattern, one for the weights, an ancilla."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import CircuitInstruction, Gate
from qiskit.circuit.library import CCZGate, CZGate, MCPhaseGate, MCXGate, ZGate

from qtorch_perceptron.circuits.compiling import basic_gates
from qtorch_perceptron.signs import Signs, num_qubits

_SMALL_EDGES = {1: ZGate(), 2: CZGate(), 3: CCZGate()}


def hyperedges(signs: Signs) -> NDArray[np.intp]:
    """The hyperedges of ``signs``, each as a bit mask of its qubits.

    They are the monomials of the algebraic normal form, found by a Moebius transform over GF(2).
    The constant monomial is a global sign and is left out.
    """
    monomials = signs < 0
    for qubit in range(num_qubits(len(signs))):
        halves = monomials.reshape(-1, 2, 1 << qubit)
        halves[:, 1] ^= halves[:, 0]
    return np.flatnonzero(monomials[1:]) + 1


def paper_circuit(pattern: Signs, weight: Signs) -> QuantumCircuit:
    """The circuit whose one measured bit is 1 with probability ``(weight . pattern / m)**2``."""
    opening, edge_gates, closing = _parts(num_qubits(len(pattern)))
    circuit = opening.copy()
    # `_append` is Qiskit's documented fast path for instructions that are known to be valid.
    for mask in (*hyperedges(pattern).tolist(), *hyperedges(weight).tolist()):
        circuit._append(edge_gates[mask])
    for instruction in closing:
        circuit._append(instruction)
    return circuit


def paper_gates(pattern: Signs, weight: Signs) -> tuple[int, int]:
    """``basic_gates`` of that circuit, added up gate by gate: a wide one is slow to build."""
    qubits = num_qubits(len(pattern))
    sizes = np.bitwise_count(np.concatenate([hyperedges(pattern), hyperedges(weight)]))
    # H twice and X once on each qubit, the ancilla's flip, and a gate for each hyperedge.
    total = np.add((3 * qubits, 0), _gates_in(MCXGate(qubits)))
    for size, count in zip(*np.unique(sizes, return_counts=True), strict=True):
        total += np.multiply(count, _gates_in(_edge_gate(int(size))))
    return int(total[0]), int(total[1])


def _gates_in(gate: Gate) -> tuple[int, int]:
    circuit = QuantumCircuit(gate.num_qubits)
    circuit.append(gate, circuit.qubits)
    return basic_gates(circuit)


def _edge_gate(size: int) -> Gate:
    return _SMALL_EDGES.get(size) or MCPhaseGate(np.pi, size - 1)


@cache
def _parts(
    qubits: int,
) -> tuple[QuantumCircuit, dict[int, CircuitInstruction], list[CircuitInstruction]]:
    """What all circuits of one width share: their two ends, and a gate for every hyperedge."""
    data, ancilla = QuantumRegister(qubits, "q"), QuantumRegister(1, "ancilla")
    opening = QuantumCircuit(data, ancilla, ClassicalRegister(1, "meas"), name="paper")
    closing = opening.copy()
    opening.h(data)

    edge_gates = {}
    for mask in range(1, 1 << qubits):
        members = [data[qubit] for qubit in range(qubits) if mask >> qubit & 1]
        edge_gates[mask] = CircuitInstruction(_edge_gate(len(members)), members)

    closing.h(data)
    closing.x(data)
    closing.mcx(list(data), ancilla[0])
    closing.measure(ancilla[0], 0)
    return opening, edge_gates, list(closing.data)
