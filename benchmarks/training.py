"""Training speed, for speed.py."""

import time
from functools import partial
from timeit import timeit

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from shared import QUIET, alone, build, print_header, print_row, seconds, times
from sklearn.neural_network import MLPClassifier
from twin import Twin

from qtorch_perceptron import (
    DigitsDataModule,
    QuantumPerceptronClassifier,
    QuantumPerceptronLayer,
    QuantumPerceptronModule,
    samplers,
)
from qtorch_perceptron.nn import ThresholdHead
from qtorch_perceptron.paper.tables import DEFAULT_EPOCHS, DEFAULT_SHOTS, experiments


class Empty(LightningModule):
    """Steps an optimiser, without which Lightning counts no steps, and computes nothing."""

    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch, batch_index):
        return None

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


class StepTimer(Callback):
    def __init__(self):
        self.durations = []

    def on_train_batch_start(self, *_):
        self.start = time.perf_counter()

    def on_train_batch_end(self, *_):
        self.durations.append(time.perf_counter() - self.start)


RULES = {
    "The paper's rule": lambda: build("paper_digits_holdout", 0, "--model.shots=null")[1],
    "Counter rule, one neuron": lambda: QuantumPerceptronModule(head=ThresholdHead()),
    "Counter rule, default head": QuantumPerceptronModule,
}


def fit_time(rule):
    """The best of three fits. With no rule, the module is empty."""
    data, durations = build("paper_digits_holdout", 0)[2], []
    for _ in range(3):
        module, trainer = RULES.get(rule, Empty)(), Trainer(max_epochs=30, **QUIET)
        durations.append(timeit(partial(trainer.fit, module, data), number=1))
    return min(durations)


def step_time(config, classical):
    (_, model, data), timer = build(config, 0), StepTimer()
    trainer = Trainer(max_steps=60, callbacks=[timer], limit_val_batches=0, **QUIET)
    trainer.fit(Twin(model, data) if classical else model, data)
    return np.median(timer.durations)


def fit_digits(kind):
    """The mean seconds and test accuracy of an estimator."""
    data, results = DigitsDataModule(), []
    data.setup()
    train, test = (
        (s.inputs.flatten(1).numpy() / 16, s.labels.numpy())
        for s in (data.train_set, data.test_set)
    )
    for seed in range(3):
        start, model = time.perf_counter(), kind(random_state=seed).fit(*train)
        results.append((time.perf_counter() - start, model.score(*test)))
    return np.mean(results, 0)


def print_tables():
    print_header("`Trainer.fit`, 3 against 0, batch 64", "Time over an empty module's")
    empty = alone(fit_time, None)
    for rule in RULES:
        print_row(rule, times(alone(fit_time, rule) / empty))

    print_header("A hybrid's step", "Time over its classical twin's")
    for config in ("digits_cnn", "semeion_cnn", "breastmnist_cnn", "digits_quanv"):
        ours, twin = (alone(step_time, config, classical) for classical in (False, True))
        print_row(f"`{config}`", times(ours / twin))

    print_header("Ten-class Digits, defaults, 3 seeds", "Accuracy", "Seconds to fit")
    for kind in (QuantumPerceptronClassifier, MLPClassifier):
        duration, accuracy = alone(fit_digits, kind)
        print_row(f"`{kind.__name__}`", f"{accuracy:.4f}", f"{duration:.2f}")


def tables_on_aer():
    """The seconds that `reproduce`'s training readouts alone would take, batched, on Aer."""
    total = 0
    for _, data, setting in experiments():
        data.setup()
        bits = data.train_set.inputs.flatten(1) >= setting.ink
        options = {"sampler": samplers.aer(), "shots": DEFAULT_SHOTS, "synthesis": "paper"}
        layer = QuantumPerceptronLayer(bits.shape[1], 1, **options)
        # Each sample is in 18 one-vs-one tasks and 10 one-vs-all tasks.
        readouts = len(bits) * 28 * DEFAULT_EPOCHS["paper"]
        total += seconds(lambda layer=layer, bits=bits: layer(bits[:64])) / 64 * readouts
    return total
