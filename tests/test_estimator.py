from inspect import signature

import numpy as np
import pytest
import torch
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from qtorch_perceptron import QuantumPerceptronClassifier, QuantumPerceptronModule, samplers
from qtorch_perceptron.nn import Augment, Binarizer, PooledHead, ThresholdHead
from qtorch_perceptron.optim import CounterRule, PaperRule


def classifier(**options):
    return QuantumPerceptronClassifier(**{"random_state": 0, **options})


def split(X, y):
    return train_test_split(X, y, test_size=0.4, stratify=y, random_state=0)


@parametrize_with_checks([classifier(epochs=5, neurons_per_class=8)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_defaults_come_close_to_logistic_regression(name):
    X, X_test, y, y_test = split(*getattr(datasets, f"load_{name}")(return_X_y=True))
    baseline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    assert classifier().fit(X, y).score(X_test, y_test) > baseline.score(X_test, y_test) - 0.04


@pytest.mark.parametrize("head", ["pooled", "one-vs-all", "one-vs-one"])
def test_images_and_string_labels_come_back_as_given(all_digits, head):
    rows = np.isin(all_digits[1], [3, 7, 9])
    names = np.array([f"digit {label}" for label in all_digits[1][rows]])
    X, X_test, y, y_test = split(all_digits[0][rows].reshape(-1, 8, 8), names)
    model = classifier(head=head, epochs=15).fit(X, y)
    assert (model.predict(X_test) == y_test).mean() > 0.9
    assert model.predict_proba(np.zeros((2, 8, 8))).sum(1) == pytest.approx(1)


def test_dark_and_bright_images_are_told_apart():
    labels = np.arange(80) % 2
    images = (
        np.random.default_rng(0).uniform(0, 20, (80, 8, 8, 3)) + 200 * labels[:, None, None, None]
    )
    for X in (images, images[..., 0], images[..., 0] > 100):
        assert classifier(epochs=5).fit(X[:60], labels[:60]).score(X[60:], labels[60:]) == 1


@pytest.fixture(scope="module")
def lopsided():
    options = {"weights": [0.9], "class_sep": 0.6, "n_informative": 4, "random_state": 0}
    return split(*datasets.make_classification(3000, 10, **options))


def test_defaults_find_the_minority_and_are_calibrated(lopsided):
    X, X_test, y, y_test = lopsided
    model = classifier().fit(X, y)
    predicted = model.predict(X_test)
    assert np.array_equal(predicted, model.predict_proba(X_test).argmax(1))
    # One seed's recall varies by 0.03.
    others = [classifier(random_state=seed).fit(X, y).predict(X_test) for seed in range(1, 10)]
    assert np.mean([recall_score(y_test, each) for each in [predicted, *others]]) > 0.5
    believed = model.predict_proba(X_test)[:, 1]
    quarters = np.array_split(believed.argsort(), 4)
    assert np.mean([abs(believed[rows].mean() - y_test[rows].mean()) for rows in quarters]) < 0.05
    assert log_loss(y_test, believed) < log_loss(
        y_test, LogisticRegression().fit(X, y).predict_proba(X_test)
    )


@pytest.mark.parametrize("head", ["pooled", "one-vs-all"])
def test_least_recall_is_met_on_the_training_data(lopsided, head):
    X, _, y, _ = lopsided
    model = classifier(head=head, min_recall=0.97, epochs=3).fit(X, 1 - y)
    assert 0.97 <= recall_score(1 - y, model.predict(X), pos_label=0) < 1


def test_grid_search_is_quiet_and_leaves_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    before = torch.get_rng_state()
    grid = {"quantumperceptronclassifier__levels": [1, 6]}
    search = GridSearchCV(make_pipeline(StandardScaler(), classifier(epochs=10)), grid, cv=2)
    assert search.fit(*datasets.load_iris(return_X_y=True)).best_params_ == dict.fromkeys(grid, 6)
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
    assert torch.equal(torch.get_rng_state(), before)


def test_trains_through_a_sampler():
    X, y = datasets.make_blobs(24, centers=[[0, 0], [9, 9]], random_state=0)
    model = classifier(sampler=samplers.aer(), shots=200, levels=3, neurons_per_class=1, epochs=3)
    assert model.fit(X, y).score(X, y) > 0.9
    # Three epochs, a review and the score; the twin's two epochs, its review and its trial.
    assert model.model_.readouts[0].shots_used == (24 * 5 + 18 * 3 + 6) * 2 * 200


def uneven(counts, seed):
    rng, labels = np.random.default_rng(seed), np.arange(len(counts)).repeat(counts)
    return rng.normal(size=(len(labels), 30)) + 0.9 * np.eye(30)[labels], labels


@pytest.mark.parametrize("head", ["pooled", "one-vs-all", "one-vs-one"])
def test_predict_is_the_largest_probability_and_beats_the_commonest_class(head):
    shares = np.array([45, 12, 19, 18, 6])
    model, (X, y) = (
        classifier(head=head, epochs=15).fit(*uneven(8 * shares, 0)),
        uneven(9 * shares, 1),
    )
    assert np.array_equal(model.predict(X), model.predict_proba(X).argmax(1))
    assert head != "pooled" or model.score(X, y) > 0.45


@pytest.mark.parametrize("rarest", [1, 7])
def test_one_tiny_class_does_not_stop_the_calibration(rarest):
    model, (X, y) = classifier().fit(*uneven([150, 150, 150, rarest], 0)), uneven([400] * 3, 1)
    assert model.predict_proba(X).max(1).mean() == pytest.approx(model.score(X, y), abs=0.08)


def test_every_setting_of_a_config_is_a_parameter():
    renamed = {
        "lr": "learning_rate",
        "seed": "random_state",
        "scheme": "head",
        "binarizer": "levels",
    }
    parts = QuantumPerceptronModule, Binarizer, PooledHead, ThresholdHead, CounterRule, PaperRule
    settings = {renamed.get(name, name) for part in parts for name in signature(part).parameters}
    assert settings <= classifier().get_params().keys()


@pytest.mark.parametrize(
    "setting",
    [
        {"pooling": 2.0},
        {"sharpness": 1.0},
        {"margin": 2.0},
        {"size": 4},
        {"per_pixel": True},
        {"min_qubits": 10},
        {"augment": Augment()},
        {"validation_fraction": 0.2},
        {"monitor": "accuracy", "stop_at": 0.1},
    ],
    ids=lambda setting: " ".join(setting),
)
def test_a_setting_changes_the_weights(all_digits, setting):
    X, y = all_digits[0][:100].reshape(-1, 8, 8), all_digits[1][:100]
    plain, changed = (classifier(epochs=2, **s).fit(X, y).model_ for s in ({}, setting))
    assert not torch.equal(plain.head.layer.counters, changed.head.layer.counters)
