"""Where on a device the compact circuit runs."""

from qiskit.transpiler import Target

from qtorch_perceptron.circuits.parity import Network, gray_network


def place(qubits: int, target: Target) -> tuple[list[int] | None, Network]:
    return None, gray_network(qubits)
