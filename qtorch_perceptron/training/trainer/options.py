"""The Trainer's options that cannot work with a discrete rule, and what to do instead."""

from lightning.pytorch import Trainer, callbacks
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

from qtorch_perceptron.training.trainer.private import save_triggers

_SUMMED = "a batch's votes are summed already, so raise the batch size instead"
_AVERAGED = (
    "thresholds and probabilities are fitted to the weights as they are, and each counter "
    "already averages its votes, so remove it"
)
_FIXED = "what is trained is settled when the fit starts, so remove it and"
_CALLBACKS = {
    callbacks.WeightAveraging: _AVERAGED,
    callbacks.StochasticWeightAveraging: _AVERAGED,
    callbacks.GradientAccumulationScheduler: _SUMMED,
    callbacks.LearningRateFinder: (
        "lr_find needs a loss, and the rule has none, so compare a few values of the rule's lr "
        "or of frontend_lr on validation data, with a new Trainer"
    ),
    callbacks.BatchSizeFinder: (
        "the trial steps of scale_batch_size would be read out and counted as training, so set "
        "the batch size yourself"
    ),
    callbacks.BaseFinetuning: f"{_FIXED} fit twice: with the front-end frozen, then unfrozen",
    callbacks.ModelPruning: f"{_FIXED} prune the front-end beforehand; a quantum weight is never 0",
}


def refuse_options(trainer: Trainer, *, hybrid: bool) -> None:
    """Comes before Lightning's own checks, whose advice is to edit the module."""
    if trainer.accumulate_grad_batches != 1:
        _refuse(f"accumulate_grad_batches={trainer.accumulate_grad_batches}", _SUMMED)
    if trainer.gradient_clip_val:
        _refuse(
            f"gradient_clip_val={trainer.gradient_clip_val}",
            "the rule and AdamW scale their own steps, so remove it, and lower the rule's lr or "
            "frontend_lr for smaller ones",
        )
    if str(trainer.precision).endswith("16-true"):
        _refuse(f"precision={trainer.precision}", "it rounds small votes away, so use bf16-mixed")
    if not hybrid and getattr(trainer.precision_plugin, "scaler", None):
        _refuse("precision=16-mixed", "it scales a loss and there is none, so use bf16-mixed or 32")
    if not isinstance(trainer.strategy, SingleDeviceStrategy | DDPStrategy) or (
        trainer.strategy.handles_gradient_accumulation
    ):
        _refuse(type(trainer.strategy).__name__, "each process needs every counter, so use ddp")
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        for kind, advice in _CALLBACKS.items():
            if isinstance(callback, kind):
                _refuse(type(callback).__name__, advice)


def refuse_schedules(trainer: Trainer, *, validates: bool) -> None:
    """Refuse the times for validating and saving that Lightning would skip without a word."""
    once_an_epoch = trainer.val_check_batch in (trainer.num_training_batches, float("inf"))
    if not validates and not once_an_epoch:
        _refuse(
            "val_check_interval without validation data",
            "give some, or use check_val_every_n_epoch, which then measures the training data",
        )
    for saver in savers(trainer):
        steps, interval, at_epoch_end = save_triggers(saver, trainer)
        if interval is not None:
            _refuse(
                "ModelCheckpoint(train_time_interval=...)",
                "Lightning would never save, so use every_n_train_steps or every_n_epochs",
            )
        if steps and saver.monitor and at_epoch_end:
            _refuse(
                f"ModelCheckpoint(monitor={saver.monitor!r}, every_n_train_steps={steps})",
                "it would save weights that were not scored, so use every_n_epochs, or set "
                f"val_check_interval={steps} and leave save_on_train_epoch_end unset",
            )


def savers(trainer: Trainer) -> list[callbacks.ModelCheckpoint]:
    return [c for c in trainer.checkpoint_callbacks if isinstance(c, callbacks.ModelCheckpoint)]


def _refuse(option: str, advice: str) -> None:
    raise ValueError(f"{option} is not supported: {advice}")
