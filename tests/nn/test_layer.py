import copy
import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from qiskit.quantum_info import Statevector
from scipy.stats import binom
from torch import nn

from qtorch_perceptron import QuantumPerceptronLayer, samplers


def closed_form(x, weight):
    signs = np.ones((len(x), weight.shape[1]))
    signs[:, : x.shape[1]] = np.where(x.numpy(force=True) > 0, 1, -1)
    return (signs @ weight.double().numpy().T / weight.shape[1]) ** 2


@given(st.integers(1, 300), st.integers(1, 70), st.integers(1, 70), st.integers(0, 99))
def test_readouts_equal_the_closed_form(features, neurons, batch, seed):
    layer = QuantumPerceptronLayer(features, neurons, seed=seed)
    x = torch.randn(batch, features, generator=torch.Generator().manual_seed(seed)).round()
    expected = closed_form(x, layer.weight)
    for form in (x, x.double(), x > 0, x.long(), x.T.contiguous().T):
        np.testing.assert_allclose(layer(form).detach(), expected, atol=1e-7)


@pytest.mark.parametrize("features", [1, 2, 5, 8, 16, 20, 64, 100, 256, 700])
@pytest.mark.parametrize(("batch", "neurons"), [(1, 1), (7, 3), (1500, 3), (70, 70)])
def test_every_way_to_the_overlap_takes_odd_values_alike(features, batch, neurons):
    odd = torch.tensor([0.0, -0.0, 1e-30, -1e-30, torch.inf, -torch.inf, 3e38, 1.0])
    layer, x = QuantumPerceptronLayer(features, neurons), odd[torch.randint(8, (batch, features))]
    layer(x)
    layer.counters.data.copy_(odd[torch.randint(8, layer.counters.shape)])
    layer.counters.data[0, 0] = torch.nan
    expected = closed_form(x, torch.where(layer.counters > 0, 1, -1))
    np.testing.assert_array_equal(layer(x).detach(), expected)
    with torch.no_grad():
        np.testing.assert_array_equal(layer(x), expected)
    x[-1, -1] = torch.nan
    with pytest.raises(ValueError, match="NaN"):
        layer(x)


def test_a_batch_that_is_read_in_blocks():
    layer, x = QuantumPerceptronLayer(1000, 2), torch.randn(4300, 1000)
    np.testing.assert_array_equal(layer(x).detach(), closed_form(x, layer.weight))


@pytest.mark.parametrize("scale", [1, 1e-20, 1e25])
def test_a_large_batchs_weight_gradient_is_as_precise_as_float32(scale):
    layer, x = QuantumPerceptronLayer(100, 40), torch.randn(600, 100)
    upstream = scale * torch.randn(600, 40) * (3 * torch.randn(600, 40)).exp()
    upstream[:, 0], upstream[:, 1], upstream[5, 2] = 0, upstream[:, 1] * 1e-8, torch.inf
    layer(x).backward(upstream)
    signs = nn.functional.pad(x.sign(), (0, 28), value=1).double()
    slope = upstream * (signs @ layer.weight.double().T) * 2 / 128**2
    errors = (layer.counters.grad - slope.T @ signs).abs().amax(1)
    assert (errors <= 2**-21 * slope.abs().sum(0)).tolist() == [n != 2 for n in range(40)]
    assert not layer.counters.grad[2].isfinite().any()


def test_a_large_batchs_gradient_can_be_batched_and_differentiated():
    layer, x = QuantumPerceptronLayer(128, 32), torch.randn(512, 128)
    upstream, readouts = torch.randn(2, 512, 32, requires_grad=True), layer(x)

    def grad(outer, **options):
        return torch.autograd.grad(readouts, layer.counters, outer, True, **options)[0]

    each = torch.stack([grad(part.detach()) for part in upstream])
    torch.testing.assert_close(grad(upstream.detach(), is_grads_batched=True), each)
    grad(upstream[0], create_graph=True).sum().backward()
    slopes = x.sign() @ layer.weight.T * 2 / 128**2
    torch.testing.assert_close(upstream.grad[0], slopes * x.sign().sum(1, keepdim=True))


@pytest.mark.parametrize("shots", [1, 30, 1500])
def test_a_large_calls_shots_are_binomial_and_independent(shots):
    layer = QuantumPerceptronLayer.from_weights([[1] * 8] * 2, shots=shots, seed=0)
    x = torch.where(torch.arange(8) < torch.arange(9)[:, None], 1.0, -1.0).repeat(20_000, 1)
    hits = (layer(x).detach() * shots).round().long().view(-1, 9, 2).numpy()
    assert layer.readout.shots_used == hits.size * shots
    assert np.unique(hits[:, [0, 8]]).tolist() == [shots]
    assert not hits[:, 4].any()
    for raised in (1, 2, 3, 5, 6, 7):
        seen = np.bincount(hits[:, raised].ravel(), minlength=shots + 1).cumsum() / 40_000
        expected = binom.cdf(np.arange(shots + 1), shots, (raised / 4 - 1) ** 2)
        assert np.abs(seen - expected).max() < 0.009
        assert abs(np.corrcoef(hits[:, raised].T)[0, 1]) < 0.03


@pytest.mark.parametrize("synthesis", ["compact", "paper"])
def test_circuit_gives_the_layers_readout(synthesis):
    layer, x = QuantumPerceptronLayer(13, 3, synthesis=synthesis), torch.randn(13).double()
    state = Statevector(layer.circuit(x, neuron=2).remove_final_measurements(inplace=False))
    fired = state.probabilities([4])[1] if synthesis == "paper" else state.probabilities()[0]
    assert fired == pytest.approx(layer(x)[2].item(), abs=1e-10)


@pytest.mark.parametrize("shots", [None, 10])
@pytest.mark.parametrize("leading", [(), (0,), (2, 3), (2, 0)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_shapes_and_dtypes_follow_nn_linear(leading, dtype, shots):
    x = torch.randn(*leading, 5, dtype=dtype)
    for neurons in (3, 40):
        ours = QuantumPerceptronLayer(5, neurons, shots=shots)(x)
        theirs = nn.Linear(5, neurons, dtype=dtype)(x)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)


def test_autocast_does_not_round_the_overlap():
    x = torch.ones(1, 2048, dtype=torch.bfloat16, requires_grad=True)
    weights = torch.ones(1, 2048)
    weights[0, 0] = -1
    with torch.autocast("cpu"):
        readout = QuantumPerceptronLayer.from_weights(weights)(x)
    readout.backward()
    assert readout.item() == pytest.approx((2046 / 2048) ** 2, abs=1e-7)
    assert x.grad[0, 0] < 0 < x.grad[0, 1]


def test_padded_weights_start_balanced():
    assert QuantumPerceptronLayer(10, 7).weight[:, 10:].sum(1).tolist() == [0] * 7


def test_simulated_shots_are_binomial_and_repeat_with_the_seed():
    def sequence(seed):
        layer = QuantumPerceptronLayer.from_weights([[1, 1, 1, 1]], shots=100, seed=seed)
        return torch.cat([layer(torch.tensor([[1, 1, 1, -1]] * 2)) for _ in range(300)]).detach()

    assert sequence(0).mean() == pytest.approx(0.25, abs=0.006)
    assert sequence(0).std() == pytest.approx(0.0433, abs=0.004)
    assert torch.equal(sequence(0), sequence(0))
    assert not torch.equal(sequence(0), sequence(1))


@pytest.mark.parametrize("sampled", [False, True])
def test_gradients_are_the_closed_forms_and_run_no_circuits(sampled):
    options = {"sampler": samplers.aer(), "shots": 10} if sampled else {}
    layer, upstream = QuantumPerceptronLayer(6, 3, **options), torch.randn(4, 3)
    x = (3 * torch.randn(4, 6)).requires_grad_()
    readouts = layer(x)
    (readouts * upstream).sum().backward()
    signs = nn.functional.pad(x.detach().sign(), (0, 2), value=1).requires_grad_()
    weight = layer.weight.requires_grad_()
    ((signs @ weight.T / 8) ** 2 * upstream).sum().backward()
    torch.testing.assert_close(x.grad, signs.grad[:, :6] * (x.abs() <= 4))
    torch.testing.assert_close(layer.counters.grad, weight.grad)
    if sampled:
        assert layer.readout.shots_used == 4 * 3 * 10
        torch.testing.assert_close(readouts * 10, (readouts * 10).round())


def test_trains_behind_a_cnn_with_adam(all_digits):
    images, labels = (
        torch.tensor(all_digits[0]).float().view(-1, 1, 8, 8),
        torch.tensor(all_digits[1]),
    )
    cnn = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 64))
    model = nn.Sequential(cnn, QuantumPerceptronLayer(64, 10))
    optimizer, before = torch.optim.Adam(model.parameters()), model[1].weight
    for rows in torch.randint(1200, (300, 64)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[rows] / 16), labels[rows]).backward()
        optimizer.step()
    assert (model(images[1200:] / 16).argmax(1) == labels[1200:]).float().mean() > 0.8
    assert model[1].weight.unique().tolist() == [-1, 1]
    assert not torch.equal(model[1].weight, before)


def test_copies_and_saves_after_a_sampler_has_run():
    layer = QuantumPerceptronLayer(4, 2, sampler=samplers.aer(), shots=20)
    layer(layer.weight)
    file = io.BytesIO()
    torch.save(layer, file)
    fresh = QuantumPerceptronLayer(4, 2).double()
    fresh.load_state_dict(layer.state_dict())
    for twin in (
        copy.deepcopy(layer),
        torch.load(io.BytesIO(file.getvalue()), weights_only=False),
        fresh,
    ):
        assert twin(layer.weight).diagonal().tolist() == [1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: QuantumPerceptronLayer(4, 1)(torch.ones(2, 5)), r"4 features.*\(2, 5\)"),
        (lambda: QuantumPerceptronLayer(2, 1)(torch.tensor([1, torch.nan])), "NaN"),
        (lambda: QuantumPerceptronLayer(0, 1), "in_features"),
        (lambda: QuantumPerceptronLayer(2**30, 1), "limit"),
        (lambda: QuantumPerceptronLayer(4, 1, shots=0), "shots"),
        (lambda: QuantumPerceptronLayer(4, 1, synthesis="fast"), "'fast'.*compact"),
        (lambda: QuantumPerceptronLayer(4, 1, mitigate=True), "needs a sampler"),
        (lambda: QuantumPerceptronLayer(4, 1).counts(torch.ones(4)), "no counts"),
        (lambda: QuantumPerceptronLayer.from_weights([[1, 1, 1]]), "shape"),
        (lambda: QuantumPerceptronLayer.from_weights([[1, 0.5]]), r"\+1 or -1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_forward_pass_imports_only_torch():
    code = (
        "import sys, torch, qtorch_perceptron as q; q.QuantumPerceptronLayer(4, 1)(torch.ones(4));"
        "print({'lightning', 'qiskit', 'sklearn', 'torchvision'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
