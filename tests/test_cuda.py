"""The layers and a Trainer on a GPU, against the same on the CPU."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Callback, ModelCheckpoint

from qtorch_perceptron import (
    DigitsDataModule,
    QuantumConv2d,
    QuantumPerceptronLayer,
    QuantumPerceptronModule,
    load,
)
from qtorch_perceptron.nn import (
    Augment,
    Binarizer,
    ConvHead,
    PooledHead,
    SmallCNN,
    ThresholdHead,
    VoteHead,
    WiredLayer,
)
from qtorch_perceptron.optim import CounterRule, PaperRule

DEVICE = "cuda"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

LAYERS = {
    "layer": (lambda: QuantumPerceptronLayer(1500, 40), (7, 1500)),
    "wired": (lambda: WiredLayer(300, 5), (7, 300)),
    "convolution": (lambda: QuantumConv2d(3, 8, 3, padding=1), (4, 3, 9, 9)),
}
MODELS = {
    "pooled": lambda: {"head": PooledHead(8), "augment": Augment()},
    "thresholds": lambda: {"head": ThresholdHead(), "shots": 1000},
    "votes": lambda: {"head": VoteHead(), "augment": Augment(sharp=True), "shots": 256},
    "wired": lambda: {"head": PooledHead(8, qubits=6)},
    "convolution": lambda: {"binarizer": Binarizer(levels=2, edges=1), "head": ConvHead(64)},
    "paper": lambda: {
        "binarizer": Binarizer(threshold=10),
        "head": ThresholdHead(threshold=0.3),
        "rule": PaperRule,
    },
    "hybrid": lambda: {
        "binarizer": Binarizer(levels=3),
        "frontend": SmallCNN(3, stages=((16, 16),), pooled=3, quantum=True),
        "head": PooledHead(4),
        "rule": partial(CounterRule, lr=0.02),
    },
}


def trainer(accelerator=DEVICE, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saves = "callbacks" in options
    return Trainer(
        accelerator=accelerator, devices=1, enable_checkpointing=saves, **quiet, **options
    )


def module(name):
    torch.manual_seed(0)
    return QuantumPerceptronModule(seed=0, **MODELS[name]())


def digits():
    return DigitsDataModule(split="bundled", positive=3, negative=0, validation=0.2, batch_size=16)


@pytest.mark.parametrize("shots", [None, 10**9])
@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_readouts_and_gradients_equal_the_cpus(name, autocast, shots):
    make, shape = LAYERS[name]
    layer, x = make(), torch.randn(shape, requires_grad=True)
    moved = copy.deepcopy(layer).to(DEVICE).set_readout(shots=shots)
    moved_x = x.detach().to(DEVICE).requires_grad_()
    with torch.autocast(DEVICE, enabled=autocast):
        readouts = moved(moved_x)
    assert readouts.device.type == DEVICE
    expected, tolerance = layer(x), 1e-3 if shots else 1e-6
    torch.testing.assert_close(readouts.cpu(), expected, atol=tolerance, rtol=0)
    torch.testing.assert_close(
        torch.func.vmap(moved)(moved_x).cpu(), expected, atol=tolerance, rtol=0
    )
    slopes = torch.autograd.grad(readouts.sum(), [moved_x, moved.counters])
    expected_slopes = torch.autograd.grad(expected.sum(), [x, layer.counters])
    # cuDNN takes a convolution's gradients with ten bits of mantissa.
    torch.testing.assert_close(slopes, expected_slopes, check_device=False, atol=1e-3, rtol=1e-2)


class Crash(Callback):
    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == 3:
            raise MemoryError


@pytest.mark.parametrize("name", MODELS)
def test_a_trainer_fits_tests_and_resumes(name, tmp_path):
    whole, resumed, data = module(name), module(name), digits()
    trainer(max_epochs=10).fit(whole, data)
    crashing = trainer(max_epochs=10, callbacks=[Crash(), ModelCheckpoint(tmp_path, "last")])
    with pytest.raises(MemoryError):
        crashing.fit(module(name), data)
    (last := trainer(max_epochs=10)).fit(resumed, data, ckpt_path=tmp_path / "last.ckpt")
    assert [row["epoch"] for row in resumed.history] == list(range(10))
    if name != "hybrid":  # cuDNN's gradients differ from run to run
        torch.testing.assert_close(resumed.state_dict(), whole.state_dict())

    (results,) = last.test(resumed.set_readout(), data, verbose=False)
    assert results["test/accuracy"] > 0.75
    last.save_checkpoint(tmp_path / "end.ckpt")
    on_cpu, on_gpu = (
        m.predict(data.test_set.inputs) for m in (load(tmp_path / "end.ckpt"), resumed.to(DEVICE))
    )
    assert np.mean(on_cpu == on_gpu) > 0.97


@pytest.mark.parametrize("precision", ["16-mixed", "bf16-mixed"])
def test_a_hybrid_trains_in_mixed_precision(precision):
    hybrid, data, mixed = module("hybrid"), digits(), trainer(max_epochs=10, precision=precision)
    mixed.fit(hybrid, data)
    assert mixed.test(hybrid, data, verbose=False)[0]["test/accuracy"] > 0.75
