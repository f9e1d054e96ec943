"""Models with no batch norm, augmentation or shots, in which each process would differ."""

import torch
from torch import nn

from qtorch_perceptron import QuantumConv2d, QuantumPerceptronModule
from qtorch_perceptron.nn import Binarizer, ConvHead, PooledHead, ThresholdHead, VoteHead


def module(**options):
    return QuantumPerceptronModule(seed=0, monitor=None, **options)


def hybrid():
    torch.manual_seed(0)
    frontend = nn.Sequential(QuantumConv2d(2, 2, 3), nn.Flatten(), nn.Linear(72, 16))
    return module(binarizer=Binarizer(levels=2), frontend=frontend, head=VoteHead(3, qubits=3))


ONE_STEP = {
    "pooled": lambda: module(head=PooledHead(2)),
    "thresholds": lambda: module(head=ThresholdHead()),
    "wired": lambda: module(head=PooledHead(2, qubits=4)),
    "votes": lambda: module(head=VoteHead(4)),
    "convolution": lambda: module(binarizer=Binarizer(levels=1, edges=1), head=ConvHead(4)),
    "votes behind a network": hybrid,
}
