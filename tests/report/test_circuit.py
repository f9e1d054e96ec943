import pytest
from qiskit import transpile

from qtorch_perceptron.circuits import Compact, Paper, build_circuit, two_qubit_gates
from qtorch_perceptron.report import circuit_costs, plot_circuit
from qtorch_perceptron.signs import to_signs


@pytest.mark.parametrize("name", ["paper", "hybrid", "colour"])
def test_costs_are_those_of_the_built_circuits_in_the_same_gates(runs, name):
    module, data = runs(name)
    weight = module.layer.weight[0]
    pattern = to_signs(module.model.patterns(data.test_set.inputs[:1])[0], len(weight))
    for cost, synthesis in zip(circuit_costs(module, data), ["compact", "paper"], strict=True):
        built = build_circuit(pattern, weight, synthesis)
        basic = transpile(built, basis_gates=["u", "cx"], optimization_level=0)
        gates = [item for item in basic.data if item.name not in ("barrier", "measure")]
        expected = (synthesis, built.num_qubits, len(gates), two_qubit_gates(built))
        assert (cost.synthesis, cost.qubits, cost.gates, cost.two_qubit_gates) == expected


def test_a_short_circuit_is_drawn_gate_by_gate(runs):
    module, data = runs("paper")
    gates = module.layer.circuit(module.model.patterns(data.test_set.inputs[:1])).count_ops()
    labels = [text.get_text() for text in plot_circuit(module, data).axes[0].texts]
    assert [labels.count(name) for name in "HXZ"] == [12, 6, gates.get("z", 0)]
    assert sum(label.startswith("P (") for label in labels) == gates["mcphase"]


def test_a_wide_circuit_is_never_built(runs, monkeypatch):
    module, data = runs("wide")
    for synthesis in (Compact, Paper):
        monkeypatch.setattr(synthesis, "circuit", None)
    compact, paper = circuit_costs(module, data)
    assert (compact.qubits, compact.two_qubit_gates) == (12, 4083)
    assert paper.gates > paper.two_qubit_gates > compact.gates
    labels = [text.get_text() for text in plot_circuit(module, data).axes[0].texts]
    assert labels.count("H") == 24
