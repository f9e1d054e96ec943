"""Every use of Lightning's undocumented parts. For each, nothing public exists."""

from datetime import timedelta
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint


def given_loaders(trainer: Trainer) -> tuple[Any, Any]:
    """The training and validation loaders, before the optimisers are made."""
    training, validation = trainer.fit_loop, trainer.fit_loop.epoch_loop.val_loop
    return (
        training._data_source.dataloader(),
        validation._data_source.dataloader() if trainer.enable_validation else None,
    )


def validate_whole(trainer: Trainer) -> None:
    """Have the next validation read every batch, even if a checkpoint was saved within one."""
    trainer.fit_loop.epoch_loop.val_loop.restarting = False


def validate_now(trainer: Trainer) -> None:
    """Run the fit's validation out of turn, with its callbacks and loggers."""
    trainer.validating = True
    trainer.fit_loop.epoch_loop.val_loop.run()
    trainer.training = True


def save_triggers(saver: ModelCheckpoint, trainer: Trainer) -> tuple[int, timedelta | None, bool]:
    """Its ``every_n_train_steps`` and ``train_time_interval``, and if it saves at epochs' ends."""
    return (
        saver._every_n_train_steps,
        saver._train_time_interval,
        saver._should_save_on_train_epoch_end(trainer),
    )
