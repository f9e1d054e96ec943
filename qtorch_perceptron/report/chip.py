"""Where on a chip a run's circuits lay, and how much of the signal each place kept."""

import numpy as np
import rustworkx as rx
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from qtorch_perceptron.circuits.chip import graph_of
from qtorch_perceptron.circuits.parity import Edges
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.readout.calibration import MIN_SCALE
from qtorch_perceptron.readout.response import Response
from qtorch_perceptron.report.style import GREY, INK, WIDTH, InlineFigure, notice

_LAYOUT_STEPS = 60


def placed_response(module: QuantumPerceptronModule) -> Response | None:
    """The head's, if the run calibrated patches of a chip that it knows."""
    response = module.readout.response(module.layer.num_qubits)
    return response if response and response.placement and response.couplings else None


def plot_chip(module: QuantumPerceptronModule) -> Figure:
    """The chip's qubits and couplings, with each patch shaded by the signal that it keeps."""
    if (response := placed_response(module)) is None:
        return notice("This run calibrated no patch of a chip: pack or mitigate does.")
    places, calibration = _layout(response.couplings), response.calibration
    used = calibration.usable if calibration.scales.max() >= MIN_SCALE else []
    width, height = np.ptp(places, axis=0) + 2
    step = min(0.6, (WIDTH - 1.2) / width, 6.5 / height)  # the inches of a coupling
    figure = InlineFigure(
        (max(4, width * step + 1.2), max(2.5, height * step)), layout="compressed"
    )
    chart = figure.add_subplot(aspect="equal")
    chart.add_collection(LineCollection(list(places[list(response.couplings)]), color="#d5dae0"))
    chart.plot(*places.T, "o", ms=14 * step, color="#d5dae0")
    shades = ScalarMappable(Normalize(0, 1), colormaps["viridis"])
    for slot, (patch, scale) in enumerate(zip(response.placement, calibration.scales, strict=True)):
        colour = shades.to_rgba(scale) if slot in used else GREY
        for coupling in patch.couplings:
            chart.plot(*places[list(coupling)].T, lw=22 * step, color=colour)
        chart.plot(*places[list(patch.qubits)].T, "o", ms=32 * step, color=colour)
        label = f"{np.clip(scale, 0, 1):.0%}" + "\nunused" * (slot not in used and bool(used))
        box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": colour}
        x, y = places[patch.qubits[0]]
        chart.text(x, y, label, ha="center", va="center", size=8, color=INK, bbox=box)
    figure.colorbar(shades, ax=chart, label="Share of the signal kept", shrink=0.7)
    (left, bottom), (right, top) = places.min(0) - 1, places.max(0) + 1
    chart.set(xlim=(left, right), ylim=(bottom, top))
    chart.set_axis_off()
    return figure


def _layout(couplings: Edges) -> np.ndarray:
    """A device gives no coordinates, so qubits lie as far apart as the couplings between them."""
    steps = rx.distance_matrix(graph_of(couplings), null_value=np.inf)
    steps[np.isinf(steps)] = steps[np.isfinite(steps)].max() + 1
    # Classical scaling gives the outline, and stress majorisation evens out the couplings.
    centring = np.eye(len(steps)) - 1 / len(steps)
    sizes, axes = np.linalg.eigh(-centring @ steps**2 @ centring / 2)
    places = axes[:, :-3:-1] * np.sqrt(sizes[:-3:-1].clip(0))
    weights = np.divide(1, steps**2, out=np.zeros_like(steps), where=steps > 0)
    inverse = np.linalg.pinv(np.diag(weights.sum(1)) - weights)
    for _ in range(_LAYOUT_STEPS):
        gaps = np.linalg.norm(places[:, None] - places, axis=2)
        pulls = weights * steps / gaps.clip(1e-9)
        places = inverse @ (np.diag(pulls.sum(1)) - pulls) @ places
    return places
