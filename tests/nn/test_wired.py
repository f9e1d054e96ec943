"""Wired neurons, all their outcomes, and the head of votes."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from qiskit.quantum_info import Statevector
from scipy.linalg import hadamard
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score

from qtorch_perceptron import (
    DigitsDataModule,
    QuantumPerceptronClassifier,
    QuantumPerceptronLayer,
    QuantumPerceptronModule,
    load,
    samplers,
)
from qtorch_perceptron.devices import ShotBudgetError
from qtorch_perceptron.nn import Augment, Binarizer, SmallCNN, VoteHead, Voting, WiredLayer


def products(layer, x):
    signs = np.c_[np.where(x.numpy(force=True) > 0, 1, -1), np.ones(len(x))]
    return signs[:, layer.wiring.numpy()] * layer.weight.numpy()


@given(st.integers(1, 200), st.integers(1, 5), st.integers(1, 7), st.integers(0, 99))
def test_a_wired_neuron_is_a_plain_one_on_its_bits(features, neurons, qubits, seed):
    layer = WiredLayer(features, neurons, qubits, seed=seed)
    x = torch.randn(3, features, generator=torch.Generator().manual_seed(seed)).round()
    expected = (products(layer, x) @ hadamard(2**qubits) / 2**qubits) ** 2
    for form in (x, x > 0):
        np.testing.assert_allclose(layer.outcomes(form).detach(), expected, atol=1e-7)
        np.testing.assert_allclose(layer(form).detach(), expected[..., 0], atol=1e-7)
    assert layer(x[0]).shape == (neurons,)


def test_a_wired_layer_has_circuits_counts_and_a_cost():
    layer, x = WiredLayer(100, 3, 3, seed=0), torch.randn(4, 100)
    exact = layer(x).detach()
    state = Statevector(layer.circuit(x[1], 2).remove_final_measurements(inplace=False))
    assert state.probabilities()[0] == pytest.approx(exact[1, 2].item())
    layer.set_readout(sampler=samplers.aer(), shots=2000, seed=0)
    wanted = torch.rand(4, 3).numpy() < 0.6
    counts = layer.counts(x, wanted=wanted)
    np.testing.assert_allclose(counts.readouts, exact.numpy() * wanted, atol=0.04)
    assert np.array_equal(counts.shots, 2000 * wanted)
    assert layer.estimate(x).circuits == 12


@pytest.mark.parametrize("shots", [None, 50])
def test_gradients_of_outcomes_are_the_closed_forms(shots):
    layer, upstream = WiredLayer(9, 2, 3, shots=shots), torch.randn(4, 2, 8)
    x = torch.randn(4, 9).clamp(-3, 3).requires_grad_()
    (layer.outcomes(x) * upstream).sum().backward()
    signs, weight = x.detach().sign().requires_grad_(), layer.weight.requires_grad_()
    wired = torch.cat([signs, torch.ones(4, 1)], 1)[:, layer.wiring]
    (((wired * weight) @ torch.tensor(hadamard(8)).float() / 8) ** 2 * upstream).sum().backward()
    torch.testing.assert_close(x.grad, signs.grad)
    torch.testing.assert_close(layer.counters.grad, weight.grad)


def test_a_plain_layers_first_outcome_is_its_readout():
    layer, x = QuantumPerceptronLayer(13, 3), torch.randn(2, 5, 13)
    torch.testing.assert_close(layer.outcomes(x)[..., 0], layer(x))
    torch.testing.assert_close(layer.outcomes(x).sum(-1), torch.ones(2, 5, 3))
    with pytest.raises(ValueError, match="up to 12 qubits"):
        QuantumPerceptronLayer(2**13, 1).outcomes(torch.ones(2**13))


def test_wiring_goes_where_the_bits_vary():
    images = torch.zeros(50, 2, 32, 32)
    images[:, :, 20:28, 4:12] = torch.randn(50, 2, 8, 8)
    layer = WiredLayer(2 * 32 * 32, 5, seed=0)
    layer.wire(images, seed=0)
    _, rows, columns = np.unravel_index(layer.wiring.numpy(), images.shape[1:])
    assert (rows.mean(), columns.mean()) == pytest.approx((23.5, 7.5), abs=1)
    table = torch.randn(50, 20) * (torch.arange(20) % 2)
    layer = WiredLayer(20, 5, seed=0)
    layer.wire(table, seed=0)
    assert layer.wiring.unique().tolist() == [*range(1, 20, 2), 20]
    with pytest.raises(ValueError, match="no bit varies"):
        layer.wire(table[:1])


def test_votes_descend_the_cross_entropy():
    head, labels = VoteHead(3, qubits=3, shots=10**14), torch.arange(300) % 4
    head.build(20, 4, seed=0)
    head.layer.counters.data.normal_()
    signs = torch.randn(300, 20).sign().requires_grad_()
    with torch.no_grad():
        votes = copy.deepcopy(head).vote(signs, labels, Voting(0.5, 0, on_patterns=True))
    table = head.table.requires_grad_()
    sums = head(signs) @ table.T * 2.5 / 3**0.5
    logits = 0.5 * (sums - sums.mean(0))
    torch.nn.functional.cross_entropy(logits, labels, reduction="sum").backward()
    slopes = head.layer.counters.grad, table.grad, signs.grad
    for voted, slope in zip((*votes.counters, votes.patterns), slopes, strict=True):
        torch.testing.assert_close(voted / voted.norm(), -slope / slope.norm(), atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def chip(make_trainer):
    data = DigitsDataModule(split="bundled", batch_size=128)
    model = QuantumPerceptronModule(binarizer=Binarizer(levels=8), head=VoteHead(), seed=0)
    trainer = make_trainer(max_epochs=15, check_val_every_n_epoch=15)
    trainer.fit(model, data)
    return model, trainer, data.test_set.inputs, data.test_set.labels.numpy()


def test_votes_classify_digits_and_come_back_from_a_checkpoint(chip, tmp_path):
    model, trainer, images, labels = chip
    assert np.mean(model.predict(images) == labels) > 0.95
    for signs in (model.model.head.table, model.layer.weight):
        assert signs.unique().tolist() == [-1, 1]
    trainer.save_checkpoint(tmp_path / "chip.ckpt")
    loaded = load(tmp_path / "chip.ckpt")
    assert np.array_equal(loaded.predict_proba(images), model.predict_proba(images))
    cost = loaded.set_readout(sampler=samplers.fake_device("fez"), pack=True).estimate(images[:100])
    assert (cost.circuits, cost.shots) == (16 + 100, 16 * 4096 + 100 * 256)
    assert loaded.set_readout(sampler=samplers.aer(), shots=7).readout.shots == 7


def test_votes_through_a_sampler_and_with_adaptive_shots(chip):
    model, _, images, _ = chip
    model, exact = copy.deepcopy(model.model), model.predict(images)

    def agreement(count, **options):
        return np.mean(model.head.decide(model.scores(images[:count], **options)) == exact[:count])

    model.set_readout(sampler=samplers.aer(), seed=0)
    assert agreement(20) >= 0.9
    assert model.readouts[0].shots_used == 20 * 25 * 256
    model.set_readout(shots=1024, seed=0)
    assert agreement(540, adaptive=True) > 0.98
    assert model.readouts[0].shots_used < 540 * 25 * 1024 / 5


def test_training_reads_a_sampler_and_allows_for_modelled_noise():
    head, signs, labels = VoteHead(2, qubits=2), torch.randn(6, 9).sign(), torch.arange(6) % 2
    head.build(9, 2, seed=0)
    with torch.no_grad():
        head.layer.set_readout(sampler=samplers.aer(), shots=10)
        head.vote(signs, labels, Voting(4, 0))
    assert head.layer.readout.shots_used == 6 * 2 * 10

    head, signs = VoteHead(25, qubits=4), torch.randn(1, 200).sign().expand(2000, -1)
    head.build(200, 2, seed=0)
    head.layer.counters.data.normal_()
    head.layer.set_readout(noise=0.03, mitigate=True, shots=64, seed=0)
    with torch.no_grad():
        gaps = head.scores(head(signs)).diff()
    assert gaps.var().item() == pytest.approx(head.gap_variances(64)[0, 1], rel=0.3)


@pytest.mark.parametrize("options", [{"head": "votes"}, {"qubits": 5}], ids=str)
def test_the_estimator_wires_a_table(options):
    model = QuantumPerceptronClassifier(**options, epochs=40, batch_size=32, random_state=0)
    assert cross_val_score(model, *load_wine(return_X_y=True), cv=3).mean() > 0.9


def test_votes_train_the_network_in_front_of_them(make_trainer):
    data = DigitsDataModule(split="bundled")
    model = QuantumPerceptronModule(frontend=SmallCNN(stages=[[8]]), head=VoteHead(4), seed=0)
    trainer = make_trainer(max_epochs=6)
    trainer.fit(model, data)
    assert trainer.test(model, data, verbose=False)[0]["test/accuracy"] > 0.85


def test_a_sharp_warp_keeps_images_whole_and_can_wait_for_small_data():
    images = torch.rand(40, 3, 6, 10)
    still = Augment(degrees=0, shift=0, zoom=0, shear=0, sharp=True, mirror=True)(images)
    same, mirrored = (
        torch.isclose(still, other, atol=1e-5).flatten(1).all(1)
        for other in (images, images.flip(3))
    )
    assert (same ^ mirrored).all() and same.any() and mirrored.any()
    augment = Augment(below=100)
    cases = (99, (1, 8, 8)), (100, (1, 8, 8)), (99, (64,))
    assert [augment.suits(*case) for case in cases] == [True, False, False]


def test_outlines_crowd_the_thresholds_of_large_images_on_a_blank_background():
    def first_threshold(side, blank):
        binarizer, images = Binarizer(levels=3, outlines=True), torch.rand(50, 1, side, side)
        binarizer.fit(images * (torch.rand_like(images) > blank))
        return binarizer.thresholds.min().item()

    cases = (28, 0.5), (28, 0), (8, 0.5)
    assert [first_threshold(*case) for case in cases] == pytest.approx(
        [1 / 64, 0.25, 0.25], abs=0.02
    )


def test_simulated_shots_on_wired_neurons_are_binomial():
    layer, x = WiredLayer(30, 4, 3, seed=0, shots=50), torch.randn(1, 30)
    exact = products(layer, x).mean(2)[0] ** 2
    for drawn in (layer(x.expand(4000, -1)).detach(), layer.counts(x.expand(4000, -1)).readouts):
        np.testing.assert_allclose(np.mean(np.array(drawn), 0), exact, atol=0.005)
        np.testing.assert_allclose(
            np.var(np.array(drawn), 0), exact * (1 - exact) / 50, rtol=0.15, atol=1e-9
        )
    assert layer.readout.shots_used == 2 * 4000 * 4 * 50


def test_a_large_call_goes_in_pieces_that_a_budget_refuses_together(monkeypatch):
    monkeypatch.setattr("qtorch_perceptron.nn.wired._MOST_SIGNS", 2 * 3 * 4)
    layer, x = WiredLayer(9, 3, 2, seed=0), torch.randn(5, 9)
    exact = layer(x)
    layer.set_readout(sampler=samplers.aer(), shots=2000, shot_budget=14 * 2000)
    assert layer.estimate(x).shots == 15 * 2000
    with pytest.raises(ShotBudgetError):
        layer(x)
    assert layer.readout.shots_used == 0
    torch.testing.assert_close(layer(x[:4]), exact[:4], atol=0.05, rtol=0)
