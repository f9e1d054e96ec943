"""The circuit of one neuron on one sample, and what it costs."""

from dataclasses import dataclass

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Gate

from qtorch_perceptron.circuits import build_circuit, two_qubit_gates
from qtorch_perceptron.circuits.paper import hyperedges
from qtorch_perceptron.data import InMemoryDataModule
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.report.run import exact_patterns
from qtorch_perceptron.report.style import WIDTH, InlineFigure
from qtorch_perceptron.signs import Signs, to_signs

# Gate counts double with each qubit, so wider circuits are never built.
MAX_QUBITS_DRAWN = {"compact": 4, "paper": 6}
MAX_QUBITS_BROKEN_DOWN = 8
_FOLD = 32


@dataclass(frozen=True)
class CircuitCost:
    """One circuit's size where any two qubits can interact. ``None`` is too wide to count."""

    synthesis: str
    qubits: int
    gates: int
    two_qubit_gates: int | None


def circuit_costs(module: QuantumPerceptronModule, data: InMemoryDataModule) -> list[CircuitCost]:
    """Both syntheses of the first neuron on the first test sample."""
    qubits, pair = module.layer.num_qubits, _first_pair(module, data)
    parities = 2**qubits - 1
    compact_cx = parities - qubits
    edges = sum(len(hyperedges(signs)) for signs in pair)
    paper_cx = None
    if qubits <= MAX_QUBITS_BROKEN_DOWN:
        paper_cx = two_qubit_gates(build_circuit(*pair, "paper"))
    return [
        # H twice on each qubit, and an RZ for each parity.
        CircuitCost("compact", qubits, 2 * qubits + parities + compact_cx, compact_cx),
        # H twice and X once on each qubit, a gate for each hyperedge, and the ancilla's flip.
        CircuitCost("paper", qubits + 1, 3 * qubits + edges + 1, paper_cx),
    ]


def plot_circuit(module: QuantumPerceptronModule, data: InMemoryDataModule) -> Figure:
    """The first neuron on the first test sample: gate by gate, or as blocks if it is long."""
    qubits, synthesis = module.layer.num_qubits, module.layer.synthesis
    if qubits <= MAX_QUBITS_DRAWN[synthesis]:
        circuit = build_circuit(*_first_pair(module, data), synthesis)
    else:
        circuit = _outline(qubits, synthesis)
    figure = InlineFigure((WIDTH, 100))
    axes = figure.add_axes((0, 0, 1, 1))
    # Qiskit fits the drawing to the Axes' width. The figure then shrinks to the drawing.
    circuit.draw("mpl", ax=axes, fold=_FOLD, plot_barriers=False)
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    width = min(WIDTH, 0.36 * (right - left))
    figure.set_size_inches(width, width * (top - bottom) / (right - left))
    for text in axes.texts:
        text.set_fontsize(float(text.get_fontsize()) * width / WIDTH)
    strokes: list[Line2D | Patch] = [*axes.lines, *axes.patches]
    for stroke in strokes:
        stroke.set_linewidth(stroke.get_linewidth() * width / WIDTH)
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
