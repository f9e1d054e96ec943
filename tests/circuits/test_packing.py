"""Patches side by side, and every outcome of each, against Qiskit's state vectors."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.primitives import BitArray
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit_ibm_runtime import fake_provider

from qtorch_perceptron.circuits import Compact
from qtorch_perceptron.circuits.chip import Chip
from qtorch_perceptron.circuits.compiling import Compiler, operations
from qtorch_perceptron.circuits.packing import Packing

pytestmark = pytest.mark.filterwarnings("ignore:Properties of fake_nighthawk")

DEAD = {3, 23, 61, 62, 100, 141}


@cache
def target_of(name):
    if name == "all-to-all":
        return GenericBackendV2(20, seed=0).target
    target = getattr(fake_provider, f"Fake{name.removeprefix('broken ')}")().target
    for qubit in DEAD if name.startswith("broken") else ():
        target["sx"][qubit,].error = 1
    return target


def expected_outcomes(signs):
    """The definition: outcome k reads the weights times Walsh function k."""
    size = len(signs)
    walsh = [[(-1) ** (j & k).bit_count() for j in range(size)] for k in range(size)]
    return (walsh @ signs.astype(float) / size) ** 2


def part_on(circuit, qubits):
    """A patch's gates as a circuit of their own, and its qubits in the order of their bits."""
    small, measured = QuantumCircuit(len(qubits)), {}
    for item in circuit.data:
        on = [circuit.find_bit(qubit).index for qubit in item.qubits]
        if item.name == "measure" and on[0] in qubits:
            measured[circuit.find_bit(item.clbits[0]).index] = qubits.index(on[0])
        elif item.name != "barrier" and on[0] in qubits:
            small.append(item.operation, [qubits.index(qubit) for qubit in on])
    return small, dict(sorted(measured.items()))


@pytest.mark.parametrize(
    ("device", "qubits", "least"),
    [
        ("Fez", 6, 25),
        ("Fez", 5, 29),
        ("Fez", 4, 37),
        ("broken Fez", 6, 22),
        ("Sherbrooke", 6, 18),
        ("Nighthawk", 6, 18),
        ("all-to-all", 6, 3),
    ],
)
def test_every_outcome_of_every_patch(device, qubits, least):
    target, size = target_of(device), 2**qubits
    placement = Compact().place(qubits, Compiler(target), Packing())
    program = Compact().program(qubits, Compiler(target), placement)
    used = [qubit for patch in placement for qubit in patch.qubits]
    assert len(placement) >= least
    assert len(set(used)) == len(used)
    assert not device.startswith("broken") or not DEAD & set(used)
    for name, on in set(operations(program.template)):
        assert (target[name][on].error or 0) < 1

    x, w = np.random.default_rng(0).choice(np.int8([-1, 1]), (2, 1, len(placement), size))
    ((template, angles),) = program.pubs(x, w)
    circuit = template.assign_parameters(angles[0])
    for slot, patch in enumerate(placement):
        small, measured = part_on(circuit, list(patch.qubits))
        chances = Statevector(small).probabilities(list(measured.values()))
        each = BitArray.from_samples([k << min(measured) for k in range(size)], circuit.num_clbits)
        outcomes = program.outcomes(each, slot)[0]
        assert sorted(outcomes) == list(range(size))
        expected = expected_outcomes(x[0, slot] * w[0, slot])
        np.testing.assert_allclose(chances, expected[outcomes], atol=1e-10)


@pytest.mark.parametrize("gap", [1, 2, 3])
def test_idle_qubits_lie_between_patches(gap):
    target = target_of("Fez")
    placement = Packing(patch_gap=gap).place(Chip(target), 4)
    distance = target.build_coupling_map().distance_matrix
    gaps = [distance[np.ix_(a.qubits, b.qubits)].min() - 1 for a, b in combinations(placement, 2)]
    assert min(gaps) == gap
    assert len(placement) > 10


def test_a_cap_keeps_the_best_patches():
    chip = Chip(target_of("Fez"))
    few, many = (Packing(cap).place(chip, 6) for cap in (4, None))
    errors = [chip.rate(np.array([patch.qubits for patch in some]))[0] for some in (few, many)]
    assert len(few) == 4
    assert errors[0].max() < np.median(errors[1])
