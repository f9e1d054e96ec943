"""How the test set's readouts and scores fall on either side of the decision."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.stats import binom

from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.nn import Head, ThresholdHead, VoteHead
from qtorch_perceptron.nn.heads import Evaluation
from qtorch_perceptron.report.outlook import DEFAULT_SHOTS
from qtorch_perceptron.report.run import reads_neurons, stored_test
from qtorch_perceptron.report.style import BLUE, INK, ORANGE, panels, plain

MAX_NEURONS = 12
_BINS, _HEADROOM = 24, 1.5

Groups = list[tuple[str, np.ndarray]]


def plot_readouts(module: QuantumPerceptronModule) -> Figure:
    """Histograms of the stored test readouts, each group as shares of itself, and the threshold.

    A single neuron also gets its shot noise. A pooled head has its threshold on the scores.
    A head of any other kind shows its scores alone.
    """
    head, test = module.model.head, stored_test(module)
    if not reads_neurons(module):
        figure, (only,) = panels(1, columns=1)
        _draw_scores(only, head, test, module.classes)
        return figure
    if not isinstance(head, ThresholdHead):
        figure, (left, right) = panels(2)
        (_draw_outcomes if isinstance(head, VoteHead) else _draw_pools)(left, head, test)
        _draw_scores(right, head, test, module.classes)
        return figure
    total = head.layer.out_features
    neurons = np.linspace(0, total - 1, min(total, MAX_NEURONS)).astype(int)
    figure, charts = panels(2) if total == 1 else panels(len(neurons), height=2.1, columns=4)
    for chart, neuron in zip(charts, neurons, strict=False):
        groups = _sides_of(neuron, head, test, module.classes)
        threshold = head.thresholds[neuron].item()
        _draw_histograms(chart, groups, threshold)
        if total == 1:
            chart.set(title="All test samples", xlabel="Readout", ylabel="Share of the class")
            shots = head.layer.readout.shots or DEFAULT_SHOTS
            _draw_shot_noise(charts[1], groups, threshold, shots)
        else:
            chart.set_title(f"Neuron {neuron} of {total}", size=9)
    if total > 1:
        figure.supxlabel("Readout", size=10)
        figure.supylabel("Share of the group", size=10)
    return figure


def _sides_of(neuron: int, head: Head, test: Evaluation, classes: list[Any]) -> Groups:
    code = head.codes[:, neuron].numpy(force=True)
    groups = []
    for side in (1, -1):
        members = np.flatnonzero(code == side)
        name = f"class {plain(classes[members[0]], 14)}" if len(members) == 1 else "the rest"
        groups.append((name, test.readouts[code[test.labels] == side, neuron]))
    return groups


def _draw_shot_noise(chart: Axes, groups: Groups, threshold: float, shots: int) -> None:
    for (name, readouts), colour in zip(groups, (ORANGE, BLUE), strict=True):
        if len(readouts):
            count = binom(shots, np.median(readouts).clip(0, 1))
            edges = np.arange(count.ppf(1e-5), count.ppf(1 - 1e-5) + 2) - 0.5
            shares = np.diff(count.cdf(edges))
            chart.stairs(shares, edges / shots, fill=True, alpha=0.6, color=colour, label=name)
    _finish(chart, threshold)
    title = f"A median sample, {shots:,} ideal shots"
    chart.set(title=title, xlabel="Readout", ylabel="Probability")


def _draw_pools(chart: Axes, head: Head, test: Evaluation) -> None:
    own = (head.codes > 0).numpy(force=True)[test.labels]
    groups = [
        (name, test.readouts.max(1, where=members, initial=0))
        for name, members in (("other classes' neurons", ~own), ("its own class's neurons", own))
    ]
    _draw_histograms(chart, groups, None)
    chart.set(title="Each sample's highest readout", xlabel="Readout", ylabel="Share of samples")


def _draw_outcomes(chart: Axes, head: Head, test: Evaluation) -> None:
    shares = test.readouts.mean(0).reshape(head.layer.out_features, -1)
    # The root keeps the rare outcomes visible beside the common ones.
    image = chart.imshow(shares.clip(0), norm=PowerNorm(0.5), aspect="auto", interpolation="none")
    chart.figure.colorbar(image, ax=chart, label="Share of shots").ax.tick_params(labelsize=8)
    chart.set(title="Mean over the test samples", xlabel="Outcome", ylabel="Neuron")
    chart.grid(False)


def _draw_scores(chart: Axes, head: Head, test: Evaluation, classes: list[Any]) -> None:
    offsets = head.offsets.numpy(force=True)
    if len(classes) == 2:
        leads = test.scores[:, 1] - test.scores[:, 0]
        groups = [(f"class {plain(classes[i])}", leads[test.labels == i]) for i in (1, 0)]
        _draw_histograms(chart, groups, float(offsets[0] - offsets[1]))
        chart.set(xlabel=f"Lead of class {plain(classes[1])}", ylabel="Share of the class")
    else:
        scores, own = test.scores + offsets, test.labels[:, None] == np.arange(len(classes))
        leads = scores[own] - scores.max(1, where=~own, initial=-np.inf)
        _draw_histograms(chart, [("test samples", leads)], 0.0)
        chart.set(xlabel="Lead of the true class over the best other", ylabel="Share of samples")
    chart.set_title("Scores")


def _draw_histograms(chart: Axes, groups: Groups, threshold: float | None) -> None:
    everything = np.concatenate([values for _, values in groups]).astype(float)
    edges = np.histogram_bin_edges(everything, _BINS)
    if threshold is not None:
        # With an edge on the threshold, no bar mixes the two decisions.
        step = edges[1] - edges[0]
        edges = np.append(edges[0] - step, edges) + (threshold - edges[0]) % step
        edges[0], edges[-1] = everything.min(initial=edges[0]), everything.max(initial=edges[-1])
    for (name, values), colour in zip(groups, (ORANGE, BLUE)[-len(groups) :], strict=True):
        if len(values):
            shares = np.histogram(values, edges)[0] / len(values)
            chart.stairs(shares, edges, fill=True, alpha=0.6, color=colour, label=name)
    _finish(chart, threshold)


def _finish(chart: Axes, threshold: float | None) -> None:
    if threshold is not None:
        label = f"threshold {threshold:.2g}"
        chart.axvline(threshold, ymax=1 / _HEADROOM, color=INK, ls="--", lw=1, label=label)
    # Room for the legend above the bars, where the axis ends: no share is above 1.
    top = min(chart.get_ylim()[1], 1)
    chart.set_ylim(0, top * _HEADROOM)
    chart.locator_params(axis="x", nbins=4)
    chart.set_yticks([tick for tick in MaxNLocator(4).tick_values(0, top) if tick <= top * 1.001])
    chart.spines.left.set_bounds(0, top)
    chart.legend(loc="upper right", fontsize=8, edgecolor="none", labelspacing=0.2)
