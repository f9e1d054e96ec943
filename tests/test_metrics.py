import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as oracle

from qtorch_perceptron import metrics


@given(st.integers(2, 5), st.integers(0, 999))
def test_metrics_equal_scikit_learns(classes, seed):
    rng = np.random.default_rng(seed)
    labels, guesses = np.arange(30) % classes, rng.integers(rng.integers(1, classes + 1), size=30)
    probabilities = rng.dirichlet(np.ones(classes), size=6).repeat(5, axis=0)
    confusion = metrics.confusion_matrix(labels, guesses, classes)
    assert np.array_equal(confusion, oracle.confusion_matrix(labels, guesses))
    precision, recall, f1, _ = oracle.precision_recall_fscore_support(
        labels, guesses, average="binary" if classes == 2 else "macro", zero_division=0
    )
    assert {k: float(v) for k, v in metrics.from_confusion(confusion).items()} == pytest.approx(
        {
            "accuracy": oracle.accuracy_score(labels, guesses),
            "balanced_accuracy": oracle.balanced_accuracy_score(labels, guesses),
            "precision": precision,
            "recall": recall,
            "f1": f1,
        }
    )
    ranked = probabilities[:, 1] if classes == 2 else probabilities
    expected = oracle.roc_auc_score(labels, ranked, multi_class="ovr")
    assert metrics.roc_auc(labels, probabilities) == pytest.approx(expected, abs=1e-6)
