"""The convolutional network with no backprop."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qtorch_perceptron import (
    DigitsDataModule,
    QuantumConv2d,
    QuantumPerceptronClassifier,
    QuantumPerceptronModule,
    load,
    samplers,
)
from qtorch_perceptron.devices import ShotBudgetError
from qtorch_perceptron.nn import Binarizer, ConvHead, SmallCNN
from qtorch_perceptron.nn.filters import cluster
from qtorch_perceptron.nn.whitening import Whitening


def module(filters=48, **options):
    head = ConvHead(filters, kernel_size=3)
    return QuantumPerceptronModule(
        binarizer=Binarizer(levels=2, edges=1), head=head, seed=0, **options
    )


@pytest.fixture(scope="module")
def trained(make_trainer):
    model, data, trainer = module(), DigitsDataModule("bundled"), make_trainer(max_epochs=6)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.autograd, "backward", None)
        patch.setattr(torch.autograd, "grad", None)
        trainer.fit(model, data)
    return model, data.test_set, trainer


@given(st.integers(1, 3), st.sampled_from([2, 40]), st.integers(1, 2), st.integers(1, 2))
def test_a_scan_gives_the_roots_of_the_readouts(channels, filters, stride, dilation):
    conv = QuantumConv2d(channels, filters, (3, 2), stride, 1, dilation, seed=0)
    x = torch.randn(5, channels, 9, 8)
    torch.testing.assert_close(torch.cat(list(conv.scan(x))), conv(x).sqrt().movedim(1, 3))


def test_clustering_finds_the_shapes_behind_noisy_patches():
    shapes = torch.randn(3, 64).sign()
    patches = shapes.repeat(200, 1) * torch.where(torch.rand(600, 64) < 0.1, -1, 1)
    filters = cluster(patches, 12, np.random.default_rng(0))
    # Where all shapes agree, a filter has nothing to look for.
    telling = shapes.sum(0).abs() < 3
    assert ((shapes[:, telling] @ filters[:, telling].T).amax(1) == telling.sum()).all()


def test_whitening_evens_out_the_strongest_directions():
    features = torch.randn(400, 2) @ (10 * torch.randn(2, 40)) + torch.randn(400, 40) + 5
    whitening = Whitening(40)
    whitening.fit(features, np.random.default_rng(0))
    whitened = whitening.products(features, torch.eye(40))
    sizes = torch.linalg.svdvals(whitened)
    assert sizes[0] < 1.15 * sizes[5]
    assert whitened.square().sum(1).mean() == pytest.approx(1, abs=1e-3)
    assert whitened.mean(0).abs().max() < 1e-4
    weights = torch.randn(400, 3)
    torch.testing.assert_close(
        whitening.sums(features, weights), weights.T @ whitened, atol=1e-2, rtol=0
    )


def test_it_learns_digits_with_binary_weights_and_keeps_that_with_shots(trained, tmp_path):
    model, test, trainer = trained
    exact = np.mean(model.predict(test.inputs) == test.labels.numpy())
    assert exact > 0.96
    trainer.save_checkpoint(tmp_path / "conv.ckpt")
    loaded = load(tmp_path / "conv.ckpt")
    np.testing.assert_array_equal(
        loaded.predict_proba(test.inputs), model.predict_proba(test.inputs)
    )
    loaded.set_readout(shots=1024, seed=0)
    assert np.mean(loaded.predict(test.inputs) == test.labels.numpy()) > exact - 0.01
    assert loaded.readout.shots_used == len(test) * 48 * 64 * 1024


def test_remembered_features_change_nothing(make_trainer, monkeypatch):
    def fitted():
        scanned.clear()
        make_trainer(max_epochs=2).fit(model := module(4), DigitsDataModule("bundled"))
        return model.model.head.table_counters, sum(scanned)

    scanned, scan = [], QuantumConv2d.scan
    monkeypatch.setattr(QuantumConv2d, "scan", lambda s, x: scanned.append(len(x)) or scan(s, x))
    counters, images = fitted()
    monkeypatch.setattr("qtorch_perceptron.nn.heads.conv_head._REMEMBERED_BYTES", 0)
    anew, more = fitted()
    torch.testing.assert_close(counters, anew)
    assert more > 2 * images


def test_on_a_sampler_every_patch_is_a_circuit_and_the_budget_covers_all():
    images, labels = np.random.default_rng(0).random((20, 3, 3)), np.arange(20) % 2
    head = ConvHead(2, kernel_size=3, active=0.5)
    model = QuantumPerceptronClassifier(head=head, levels=1, epochs=1, random_state=0)
    model, inputs = model.fit(images, labels).model_, torch.tensor(images[:2, None]).float()
    exact, shots = model.read(inputs), 2 * 2 * 9 * 20_000
    model.set_readout(sampler=samplers.aer(), shots=20_000, shot_budget=shots, seed=0)
    assert model.estimate(inputs).shots == shots
    with pytest.raises(ShotBudgetError):
        model.read(inputs.repeat(200, 1, 1, 1))
    measured = model.read(inputs)
    assert model.readouts[0].shots_used == shots
    assert 0 < (measured - exact).abs().max() < 0.1


@pytest.mark.parametrize("shape", [(3, 5, 9), (1, 1, 7), (1, 2, 2)])
def test_any_images_will_do(shape):
    labels = np.arange(60) % 2
    images = (
        np.random.default_rng(0).random((60, *shape[1:], shape[0])) + labels[:, None, None, None]
    )
    model = QuantumPerceptronClassifier(
        head=ConvHead(8, active=0.5), levels=2, edges=1, epochs=20, random_state=0
    )
    assert model.fit(images, labels).score(images, labels) > 0.9


def test_what_it_cannot_do_is_refused_by_name(trained, make_trainer):
    with pytest.raises(ValueError, match="reads images"):
        QuantumPerceptronClassifier(head=ConvHead(2)).fit(np.eye(4), [0, 1, 0, 1])
    with pytest.raises(ValueError, match="must be odd"):
        ConvHead(kernel_size=4)
    with pytest.raises(ValueError, match="drop adaptive"):
        trained[0].model.head.evidence(None)
    for frontend, cause in [
        (SmallCNN(), "reads images"),
        (torch.nn.Conv2d(1, 1, 1), "no error back"),
    ]:
        hybrid = QuantumPerceptronModule(frontend=frontend, head=ConvHead(2))
        with pytest.raises(ValueError, match=cause):
            make_trainer(max_steps=1).fit(hybrid, DigitsDataModule("bundled"))


@pytest.mark.parametrize("precision", ["64-true", "bf16-mixed"])
def test_it_trains_in_other_precisions(make_trainer, precision):
    trainer, data = make_trainer(max_epochs=2, precision=precision), DigitsDataModule("bundled")
    trainer.fit(model := module(16), data)
    assert trainer.test(model, data, verbose=False)[0]["test/accuracy"] > 0.85
