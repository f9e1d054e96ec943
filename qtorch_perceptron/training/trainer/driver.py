"""Driving a fit from a Trainer's hooks."""

from functools import partial
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from torch import Tensor

from qtorch_perceptron.nn.costs import Pass
from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.training.batches import class_indices, unpack
from qtorch_perceptron.training.fit import Fit, Settings
from qtorch_perceptron.training.reading import Reading
from qtorch_perceptron.training.state import FitState
from qtorch_perceptron.training.trainer import data, private, schedule
from qtorch_perceptron.training.trainer.options import refuse_schedules
from qtorch_perceptron.training.trainer.remembering import layout_after, seen_after
from qtorch_perceptron.training.trainer.resuming import fingerprints, refuse_other_run


class Driver:
    """Lives for one ``Trainer.fit``. Its methods stand in the order in which they are called."""

    fit: Fit

    def __init__(self, trainer: Trainer) -> None:
        self.survey, self._validation = data.survey_loaders(trainer)
        self._data = fingerprints(self.survey, self._validation)
        self.bookmark = private.Bookmark()
        self._reading: Reading | None = None

    def resume(self, trainer: Trainer, checkpoint: dict[str, Any], saved: FitState) -> None:
        refuse_other_run(trainer, saved, checkpoint["global_step"], self._data)
        self.bookmark.set_from(checkpoint)

    def remember(self, module: Any) -> None:
        """Note this fit's data in the module, unless it does not suit the model."""
        layout = layout_after(module.layout, module.trainer)
        module.check_inputs(self.survey.inputs)
        module.layout, module.seen = layout, seen_after(module.seen, self.survey, self._validation)
        if self._validation is not None:
            module.check_inputs(self._validation.inputs)

    def make_fit(self, trainer: Trainer, model: Model, settings: Settings, state: FitState) -> Fit:
        state.data, processes = self._data, schedule.processes_of(trainer)
        self.fit = Fit(model, settings, self.survey, self._validation, state, processes)
        if trainer.enable_autolog_hparams:
            for logger in trainer.loggers:
                logger.log_hyperparams(self.fit.hyperparameters())
        return self.fit

    def passes(self, trainer: Trainer) -> list[Pass]:
        return self.fit.passes(schedule.plan_of(trainer, self.fit), trainer.global_step)

    def start(self, trainer: Trainer) -> None:
        refuse_schedules(trainer, validates=self._validation is not None)
        private.validate_whole(trainer)
        self.fit.start(
            schedule.plan_of(trainer, self.fit), trainer.current_epoch, trainer.global_step
        )
        trainer.should_stop |= self.fit.reached_goal

    def step(self, module: LightningModule, batch: Any, index: int) -> None:
        trainer, fit = module.trainer, self.fit
        schedule.withdraw_scores(trainer)
        # Only the first optimiser steps through Lightning, which counts each such step.
        optimizers = module.optimizers()
        first = optimizers[0] if isinstance(optimizers, list) else optimizers
        inputs, labels = _labelled(fit.model, batch, trainer.train_dataloader)
        progress = schedule.progress_of(trainer, fit, index)
        fit.step(inputs, labels, progress, module.manual_backward, first.step)

    def validate(self, trainer: Trainer, batch: Any) -> None:
        if trainer.sanity_checking:  # the survey has read this data, at no cost in shots
            return
        if self._reading is None:
            self.fit.share_state()
        self._reading = gather(trainer, self.fit.model, self._reading, batch)

    def end_validation(self, module: LightningModule) -> None:
        reading, self._reading = self._reading, None
        if reading is not None:
            self._review(module, reading)

    def end_epoch(self, module: LightningModule) -> None:
        trainer = module.trainer
        if not trainer.global_step:
            raise ValueError("the training data ran dry after one pass: its __iter__ must restart")
        due = not self.fit.state.reviewed and schedule.review_is_due(trainer)
        if due and self._validation is not None:
            private.validate_now(trainer)
        elif due:
            self._review(module, None)
            schedule.call_monitors(trainer)
        self.bookmark.set(trainer)

    def _review(self, module: LightningModule, reading: Reading | None) -> None:
        shown = f"{'train' if reading is None else 'val'}/{self.fit.settings.monitor or 'accuracy'}"
        log(module, self.fit.review(reading), shown)
        module.trainer.should_stop |= self.fit.reached_goal


def gather(
    trainer: Trainer, model: Model, reading: Reading | None, batch: Any, **options: Any
) -> Reading:
    """Add a validation or test batch to the reading, or begin one with it."""
    if trainer.testing:
        loader = data.only(trainer.test_dataloaders, "test")
    else:
        loader = data.only(trainer.val_dataloaders, "validation")
    reading = reading or Reading(
        model,
        partial(data.join_rows, schedule.processes_of(trainer), loader),
        processes=trainer.world_size,
        **options,
    )
    reading.add(*_labelled(model, batch, loader))
    return reading


def log(module: LightningModule, values: dict[str, float], shown: str = "") -> None:
    for name, value in values.items():
        module.log(name, value, prog_bar=name == shown, sync_dist=module.trainer.world_size > 1)


def _labelled(model: Model, batch: Any, loader: Any) -> tuple[Tensor, Tensor]:
    inputs, labels = unpack(batch, data.label_names(loader))
    device = model.head.unit.device
    return inputs.to(device), class_indices(labels, model.classes, device)
