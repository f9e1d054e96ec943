import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_wine
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchvision.models import get_model, shufflenet_v2_x0_5

from qtorch_perceptron import (
    DigitsDataModule,
    QuantumConv2d,
    QuantumPerceptronModule,
    load,
    samplers,
)
from qtorch_perceptron.nn import Backbone, Binarizer, PooledHead, SmallCNN, ThresholdHead
from qtorch_perceptron.optim import CounterRule, PaperRule
from qtorch_perceptron.recipes import describe, rebuild

STORED = Path(os.environ.get("QTORCH_PERCEPTRON_DATA", "data")).parent / "stored" / "format1"


class OwnNetwork(nn.Module):
    def __init__(self, width, activation=None):
        super().__init__()
        self.linear, self.scale, self.activation = nn.Linear(64, width), 0.5, activation

    def forward(self, images):
        values = self.linear(images.flatten(1)) - self.scale
        return self.activation(values) if self.activation else values


@pytest.fixture
def saved(make_trainer, tmp_path):
    def train_and_save(name="model", **options):
        module, trainer = QuantumPerceptronModule(**options), make_trainer(max_steps=3)
        trainer.fit(module, DigitsDataModule(split="bundled", positive=3, negative=8))
        trainer.save_checkpoint(tmp_path / f"{name}.ckpt")
        return module, tmp_path / f"{name}.ckpt"

    return train_and_save


def test_models_come_back_in_a_fresh_process(saved, all_digits, tmp_path):
    three_channels = nn.Conv2d(1, 3, 1)
    variants = {
        "default": {},
        "resized": {
            "binarizer": Binarizer(size=6, per_pixel=True),
            "head": ThresholdHead(metric="f1"),
        },
        "cnn": {"frontend": SmallCNN(features=32)},
        "sequential": {"frontend": nn.Sequential(QuantumConv2d(1, 2, 3), nn.BatchNorm2d(2))},
        "torchvision": {
            "frontend": nn.Sequential(three_channels, shufflenet_v2_x0_5(num_classes=16))
        },
    }
    images = all_digits[0][:20]
    np.save(tmp_path / "images.npy", images)
    expected = [
        saved(name, **options)[0].predict_proba(images) for name, options in variants.items()
    ]
    code = (
        "import sys, numpy as np; from qtorch_perceptron import load; x = np.load('images.npy');"
        "np.save('out.npy', [load(f'{name}.ckpt').predict_proba(x) for name in sys.argv[1:]])"
    )
    subprocess.run([sys.executable, "-c", code, *variants], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-6)


def test_a_users_own_class_comes_back_or_is_asked_for(saved, all_digits):
    images = all_digits[0][:20]
    module, path = saved(frontend=OwnNetwork(16))
    assert np.array_equal(load(path).predict_proba(images), module.predict_proba(images))
    module, path = saved(frontend=OwnNetwork(16, torch.sin))
    with pytest.raises(ValueError, match="pass frontend="):
        load(path)
    restored = load(path, frontend=OwnNetwork(16, torch.sin))
    assert np.array_equal(restored.predict_proba(images), module.predict_proba(images))


def test_a_checkpoint_imports_no_other_package(saved):
    _, path = saved(frontend=OwnNetwork(16))
    checkpoint = torch.load(path, weights_only=True)
    checkpoint["qtorch_perceptron"]["frontend"]["class"] = ["colorsys_like_plugin", "Network"]
    torch.save(checkpoint, path)
    with pytest.raises(ValueError, match="import it first"):
        load(path)


def test_holds_no_sampler_and_switches_readout(saved, all_digits):
    small = {"binarizer": Binarizer(levels=1), "head": PooledHead(1)}
    _, path = saved(sampler=samplers.aer(), shots=10, **small)
    assert torch.load(path, weights_only=True)["qtorch_perceptron"]["format_version"] == 2
    assert b"aer" not in path.read_bytes().lower()
    images = all_digits[0][np.isin(all_digits[1], [3, 8])][:20]
    exact, sampled = load(path), load(path, sampler=samplers.aer(), shots=4000, seed=0)
    assert exact.readout_description == "exact"
    assert sampled.estimate(images).shots == 20 * 2 * 4000
    assert (sampled.predict(images) == exact.predict(images)).mean() >= 0.9
    assert sampled.layer.readout.shots_used == 20 * 2 * 4000
    assert set(exact.predict(images)) == {3, 8}


def test_bad_checkpoints_are_named(saved, make_trainer):
    _, path = saved()
    other = QuantumPerceptronModule(head=PooledHead(3))
    with pytest.raises(ValueError, match="neurons_per_class=32, not 3"):
        make_trainer().test(other, DigitsDataModule(split="bundled"), ckpt_path=path)
    checkpoint, whole = torch.load(path, weights_only=True), path.read_bytes()
    for content in (b"", b"text", whole[:100], whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="cut off"):
            load(path)
    checkpoint["qtorch_perceptron"]["format_version"] += 1
    torch.save(checkpoint, path)
    with pytest.raises(ValueError, match="upgrade"):
        load(path)


@pytest.mark.parametrize(
    ("head", "arguments", "state"),
    [
        (
            "ThresholdHead",
            {"scheme": "one-vs-all", "threshold": None},
            {"layer.counters": [[1.0, 1, -1, -1]], "cuts": [0.5], "sides": [1.0]},
        ),
        (
            "PooledHead",
            {"neurons_per_class": 1, "pooling": 0.5},
            {"layer.counters": [[1.0, -1, 1, -1], [1, 1, -1, -1]]},
        ),
    ],
)
def test_format_version_1_opens(head, arguments, state, tmp_path):
    """Users have stored this layout. A change that fails here needs a migration."""
    ours = "qtorch_perceptron.nn"
    shared = {"metric": None, "min_recall": None, "class_weight": "auto"}
    settings = {
        "threshold": None,
        "levels": 1,
        "size": None,
        "per_pixel": False,
        "min_qubits": None,
    }
    training = dict.fromkeys(("monitor", "best_state", "latest_state"))
    record = {
        "format_version": 1,
        "classes": ["no", "yes"],
        "layout": {"shape": [4]},
        "features": 4,
        "binarizer": {"class": [ours, "Binarizer"], "arguments": settings},
        "frontend": None,
        "head": {"class": [ours, head], "arguments": arguments | shared},
        "training": training | {"seed": 0, "best_value": -1.0, "history": []},
    }
    state = state | {"unit": 0.5, "temperature": 1.0, "class_weights": [1.0, 1]}
    state |= {"biases": [0.0, 0], "offsets": [0.0, 0]}
    tensors = {f"model.head.{name}": torch.tensor(value) for name, value in state.items()}
    tensors["model.binarizer.thresholds"] = torch.full((1, 4), 5.0)
    torch.save({"qtorch_perceptron": record, "state_dict": tensors}, tmp_path / "old.ckpt")
    model = load(tmp_path / "old.ckpt")
    assert model.predict([[9, 9, 0, 0], [9, 0, 9, 0]]).tolist() == ["yes", "no"]


@pytest.mark.skipif(not STORED.is_dir(), reason="needs the folder of stored checkpoints")
@pytest.mark.parametrize(
    "name", ["one_vs_one", "paper", "pooled", "quantum_conv", "sequential", "small_cnn", "table"]
)
def test_stored_checkpoints_predict_as_they_did_and_resume(name, make_trainer, tmp_path):
    path, expected = STORED / f"{name}.ckpt", np.load(STORED / "expected.npz")
    inputs, labels = expected[f"{name}/inputs"], expected[f"{name}/labels"]
    before = load(path)
    assert np.array_equal(before.predict(inputs), labels)
    np.testing.assert_allclose(
        before.predict_proba(inputs), expected[f"{name}/probabilities"], atol=1e-6
    )
    task = {"paper": {"positive": 3, "negative": 0}, "pooled": {"validation": 0.2}}.get(name, {})
    data = DigitsDataModule(split="bundled", **task)
    if name == "table":
        data = DataLoader(TensorDataset(*map(torch.tensor, load_wine(return_X_y=True))), 89)
    module = QuantumPerceptronModule(rule=PaperRule if name == "paper" else CounterRule)
    trainer = make_trainer(max_epochs=7)
    trainer.fit(module, data, ckpt_path=path)
    trainer.save_checkpoint(tmp_path / "new.ckpt")
    after = load(tmp_path / "new.ckpt")
    assert after.history[:-1] == before.history
    assert after.history[-1]["epoch"] == 6
    assert after.history[-1]["train/accuracy"] > 0.7
    assert np.array_equal(after.predict_proba(inputs), module.predict_proba(inputs))


def keys_in(value):
    if isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from keys_in(item)


def odd_network():
    shared, widened = nn.Linear(6, 6, bias=False), nn.Conv2d(1, 2, 3, padding_mode="reflect")
    widened.weight = nn.Parameter(torch.randn(2, 3, 3, 3), requires_grad=False)
    pool = nn.AdaptiveMaxPool2d((2, 3))
    norm, encoder = nn.InstanceNorm2d(2), nn.TransformerEncoderLayer(6, 2, 8, batch_first=True)
    encoder.activation = nn.ReLU()
    return nn.Sequential(widened, norm, pool, nn.Flatten(2), shared, nn.PReLU(), shared, encoder)


@pytest.mark.parametrize(
    "make",
    [
        lambda: SmallCNN(3),
        lambda: Backbone("shufflenet_v2_x0_5"),
        lambda: get_model("mobilenet_v3_small"),
        lambda: get_model("squeezenet1_1"),
        odd_network,
    ],
)
def test_front_ends_are_saved_without_torchs_private_attributes(make):
    network, images = make().eval(), torch.randn(2, 3, 32, 32)
    recipe = describe(network)
    layers = nn.Module(), nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1)
    private = {name for layer in layers for name in vars(layer) if name.startswith("_")}
    assert not private & set(keys_in(recipe))
    twin = rebuild(recipe).eval()
    twin.load_state_dict(network.state_dict())
    assert torch.equal(twin(images), network(images))
    assert [p.requires_grad for p in twin.parameters()] == [
        p.requires_grad for p in network.parameters()
    ]


def test_a_hooked_front_end_is_asked_for():
    """This relies on ``nn.Module._forward_hooks`` and ``_forward_pre_hooks``."""
    for register in (nn.Module.register_forward_hook, nn.Module.register_forward_pre_hook):
        register(layer := nn.Linear(2, 2), lambda *_: None)
        with pytest.raises(ValueError, match="hooks on Linear"):
            rebuild(describe(layer))
