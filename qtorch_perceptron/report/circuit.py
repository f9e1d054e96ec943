"""The circuit of one neuron on one sample, and what it costs."""

from dataclasses import dataclass

from matplotlib.figure import Figure
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Gate

from qtorch_perceptron.circuits import build_circuit, two_qubit_gates
from qtorch_perceptron.circuits.programs import SYNTHESES
from qtorch_perceptron.data import InMemoryDataModule
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.report.run import exact_patterns
from qtorch_perceptron.report.style import WIDTH, InlineFigure
from qtorch_perceptron.signs import Signs, to_signs

# Gate counts double with each qubit, so wider circuits are never built.
MAX_QUBITS_DRAWN = {"compact": 4, "paper": 6}
MAX_QUBITS_COUNTED = {"compact": 10, "paper": 8}
_FOLD = 32


@dataclass(frozen=True)
class CircuitCost:
    """One circuit's size where any two qubits can interact. ``None`` is too wide to count."""

    synthesis: str
    qubits: int
    gates: int | None
    two_qubit_gates: int | None


def circuit_costs(module: QuantumPerceptronModule, data: InMemoryDataModule) -> list[CircuitCost]:
    """Both syntheses of the first neuron on the first test sample."""
    qubits, pair = module.layer.num_qubits, _first_pair(module, data)
    costs = []
    for synthesis in SYNTHESES:
        gates = entangling = None
        if qubits <= MAX_QUBITS_COUNTED[synthesis]:
            circuit = build_circuit(*pair, synthesis)
            gates = circuit.size(lambda item: isinstance(item.operation, Gate))
            entangling = two_qubit_gates(circuit)
        costs.append(CircuitCost(synthesis, qubits + (synthesis == "paper"), gates, entangling))
    return costs


def plot_circuit(module: QuantumPerceptronModule, data: InMemoryDataModule) -> Figure:
    """The first neuron on the first test sample: gate by gate, or as blocks if it is long."""
    qubits, synthesis = module.layer.num_qubits, module.layer.synthesis
    if qubits <= MAX_QUBITS_DRAWN[synthesis]:
        circuit = build_circuit(*_first_pair(module, data), synthesis)
    else:
        circuit = _outline(qubits, synthesis)
    figure = InlineFigure((WIDTH, 100))
    axes = figure.add_axes((0, 0, 1, 1))
    # Qiskit fits the drawing to the width of the Axes; the height has to follow.
    circuit.draw("mpl", ax=axes, fold=_FOLD, plot_barriers=False)
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    width = min(WIDTH, 0.36 * (right - left))
    figure.set_size_inches(width, width * (top - bottom) / (right - left))
    for text in axes.texts:
        text.set_fontsize(float(text.get_fontsize()) * width / WIDTH)
    for line in (*axes.lines, *axes.patches):
        line.set_linewidth(line.get_linewidth() * width / WIDTH)
    return figure


def _first_pair(module: QuantumPerceptronModule, data: InMemoryDataModule) -> tuple[Signs, Signs]:
    pattern = exact_patterns(module, data.test_set.inputs[:1])[0]
    weight = module.layer.weight[0].float().numpy(force=True)
    return to_signs(pattern.numpy(), len(weight)), to_signs(weight, len(weight))


def _outline(qubits: int, synthesis: str) -> QuantumCircuit:
    """The circuit with a box for each long run of gates."""
    wires, is_paper = QuantumRegister(qubits, "q"), synthesis == "paper"
    measured = QuantumRegister(1, "ancilla") if is_paper else wires
    circuit = QuantumCircuit(*dict.fromkeys([wires, measured]))
    circuit.add_register(ClassicalRegister(len(measured), "meas"))
    circuit.h(wires)
    for box in ("signs of x", "signs of w") if is_paper else ("signs of x·w",):
        circuit.append(Gate(box, qubits, [], label=box), wires)
    circuit.h(wires)
    if is_paper:
        circuit.x(wires)
        circuit.mcx(list(wires), measured[0])
    circuit.measure(measured, circuit.clbits)
    return circuit
