"""Layers, binarizers, front-ends and heads."""

from qtorch_perceptron.nn.augment import Augment
from qtorch_perceptron.nn.binarizer import Binarizer
from qtorch_perceptron.nn.conv import QuantumConv2d
from qtorch_perceptron.nn.frontends import Backbone, SmallCNN
from qtorch_perceptron.nn.heads import (
    ConvHead,
    Head,
    PooledHead,
    ThresholdHead,
    VoteHead,
    Votes,
    Voting,
)
from qtorch_perceptron.nn.layer import QuantumPerceptronLayer
from qtorch_perceptron.nn.stack import QuantumStack, ReadoutSign
from qtorch_perceptron.nn.wired import WiredLayer

__all__ = [
    "Augment",
    "Backbone",
    "Binarizer",
    "ConvHead",
    "Head",
    "PooledHead",
    "QuantumConv2d",
    "QuantumPerceptronLayer",
    "QuantumStack",
    "ReadoutSign",
    "SmallCNN",
    "ThresholdHead",
    "VoteHead",
    "Votes",
    "Voting",
    "WiredLayer",
]
