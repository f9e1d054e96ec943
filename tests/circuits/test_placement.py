"""Parity networks, and compact circuits compiled for devices."""

from functools import cache

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit.transpiler import CouplingMap, InstructionProperties
from qiskit_ibm_runtime import fake_provider

from qtorch_perceptron.circuits import placement, programs, two_qubit_gates
from qtorch_perceptron.circuits.chip import Chip
from qtorch_perceptron.circuits.compiling import Compiler
from qtorch_perceptron.circuits.parity import search_network
from qtorch_perceptron.circuits.synthesis import as_synthesis

pytestmark = pytest.mark.filterwarnings("ignore:Properties of fake_nighthawk")


@cache
def target_of(name):
    return getattr(fake_provider, name)().target


def generic(coupling):
    return GenericBackendV2(coupling.size(), coupling_map=coupling, seed=0).target


def make_program(qubits, name, target):
    synthesis, compiler = as_synthesis(name), Compiler(target)
    return synthesis.program(qubits, compiler, synthesis.place(qubits, compiler))


def checked_circuit(qubits, target):
    """A compiled circuit, once it is known to fit the device and to give the right readout."""
    rng = np.random.default_rng(qubits)
    x = rng.choice(np.int8([-1, 1]), 2**qubits)
    w = x * rng.choice(np.int8([-1, 1]), 2**qubits, p=[0.2, 0.8])
    circuit = make_program(qubits, "compact", target=target).circuit(x, w)
    gates = [item for item in circuit.data if item.name != "barrier"]
    for item in gates:
        on = tuple(circuit.find_bit(qubit).index for qubit in item.qubits)
        assert target.instruction_supported(item.name, on)

    used = list(dict.fromkeys(qubit for item in gates for qubit in item.qubits))
    cut = QuantumCircuit(used)
    for item in gates:
        if item.name != "measure":
            cut.append(item)
    measured = [used.index(item.qubits[0]) for item in gates if item.name == "measure"]
    zeros = Statevector(cut).probabilities(measured)[0]
    assert zeros == pytest.approx(np.mean(x * w) ** 2, abs=1e-10)
    return circuit


@pytest.mark.parametrize(("qubits", "most"), [(1, 0), (3, 5), (6, 62), (8, 280)])
@pytest.mark.parametrize("device", ["FakeFez", "FakeNighthawk", "FakeSherbrooke"])
def test_ibm_devices(device, qubits, most):
    assert two_qubit_gates(checked_circuit(qubits, target_of(device))) <= most


@pytest.mark.parametrize("qubits", [2, 6])
def test_all_to_all_reaches_the_floor(qubits):
    circuit = checked_circuit(qubits, generic(CouplingMap.from_full(7)))
    assert two_qubit_gates(circuit) == 2**qubits - qubits - 1


@pytest.mark.parametrize(
    "coupling",
    [
        CouplingMap.from_line(5, bidirectional=False),
        CouplingMap.from_ring(5),
        CouplingMap([(0, leaf) for leaf in range(1, 7)]),
        CouplingMap([(0, 1), (2, 3), (3, 4), (4, 5), (5, 6)]),
    ],
    ids=["one-way line", "ring", "star", "two islands"],
)
def test_any_coupling_map(coupling):
    assert two_qubit_gates(checked_circuit(5, generic(coupling))) <= 34


@pytest.mark.parametrize("error", [0.2, 1.0])
def test_bad_couplings_are_avoided(error):
    target = generic(CouplingMap.from_line(6))
    for pair in [(0, 1), (1, 0), (4, 5), (5, 4)]:
        target.update_instruction_properties("cx", pair, InstructionProperties(error=error))
    assert sorted(placement.best_patch(Chip(target), 4).qubits) == [1, 2, 3, 4]


def test_a_search_that_cannot_finish_gives_up():
    assert search_network(3, ((0, 1),), width=8, growth=1.0) is None


def test_routing_takes_over_from_a_failed_search(monkeypatch):
    monkeypatch.setattr(placement, "search_network", lambda *args, **kwargs: None)
    monkeypatch.setattr(programs, "network_for", placement.network_for.__wrapped__)
    assert two_qubit_gates(checked_circuit(4, generic(CouplingMap.from_line(4)))) > 11


@pytest.mark.parametrize(
    ("qubits", "synthesis", "message"),
    [
        (4, "compact", "needs 4 connected qubits"),
        (3, "paper", "needs 4 connected qubits"),
        (9, "paper", "limit is 8 qubits"),
    ],
)
def test_too_wide_for_the_device(qubits, synthesis, message):
    with pytest.raises(ValueError, match=message):
        make_program(qubits, synthesis, target=generic(CouplingMap.from_line(3)))
