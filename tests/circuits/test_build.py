"""Every form of circuit against Qiskit's state vectors and the closed form."""

from itertools import product

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator, Statevector

from qtorch_perceptron.circuits import build_circuit, two_qubit_gates
from qtorch_perceptron.circuits.compact import (
    SignDiagonal,
    diagonal_circuit,
    hypergraph_state,
    parity_angles,
)
from qtorch_perceptron.circuits.paper import hyperedges

BUILDERS = {
    "paper": lambda x, w: build_circuit(x, w, "paper"),
    "compact": build_circuit,
    "diagonal": diagonal_circuit,
}


def firing_probability(form, pattern, weight):
    circuit = BUILDERS[form](pattern, weight).remove_final_measurements(inplace=False)
    state = Statevector(circuit)
    if form == "paper":
        return state.probabilities([circuit.num_qubits - 1])[1]
    return state.probabilities()[0]


def random_signs(seed, size, share=0.5):
    return np.where(np.random.default_rng(seed).random(size) < share, -1, 1).astype(np.int8)


@pytest.mark.parametrize("form", BUILDERS)
def test_all_pairs_at_two_qubits(form):
    vectors = np.array(list(product([-1, 1], repeat=4)), dtype=np.int8)
    for x, w in product(vectors, vectors):
        assert firing_probability(form, x, w) == pytest.approx((x @ w / 4) ** 2, abs=1e-10)


@pytest.mark.parametrize("form", BUILDERS)
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(qubits=st.integers(1, 7), seed=st.integers(0, 2**32), share=st.floats(0, 1))
@example(qubits=8, seed=0, share=0.2)
def test_random_pairs(form, qubits, seed, share):
    x = random_signs(seed, 2**qubits)
    w = x * random_signs(seed + 1, 2**qubits, share)
    assert firing_probability(form, x, w) == pytest.approx(np.mean(x * w) ** 2, abs=1e-10)


def test_hyperedges_rebuild_the_signs():
    signs = random_signs(0, 32)
    edges = hyperedges(signs)
    rebuilt = [(-1) ** sum(index & edge == edge for edge in edges) for index in range(32)]
    assert (signs[0] * np.array(rebuilt) == signs).all()


@pytest.mark.parametrize("qubits", [1, 2, 5])
def test_the_angles_encode_every_sign_in_its_place(qubits):
    signs = random_signs(qubits, 2**qubits)
    state = Statevector(hypergraph_state(qubits).assign_parameters(parity_angles(signs)))
    assert state.equiv(signs / 2 ** (qubits / 2))
    assert Operator(SignDiagonal(signs)) == Operator(np.diag(signs))


def test_the_papers_gates_come_in_the_papers_order():
    circuit = build_circuit([1, 1, 1, -1], [1, -1, 1, -1], "paper")
    names = [instruction.name for instruction in circuit.data]
    assert names == ["h", "h", "cz", "z", "h", "h", "x", "x", "ccx", "measure"]
    assert circuit.find_bit(circuit.data[3].qubits[0]).index == 0


@pytest.mark.parametrize("qubits", range(1, 9))
def test_compact_has_no_ancilla_and_the_fewest_gates(qubits):
    circuit = build_circuit(random_signs(0, 2**qubits), random_signs(1, 2**qubits))
    assert circuit.num_qubits == qubits
    assert two_qubit_gates(circuit) == 2**qubits - qubits - 1


def test_wide_gates_are_broken_down_and_barriers_not_counted():
    circuit = QuantumCircuit(3)
    circuit.barrier(0, 1)
    circuit.cz(0, 1)
    assert two_qubit_gates(circuit) == 1
    circuit.ccx(0, 1, 2)
    assert two_qubit_gates(circuit) == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 1, 1], [1, 1, 1]), "power of two"),
        (([1, 1], [1, 1, 1, 1]), r"\(2,\) and \(4,\)"),
        (([1, np.nan], [1, 1]), "NaN"),
        (
            ([1, 1], [1, 1], "short"),
            "synthesis must be 'compact', 'paper' or a Synthesis, got 'short'",
        ),
        ((np.ones(2**13), np.ones(2**13)), "limit is 12 qubits"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        build_circuit(*arguments)
