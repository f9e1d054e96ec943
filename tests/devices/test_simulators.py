"""Local samplers: their noise reaches the circuits, and the user's objects stay as they are."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime import SamplerV2 as RuntimeSampler
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qtorch_perceptron import QuantumPerceptronLayer, samplers

WITH_NOISE = {
    "backend_options": lambda noise: AerSampler(
        options={"backend_options": {"noise_model": noise}}
    ),
    "run_options": lambda noise: AerSampler(options={"run_options": {"noise_model": noise}}),
    "backend": lambda noise: BackendSamplerV2(backend=AerSimulator(noise_model=noise)),
    "backend's run_options": lambda noise: BackendSamplerV2(
        backend=AerSimulator(), options={"run_options": {"noise_model": noise}}
    ),
}


def full_readout(sampler, qubits=4, **options):
    layer = QuantumPerceptronLayer(2**qubits, 1, sampler=sampler, shots=4000, seed=0, **options)
    return layer(layer.weight).item()


def errors_on(gate, error=0.05, qubits=2):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(error, qubits), gate)
    return noise


@pytest.mark.parametrize("route", WITH_NOISE)
@pytest.mark.parametrize("gate", ["cx", "cz", "ecr", "rzz"])
def test_circuits_use_the_gates_that_have_errors(route, gate):
    assert full_readout(WITH_NOISE[route](errors_on(gate))) == pytest.approx(0.66, abs=0.04)


@pytest.mark.parametrize("gate", ["sx", "h", "u", "u3", "rx"])
def test_errors_on_single_qubits_are_met_too(gate):
    assert full_readout(WITH_NOISE["run_options"](errors_on(gate, 0.1, 1))) < 0.75


def test_a_devices_noise_model_keeps_circuits_on_its_couplings():
    sampler = WITH_NOISE["backend_options"](NoiseModel.from_backend(FakeManilaV2()))
    circuit = QuantumPerceptronLayer(16, 1, sampler=sampler).circuit(torch.ones(16))
    pairs = [[circuit.find_bit(q).index for q in i.qubits] for i in circuit.data if i.name == "cx"]
    assert {abs(a - b) for a, b in pairs} == {1}


def test_noise_that_is_set_later_counts():
    backend = AerSimulator()
    layer = QuantumPerceptronLayer(16, 1, sampler=BackendSamplerV2(backend=backend), seed=0)
    assert layer(layer.weight) == 1
    backend.set_options(noise_model=errors_on("cz"))
    assert layer(layer.weight).item() == pytest.approx(0.66, abs=0.06)


@pytest.mark.parametrize("synthesis", ["compact", "paper"])
@pytest.mark.parametrize("where", ["run_options", "backend_options"])
@pytest.mark.parametrize("method", ["statevector", "density_matrix", "matrix_product_state"])
def test_aers_methods(method, where, synthesis):
    sampler = AerSampler(options={where: {"method": method}})
    assert full_readout(sampler, synthesis=synthesis) == 1


@pytest.mark.parametrize(
    "sampler",
    [
        AerSampler(seed=3, options={"run_options": {"seed_simulator": 4}}),
        StatevectorSampler(seed=3),
        BackendSamplerV2(backend=AerSimulator(), options={"seed_simulator": 3}),
        RuntimeSampler(AerSimulator(), {"simulator": {"seed_simulator": 3}}),
        samplers.fake_device("manila"),
    ],
    ids=lambda sampler: type(sampler).__module__,
)
def test_threads_get_independent_shots_and_leave_the_sampler_alone(sampler):
    def state():
        return repr([(key, value) for key, value in vars(sampler).items() if key != "_noise"])

    layer = QuantumPerceptronLayer.from_weights([[1] * 16], sampler=sampler, shots=2000, seed=0)
    x, before = torch.where(torch.arange(16) < torch.tensor([[16], [14], [13]]), 1.0, -1.0), state()
    copies = [copy.deepcopy(layer) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        readouts = torch.stack(list(pool.map(lambda twin: twin(x), copies))).detach()
    np.testing.assert_allclose(readouts, layer(x).detach().expand(4, -1, -1), atol=0.06)
    assert len(readouts.unique(dim=0)) == 4
    assert state() == before


def test_a_fake_device_has_the_noise_of_aers_model_of_the_whole():
    sampler = samplers.fake_device("fake_manila")
    whole = AerSampler.from_backend(FakeManilaV2())
    for qubits in (2, 4):
        ours = full_readout(sampler, qubits)
        assert ours == pytest.approx(full_readout(whole, qubits), abs=0.03)
    assert ours == pytest.approx(0.75, abs=0.05)
    assert full_readout(pickle.loads(pickle.dumps(sampler))) == ours


def test_a_fake_devices_errors_scale():
    none, once, twice = (full_readout(samplers.fake_device("fez", scale)) for scale in (0, 1, 2))
    assert none == 1
    assert 1 - twice == pytest.approx(2 * (1 - once), rel=0.25)
    with pytest.raises(ValueError, match="scale must be"):
        samplers.fake_device("fez", -1)


def test_a_fake_device_runs_any_compiled_circuit_and_no_other():
    sampler, circuit = samplers.fake_device("manila", scale=0), QuantumCircuit(5)
    circuit.x([0, 4])
    circuit.cx(0, 1)
    circuit.measure_all()
    assert sampler.run([circuit], shots=9).result()[0].data.meas.get_counts() == {"10011": 9}
    circuit.h(0)
    with pytest.raises(ValueError, match="has no h on qubits"):
        sampler.run([circuit]).result()


@pytest.mark.parametrize("synthesis", ["compact", "paper"])
@pytest.mark.parametrize("qubits", [1, 2])
@pytest.mark.parametrize("broken", ["sx", "measure"])
def test_broken_qubits_are_avoided(broken, qubits, synthesis):
    sampler = samplers.fake_device("manila")
    layer = QuantumPerceptronLayer(2**qubits, 1, sampler=sampler, synthesis=synthesis)
    layer(layer.weight)
    (patch,) = layer.readout.methods()["circuits"][0]["patches"]
    sampler = samplers.fake_device("manila")
    sampler.target[broken][(min(patch) if min(patch) < 2 else max(patch),)].error = 1
    assert full_readout(sampler, qubits, synthesis=synthesis) > 0.75


@pytest.mark.parametrize("synthesis", ["compact", "paper"])
def test_a_device_with_no_working_coupling_is_refused(synthesis):
    with pytest.raises(ValueError, match="0 of its couplings are in service"):
        full_readout(samplers.fake_device("kyoto"), synthesis=synthesis)
