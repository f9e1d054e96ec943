"""What a model picks from its data when nothing is asked for."""

import numpy as np
import pytest
import torch
from sklearn.svm import SVC

from qtorch_perceptron import (
    DigitsDataModule,
    QuantumPerceptronClassifier,
    QuantumPerceptronModule,
    load,
)
from qtorch_perceptron.nn import Binarizer, PooledHead, ThresholdHead, VoteHead, WiredLayer
from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.optim import CounterRule


def built(inputs, head, samples=100, **binarizer):
    model = Model(Binarizer(**binarizer), None, head)
    model.fit_to(inputs, [0, 1], np.array([samples // 2] * 2), seed=0)
    return model


@pytest.mark.parametrize(
    ("shape", "samples", "qubits", "is_wired"),
    [
        ((1, 28, 28), 100, 8, True),
        ((3, 64, 64), 60_000, 9, True),
        ((1, 3, 3), 100, 8, False),
        ((13,), 100, 9, False),
        ((784,), 100, 9, True),
    ],
)
@pytest.mark.parametrize("head", [PooledHead, ThresholdHead])
def test_the_width_stays_small_whatever_the_input(head, shape, samples, qubits, is_wired):
    layer = built(torch.rand(20, *shape), head(), samples).head.layer
    assert (layer.num_qubits, isinstance(layer, WiredLayer)) == (qubits, is_wired)


def test_what_was_asked_for_is_kept():
    images = torch.rand(20, 1, 28, 28)
    assert built(images, PooledHead(), levels=2).head.layer.num_qubits == 11
    assert built(images, PooledHead(), min_qubits=13).head.layer.num_qubits == 13
    assert built(images, PooledHead(qubits=5)).head.layer.num_qubits == 5
    assert built(images, ThresholdHead(threshold=0.3)).head.layer.num_qubits == 12
    assert built(images, PooledHead(), edges=0, size=20).head.shape == (4, 20, 20)
    assert built(images, VoteHead()).head.shape == (3, 28, 28)


def test_the_step_is_smaller_in_a_longer_fit_unless_it_was_chosen():
    def first_step(steps, **settings):
        rule = CounterRule(head, **settings)
        rule.plan(steps)
        return rule.param_groups[0]["lr"]

    head = built(torch.rand(9, 4), PooledHead()).head
    assert [first_step(steps) for steps in (0, 100, 10_000)] == pytest.approx([0.1, 0.1, 0.015])
    assert 0.01 < first_step(float("inf")) < 0.015
    assert first_step(10_000, lr=0.3) == 0.3


def test_large_images_with_a_wide_border_keep_their_accuracy_with_shots(all_digits):
    rows, labels = all_digits
    images = np.pad(np.kron(rows.reshape(-1, 8, 8), np.ones((3, 3))), [(0, 0), (8, 8), (8, 8)])
    model = QuantumPerceptronClassifier(epochs=8, random_state=0).fit(images[::2], labels[::2])
    exact = model.score(images[1::2], labels[1::2])
    assert exact > SVC(C=3).fit(rows[::2], labels[::2]).score(rows[1::2], labels[1::2]) - 0.025
    assert model.set_params(shots=1024).score(images[1::2], labels[1::2]) > exact - 0.01


def test_what_was_picked_is_saved_and_resumes(make_trainer, tmp_path):
    data, path = DigitsDataModule("bundled"), tmp_path / "picked.ckpt"
    trainer = make_trainer(max_epochs=1)
    trainer.fit(model := QuantumPerceptronModule(head=PooledHead(2), seed=0), data)
    trainer.save_checkpoint(path)
    images = data.test_set.inputs
    np.testing.assert_array_equal(load(path).predict_proba(images), model.predict_proba(images))
    resumed = QuantumPerceptronModule(binarizer=Binarizer(), head=PooledHead(2))
    make_trainer(max_epochs=2).fit(resumed, data, ckpt_path=path)
    assert torch.equal(resumed.layer.wiring, model.layer.wiring)
