"""Circuits that read a neuron out, from vectors of signs."""

from qtorch_perceptron.circuits.compiling import two_qubit_gates
from qtorch_perceptron.circuits.export import save_circuit
from qtorch_perceptron.circuits.synthesis import Compact, Paper, Synthesis, build_circuit

__all__ = ["Compact", "Paper", "Synthesis", "build_circuit", "save_circuit", "two_qubit_gates"]
