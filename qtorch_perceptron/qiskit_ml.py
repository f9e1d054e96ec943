"""Neurons and their feature map as plain Qiskit Machine Learning objects.

Their inputs are rotation angles, which ``encode`` makes from features.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit
from qiskit.primitives import BaseSamplerV2
from qiskit.transpiler import PassManager
from qiskit_machine_learning.kernels import (
    BaseKernel,
    FidelityQuantumKernel,
    FidelityStatevectorKernel,
)
from qiskit_machine_learning.neural_networks import SamplerQNN
from qiskit_machine_learning.state_fidelities import ComputeUncompute

from qtorch_perceptron.circuits.compact import hypergraph_state, parity_angles
from qtorch_perceptron.circuits.programs import TemplateProgram, check_width, pass_manager_for
from qtorch_perceptron.nn import QuantumPerceptronLayer
from qtorch_perceptron.readout.device import Device
from qtorch_perceptron.signs import num_qubits, to_signs


def encode(x: ArrayLike) -> NDArray[np.float64]:
    """The ``m - 1`` angles of each row of features, after taking its signs and padding it."""
    features = np.asarray(x)
    return parity_angles(to_signs(features, 2 ** num_qubits(features.shape[-1])))


def to_sampler_qnn(
    layer: QuantumPerceptronLayer,
    sampler: BaseSamplerV2,
    *,
    neuron: int = 0,
    pass_manager: PassManager | None = None,
) -> SamplerQNN:
    """One neuron, weights built in. Column 1 of its output for ``encode(x)`` is the readout.

    It runs the compact circuit, compiled for the sampler's device, at the sampler's default shots.
    """
    if not 0 <= neuron < layer.out_features:
        raise ValueError(f"neuron must be in 0 to {layer.out_features - 1}, got {neuron}")
    compiled = TemplateProgram(layer.num_qubits, Device(sampler).target, pass_manager).template
    inputs = list(compiled.parameters)
    offsets = encode(layer.weight[neuron].float().numpy(force=True)).tolist()
    # Given a layout, SamplerQNN would look for physical qubits among the measured bits.
    circuit = QuantumCircuit(*compiled.qregs, *compiled.cregs).compose(compiled)
    circuit.assign_parameters([a + b for a, b in zip(inputs, offsets, strict=True)], inplace=True)
    return SamplerQNN(
        circuit=circuit,
        sampler=sampler,
        input_params=inputs,
        weight_params=[],
        interpret=_fired,
        output_shape=2,
    )


def _fired(outcome: int) -> int:
    return int(outcome == 0)


def fidelity_kernel(
    in_features: int,
    sampler: BaseSamplerV2 | None = None,
    *,
    pass_manager: PassManager | None = None,
) -> BaseKernel:
    """The fidelity ``(x . y / m)**2`` of two hypergraph states, on ``encode``-d inputs.

    Without a sampler it is computed from state vectors.
    """
    qubits = num_qubits(in_features)
    check_width(qubits, "compact")
    feature_map = hypergraph_state(qubits)
    # The default, enforce_psd=True, can put a large error into even an exact Gram matrix.
    if sampler is None:
        if pass_manager is not None:
            raise ValueError("pass_manager needs a sampler: pass one, or drop pass_manager")
        return FidelityStatevectorKernel(feature_map=feature_map, enforce_psd=False)
    if pass_manager is None and (target := Device(sampler).target) is not None:
        pass_manager = pass_manager_for(target, qubits)
    fidelity = ComputeUncompute(sampler, pass_manager=pass_manager)
    return FidelityQuantumKernel(feature_map=feature_map, fidelity=fidelity, enforce_psd=False)
