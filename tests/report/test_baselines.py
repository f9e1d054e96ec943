import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from qtorch_perceptron.nn import PooledHead
from qtorch_perceptron.report import baselines, fit_baselines


def test_the_majority_class_scores_its_share(runs):
    module, data = runs("binary")
    metrics = fit_baselines(module, data)[0].metrics
    assert metrics["accuracy"] == pytest.approx(np.mean(data.test_set.labels.numpy() == 0))
    assert (metrics["balanced_accuracy"], metrics["roc_auc"], metrics["recall"]) == (0.5, 0.5, 0)


def test_the_linear_baseline_is_fitted_on_training_data_alone(runs):
    module, data = runs("pooled")
    train, test = (part.inputs.flatten(1).numpy() for part in (data.train_set, data.test_set))
    scale = StandardScaler().fit(train).transform
    model = LogisticRegression(C=0.5).fit(scale(train), data.train_set.labels.numpy())
    expected = model.score(scale(test), data.test_set.labels.numpy())
    assert fit_baselines(module, data)[1].metrics["accuracy"] == pytest.approx(expected, abs=0.002)


def test_what_the_linear_baseline_sees_is_capped_and_said(train, blobs, monkeypatch):
    module, data = train(blobs([0, 1], (1, 8, 8), each=40), head=PooledHead(1))
    monkeypatch.setattr(baselines, "MAX_SAMPLES", 20)
    monkeypatch.setattr(baselines, "MAX_PIXELS", 16)
    seen, fit = [], LogisticRegression.fit

    def spy(self, inputs, labels, sample_weight):
        seen.append(inputs.shape)
        return fit(self, inputs, labels, sample_weight)

    monkeypatch.setattr(LogisticRegression, "fit", spy)
    description = fit_baselines(module, data)[1].description
    assert seen == [(20, 16)]
    assert "20 of the 60 training samples, reduced to 4x4 pixels" in description


@pytest.mark.parametrize("name", ["pooled", "binary", "one-vs-all"])
def test_the_svm_decides_as_scikit_learns_own_kernel_does(runs, name):
    module, data = runs(name)
    train, test = (part.inputs.flatten(1).numpy() for part in (data.train_set, data.test_set))
    if data.train_set.inputs.ndim == 2:
        train, test = map(StandardScaler().fit(train).transform, (train, test))
    weights = dict(enumerate(module.model.head.class_weights.tolist()))
    svm = SVC(C=3, class_weight=weights).fit(train, data.train_set.labels.numpy())
    baseline = fit_baselines(module, data)[2]
    assert baseline.name == "RBF SVM"
    assert np.mean(baseline.evaluation.predictions == svm.predict(test)) > 0.995


def test_the_svm_is_capped_and_says_so(runs, monkeypatch):
    monkeypatch.setattr(baselines, "MAX_SVM_SAMPLES", 200)
    rows, fit = [], SVC.fit
    monkeypatch.setattr(SVC, "fit", lambda *a, **k: rows.append(len(a[1])) or fit(*a, **k))
    svm = fit_baselines(*runs("pooled"))[2]
    assert rows[0] <= 200
    assert svm.is_capped
    assert f" {rows[0]} of the " in svm.description
    monkeypatch.setattr(baselines, "MAX_SVM_CLASSES", 9)
    assert len(fit_baselines(*runs("pooled"))) == 2
