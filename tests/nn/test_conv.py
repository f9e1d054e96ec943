import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from qtorch_perceptron import QuantumConv2d, QuantumPerceptronLayer, samplers

pairs = st.tuples(st.integers(1, 3), st.integers(1, 3))


@given(st.integers(1, 3), pairs, pairs, st.tuples(st.integers(0, 2), st.integers(0, 2)), pairs)
def test_equals_the_layer_on_unfolded_patches(channels, kernel, stride, padding, dilation):
    conv = QuantumConv2d(channels, 4, kernel, stride, padding, dilation)
    x = torch.randn(2, channels, 7, 9, requires_grad=True)
    patches = nn.functional.unfold(x, kernel, dilation, padding, stride).mT
    layer = QuantumPerceptronLayer(patches.shape[2], 4)
    layer.load_state_dict(conv.state_dict())
    shape = nn.Conv2d(channels, 4, kernel, stride, padding, dilation)(x).shape
    expected, upstream = layer(patches).mT.reshape(shape), torch.randn(shape)
    slopes = torch.autograd.grad(expected, [x, layer.counters], upstream)
    for shots, tolerance in ((None, 1e-7), (10**8, 1e-3)):
        readouts = conv.set_readout(shots=shots)(x)
        torch.testing.assert_close(readouts, expected, atol=tolerance, rtol=0)
        torch.testing.assert_close(
            torch.autograd.grad(readouts, [x, conv.counters], upstream), slopes
        )


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("shape", [(2, 5, 6), (0, 2, 5, 6)])
@pytest.mark.parametrize("shots", [None, 5])
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_shapes_follow_nn_conv2d(padding, shape, shots):
    x = torch.randn(shape)
    ours = QuantumConv2d(2, 3, (2, 3), padding=padding, shots=shots)
    assert ours(x).shape == nn.Conv2d(2, 3, (2, 3), padding=padding)(x).shape
    exact, sampled = (ours.set_readout(shots=count)(x) for count in (None, 10**8))
    torch.testing.assert_close(exact, sampled, atol=1e-3, rtol=0)


def test_equal_patches_get_independent_shots():
    conv = QuantumConv2d(1, 1, 2, sampler=samplers.aer(), shots=100, seed=0)
    conv.load_state_dict({"counters": torch.tensor([[1.0, 1, 1, -1]])})
    readouts = conv(torch.ones(1, 1, 16, 16)).detach()
    assert readouts.mean() == pytest.approx(0.25, abs=0.012)
    assert readouts.std() == pytest.approx(0.043, abs=0.008)


@pytest.fixture
def network():
    layers = QuantumConv2d(1, 3, 3), nn.BatchNorm2d(3), nn.Flatten(), QuantumPerceptronLayer(48, 40)
    return nn.Sequential(*layers)


def test_compiles_without_a_graph_break(network):
    x = torch.randn(5, 1, 6, 6, requires_grad=True)
    compiled = torch.compile(network, fullgraph=True, backend="aot_eager")
    ours, expected = compiled(x), network(x)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, expected)))


def test_exports_with_any_batch_size(network):
    sizes = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(network.eval(), (torch.randn(5, 1, 6, 6),), dynamic_shapes=sizes)
    x = torch.randn(9, 1, 6, 6)
    torch.testing.assert_close(program.module()(x), network(x))
    with pytest.raises(RuntimeError, match="NaN"):
        program.module()(x * torch.nan)


def test_mixed_precision_changes_nothing(network):
    x = torch.randn(5, 1, 6, 6)
    with torch.autocast("cpu"):
        mixed = network(x)
    assert torch.equal(mixed, network(x))


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"\(batch, 2, height, width\)"):
        QuantumConv2d(2, 1, 3)(torch.ones(1, 1, 4, 4))
    with pytest.raises(ValueError, match="kernel spans"):
        QuantumConv2d(1, 1, 3)(torch.ones(1, 1, 2, 4))
    with pytest.raises(ValueError, match="stride of 1"):
        QuantumConv2d(1, 1, 3, stride=2, padding="same")
