"""The circuit of one neuron on one sample, and what it costs."""

from dataclasses import dataclass

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from qtorch_perceptron.circuits.synthesis import Compact, Paper, as_synthesis
from qtorch_perceptron.data import InMemoryDataModule
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.readout.exact import Listener
from qtorch_perceptron.report.run import exact_patterns, reads_neurons
from qtorch_perceptron.report.style import WIDTH, InlineFigure
from qtorch_perceptron.signs import Signs, to_signs

_FOLD = 32


@dataclass(frozen=True)
class CircuitCost:
    """One circuit's size in one-qubit gates and CX, where any two qubits can interact."""

    synthesis: str
    qubits: int
    gates: int
    two_qubit_gates: int


def circuit_costs(module: QuantumPerceptronModule, data: InMemoryDataModule) -> list[CircuitCost]:
    """Both syntheses of the first neuron on the first test sample."""
    qubits, pair = module.layer.num_qubits, _first_pair(module, data)
    return [
        CircuitCost(synthesis.name, qubits + synthesis.ancillas, *synthesis.gates(*pair))
        for synthesis in (Compact(), Paper())
    ]


def plot_circuit(module: QuantumPerceptronModule, data: InMemoryDataModule) -> Figure:
    """The first neuron on the first test sample: gate by gate, or as blocks if it is long."""
    qubits, synthesis = module.layer.num_qubits, as_synthesis(module.layer.readout.synthesis)
    if qubits <= synthesis.max_qubits_drawn:
        circuit = synthesis.circuit(*_first_pair(module, data))
    else:
        circuit = synthesis.outline(qubits)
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
    layer, patterns = module.layer, exact_patterns(module, data.test_set.inputs[:1])
    if reads_neurons(module):
        pattern, weight = layer.inputs_of_neurons(patterns)[0, 0], layer.weight[0]
    else:
        listener = Listener()
        with module.model.reading_through(lambda _: listener):
            module.model.read(data.test_set.inputs[:1])
        inputs, weights = listener.calls[-1]
        # The first patches of an image tend to be blank, and their circuits nearly empty.
        pattern, weight = inputs[inputs.gt(0).float().var(1).argmax()], weights[0]
    signs = [to_signs(part.gt(0).cpu().numpy(), len(weight)) for part in (pattern, weight)]
    return signs[0], signs[1]
