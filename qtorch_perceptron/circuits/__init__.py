"""Circuits that read a neuron out, from vectors of signs."""

from qtorch_perceptron.circuits.export import save_circuit
from qtorch_perceptron.circuits.programs import build_circuit, two_qubit_gates

__all__ = ["build_circuit", "save_circuit", "two_qubit_gates"]
