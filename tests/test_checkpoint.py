import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.models import shufflenet_v2_x0_5

from qtorch_perceptron import (
    DigitsDataModule,
    QuantumConv2d,
    QuantumPerceptronModule,
    load,
    samplers,
)
from qtorch_perceptron.nn import Binarizer, PooledHead, SmallCNN, ThresholdHead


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
    assert torch.load(path, weights_only=True)["qtorch_perceptron"]["format_version"] == 1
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
