"""Confidence intervals on a test's metrics, and figures with only the digits that those support."""

from dataclasses import dataclass
from math import ceil, floor, isnan, log10

import numpy as np
from scipy.stats import binomtest

from qtorch_perceptron.metrics import Labels
from qtorch_perceptron.nn.heads import Evaluation

_Z, _CHANCE = 1.96, 0.05


@dataclass(frozen=True)
class Estimate:
    """A share and its 95% interval. As text, it ends at the first digit that is in doubt."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, share: float, samples: float) -> "Estimate":
        """Wilson's interval, which stays open where every sample was right."""
        centre = (share * samples + _Z**2 / 2) / (samples + _Z**2)
        radius = _Z * np.sqrt(samples * share * (1 - share) + _Z**2 / 4) / (samples + _Z**2)
        return cls(share, max(centre - radius, 0.0), min(centre + radius, 1.0))

    @property
    def figure(self) -> str:
        return "undefined" if isnan(self.value) else f"{self.value:.{self._decimals}f}"

    @property
    def interval(self) -> str:
        if isnan(self.value):
            return ""
        unit = 10**self._decimals
        ends = floor(round(self.low * unit, 6)), ceil(round(self.high * unit, 6))
        return " to ".join(f"{end / unit:.{self._decimals}f}" for end in ends)

    def __str__(self) -> str:
        return f"{self.figure} ({self.interval})"

    @property
    def _decimals(self) -> int:
        return max(2, ceil(-log10((self.high - self.low) / 2)))


def accuracy(labels: Labels, predictions: Labels) -> Estimate:
    return Estimate.of(float(np.mean(labels == predictions)), len(labels))


def with_intervals(evaluation: Evaluation) -> dict[str, Estimate]:
    """Each metric with its 95% interval, which covers the draw of the test samples alone."""
    confusion, metrics = evaluation.confusion, evaluation.metrics()
    true, predicted = confusion.sum(1), confusion.sum(0)
    # For each metric, the samples of which a plain share would vary as much.
    samples = {"accuracy": true.sum(), "balanced_accuracy": _behind_mean(true[true > 0])}
    if len(confusion) == 2:
        both = true[1] + predicted[1]
        f1 = both**2 / (2 * max(both - confusion[1, 1], 1))
        samples |= {"recall": true[1], "precision": predicted[1], "f1": f1}
    else:
        occurs = true + predicted > 0
        sizes = {"recall": true, "precision": predicted, "f1": (true + predicted) / 2}
        samples |= {name: _behind_mean(size[occurs]) for name, size in sizes.items()}
    scored = true[1:] if len(confusion) == 2 else true[true > 0]
    areas = _behind_area(metrics["roc_auc"], scored, true.sum() - scored)
    samples["roc_auc"] = _behind_mean(areas) if areas.all() else 0
    return {name: Estimate.of(value, samples[name]) for name, value in metrics.items()}


def area(value: float, truth: np.ndarray) -> Estimate:
    """The area under one ROC curve."""
    return Estimate.of(value, float(_behind_area(value, truth.sum(), (~truth).sum())))


def lead(labels: Labels, ours: Labels, theirs: Labels) -> int:
    """+1 or -1 where McNemar's exact test finds ``ours`` more or less accurate, and else 0."""
    wins = int(((ours == labels) & (theirs != labels)).sum())
    losses = int(((ours != labels) & (theirs == labels)).sum())
    if wins == losses or binomtest(wins, wins + losses).pvalue > _CHANCE:
        return 0
    return 1 if wins > losses else -1


def _behind_mean(sizes: np.ndarray) -> float:
    """For a mean of shares. One of no samples is fixed at zero, and adds no doubt."""
    return len(sizes) * np.count_nonzero(sizes) / np.sum(1 / sizes[sizes > 0])


def _behind_area(value: float, positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """By Hanley and McNeil's variance. Zero where there is no area."""
    spread = 1 + (positives - 1) * (1 - value) / (2 - value) + (negatives - 1) * value / (1 + value)
    return np.nan_to_num(positives * negatives / spread)
