"""Accuracy against shots, simulated with no circuits and within a fixed amount of work."""

from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from qtorch_perceptron.data import InMemoryDataModule
from qtorch_perceptron.data.splits import stratified_rows
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.readout import NoisyReadout, Readout, SimulatedReadout
from qtorch_perceptron.readout.exact import Listener
from qtorch_perceptron.report.intervals import Estimate, accuracy
from qtorch_perceptron.report.outlook import FREE_SECONDS, Outlook, duration
from qtorch_perceptron.report.run import stored_test, tested_inputs
from qtorch_perceptron.report.style import BLUE, GREY, INK, ORANGE, notice, panels, plain

SHOTS = (16, 64, 256, 1024, 4096)
# The values that one point of a curve may take to simulate, where a random draw counts as eight.
MAX_WORK, _DRAW = 2**24, 8
# Fewer samples would say nothing, and more would add little.
MIN_SAMPLES, MAX_SAMPLES = 30, 2000


@dataclass(frozen=True)
class Forecast:
    """Accuracies on ``samples`` of the test samples, by shots. A curve may be empty."""

    outlook: Outlook
    samples: int
    exact: Estimate
    commonest: float
    ideal: dict[int, Estimate]
    noisy: dict[int, Estimate]


def forecast(module: QuantumPerceptronModule, data: InMemoryDataModule) -> Forecast:
    """What shots, and a device's noise once it is mitigated, would do to the test's accuracy."""
    model, outlook, inputs = module.model, Outlook.of(module), tested_inputs(module, data)
    exact = module.exact_evaluations.get("test") or stored_test(module)
    samples, with_noise = _affordable(model, outlook, inputs[:1])
    rows = stratified_rows(exact.labels, samples or len(inputs), seed=0)
    labels = exact.labels[rows]
    shots = _shots(outlook) if samples else []
    ideal: list[Readout] = [SimulatedReadout(count, seed=count) for count in shots]
    patches = max(map(outlook.side_by_side, outlook.circuits))
    noisy: list[Readout] = [
        NoisyReadout(outlook.responses, shots=count, seed=count, pack=True, max_patches=patches)
        for count in shots * with_noise
    ]
    decisions = _decisions(model, inputs[rows], ideal + noisy) if samples else []
    points = [accuracy(labels, predictions) for predictions in decisions]
    return Forecast(
        outlook,
        samples,
        accuracy(labels, exact.predictions[rows]),
        np.bincount(labels).max() / len(labels),
        dict(zip(shots, points, strict=False)),
        dict(zip(shots, points[len(shots) :], strict=False)),
    )


def plot_shots(module: QuantumPerceptronModule, data: InMemoryDataModule) -> Figure:
    """Accuracy against shots and device time, ideal and under a device's noise."""
    return draw_forecast(forecast(module, data))


def draw_forecast(ahead: Forecast) -> Figure:
    if not ahead.ideal:
        return notice("A sample takes too many circuits to simulate its shots here.")
    outlook, shots = ahead.outlook, list(ahead.ideal)
    figure, (chart,) = panels(1, height=4.2, columns=1)
    curves = (
        (ahead.ideal, BLUE, "ideal shots"),
        (ahead.noisy, ORANGE, f"under the noise of {plain(outlook.device, 40)}"),
    )
    for curve, colour, name in curves:
        if curve:
            values, lows, highs = np.transpose([(e.value, e.low, e.high) for e in curve.values()])
            chart.plot(shots, values, "o-", ms=4, color=colour, label=name)
            chart.fill_between(shots, lows, highs, color=colour, alpha=0.15, lw=0)
    chart.axhline(ahead.exact.value, color=INK, ls="--", lw=1, label="exact readouts")
    left, right = shots[0] / 1.3, shots[-1] * 1.3
    counts = np.geomspace(left, right, 200)
    if late := [count for count in counts if outlook.seconds(round(count)) > FREE_SECONDS]:
        label = "past IBM's free 10 minutes"
        chart.axvspan(late[0], right, color=GREY, alpha=0.13, lw=0, zorder=0, label=label)
    bound = "" if outlook.responses else ", at least"
    chart.set(xscale="log", xlim=(left, right), ylabel="Accuracy")
    chart.set_ylim(top=min(chart.get_ylim()[1], 1.002))
    chart.set_xlabel(f"Shots a circuit, and device time for the whole test{bound}")
    chart.set_xticks(shots, [f"{count:,}\n{duration(outlook.seconds(count))}" for count in shots])
    chart.minorticks_off()
    figure.legend(loc="outside upper center", ncols=4, fontsize=9, frameon=False)
    return figure


def _shots(outlook: Outlook) -> list[int]:
    """The counts that the verdict quotes, and the usual ones that are not next to those."""
    quoted = {outlook.shots} | {count for count in [outlook.free_shots] if count >= SHOTS[0]}
    usual = {count for count in SHOTS if all(not 2 / 3 < count / own < 3 / 2 for own in quoted)}
    return sorted(quoted | usual)


def _affordable(model: Model, outlook: Outlook, sample: Tensor) -> tuple[int, bool]:
    """How many samples can be simulated, if enough can, and whether under noise too."""
    enough = min(MIN_SAMPLES, outlook.samples)
    if sum(outlook.circuits.values()) * _DRAW * enough > MAX_WORK:
        return 0, False
    listener = Listener()
    with model.reading_through(lambda _: listener):
        model.read(sample)
    signs = [x.numel() for x, _ in listener.calls]
    draws = sum(_DRAW * len(x) * len(w) for x, w in listener.calls)
    # Noise acts on every outcome of every circuit.
    noisy = draws + sum(signs) + sum(n << qubits for qubits, n in outlook.circuits.items())
    # For ideal shots, wired neurons share one product over the pattern.
    ideal = draws + sum(signs[:-1]) + (model.head.features if model.head.qubits else signs[-1])
    with_noise = outlook.has_signal and noisy * enough <= MAX_WORK
    samples = min(MAX_WORK // (noisy if with_noise else ideal), MAX_SAMPLES, outlook.samples)
    return (samples, with_noise) if samples >= enough else (0, False)


@torch.no_grad()
def _decisions(model: Model, inputs: Tensor, readouts: list[Readout]) -> list[np.ndarray]:
    # A front-end with no circuits gives the same patterns each time.
    patterns = model.patterns(inputs) if len(model.quantum_layers) == 1 else None

    def decide(readout: Readout) -> np.ndarray:
        with model.reading_through(lambda _: readout):
            read = model.read(inputs) if patterns is None else model.read_patterns(patterns)
        return model.head.decide(model.head.scores(read))

    return list(map(decide, readouts))
