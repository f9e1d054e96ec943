import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics

from qtorch_perceptron.nn import ThresholdHead
from qtorch_perceptron.nn.heads.decisions import best_threshold, calibrate

SCORERS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": metrics.f1_score,
}


@given(st.integers(0, 999), st.sampled_from(list(SCORERS)), st.sampled_from([None, 0.9]))
def test_no_threshold_does_better(seed, metric, min_recall):
    rng = np.random.default_rng(seed)
    positive = np.arange(30) < rng.choice([6, 24])
    values = np.clip((rng.normal(size=30) + rng.normal() * positive).round(), -2, 2)
    weights = np.where(positive, rng.uniform(0.5, 2), 1)
    rare = positive == (positive.mean() < 0.5)

    def quality(cut):
        decided = values > cut
        if min_recall and (decided == positive)[rare].mean() < min_recall:
            return -1
        return SCORERS[metric](positive, decided, sample_weight=weights)

    best = max(quality(cut) for cut in np.arange(-2.5, 3))
    found = best_threshold(values, positive, weights, metric=metric, min_recall=min_recall)
    assert quality(found) == pytest.approx(best)


def test_a_clean_gap_is_cut_in_the_middle():
    values, positive = np.array([0.0, 1, 5, 6]), np.array([False, False, True, True])
    assert best_threshold(values, positive, np.ones(4), metric="accuracy") == 3


@pytest.mark.parametrize("positives_read", [0.2, 0.8])
def test_the_positive_side_is_fitted_even_where_always_no_is_best(positives_read):
    head, labels = ThresholdHead(class_weight=None), (torch.arange(200) < 10).long()
    head.build(4, 2, seed=0)
    readouts = torch.linspace(0, 1, 200)[:, None]
    readouts[:10] = positives_read + 0.01 * torch.arange(10)[:, None]
    head.fit_thresholds(readouts, labels)
    assert metrics.roc_auc_score(labels, head.scores(readouts)[:, 1]) > 0.7


@pytest.mark.parametrize("start", [(1e-3, [9, 0, 0]), (1, [0, 0, 0]), (1e3, [-5, 5, 0])])
def test_calibration_recovers_the_true_temperature_and_biases(start):
    rng = np.random.default_rng(0)
    scores, biases = 5 * rng.normal(size=(20_000, 3)), np.array([1.0, 0, -1])
    labels = (scores / 2.5 + biases + rng.gumbel(size=scores.shape)).argmax(1)
    temperature, found = calibrate(scores, labels, np.zeros(3), start)
    assert temperature == pytest.approx(2.5, rel=0.03)
    np.testing.assert_allclose(softmax(found), softmax(biases), atol=0.02)
