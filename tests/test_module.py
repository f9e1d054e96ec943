from functools import partial

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import Callback, EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from sklearn.metrics import accuracy_score, confusion_matrix, roc_auc_score
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from qtorch_perceptron import DigitsDataModule, QuantumPerceptronModule, load, samplers
from qtorch_perceptron.nn import Augment, Backbone, Binarizer, PooledHead, SmallCNN, ThresholdHead
from qtorch_perceptron.optim import PaperRule


def paper(**options):
    head = ThresholdHead(threshold=0.3)
    return QuantumPerceptronModule(
        binarizer=Binarizer(threshold=10), head=head, rule=PaperRule, **options
    )


def counter(**options):
    return QuantumPerceptronModule(head=PooledHead(4), augment=Augment(), **options)


def hybrid(**options):
    torch.manual_seed(0)
    frontend = SmallCNN(3, stages=((8, 8),), dropout=0.1, quantum=True)
    return QuantumPerceptronModule(
        binarizer=Binarizer(levels=3), frontend=frontend, head=PooledHead(1), **options
    )


def three_vs_zero(**options):
    return DigitsDataModule(split="bundled", positive=3, negative=0, **options)


def loader(images, labels, **options):
    return DataLoader(TensorDataset(torch.tensor(images), torch.tensor(labels)), **options)


@pytest.mark.parametrize("shots", [None, 50])
def test_batch_size_does_not_change_the_paper_rules_weights(make_trainer, shots):
    weights = []
    for batch_size, seed in ((7, 0), (300, 0), (300, 1)):
        module = paper(seed=seed, shots=shots, monitor=None)
        make_trainer(max_epochs=2).fit(module, three_vs_zero(batch_size=batch_size))
        weights.append(module.layer.weight)
    assert torch.equal(weights[0], weights[1])
    assert not torch.equal(weights[1], weights[2])


class Crash(Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 9:
            raise MemoryError


@pytest.mark.parametrize("make", [paper, counter, hybrid])
def test_a_resumed_run_ends_with_the_same_weights(make_trainer, tmp_path, make):
    whole, resumed = make(seed=0, shots=200), make(shots=200)
    make_trainer(max_epochs=4).fit(whole, three_vs_zero())
    crashing = make_trainer(max_epochs=4, callbacks=[Crash(), ModelCheckpoint(tmp_path, "last")])
    with pytest.raises(MemoryError):
        crashing.fit(make(seed=0, shots=200), three_vs_zero())
    make_trainer(max_epochs=4).fit(resumed, three_vs_zero(), ckpt_path=tmp_path / "last.ckpt")
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert resumed.history == whole.history


@pytest.mark.parametrize("make", [paper, counter, hybrid])
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "64-true"])
def test_global_step_counts_batches(make_trainer, make, precision):
    trainer, seen = make_trainer(max_steps=6, precision=precision), []
    module = make()
    module.on_train_batch_end = lambda *_: seen.append(trainer.global_step)
    trainer.fit(module, three_vs_zero())
    assert seen == [1, 2, 3, 4, 5, 6]


def test_works_with_lightnings_callbacks_and_loggers(make_trainer, tmp_path):
    saver = ModelCheckpoint(tmp_path, monitor="val/f1", mode="max")
    stopper = EarlyStopping("val/accuracy", mode="max", patience=2)
    logger = CSVLogger(tmp_path, version=0)
    trainer = make_trainer(
        max_epochs=50, callbacks=[saver, stopper], logger=logger, enable_progress_bar=True
    )
    module = paper()
    trainer.fit(module, three_vs_zero(validation=0.3))
    assert 2 < trainer.current_epoch < 50
    assert saver.best_model_score == pytest.approx(max(row["val/f1"] for row in module.history))
    assert load(saver.best_model_path).classes == [0, 3]
    assert "train/flip_ratio" in (tmp_path / "lightning_logs/version_0/metrics.csv").read_text()


def test_keeps_the_best_weights_and_stops_at_the_goal(make_trainer):
    data, module = three_vs_zero(), paper(monitor="accuracy", seed=0)
    make_trainer(max_epochs=12).fit(module, data)
    curve = [row["train/accuracy"] for row in module.history]
    truth = module.labels_of(data.train_set.labels)
    assert accuracy_score(truth, module.predict(data.train_set.inputs)) == max(curve) > curve[-1]
    trainer = make_trainer(max_epochs=12)
    trainer.fit(paper(monitor="accuracy", stop_at=max(curve), seed=0), data)
    assert trainer.current_epoch == np.argmax(curve) + 1


def test_plain_loaders_with_one_class_batches(make_trainer, all_digits):
    images, labels = all_digits
    rows = np.flatnonzero(np.isin(labels, [3, 7, 9]))
    train, test = rows[:400][labels[rows[:400]].argsort()], rows[400:]
    module, trainer = QuantumPerceptronModule(), make_trainer(max_epochs=4)
    trainer.fit(module, loader(images[train], labels[train], batch_size=32))
    (results,) = trainer.test(
        module, loader(images[test], labels[test], batch_size=50), verbose=False
    )
    predicted, probabilities = module.predict(images[test]), module.predict_proba(images[test])
    assert results["test/accuracy"] == pytest.approx(accuracy_score(labels[test], predicted))
    assert results["test/accuracy"] > 0.85
    assert results["test/roc_auc"] == pytest.approx(
        roc_auc_score(labels[test], probabilities, multi_class="ovr")
    )
    assert np.array_equal(
        module.evaluations["test"].confusion, confusion_matrix(labels[test], predicted)
    )
    with pytest.raises(ValueError, match="unknown class 0"):
        trainer.test(module, loader(images, labels), verbose=False)


def test_every_readout_comes_from_the_sampler(make_trainer):
    data, module = three_vs_zero(), paper(sampler=samplers.aer(), shots=20, monitor=None)
    trainer = make_trainer(max_steps=1)
    trainer.fit(module, data)
    trainer.test(module, data, verbose=False)
    assert module.layer.readout.shots_used == 20 * (64 + len(data.train_set) + len(data.test_set))
    assert "aer" in module.readout_description


def test_backprop_and_the_rule_share_a_hybrid(make_trainer):
    module, data = hybrid(), DigitsDataModule(split="bundled")
    conv = module.model.frontend.layers[0]
    before, trainer = conv.weight, make_trainer(max_epochs=6)
    trainer.fit(module, data)
    adam, rule = (
        [p for group in o.param_groups for p in group["params"]] for o in trainer.optimizers
    )
    assert set(rule) == {module.layer.counters, conv.counters}
    assert set(adam) == set(module.parameters()) - set(rule)
    assert not torch.equal(conv.weight, before)
    assert trainer.test(module, data, verbose=False)[0]["test/accuracy"] > 0.85


@pytest.mark.parametrize("frozen", [True, False])
def test_a_backbone_is_frozen_or_fine_tuned(make_trainer, frozen):
    backbone = Backbone("shufflenet_v2_x0_5", frozen=frozen)
    before = {name: value.clone() for name, value in backbone.state_dict().items()}
    module = QuantumPerceptronModule(frontend=backbone, head=PooledHead(1))
    make_trainer(max_steps=1).fit(module, three_vs_zero())
    changed = {k.split(".")[0] for k, v in backbone.state_dict().items() if not v.equal(before[k])}
    assert changed == {"standardise", "project"} | (set() if frozen else {"network"})


def test_a_last_batch_of_one_sample_trains(make_trainer):
    trainer, data = make_trainer(max_epochs=1), three_vs_zero(batch_size=252)
    trainer.fit(hybrid(), data)
    assert (len(data.train_set), trainer.global_step) == (253, 2)


def test_bad_training_data_is_named(make_trainer):
    labels = np.arange(6) % 2
    for images, targets, message in [
        (np.arange(24.0).reshape(6, 4) / 9, labels, "one single pattern"),
        (np.full((6, 4), np.nan), labels, "NaN"),
        (np.eye(6) * 16, labels * 0, "one class"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_trainer().fit(paper(), loader(images, targets))
    with pytest.raises(ValueError, match="sequential"):
        module = QuantumPerceptronModule(
            frontend=nn.Linear(6, 4), head=ThresholdHead(threshold=0.3), rule=partial(PaperRule)
        )
        make_trainer().fit(module, loader(np.eye(6), labels))
    with pytest.raises(RuntimeError, match="not trained"):
        paper().predict(np.eye(6))


def test_a_state_dict_is_enough_for_a_new_module(make_trainer, all_digits):
    trained, new = hybrid(), hybrid()
    make_trainer(max_steps=2).fit(trained, three_vs_zero())
    new.load_state_dict(trained.state_dict())
    images = all_digits[0][:9]
    assert np.array_equal(new.predict_proba(images), trained.predict_proba(images))


def test_trains_through_a_noisy_device(make_trainer):
    labels = np.arange(16) % 2
    bits = np.array([[1.0, 1, 0, 0], [1, 0, 1, 0]])[labels]
    module = QuantumPerceptronModule(
        frontend=nn.Identity(),
        head=PooledHead(1),
        sampler=samplers.fake_device("manila"),
        shots=200,
        mitigate=True,
    )
    make_trainer(max_epochs=2).fit(module, loader(bits, labels, batch_size=8))
    assert np.array_equal(module.predict(bits), labels)
    assert not np.array_equal(
        *(getattr(module.layer.readout.last_counts, k) for k in ("raw", "readouts"))
    )


def test_labels_mean_the_same_through_every_kind_of_loader(make_trainer, all_digits):
    data = DigitsDataModule(split="resubstitution", positive=0, negative=1)
    module, trainer = QuantumPerceptronModule(), make_trainer(max_epochs=1)
    trainer.fit(module, data)
    images, labels = (part[all_digits[1] < 2] for part in all_digits)
    plain = loader(images.reshape(-1, 1, 8, 8), labels, batch_size=100)
    for tester, source in ((trainer, plain), (make_trainer(), data.test_dataloader())):
        assert tester.test(module, source, verbose=False)[0]["test/accuracy"] > 0.95


def test_trainer_predict_gives_labels_and_probabilities(make_trainer):
    module, data, trainer = counter(), three_vs_zero(), make_trainer(max_epochs=1)
    trainer.fit(module, data)
    labels, probabilities = map(np.concatenate, zip(*trainer.predict(module, data), strict=True))
    assert np.array_equal(labels, module.predict(data.test_set.inputs))
    np.testing.assert_allclose(probabilities, module.predict_proba(data.test_set.inputs), atol=1e-6)
