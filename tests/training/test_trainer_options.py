"""A Trainer's options work, or are refused with advice."""

from datetime import timedelta
from functools import partial
from math import prod

import numpy as np
import pytest
import torch
import yaml
from lightning.pytorch import callbacks
from lightning.pytorch.callbacks import Callback, EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.tuner import Tuner
from torch.utils.data import DataLoader, TensorDataset

from qtorch_perceptron import QuantumPerceptronLayer, QuantumPerceptronModule, load
from qtorch_perceptron.nn import PooledHead, ReadoutSign, ThresholdHead
from qtorch_perceptron.optim import CounterRule
from qtorch_perceptron.readout.exact import SimulatedReadout


@pytest.fixture
def loaders(blobs):
    """Eight training batches, and three to validate on."""
    halves = ([part[:80] for part in blobs], 10), ([part[80:] for part in blobs], 16)
    return [DataLoader(TensorDataset(*half), size) for half, size in halves]


def module(**options):
    return QuantumPerceptronModule(**{"head": PooledHead(2), "seed": 0, **options})


class Steps(Callback):
    def __init__(self):
        self.sizes, self.logged = [], []

    def on_train_batch_end(self, trainer, *_):
        self.sizes.append(trainer.optimizers[0].param_groups[0]["lr"])
        self.logged.append(set(trainer.logged_metrics))


def test_callbacks_act_on_sparse_reviews_without_validation_data(make_trainer, loaders, tmp_path):
    saver = ModelCheckpoint(tmp_path, monitor="train/accuracy", mode="max", save_top_k=-1)
    stopper = EarlyStopping("train/accuracy", mode="max", min_delta=1, patience=2)
    trainer = make_trainer(max_epochs=40, check_val_every_n_epoch=5, callbacks=[saver, stopper])
    trainer.fit(model := module(), loaders[0])
    assert [row["epoch"] for row in model.history] == [4, 9, 14]
    assert [torch.load(path)["epoch"] for path in saver.best_k_models] == [4, 9, 14]


@pytest.mark.parametrize("validates", [True, False])
@pytest.mark.parametrize(
    ("options", "epochs"),
    [
        ({"max_epochs": 9, "check_val_every_n_epoch": 5}, [4, 8]),
        ({"max_epochs": 2, "check_val_every_n_epoch": 5, "num_sanity_val_steps": 0}, [1]),
        ({"max_steps": 19}, [0, 1, 2]),
    ],
)
def test_the_last_weights_are_reviewed_too(
    make_trainer, loaders, tmp_path, options, epochs, validates
):
    stage = "val" if validates else "train"
    saver = ModelCheckpoint(tmp_path, monitor=f"{stage}/accuracy", save_top_k=-1)
    trainer = make_trainer(callbacks=[saver], **options)
    trainer.fit(model := module(monitor="accuracy"), *loaders[: 1 + validates])
    assert [row["epoch"] for row in model.history] == epochs
    assert (
        max(torch.load(path)["global_step"] for path in saver.best_k_models) == trainer.global_step
    )
    (kept,) = make_trainer().test(model, loaders[validates], verbose=False)
    best = max(row[f"{stage}/accuracy"] for row in model.history)
    assert kept["test/accuracy"] == pytest.approx(best)


def test_the_step_falls_with_a_time_limit(make_trainer, loaders, monkeypatch):
    class Clock(Steps):
        now = 0.0

        def monotonic(self):
            return self.now

        def on_train_batch_start(self, *_):
            self.now += 1

    monkeypatch.setattr(callbacks.timer, "time", clock := Clock())
    options = {"max_epochs": -1, "max_time": {"seconds": 20}, "check_val_every_n_epoch": 2}
    trainer = make_trainer(callbacks=[clock], enable_checkpointing=False, **options)
    trainer.fit(model := module(rule=partial(CounterRule, lr=0.1)), *loaders)
    assert clock.sizes == pytest.approx(np.linspace(0.095, 0, 20))
    assert [row["epoch"] for row in model.history] == [1, 2]


def test_the_step_falls_with_no_limit_and_a_generous_one_changes_nothing(make_trainer, loaders):
    def sizes(**options):
        stopper = EarlyStopping("val/accuracy", min_delta=2, patience=1)
        trainer = make_trainer(
            callbacks=[steps := Steps(), stopper], enable_checkpointing=False, **options
        )
        trainer.fit(module(), *loaders)
        return steps.sizes

    assert (np.diff(sizes(max_epochs=-1)) < 0).all()
    assert sizes(max_epochs=2, max_time={"hours": 1}) == pytest.approx(np.linspace(0.1, 0, 17)[:-1])


@pytest.mark.parametrize("check", [1, None])
def test_a_checkpoint_by_steps_holds_the_scored_weights(make_trainer, loaders, tmp_path, check):
    saver = ModelCheckpoint(tmp_path, monitor="val/roc_auc", every_n_train_steps=4, save_top_k=-1)
    options = {"val_check_interval": 4, "check_val_every_n_epoch": check}
    make_trainer(max_epochs=3, callbacks=[saver], **options).fit(module(), *loaders)
    assert len(saver.best_k_models) == 6
    assert len({float(score) for score in saver.best_k_models.values()}) > 2
    for path, score in saver.best_k_models.items():
        (results,) = make_trainer().validate(load(path), loaders[1], verbose=False)
        assert results["val/roc_auc"] == pytest.approx(score.item())


def test_metrics_and_settings_reach_lightning_and_tensorboard(make_trainer, loaders, tmp_path):
    logger = TensorBoardLogger(tmp_path, "", "")
    trainer = make_trainer(max_epochs=2, logger=logger, callbacks=[steps := Steps()])
    trainer.fit(model := module(rule=partial(CounterRule, lr=0.1)), *loaders)
    assert steps.logged[-1] == model.history[0].keys() - {"epoch"}
    assert trainer.logged_metrics["val/f1"] == pytest.approx(model.history[-1]["val/f1"])
    settings = yaml.safe_load((tmp_path / "hparams.yaml").read_text())
    expected = {"head": "PooledHead", "head/neurons_per_class": 2, "rule/lr": 0.1, "seed": 0}
    assert settings.items() >= expected.items()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"accumulate_grad_batches": 2}, "accumulate_grad_batches=2.*raise the batch size"),
        ({"gradient_clip_val": 1.0}, "gradient_clip_val=1.0.*frontend_lr"),
        ({"precision": "bf16-true"}, "bf16-true.*bf16-mixed"),
        ({"callbacks": callbacks.WeightAveraging()}, "^WeightAveraging.*remove it"),
        ({"callbacks": callbacks.EMAWeightAveraging()}, "^EMAWeightAveraging.*remove it"),
        ({"callbacks": callbacks.StochasticWeightAveraging(0.1)}, "StochasticWeightAveraging"),
        ({"callbacks": callbacks.GradientAccumulationScheduler({0: 2})}, "raise the batch size"),
        ({"callbacks": callbacks.BackboneFinetuning()}, "BackboneFinetuning.*fit twice"),
        ({"callbacks": ModelCheckpoint(train_time_interval=timedelta(1))}, "every_n_train_steps"),
        ({"callbacks": ModelCheckpoint(monitor="val/f1", every_n_train_steps=3)}, "interval=3"),
    ],
)
def test_what_cannot_work_is_refused_with_advice(make_trainer, loaders, tmp_path, options, cause):
    with pytest.raises(ValueError, match=cause):
        make_trainer(max_epochs=1, default_root_dir=tmp_path, **options).fit(module(), *loaders)


def test_tuning_and_odd_validation_are_refused_with_advice(make_trainer, loaders, tmp_path):
    with pytest.raises(ValueError, match=r"lr_find.*compare a few values"):
        Tuner(make_trainer(default_root_dir=tmp_path)).lr_find(module(), loaders[0])
    with pytest.raises(ValueError, match=r"2 validation loaders.*ConcatDataset"):
        make_trainer().fit(module(), loaders[0], loaders)
    with pytest.raises(ValueError, match="val_check_interval without validation data"):
        make_trainer(val_check_interval=2).fit(module(), loaders[0])
    make_trainer(fast_dev_run=True).fit(model := module(), *loaders)
    with pytest.raises(ValueError, match=r"2 test loaders.*ConcatDataset"):
        make_trainer().test(model, loaders)


@pytest.mark.parametrize(
    "options",
    [
        {"max_epochs": 3},
        {"max_epochs": 5, "check_val_every_n_epoch": 2},
        {"max_epochs": 2, "val_check_interval": 3},
        {"max_steps": 13, "val_check_interval": 5, "check_val_every_n_epoch": None},
    ],
)
def test_the_plan_foretells_every_readout(make_trainer, loaders, monkeypatch, options):
    class Plan(Callback):
        def on_train_start(self, trainer, module):
            assert not rows
            self.fit = module._driver.fit

    rows, read = [], SimulatedReadout.__call__
    monkeypatch.setattr(
        SimulatedReadout, "__call__", lambda s, x, w: rows.append(len(x)) or read(s, x, w)
    )
    trainer = make_trainer(callbacks=[seen := Plan()], enable_checkpointing=False, **options)
    trainer.fit(model := module(head=ThresholdHead(), shots=10), *loaders)
    plan, review = seen.fit.plan, [len(seen.fit.survey.labels), seen.fit.validation.samples]
    assert (plan.steps, plan.reviews) == (trainer.global_step, len(model.history))
    expected = [review[0]] + [plan.batch_size] * int(plan.steps) + review * int(plan.reviews)
    assert sorted(rows) == sorted(expected)
    rows.clear()
    trainer.test(model, loaders[0], verbose=False)
    assert rows == [80]


def test_exact_readouts_do_not_hoard_patterns(make_trainer, loaders, monkeypatch):
    make_trainer(max_steps=1).fit(model := module(), loaders[0])
    (whole,) = make_trainer().test(model, loaders[0], verbose=False)
    monkeypatch.setattr(
        "qtorch_perceptron.training.reading._WAITING_VALUES", 25 * prod(model.model.shape)
    )
    rows = []
    model.layer.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    assert make_trainer().test(model, loaders[0], verbose=False) == [whole]
    assert rows == [30, 30, 20]


def test_a_front_ends_own_readout_waits_for_the_start(make_trainer, loaders):
    class Unused(Callback):
        def on_train_start(self, *_):
            assert layer.readout.shots_used == 0

    layer = QuantumPerceptronLayer(6, 4, shots=10)
    trainer = make_trainer(max_steps=1, callbacks=[Unused()], enable_checkpointing=False)
    trainer.fit(module(frontend=torch.nn.Sequential(layer, ReadoutSign(4))), *loaders)
    assert layer.readout.shots_used == (10 + 80 + 40) * 4 * 10
