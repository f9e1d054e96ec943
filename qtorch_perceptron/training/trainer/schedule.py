"""A Trainer's limits and intervals, in a fit's terms."""

from math import inf

import numpy as np
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Timer

from qtorch_perceptron.processes import Processes
from qtorch_perceptron.training.fit import Fit
from qtorch_perceptron.training.plan import Plan
from qtorch_perceptron.training.trainer.options import savers


def processes_of(trainer: Trainer) -> Processes:
    return Processes(trainer.world_size, trainer.global_rank)


def plan_of(trainer: Trainer, fit: Fit) -> Plan:
    epochs, max_steps = _bound(trainer.max_epochs), _bound(trainer.max_steps)
    epoch_steps = trainer.num_training_batches
    if epoch_steps == inf:
        limit = trainer.limit_train_batches
        epoch_steps = min(fit.survey.batches, limit if isinstance(limit, int) else inf)
    reviews = _reviews(trainer, epochs, epoch_steps, max_steps)
    return Plan(epochs, epoch_steps, fit.survey.batch_size, reviews, max_steps)


def progress_of(trainer: Trainer, fit: Fit, batch_index: int) -> float:
    assert fit.plan is not None
    time = _time_spent(trainer)
    return fit.plan.progress(trainer.current_epoch, batch_index, trainer.global_step, time)


def timer_of(trainer: Trainer) -> Timer | None:
    """The callback behind ``max_time``."""
    timers = (c for c in trainer.callbacks if isinstance(c, Timer))  # type: ignore[attr-defined]
    return next((timer for timer in timers if timer.time_remaining() is not None), None)


def _time_spent(trainer: Trainer) -> float | None:
    """The share of ``max_time`` that has passed, if there is one."""
    if (timer := timer_of(trainer)) is None:
        return None
    elapsed = timer.time_elapsed()
    allowed = elapsed + (timer.time_remaining() or 0)
    return processes_of(trainer).from_first(elapsed / allowed if allowed > 0 else 1.0)


def review_is_due(trainer: Trainer) -> bool:
    """Whether the epoch that is ending must be reviewed: in its turn, or as the last."""
    epochs = trainer.current_epoch + 1
    in_turn = epochs % (trainer.check_val_every_n_epoch or 1) == 0
    return (
        (in_turn and trainer.val_check_batch in (trainer.num_training_batches, inf))
        or trainer.should_stop
        or epochs >= _bound(trainer.max_epochs)
        or trainer.global_step >= _bound(trainer.max_steps)
    )


def call_monitors(trainer: Trainer) -> None:
    """Have the callbacks act that wait for a validation, which never comes without its data."""
    for callback in (*trainer.early_stopping_callbacks, *trainer.checkpoint_callbacks):
        callback.on_validation_end(trainer, trainer.lightning_module)


def withdraw_scores(trainer: Trainer) -> None:
    """Make a ModelCheckpoint that counts steps wait for the score of the weights as they are."""
    for saver in savers(trainer):
        if saver.monitor and not saver.every_n_epochs:
            trainer.callback_metrics.pop(saver.monitor, None)


def _bound(limit: int | None) -> float:
    return inf if limit is None or limit < 0 else limit


def _reviews(trainer: Trainer, epochs: float, epoch_steps: float, max_steps: float) -> float:
    steps, interval = min(epochs * epoch_steps, max_steps), trainer.val_check_batch
    if interval is None:  # by the clock
        return steps
    if interval == inf:  # at the end of a stream
        interval = epoch_steps
    # A stream whose end was not seen may end after any step.
    epochs = min(epochs, np.ceil(steps / epoch_steps) if epoch_steps < inf else steps)
    if trainer.check_val_every_n_epoch is None or epoch_steps == inf:
        return epochs if interval == inf else float(np.ceil(steps / interval))
    turns = np.ceil(epochs / trainer.check_val_every_n_epoch)
    return float(turns * (epoch_steps // interval) + bool(epoch_steps % interval))
