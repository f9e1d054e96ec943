"""Layers, binarizers and heads."""

from qtorch_perceptron.nn.conv import QuantumConv2d
from qtorch_perceptron.nn.layer import QuantumPerceptronLayer

__all__ = ["QuantumConv2d", "QuantumPerceptronLayer"]
