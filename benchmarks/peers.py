"""The same readouts from other libraries, each in the fastest form that we could find.

Every peer gets the signs merged classically, as the compact synthesis does, and returns
``(batch, neurons)``.
"""

import numpy as np
import pennylane as qml
import torch
from qiskit import QuantumCircuit
from qiskit.circuit.library import DiagonalGate
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import SamplerQNN
from scipy.linalg import hadamard

from qtorch_perceptron.circuits.compact import parity_angles, template
from qtorch_perceptron.circuits.parity import gray_network


def merged(x, weight):
    signs = x.sign().detach() + (x - x.detach())
    return (signs[:, None] * weight).flatten(0, 1)


def pennylane(qubits, device="default.qubit", fused=False, shots=None):
    """Takes NumPy arrays, or tensors that need gradients. All pairs go in one broadcast call.

    ``fused`` makes the closing Hadamards one matrix, which is faster up to about 6 qubits.
    """
    wires, scale = range(qubits), 2 ** (-qubits / 2)
    hadamards = (hadamard(2**qubits) * scale).astype(np.float32) if fused else None

    def circuit(states):
        qml.StatePrep(states, wires, validate_norm=False)
        if fused:
            qml.QubitUnitary(hadamards, wires)
        else:
            for wire in wires:
                qml.Hadamard(wire)
        return qml.probs(wires) if shots else qml.state()

    def read(x, weight):
        if isinstance(x, torch.Tensor):
            results = with_gradients(merged(x, weight * scale))
        else:
            signs = (x > 0).astype(np.float32)[:, None] - 0.5
            results = plain((signs * (2 * scale * weight)).reshape(-1, 2**qubits))
        first = results.reshape(len(x), len(weight), -1)[..., 0]
        return first if shots else first.real**2

    plain = qml.QNode(circuit, qml.device(device, wires=qubits), diff_method=None, shots=shots)
    with_gradients = qml.QNode(circuit, qml.device("default.qubit", wires=qubits), "torch")
    return read


def qiskit_ml(qubits, sampler):
    circuit = template(qubits, gray_network(qubits))
    network = SamplerQNN(
        circuit=circuit,
        sampler=sampler,
        input_params=list(circuit.parameters),
        weight_params=[],
        interpret=lambda outcome: int(outcome == 0),
        output_shape=2,
        input_gradients=True,
    )
    connector = TorchConnector(network)
    # The angles are linear in the signs, which lets gradients reach the inputs.
    to_angles = torch.tensor(parity_angles(1 - 2 * np.eye(2**qubits, dtype=np.int8))).float()

    def read(x, weight):
        angles = (1 - merged(x, weight)) / 2 @ to_angles
        return connector(angles)[:, 1].reshape(len(x), len(weight))

    return read


def qiskit_loop(qubits, sampler):
    def read_one(signs):
        circuit = QuantumCircuit(qubits)
        circuit.h(range(qubits))
        circuit.append(DiagonalGate(signs.tolist()), range(qubits))
        circuit.h(range(qubits))
        circuit.measure_all()
        bits = sampler.run([circuit]).result()[0].data.meas
        return np.mean(bits.bitcount() == 0)

    return lambda x, weight: torch.tensor(list(map(read_one, merged(x, weight)))).view(len(x), -1)
