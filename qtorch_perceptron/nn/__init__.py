"""Layers, binarizers, front-ends and heads."""

from qtorch_perceptron.nn.augment import Augment
from qtorch_perceptron.nn.binarizer import Binarizer
from qtorch_perceptron.nn.conv import QuantumConv2d
from qtorch_perceptron.nn.frontends import Backbone, SmallCNN
from qtorch_perceptron.nn.head import Head
from qtorch_perceptron.nn.layer import QuantumPerceptronLayer
from qtorch_perceptron.nn.pooled_head import PooledHead
from qtorch_perceptron.nn.threshold_head import ThresholdHead

__all__ = [
    "Augment",
    "Backbone",
    "Binarizer",
    "Head",
    "PooledHead",
    "QuantumConv2d",
    "QuantumPerceptronLayer",
    "SmallCNN",
    "ThresholdHead",
]
