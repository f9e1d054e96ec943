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
from qtorch_perceptron.circuits.compiling import Compiler
from qtorch_perceptron.circuits.programs import TemplateProgram
from qtorch_perceptron.circuits.synthesis import Compact
from qtorch_perceptron.devices import Budget, Provider, provider_for
from qtorch_perceptron.devices.guard import GuardedSampler
from qtorch_perceptron.devices.jobs import Account
from qtorch_perceptron.devices.journal import Journal
from qtorch_perceptron.nn import QuantumPerceptronLayer
from qtorch_perceptron.signs import num_qubits, to_signs


def encode(x: ArrayLike) -> NDArray[np.float64]:
    """Turn features into the rotation angles that this module's networks and kernels take.

    Args:
        x: Rows of features. Their signs are taken, and padded with +1 to a power of two, ``m``.

    Returns:
        ``m - 1`` angles for each row.
    """
    features = np.asarray(x)
    return parity_angles(to_signs(features, 2 ** num_qubits(features.shape[-1])))


def to_sampler_qnn(
    layer: QuantumPerceptronLayer,
    sampler: BaseSamplerV2,
    *,
    neuron: int = 0,
    pass_manager: PassManager | None = None,
    budget: Budget | None = None,
) -> SamplerQNN:
    """One neuron, weights built in. Column 1 of its output for ``encode(x)`` is the readout.

    It runs the compact circuit, compiled for the sampler's device, at the sampler's default shots.

    Args:
        layer: The layer that holds the trained neuron.
        sampler: Runs the circuits.
        neuron: Which of the layer's neurons to export, counted from 0.
        pass_manager: Compiles the circuit in place of the built-in compilation.
        budget: The most that may be spent. By default it is the layer's if the layer has this
            sampler, and else the sampler's.
    """
    if not 0 <= neuron < layer.out_features:
        raise ValueError(f"neuron must be in 0 to {layer.out_features - 1}, got {neuron}")
    provider = provider_for(sampler)
    if budget is None and getattr(layer.readout, "provider", provider).owner is sampler:
        budget = layer.readout.budget
    compiler = Compiler(provider.target(layer.num_qubits), pass_manager)
    placement = Compact().place(layer.num_qubits, compiler)
    compiled = TemplateProgram(layer.num_qubits, placement, compiler.passes(placement)).template
    inputs = list(compiled.parameters)
    offsets = encode(layer.weight[neuron].float().numpy(force=True)).tolist()
    # Given a layout, SamplerQNN would look for physical qubits among the measured bits.
    circuit = QuantumCircuit(*compiled.qregs, *compiled.cregs).compose(compiled)
    circuit.assign_parameters([a + b for a, b in zip(inputs, offsets, strict=True)], inplace=True)
    return SamplerQNN(
        circuit=circuit,
        sampler=_guarded(provider, budget),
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
    budget: Budget | None = None,
) -> BaseKernel:
    """The fidelity ``(x . y / m)**2`` of two hypergraph states, on ``encode``-d inputs.

    Args:
        in_features: The number of features in a sample, before ``encode``.
        sampler: Measures each entry. Without one, the entries are computed from state vectors.
        pass_manager: Compiles the circuits in place of the built-in compilation.
        budget: The most that may be spent. By default it is the sampler's.
    """
    qubits = num_qubits(in_features)
    Compact().check_width(qubits, Compiler())
    feature_map = hypergraph_state(qubits)
    # The default, enforce_psd=True, can put a large error into even an exact Gram matrix.
    if sampler is None:
        if pass_manager is not None or budget is not None:
            name = "budget" if pass_manager is None else "pass_manager"
            raise ValueError(f"{name} needs a sampler: pass one, or drop {name}")
        return FidelityStatevectorKernel(feature_map=feature_map, enforce_psd=False)
    provider = provider_for(sampler)
    compiler = Compiler(provider.target(qubits), pass_manager)
    passes = compiler.passes(Compact().place(qubits, compiler))
    fidelity = ComputeUncompute(_guarded(provider, budget), pass_manager=passes)
    return FidelityQuantumKernel(feature_map=feature_map, fidelity=fidelity, enforce_psd=False)


def _guarded(provider: Provider, budget: Budget | None) -> BaseSamplerV2:
    """Qiskit Machine Learning calls a sampler itself, so only a free one is handed over bare."""
    sampler, budget = provider.owner, budget or Budget.of(provider, None, None)
    if provider.local and not budget.is_limited:
        return sampler
    options = getattr(sampler, "options", None)
    shots = getattr(sampler, "default_shots", None) or getattr(options, "default_shots", None)
    return GuardedSampler(Account(provider, budget, Journal()), shots or 1024)
