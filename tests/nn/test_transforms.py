"""The layers under torch's tools, against their own eager values and gradients."""

import copy
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import torchgen
import yaml
from hypothesis import given
from hypothesis import strategies as st
from torch import func, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from qtorch_perceptron import QuantumConv2d, QuantumPerceptronLayer, ops
from qtorch_perceptron.nn import (
    Augment,
    Binarizer,
    ConvHead,
    PooledHead,
    QuantumStack,
    SmallCNN,
    ThresholdHead,
    VoteHead,
)
from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.training import Loop, Settings

# So many shots are exact to three digits, but take the path of a sampler.
SHOTS = [None, 10**9]
KINDS = {
    "layer": (lambda shots: QuantumPerceptronLayer(11, 40, shots=shots), (11,)),
    "convolution": (lambda shots: QuantumConv2d(2, 3, 2, padding=1, shots=shots), (2, 3, 3)),
}


def close(ours, expected):
    torch.testing.assert_close(ours, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("shots", SHOTS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:.*unfold_backward", "ignore:.*torch.jit.script")
def test_torch_func_gives_the_eager_values_and_gradients(kind, shots):
    make, shape = KINDS[kind]
    layer, x = make(shots), (3 * torch.randn(5, *shape)).round()
    close(func.vmap(layer)(x), layer(x))
    close(func.vmap(layer, in_dims=-1)(x.movedim(0, -1)), layer(x))
    jacobian = torch.autograd.functional.jacobian(layer, x[0])
    assert jacobian.abs().max() > 0.02
    close(func.jacrev(layer)(x[0]), jacobian)
    close(func.jacfwd(layer, randomness="same")(x[0]), jacobian)

    def loss(counters, sample):
        return func.functional_call(layer, {"counters": counters}, sample).sum()

    each = [torch.autograd.grad(layer(sample).sum(), layer.counters)[0] for sample in x]
    close(func.vmap(func.grad(loss), (None, 0))(layer.counters.detach(), x), torch.stack(each))
    with pytest.raises(ValueError, match="NaN"):
        func.vmap(layer)(x * torch.nan)


@pytest.mark.parametrize("shots", SHOTS)
@pytest.mark.parametrize("kind", KINDS)
def test_an_ensemble_runs_under_vmap(kind, shots):
    make, shape = KINDS[kind]
    layers, x = [make(shots) for _ in range(3)], torch.randn(4, *shape)
    stacked, _ = func.stack_module_state(layers)
    together = func.vmap(lambda own: func.functional_call(layers[0], own, x))(stacked)
    close(together, torch.stack([layer(x) for layer in layers]))


@pytest.mark.parametrize("shots", [None, 500])
@pytest.mark.filterwarnings("ignore")
def test_a_compiled_layer_gives_the_eager_readouts(shots):
    eager, layer = (QuantumPerceptronLayer(11, 40, shots=shots, seed=0) for _ in range(2))
    compiled, x = torch.compile(layer, backend="eager", fullgraph=not shots), torch.randn(2000, 11)
    for _ in range(2):
        close(compiled(x), eager(x))


@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.filterwarnings("ignore")
def test_onnx_runtime_gives_the_same_readouts(dynamo, tmp_path):
    centre = nn.BatchNorm2d(3)
    nn.init.constant_(centre.bias, -0.05)
    layers = QuantumConv2d(1, 3, 3), centre, nn.Flatten(), QuantumPerceptronLayer(48, 40)
    network, x = nn.Sequential(*layers).eval(), torch.randn(9, 1, 6, 6)
    sizes = {"dynamic_shapes": ({0: "batch"},)} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    path = tmp_path / "network.onnx"
    torch.onnx.export(network, (x[:5],), path, input_names=["x"], dynamo=dynamo, **sizes)
    (readouts,) = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy()})
    np.testing.assert_allclose(readouts, network(x).detach(), atol=1e-6)
    assert readouts.std(0).min() > 0


def ops_on_mps():
    """From torch's own table: those with an MPS kernel, or that are made of other operations."""
    table = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = yaml.load(table.read_text(encoding="utf-8"), yaml.CSafeLoader)
    entries = {entry["func"].split("(")[0]: entry for entry in entries}
    kernels = {
        name: " ".join(entries[entry.get("structured_delegate", name)].get("dispatch", ["MPS"]))
        for name, entry in entries.items()
    }
    return {name for name, keys in kernels.items() if re.search(r"\bMPS|Composite", keys)}


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names, self.doubles = set(), set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        name = op.__name__.removesuffix(".default")
        if op.namespace == "aten":
            self.names.add(name)
        if any(getattr(leaf, "dtype", None) == torch.float64 for leaf in tree_leaves(result)):
            self.doubles.add(name)
        if name == "_adaptive_avg_pool2d":
            assert not any(np.mod(args[0].shape[2:], args[1])), "MPS pools only whole multiples"
        return result


@pytest.mark.parametrize(
    "make",
    [
        lambda: Model(Binarizer(size=6), None, PooledHead()),
        lambda: Model(Binarizer(), None, ThresholdHead("one-vs-one")),
        lambda: Model(Binarizer(), None, VoteHead()),
        lambda: Model(Binarizer(levels=1, edges=1), None, ConvHead(4)),
        lambda: Model(Binarizer(levels=1), QuantumStack(784, [8]), PooledHead(1)),
        lambda: Model(Binarizer(), None, PooledHead(2, qubits=5)),
        lambda: Model(Binarizer(levels=2), SmallCNN(2, quantum=True, dropout=0.1), PooledHead(1)),
    ],
)
def test_training_uses_only_operations_that_mps_has(make, monkeypatch):
    monkeypatch.setattr(ops, "_has_fast_int8", lambda: False)  # as on any device but the CPU
    monkeypatch.setattr(ops, "_COUNTED_UP_TO", 0)
    batch = torch.rand(12, 1, 28, 28), torch.arange(12) % 3
    settings = Settings(augment=Augment(reflect=True, mirror=True))
    loop = Loop(make(), settings, batch, [0, 1, 2], epochs=1, batch_size=12, seed=0)
    with Recorder() as stepping:
        loop.fit.start(loop.plan)
        loop.fit.step(*batch, progress=0)
        loop.fit.model.scores(batch[0])
    with Recorder() as reviewing:  # its probabilities are doubles, on the CPU
        loop.fit.review()
    supported = ops_on_mps()
    assert "cudnn_convolution" not in supported
    assert (stepping.names | reviewing.names) - supported == set()
    assert stepping.doubles <= {"lift_fresh"}  # NumPy's arrays, before they are cast


@given(st.integers(1, 15), st.integers(1, 15), st.integers(1, 5))
def test_the_small_cnn_pools_as_torch_does(height, width, pooled):
    ours = SmallCNN(stages=((2,),), pooled=pooled).eval()
    theirs = copy.deepcopy(ours)
    theirs.layers[4] = nn.AdaptiveAvgPool2d(pooled)
    images = torch.randn(2, 1, height, width)
    torch.testing.assert_close(ours.layers[:5](images), theirs.layers[:5](images))
