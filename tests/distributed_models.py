"""Models with no batch norm, augmentation or shots, in which each process would differ."""

import torch
from torch import nn

from qtorch_perceptron import QuantumConv2d, QuantumPerceptronModule
from qtorch_perceptron.nn import Binarizer, PooledHead, ThresholdHead, Votes


class TwoTables(PooledHead):
    """A second table of counters, which adds binary votes on the classes to the scores."""

    def build(self, *sizes):
        super().build(*sizes)
        self.table = nn.Parameter(torch.zeros(self.codes.shape))

    @property
    def counters(self):
        return [self.layer.counters, self.table]

    def scores(self, readouts):
        return super().scores(readouts) + readouts @ self.table.sign().T

    def vote(self, signs, labels, voting):
        votes, readouts = super().vote(signs, labels, voting), self(signs)
        wrong = nn.functional.one_hot(labels, len(self.codes)) - self.scores(readouts).softmax(1)
        return Votes([*votes.counters, wrong.T @ readouts], votes.patterns)


def module(**options):
    return QuantumPerceptronModule(seed=0, monitor=None, **options)


def hybrid():
    torch.manual_seed(0)
    frontend = nn.Sequential(QuantumConv2d(2, 2, 3), nn.Flatten(), nn.Linear(72, 16))
    return module(binarizer=Binarizer(levels=2), frontend=frontend, head=TwoTables(1))


ONE_STEP = {
    "pooled": lambda: module(head=PooledHead(2)),
    "thresholds": lambda: module(head=ThresholdHead()),
    "two tables": lambda: module(head=TwoTables(2)),
    "two tables behind a network": hybrid,
}
