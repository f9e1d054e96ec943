"""Classification metrics. With two classes the second is the positive one."""

import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[np.float64]
Labels = NDArray[np.int64]

METRICS = ("accuracy", "balanced_accuracy", "recall", "precision", "f1", "roc_auc")


def confusion_matrix(labels: Labels, predictions: Labels, classes: int) -> Labels:
    """Rows are true classes and columns predicted ones."""
    cells = np.bincount(labels * classes + predictions, minlength=classes**2)
    return cells.reshape(classes, classes)


def from_confusion(confusion: Array | Labels) -> dict[str, Array]:
    """The metrics of hard decisions, for a ``(classes, classes, ...)`` stack of matrices.

    Past two classes, recall, precision and F1 are means over the classes that occur.
    """
    hits = np.einsum("ii...->i...", confusion)
    true, predicted = confusion.sum(1), confusion.sum(0)

    def ratio(top: Array, bottom: Array) -> Array:
        return top / np.maximum(bottom, 1e-300)

    def overall(per_class: Array) -> Array:
        return per_class[1] if len(hits) == 2 else per_class.sum(0) / (true + predicted > 0).sum(0)

    recall = ratio(hits, true)
    return {
        "accuracy": hits.sum(0) / true.sum(0),
        "balanced_accuracy": recall.sum(0) / (true > 0).sum(0),
        "recall": overall(recall),
        "precision": overall(ratio(hits, predicted)),
        "f1": overall(ratio(2 * hits, true + predicted)),
    }


def roc_auc(labels: Labels, probabilities: Array) -> float:
    """The mean area under each occurring class's ROC curve against the rest; NaN for one class."""
    from torchmetrics.functional.classification import binary_auroc  # slow to import

    present = np.unique(labels)
    if len(present) < 2:
        return float("nan")
    areas = [
        binary_auroc(
            torch.from_numpy(probabilities[:, label]),
            torch.from_numpy(labels == label),
            validate_args=False,
        )
        for label in ([1] if probabilities.shape[1] == 2 else present)
    ]
    return float(np.mean(areas))
