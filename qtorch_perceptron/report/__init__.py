"""A run's report, and its figures one by one. Nothing here sends anything to a sampler."""

from qtorch_perceptron.report.baselines import fit_baselines
from qtorch_perceptron.report.chip import plot_chip
from qtorch_perceptron.report.circuit import circuit_costs, plot_circuit
from qtorch_perceptron.report.forecast import plot_shots
from qtorch_perceptron.report.intervals import with_intervals
from qtorch_perceptron.report.measured import plot_measured
from qtorch_perceptron.report.page import write_report
from qtorch_perceptron.report.pictures import plot_mistakes, plot_weights
from qtorch_perceptron.report.quality import plot_confusion, plot_learning, plot_roc
from qtorch_perceptron.report.readouts import plot_readouts

__all__ = [
    "circuit_costs",
    "fit_baselines",
    "plot_chip",
    "plot_circuit",
    "plot_confusion",
    "plot_learning",
    "plot_measured",
    "plot_mistakes",
    "plot_readouts",
    "plot_roc",
    "plot_shots",
    "plot_weights",
    "with_intervals",
    "write_report",
]
