"""What every way of reading out must do."""

import copy
import io

import numpy as np
import pytest
import torch
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime import SamplerV2 as RuntimeSampler
from qiskit_machine_learning.primitives import QMLSampler

from qtorch_perceptron import QuantumPerceptronLayer
from qtorch_perceptron.readout import make_readout

pytestmark = pytest.mark.filterwarnings("ignore:.*has no QubitProperties")


def noiseless_line():
    return GenericBackendV2(4, coupling_map=CouplingMap.from_line(4), noise_info=False)


# Each is seeded by its user, which on its own would replay the same shots.
SAMPLERS = {
    "aer": lambda: AerSampler(seed=7),
    "statevector": lambda: StatevectorSampler(seed=7),
    "backend": lambda: BackendSamplerV2(backend=AerSimulator(), options={"seed_simulator": 7}),
    "device": lambda: BackendSamplerV2(backend=noiseless_line(), options={"seed_simulator": 7}),
    "runtime": lambda: RuntimeSampler(AerSimulator(), {"simulator": {"seed_simulator": 7}}),
    "qml": lambda: QMLSampler(shots=5, seed=7),
}
COUNTED = ["simulated", *(f"{name}-{kind}" for name in SAMPLERS for kind in ("compact", "paper"))]
every_readout = pytest.mark.parametrize("kind", ["exact", *COUNTED])
counted_readouts = pytest.mark.parametrize("kind", COUNTED)

W = torch.ones(1, 4)
X = torch.tensor([[1.0, 1, 1, 1], [1, 1, 1, -1], [1, 1, -1, -1]])


def options(kind, shots=1000, seed=0):
    if kind == "exact":
        return {}
    if kind == "simulated":
        return {"shots": shots, "seed": seed}
    name, synthesis = kind.split("-")
    return {"sampler": SAMPLERS[name](), "synthesis": synthesis, "shots": shots, "seed": seed}


@every_readout
def test_known_readouts(kind):
    readout = make_readout(**options(kind))
    singly = [readout.one(x.numpy(), W[0].numpy()) for x in X]
    for readouts in (readout(X, W)[:, 0].tolist(), singly):
        assert readouts == [1, pytest.approx(0.25, abs=0.06), 0]


@every_readout
def test_signs_padding_neurons_and_dtype(kind):
    inputs = torch.tensor([[0.3, 0.0, -2.0, 5.0, 1.0], [0, 0, 0, 0, 0], [0.3, 0.0, -2.0, 5.0, 1.0]])
    signs = torch.tensor([[1.0, -1, -1, 1, 1, 1, 1, 1], [-1, -1, -1, -1, -1, 1, 1, 1]]).double()
    weights = torch.cat([signs, torch.ones(1, 8)])
    readouts = make_readout(**options(kind))(inputs, 0.5 * weights)
    expected = (signs[[0, 1, 0]] @ weights.T / 8) ** 2
    torch.testing.assert_close(readouts, expected, atol=0.06, rtol=0)


@every_readout
def test_an_empty_batch(kind):
    assert make_readout(**options(kind))(torch.ones(0, 4), torch.ones(3, 4)).shape == (0, 3)


@counted_readouts
def test_shot_noise_is_binomial_within_a_batch_and_across_calls(kind):
    readout = make_readout(**options(kind, shots=100))
    repeats = 200 if kind in ("simulated", "aer-compact", "aer-paper") else 40
    within = readout(X[1].repeat(repeats, 1), W).numpy()
    across = [readout(X[1:2], W).item() for _ in range(repeats)]
    for readouts in (within, across):
        assert np.mean(readouts) == pytest.approx(0.25, abs=4 * 0.0433 / repeats**0.5)
        assert np.std(readouts) == pytest.approx(0.0433, rel=4 / (2 * repeats) ** 0.5)


@counted_readouts
def test_a_seed_repeats_the_whole_sequence(kind):
    def sequence(readout):
        return [readout(X[[1, 1]], W).tolist(), readout.one(X[1].numpy(), W[0].numpy())]

    readout = make_readout(**options(kind, seed=1))
    first = sequence(readout)
    assert sequence(make_readout(**options(kind, seed=1))) == first
    assert sequence(make_readout(**options(kind, seed=2))) != first
    readout.reseed(1)
    assert sequence(readout) == first


@counted_readouts
def test_only_wanted_pairs_get_shots(kind):
    readout = make_readout(**options(kind))
    wanted = np.array([[True, False], [False, False], [True, True]])
    counts = readout.count(X, X[[0, 2]], shots=10, wanted=wanted)
    assert counts.shots.tolist() == [[10, 0], [0, 0], [10, 10]]
    assert counts.hits.tolist() == [[10, 0], [0, 0], [0, 10]]
    assert readout.shots_used == 30


@every_readout
def test_copies_read_out_the_same_way(kind):
    layer = QuantumPerceptronLayer.from_weights(W, **options(kind))
    layer(X)
    file = io.BytesIO()
    torch.save(layer, file)
    file.seek(0)
    twin, loaded = copy.deepcopy(layer), torch.load(file, weights_only=False)
    assert twin.readout.description == loaded.readout.description == layer.readout.description
    expected = layer(X[[1] * 5])
    assert torch.equal(loaded(X[[1] * 5]), expected)
    # A copy has shot noise of its own.
    assert torch.equal(twin(X[[1] * 5]), expected) == (kind == "exact")
