"""A run's measured readouts against the exact ones of the same samples."""

import numpy as np
from matplotlib.figure import Figure

from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.report.run import reads_neurons, stored_test
from qtorch_perceptron.report.style import BLUE, INK, ORANGE, notice, panels

MAX_POINTS = 4000
_BINS = 41


def has_measured(module: QuantumPerceptronModule) -> bool:
    return module.exact_evaluations.get("test") is not None and reads_neurons(module)


def plot_measured(module: QuantumPerceptronModule) -> Figure:
    """Up to ``MAX_POINTS`` stored test readouts against their exact values, and their errors."""
    measured, exact = stored_test(module), module.exact_evaluations.get("test")
    if exact is None or not reads_neurons(module):
        return notice("This run has no measured readouts to hold against exact ones.")
    rng, size = np.random.default_rng(0), exact.readouts.size
    chosen = rng.choice(size, min(size, MAX_POINTS), replace=False)
    truth, read = (part.readouts.flat[chosen].astype(float) for part in (exact, measured))
    figure, (left, right) = panels(2, height=3.8)
    left.scatter(truth, read, s=7, alpha=0.35, color=ORANGE, lw=0, rasterized=True)
    left.axline((truth.mean(),) * 2, slope=1, color=INK, ls="--", lw=1, label="measured = exact")
    left.set(title=_title(module), xlabel="Exact readout", ylabel="Measured readout")

    errors = [("this run", read - truth, ORANGE)]
    if shots := module.readout.shots:
        ideal = rng.binomial(shots, truth.clip(0, 1)) / shots
        errors.append((f"{shots:,} ideal shots", ideal - truth, BLUE))
    reach = max(np.abs(values).max() for _, values, _ in errors) or 1.0
    for name, values, colour in errors:
        counts, edges = np.histogram(values, _BINS, (-reach, reach))
        label = f"{name}: RMS error {np.sqrt(np.mean(values**2)):.2g}"
        right.stairs(counts / len(values), edges, fill=True, alpha=0.55, color=colour, label=label)
    right.set(title="Errors", xlabel="Measured minus exact", ylabel="Share of the readouts")
    figure.legend(loc="outside lower center", ncols=3, fontsize=9, frameon=False)
    return figure


def _title(module: QuantumPerceptronModule) -> str:
    """A figure gets copied out of its page, so it says by itself where it comes from."""
    if module.readout.budget is None:
        return "Simulated, with no circuits"
    titles = {True: "On a simulated device", False: "On quantum hardware", None: "On a sampler"}
    return titles[module.readout.methods().get("simulated")]
