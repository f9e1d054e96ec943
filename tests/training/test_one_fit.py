"""Whoever drives the fit, the same data, batches and seed give the same model."""

from functools import partial

import pytest
import torch

from qtorch_perceptron import (
    DigitsDataModule,
    QuantumPerceptronClassifier,
    QuantumPerceptronModule,
)
from qtorch_perceptron.nn import Augment, Binarizer, PooledHead, SmallCNN, ThresholdHead
from qtorch_perceptron.optim import CounterRule, PaperRule
from qtorch_perceptron.paper.tables import DIGITS, train_classifier


def by_trainer(make_trainer, batch_size, **options):
    data = DigitsDataModule(split="bundled", positive=3, negative=8, batch_size=batch_size, seed=7)
    module = QuantumPerceptronModule(seed=7, shots=100, **options)
    make_trainer(max_epochs=3).fit(module, data)
    return module.model, (data.train_set.inputs, data.train_set.labels)


def by_estimator(training, batch_size, **options):
    shared = {"epochs": 3, "batch_size": batch_size, "shots": 100, "random_state": 7}
    return QuantumPerceptronClassifier(**shared, **options).fit(*training).model_


def weights(model):
    """The estimator calibrates on a twin, so its probabilities are its own."""
    own = ("temperature", "biases", "offsets")
    return {name: value for name, value in model.state_dict().items() if not name.endswith(own)}


@pytest.mark.parametrize("rule", ["paper", "counter"])
def test_the_trainer_the_estimator_and_reproduce_agree(make_trainer, rule):
    if rule == "paper":
        head, rates = ThresholdHead(threshold=0.2), {"lr_positive": 0.03, "lr_negative": 0.03}
        make_rule, monitor = partial(PaperRule, **rates), "balanced_accuracy"
        flat = {"readout_threshold": 0.2}
    else:
        flat = {"metric": "accuracy", "class_weight": None}
        head, rates = ThresholdHead(**flat), {"sharpness": 2.5, "margin": 0.0, "flip_rate": 0.0}
        make_rule, monitor = partial(CounterRule, **rates), "accuracy"
    data = DigitsDataModule(split="bundled", positive=3, negative=8, seed=7)
    data.setup()
    size = -(-len(data.train_set) // 3)
    parts = {"binarizer": Binarizer(threshold=10), "head": head, "rule": make_rule}
    trained, training = by_trainer(make_trainer, size, monitor=monitor, **parts)
    reproduced = train_classifier(training, DIGITS, rule, False, epochs=3, shots=100, seed=7)
    estimated = by_estimator(
        training, size, head="one-vs-all", threshold=10, rule=rule, **flat, **rates
    )
    torch.testing.assert_close(reproduced.state_dict(), trained.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(weights(estimated), weights(trained), rtol=0, atol=0)


def test_the_estimator_trains_a_copy_of_a_hybrid_as_the_trainer_does(make_trainer):
    def parts():
        torch.manual_seed(0)
        frontend = SmallCNN(2, 16, stages=((4,),), dropout=0.1, quantum=True)
        return {"frontend": frontend, "head": PooledHead(2), "augment": Augment()}

    rates = {"frontend_lr": 0.01, "weight_decay": 0.2, "monitor": "f1"}
    trained, training = by_trainer(
        make_trainer, 64, binarizer=Binarizer(levels=2), **parts(), **rates
    )
    given = parts()
    estimated = by_estimator(training, 64, levels=2, **given, **rates)
    torch.testing.assert_close(weights(estimated), weights(trained), rtol=0, atol=0)
    for name in ("frontend", "head"):
        torch.testing.assert_close(given[name].state_dict(), parts()[name].state_dict())
