"""Quantum layers in a row."""

import numpy as np
import pytest
import torch
from torch import nn

from qtorch_perceptron import (
    DigitsDataModule,
    QuantumConv2d,
    QuantumPerceptronLayer,
    QuantumPerceptronModule,
    load,
    samplers,
)
from qtorch_perceptron.nn import Binarizer, PooledHead, QuantumStack, ReadoutSign


@pytest.mark.parametrize("shape", [(50, 3), (10, 3, 4, 2)])
def test_the_thresholds_lie_around_the_mean_amplitudes_of_the_training_batches(shape):
    sign, readouts = ReadoutSign(3), torch.rand(shape)
    amplitudes = readouts.sqrt().movedim(1, -1)
    spreads, means = torch.std_mean(amplitudes.flatten(0, -2), 0, correction=0)
    expected = torch.where(
        amplitudes > means + torch.tensor([-1, 0, 1]) * spreads, 1.0, -1.0
    ).movedim(-1, 1)
    assert torch.equal(sign(readouts), expected)
    assert torch.equal(sign.eval()(readouts[:2]), expected[:2])
    torch.testing.assert_close(sign.means, means)


def test_a_fixed_threshold_is_on_the_readout_and_zero_has_a_gradient():
    readouts = torch.tensor([[0.0], [0.5], [0.51], [-0.02]], requires_grad=True)
    signs = ReadoutSign(1, threshold=0.5)(readouts)
    assert signs.flatten().tolist() == [-1, -1, 1, -1]
    signs.sum().backward()
    assert readouts.grad.isfinite().all()
    assert readouts.grad[1] > 0
    with pytest.raises(ValueError, match=r"batch, 2"):
        ReadoutSign(2)(readouts)


def test_two_layers_beat_one_in_a_plain_loop(all_digits):
    def accuracy(*layers):
        network = nn.Sequential(*layers)
        optimizer = torch.optim.Adam(network.parameters())
        for rows in torch.randint(1300, (500, 64)):
            optimizer.zero_grad()
            nn.functional.cross_entropy(30 * network(bits[rows]), labels[rows]).backward()
            optimizer.step()
        return (network.eval()(bits[1300:]).argmax(1) == labels[1300:]).float().mean()

    order = torch.randperm(1797)
    bits, labels = torch.tensor(all_digits[0] > 7)[order], torch.tensor(all_digits[1])[order]
    one = accuracy(QuantumPerceptronLayer(64, 10))
    two = accuracy(
        QuantumPerceptronLayer(64, 256), ReadoutSign(256), QuantumPerceptronLayer(256, 10)
    )
    assert two > max(one + 0.02, 0.9)


def test_a_stack_trains_under_the_module_and_runs_on_a_sampler(make_trainer, tmp_path):
    stack, data = QuantumStack(64, [32]), DigitsDataModule("bundled", positive=3, negative=0)
    before = stack.layers[1].weight
    model = QuantumPerceptronModule(
        binarizer=Binarizer(levels=1), frontend=stack, head=PooledHead(1), seed=0
    )
    (trainer := make_trainer(max_epochs=10)).fit(model, data)
    assert not torch.equal(before, stack.layers[1].weight)
    trainer.save_checkpoint(tmp_path / "stack.ckpt")
    images, labels = data.test_set.inputs, model.labels_of(data.test_set.labels.numpy())
    assert np.mean(load(tmp_path / "stack.ckpt").predict(images) == labels) > 0.95
    measured = load(tmp_path / "stack.ckpt", sampler=samplers.aer(), shots=1024, seed=0)
    assert measured.predict(images[:4]).tolist() == labels[:4].tolist()
    assert measured.readout.shots_used == 4 * (32 + 2) * 1024


@pytest.mark.parametrize(
    "layers",
    [
        lambda: [nn.Flatten(), QuantumPerceptronLayer(64, 8)],
        lambda: [
            QuantumConv2d(1, 8, 8),
            nn.Flatten(),
            QuantumPerceptronLayer(8, 4),
            ReadoutSign(4),
        ],
    ],
)
def test_readouts_that_would_all_count_as_one_are_refused(make_trainer, layers):
    model = QuantumPerceptronModule(frontend=nn.Sequential(*layers()))
    with pytest.raises(ValueError, match=r"put a ReadoutSign\(8\)"):
        make_trainer(max_steps=1).fit(model, DigitsDataModule("bundled"))
