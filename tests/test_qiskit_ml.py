import numpy as np
import pytest
import torch
from qiskit import generate_preset_pass_manager
from qiskit.primitives import BackendSamplerV2
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.primitives import QMLSampler
from sklearn.svm import SVC

from qtorch_perceptron import QuantumPerceptronLayer
from qtorch_perceptron.qiskit_ml import encode, fidelity_kernel, to_sampler_qnn
from qtorch_perceptron.samplers import fake_device

pytestmark = pytest.mark.filterwarnings("ignore:.*has no QubitProperties")

WEIGHTS = [[1, -1, 1, 1, -1, 1, 1, -1], [1, 1, -1, 1, -1, 1, 1, 1]]
# Seven features, and so one sign of padding. The readouts of neuron 1 run from 1 down to 0.
X = torch.tensor(WEIGHTS[1][:7]) * (1 - 2 * torch.ones(5, 7).tril(-1)) * 0.3


@pytest.fixture
def layer():
    layer = QuantumPerceptronLayer(7, 2)
    layer.load_state_dict(QuantumPerceptronLayer.from_weights(WEIGHTS).state_dict())
    return layer


def route(name):
    device = GenericBackendV2(9, coupling_map=CouplingMap.from_line(9), noise_info=False)
    on_device = BackendSamplerV2(backend=device, options={"seed_simulator": 0})
    manager = generate_preset_pass_manager(1, device, initial_layout=[5, 7, 6], seed_transpiler=0)
    return {
        "aer": {"sampler": AerSampler(seed=0)},
        "device": {"sampler": on_device},
        "layout": {"sampler": on_device, "pass_manager": manager},
    }[name]


@pytest.mark.parametrize("name", ["aer", "device", "layout"])
def test_the_qnn_matches_the_layer(name, layer):
    network = TorchConnector(to_sampler_qnn(layer, neuron=1, **route(name)))
    output = network(torch.tensor(encode(X)))
    torch.testing.assert_close(output[:, 1], layer(X)[:, 1], atol=0.05, rtol=0)
    torch.testing.assert_close(output.sum(1), torch.ones(5))


def test_the_qnn_is_exact_on_an_exact_sampler(layer):
    output = to_sampler_qnn(layer, QMLSampler()).forward(encode(X), None)
    np.testing.assert_allclose(output[:, 1], layer(X)[:, 0].detach(), atol=1e-10)


def test_the_qnn_on_a_wide_noisy_device(layer):
    output = to_sampler_qnn(layer, fake_device("fez"), neuron=1).forward(encode(X), None)
    np.testing.assert_allclose(output[:, 1], layer(X)[:, 1].detach(), atol=0.12)
    assert output[0, 1] < 1


@pytest.mark.parametrize("name", [None, "aer", "device", "layout"])
def test_the_kernel_is_the_quadratic_one(name):
    signs = np.c_[np.sign(X.numpy()), np.ones(5)]
    gram = fidelity_kernel(7, **(route(name) if name else {})).evaluate(encode(X))
    np.testing.assert_allclose(gram, (signs @ signs.T / 8) ** 2, atol=0.05 if name else 1e-10)


def test_qsvc_decides_like_a_quadratic_svc():
    signs = np.random.default_rng(0).choice([-1, 1], (40, 8))
    labels = signs[:, 0] * signs[:, 1]
    quantum = QSVC(quantum_kernel=fidelity_kernel(8)).fit(encode(signs[:30]), labels[:30])
    classical = SVC(kernel="poly", degree=2, gamma=1 / 8).fit(signs[:30], labels[:30])
    np.testing.assert_allclose(
        quantum.decision_function(encode(signs[30:])),
        classical.decision_function(signs[30:]),
        atol=1e-2,
    )


def test_bad_arguments(layer):
    with pytest.raises(ValueError, match="neuron must be in 0 to 1, got 2"):
        to_sampler_qnn(layer, AerSampler(), neuron=2)
    with pytest.raises(ValueError, match="pass_manager needs a sampler"):
        fidelity_kernel(8, pass_manager=route("layout")["pass_manager"])
    with pytest.raises(ValueError, match="limit is 12 qubits"):
        fidelity_kernel(2**13)
