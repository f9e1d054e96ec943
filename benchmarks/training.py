"""Training speed, for speed.py."""

import time

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from shared import QUIET, build, print_header, print_row, seconds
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


def fit_time(module, data):
    trainer, start = Trainer(max_epochs=30, **QUIET), time.perf_counter()
    trainer.fit(module, data)
    return time.perf_counter() - start


def step_time(module, data):
    timer = StepTimer()
    Trainer(max_steps=40, callbacks=[timer], limit_val_batches=0, **QUIET).fit(module, data)
    return np.median(timer.durations)


def print_tables():
    _, _, pair = build("paper_digits_holdout", 0)
    modules = {
        "empty": Empty,
        "The paper's rule": lambda: build("paper_digits_holdout", 0, "--model.shots=null")[1],
        "Counter rule, one neuron": lambda: QuantumPerceptronModule(head=ThresholdHead()),
        "Counter rule, default head": QuantumPerceptronModule,
    }
    empty, *ours = np.min([[fit_time(m(), pair) for m in modules.values()] for _ in range(5)], 0)
    print_header("`Trainer.fit`, 3 against 0, batch 64", "Time over an empty module's")
    for name, duration in zip(list(modules)[1:], ours, strict=True):
        print_row(name, f"{duration / empty:.2f}x")

    print_header("A hybrid's step", "Time over its classical twin's")
    for config in ("digits_cnn", "semeion_cnn", "breastmnist_cnn", "digits_quanv"):
        _, model, data = build(config, 0)
        pair = model, Twin(model, data)
        ours, twin = np.min([[step_time(module, data) for module in pair] for _ in range(3)], 0)
        print_row(f"`{config}`", f"{ours / twin:.2f}x")

    data = DigitsDataModule()
    data.setup()
    train, test = (
        (s.inputs.flatten(1).numpy() / 16, s.labels.numpy())
        for s in (data.train_set, data.test_set)
    )
    print_header("Ten-class Digits, defaults, 3 seeds", "Accuracy", "Seconds to fit")
    for kind in (QuantumPerceptronClassifier, MLPClassifier):
        results = []
        for seed in range(3):
            start, model = time.perf_counter(), kind(random_state=seed).fit(*train)
            results.append((time.perf_counter() - start, model.score(*test)))
        duration, accuracy = np.mean(results, 0)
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
