"""Learning curves, the confusion matrix, and ROC and precision-recall curves."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import auc, average_precision_score, precision_recall_curve, roc_curve

from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.report.intervals import Estimate, area
from qtorch_perceptron.report.run import stored_test
from qtorch_perceptron.report.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    InlineFigure,
    notice,
    panels,
    plain,
)

MAX_CURVES = 10
_MAX_TICKS, _MAX_COUNTED = 30, 16
_STAGES = ("train", "training", BLUE), ("val", "validation", ORANGE)
_LEARNING = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "flip_ratio": "Share of weights flipped",
}


def plot_learning(module: QuantumPerceptronModule) -> Figure:
    """Accuracies and flipped weights after each epoch. One measurement alone is given in words."""
    if not module.history:
        return notice("No epoch was measured during training.")
    if len(module.history) == 1:
        (row,) = module.history
        stages = [(name, row.get(f"{stage}/accuracy")) for stage, name, _ in _STAGES]
        values = " and ".join(
            f"{value:.2f} in {name}" for name, value in stages if value is not None
        )
        return notice(f"Measured only once, after epoch {row['epoch'] + 1:.0f}: accuracy {values}.")
    figure, charts = panels(len(_LEARNING), height=2.9, columns=len(_LEARNING))
    for chart, (metric, title) in zip(charts, _LEARNING.items(), strict=True):
        for stage, name, colour in _STAGES:
            key = f"{stage}/{metric}"
            if points := [(row["epoch"] + 1, row[key]) for row in module.history if key in row]:
                chart.plot(*np.transpose(points), ".-", color=colour, label=name)
        chart.set(title=title, xlabel="Epoch")
        chart.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        chart.set_ylim(top=min(chart.get_ylim()[1], 1 + 0.02 * (1 - chart.get_ylim()[0])))
    charts[0].legend(fontsize=8, frameon=False)
    charts[-1].set_ylim(0, min(charts[-1].get_ylim()[1] * 1.05, 1.02))
    return figure


def plot_confusion(module: QuantumPerceptronModule) -> Figure:
    """Test counts, true classes down and predicted ones across, shaded by their share of a row."""
    counts = stored_test(module).confusion
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    ticks = range(0, len(counts), -(-len(counts) // _MAX_TICKS))
    names = [plain(module.classes[tick]) for tick in ticks]
    longest = max(map(len, names))
    side = min(2.4 + 0.25 * len(counts), 7) + 0.05 * longest
    figure = InlineFigure((side + 0.9, side), layout="compressed")
    chart = figure.add_subplot(xlabel="Predicted class", ylabel="True class")
    image = chart.imshow(shares, "Blues", vmin=0, vmax=1, interpolation="none")
    figure.colorbar(image, label="Share of the true class").ax.tick_params(labelsize=8)
    chart.set_xticks(ticks, names, size=8, rotation=90 if longest > 2 else 0)
    chart.set_yticks(ticks, names, size=8)
    if len(counts) <= _MAX_COUNTED:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.55 else INK
            count = str(counts[row, column])
            chart.text(column, row, count, ha="center", va="center", size=8, color=colour)
    return figure


def plot_roc(module: QuantumPerceptronModule) -> Figure:
    """ROC and precision-recall curves of the positive class, or of each against the rest.

    Of more than ten classes, those with the lowest recall are drawn.
    """
    test = stored_test(module)
    present, sizes = np.unique(test.labels, return_counts=True)
    if len(present) < 2:
        return notice("The test samples are all of one class, so they have no ROC curve.")
    recalls = test.confusion.diagonal()[present] / sizes
    hardest = np.sort(present[np.argsort(recalls, kind="stable")[:MAX_CURVES]])
    figure, (left, right) = panels(2, height=3.7)
    for label in [1] if len(module.classes) == 2 else hardest:
        truth, probability = test.labels == label, test.probabilities[:, label]
        false_rate, true_rate, _ = roc_curve(truth, probability)
        under = area(auc(false_rate, true_rate), truth).figure
        average = Estimate.of(min(average_precision_score(truth, probability), 1), truth.sum())
        name = f"class {plain(module.classes[label])}: AUC {under}, AP {average.figure}"
        left.plot(false_rate, true_rate, lw=1.3, label=name)
        precision, recall, _ = precision_recall_curve(truth, probability, drop_intermediate=True)
        right.step(recall, precision, where="post", lw=1.3)
    left.axline((0, 0), slope=1, color=GREY, ls=":", lw=1)
    left.set(title="ROC", xlabel="False positive rate", ylabel="True positive rate")
    right.set(title="Precision and recall", xlabel="Recall", ylabel="Precision")
    for chart in (left, right):
        chart.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    figure.legend(loc="outside right center", fontsize=8, frameon=False)
    return figure
