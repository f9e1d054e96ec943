from functools import cache

import numpy as np
import pytest
import torch

from qtorch_perceptron import DigitsDataModule, QuantumPerceptronLayer, QuantumPerceptronModule
from qtorch_perceptron.data import InMemoryDataModule
from qtorch_perceptron.data.records import Records, Source
from qtorch_perceptron.nn import (
    Binarizer,
    ConvHead,
    Head,
    PooledHead,
    QuantumStack,
    SmallCNN,
    ThresholdHead,
    VoteHead,
)
from qtorch_perceptron.nn.heads.voting import Votes
from qtorch_perceptron.optim import PaperRule

ODD_NAMES = ["<b>x</b>", "=1+1", "$a_$", "_x", "café 字"]


class Blobs(InMemoryDataModule):
    """Noisy copies of a random picture for each class."""

    def __init__(self, names, shape, *, each=20, noise=200, untested=(), **options):
        super().__init__(**options)
        self.names, self.shape, self.each, self.noise = np.array(names), shape, each, noise
        self.untested = untested

    def read(self):
        rng = np.random.default_rng(0)
        centres = rng.integers(0, 56, (len(self.names), *self.shape), np.uint8)
        labels = np.arange(len(centres) * self.each) % len(centres)
        inputs = centres[labels] + rng.integers(0, self.noise, (len(labels), *self.shape), np.uint8)
        files = [f"<i>$n_$é/{row}.png" for row in range(len(labels))]
        records = Records(inputs, self.names[labels], files)
        train, test = np.split(np.arange(len(labels)), [len(labels) * 3 // 4])
        test = test[~np.isin(records.labels[test], self.untested)]
        return Source("blobs", records.take(train), test=records.take(test))


class Sliding(Head):
    """A head of another kind: it gives the means of filters that read each run of bits."""

    def make_codes(self, classes):
        return torch.eye(classes)

    def make_layer(self, neurons, seed):
        return QuantumPerceptronLayer(8, 3, seed=seed)

    def forward(self, patterns):
        return self.layer(patterns.unfold(1, 8, 1)).mean(1)

    def scores(self, readouts):
        return readouts[:, : len(self.codes)]

    def start(self, signs, labels, rng):
        pass

    def vote(self, signs, labels, voting):
        return Votes([torch.zeros_like(self.layer.counters)], None)


def _digits(**options):
    return DigitsDataModule("bundled", batch_size=256, **options)


def _recipes():
    paper = {"binarizer": Binarizer(threshold=10), "rule": PaperRule, "synthesis": "paper"}
    levels = Binarizer(levels=2, size=[4, 6])
    stack = {"binarizer": Binarizer(levels=2), "frontend": QuantumStack(32, [8])}
    return {
        "paper": (paper | {"head": ThresholdHead(threshold=0.3)}, _digits(positive=3, negative=0)),
        "pooled": ({"head": PooledHead(2)}, _digits(validation=0.1)),
        "binary": ({"head": PooledHead(2, min_recall=0.9)}, _digits(positive=8)),
        "one-vs-one": ({"head": ThresholdHead("one-vs-one")}, Blobs(list("abc"), (1, 4, 4))),
        "one-vs-all": ({"head": ThresholdHead()}, Blobs(ODD_NAMES, (7,), untested=["=1+1"])),
        "colour": ({"head": PooledHead(1), "binarizer": levels}, Blobs([0, 1], (3, 8, 12))),
        "hybrid": ({"head": PooledHead(1), "frontend": SmallCNN(1, 12, stages=[[4]])}, _digits()),
        "votes": ({"head": VoteHead(3, qubits=4)}, _digits()),
        "wired": ({"head": PooledHead(2, qubits=3)}, Blobs([0, 1], (7,))),
        "wide": (
            {"head": PooledHead(1), "binarizer": Binarizer(levels=3)},
            Blobs([0, 1], (1, 32, 32), noise=5),
        ),
        "edges": ({"head": PooledHead(1)}, Blobs([0, 1], (3, 6, 6))),
        "convolution": ({"head": ConvHead(4, kernel_size=3)}, Blobs([0, 1], (3, 6, 6))),
        "stack": (stack, Blobs([0, 1], (1, 4, 4))),
        "unknown": ({"head": Sliding()}, Blobs([0, 1], (1, 4, 4))),
        "many": ({"head": PooledHead(1)}, Blobs(range(120), (1, 4, 4), each=4)),
    }


@pytest.fixture(scope="session")
def blobs():
    return Blobs


@pytest.fixture(scope="session")
def train(make_trainer):
    def run(data, epochs=2, **options):
        module, trainer = (
            QuantumPerceptronModule(seed=0, **options),
            make_trainer(max_epochs=epochs),
        )
        trainer.fit(module, data)
        trainer.test(module, data, verbose=False)
        return module, data

    return run


@pytest.fixture(scope="session")
def runs(train):
    """Trained and tested pairs of module and data, by name. They are shared: do not change them."""

    @cache
    def run(name):
        torch.manual_seed(0)
        options, data = _recipes()[name]
        return train(data, **options)

    return run
