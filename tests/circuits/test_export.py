import numpy as np
import pytest
from qiskit import qasm3, qpy
from qiskit.primitives import BackendSamplerV2
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit.transpiler import CouplingMap

from qtorch_perceptron.circuits import build_circuit, save_circuit
from qtorch_perceptron.circuits.compact import diagonal_circuit
from qtorch_perceptron.readout import SamplerReadout

X = np.int8([1] * 15 + [-1])
W = np.int8([1, -1, -1] + [1] * 13)


@pytest.fixture(params=["paper", "compact", "diagonal", "compiled"])
def circuit(request):
    if request.param == "diagonal":
        return diagonal_circuit(X, W)
    if request.param == "compiled":
        device = GenericBackendV2(8, coupling_map=CouplingMap.from_line(8), seed=1)
        return SamplerReadout(BackendSamplerV2(backend=device), synthesis="compact").circuit(X, W)
    return build_circuit(X, W, request.param)


def measured(circuit):
    """The measured qubits in the order of their bits, and the distribution of those bits."""
    index = {
        circuit.find_bit(item.clbits[0]).index: circuit.find_bit(item.qubits[0]).index
        for item in circuit.get_instructions("measure")
    }
    qubits = [index[bit] for bit in sorted(index)]
    unitary = circuit.copy_empty_like()
    for item in circuit.data:
        if item.name != "measure":
            unitary.append(item)
    return qubits, Statevector(unitary).probabilities(qubits)


def test_qasm_keeps_the_qubits_and_the_outcomes(circuit, tmp_path):
    save_circuit(circuit, tmp_path / "neuron.qasm")
    qubits, outcomes = measured(qasm3.load(tmp_path / "neuron.qasm"))
    assert qubits == measured(circuit)[0]
    np.testing.assert_allclose(outcomes, measured(circuit)[1], atol=1e-10)


def test_qpy_keeps_the_phase_and_the_layout(circuit, tmp_path):
    save_circuit(circuit, str(tmp_path / "neuron.QPY"))
    with (tmp_path / "neuron.QPY").open("rb") as file:
        (loaded,) = qpy.load(file)
    assert loaded.decompose("diagonal") == circuit.decompose("diagonal")
    if circuit.layout is not None:
        assert loaded.layout.final_index_layout() == circuit.layout.final_index_layout()


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_drawings(suffix, start, tmp_path):
    save_circuit(build_circuit([1, -1], [1, 1], "paper"), tmp_path / f"neuron.{suffix}")
    assert (tmp_path / f"neuron.{suffix}").read_bytes().startswith(start)


def test_nothing_is_overwritten_or_left_behind(tmp_path):
    circuit, taken = build_circuit(X, W), tmp_path / "taken.qasm"
    taken.write_text("mine")
    with pytest.raises(FileExistsError, match=r"taken\.qasm"):
        save_circuit(circuit, taken)
    with pytest.raises(ValueError, match=r"use one of \.qasm"):
        save_circuit(circuit, tmp_path / "neuron.txt")
    assert list(tmp_path.iterdir()) == [taken]
    assert taken.read_text() == "mine"
