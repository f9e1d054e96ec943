"""A head's verdicts, and their metrics."""

from dataclasses import dataclass

import numpy as np

from qtorch_perceptron import metrics
from qtorch_perceptron.metrics import Array, Labels


@dataclass(frozen=True)
class Evaluation:
    """A head's verdicts on labelled samples. Labels and predictions are class indices."""

    labels: Labels
    predictions: Labels
    probabilities: Array
    scores: Array
    readouts: np.ndarray

    @property
    def confusion(self) -> Labels:
        return metrics.confusion_matrix(self.labels, self.predictions, self.scores.shape[1])

    def metrics(self, *, roc_auc: bool = True) -> dict[str, float]:
        values = {name: float(v) for name, v in metrics.from_confusion(self.confusion).items()}
        if roc_auc:
            values["roc_auc"] = metrics.roc_auc(self.labels, self.probabilities)
        return values
