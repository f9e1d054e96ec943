"""Every use of Lightning's undocumented parts. For each, nothing public exists."""

from copy import deepcopy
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


def given_predict_loaders(trainer: Trainer) -> Any:
    return trainer.predict_loop._data_source.dataloader()


def validate_now(trainer: Trainer) -> None:
    """Run the fit's validation out of turn, with its callbacks and loggers."""
    trainer.validating = True
    trainer.fit_loop.epoch_loop.val_loop.run()
    trainer.training = True


class Bookmark:
    """The fit loop's counters at a place from which Lightning resumes rightly.

    Stopped between two epochs, it may have counted the next one without starting its batches
    over, and would then skip that whole epoch.
    """

    def __init__(self) -> None:
        self._place: tuple[int, Any] | None = None

    def set(self, trainer: Trainer) -> None:
        self._place = trainer.global_step, trainer.fit_loop.state_dict()

    def set_from(self, checkpoint: dict[str, Any]) -> None:
        self._place = checkpoint["global_step"], deepcopy(checkpoint["loops"]["fit_loop"])

    def return_to(self, checkpoint: dict[str, Any]) -> None:
        """Put the counters into a checkpoint, unless a step has been taken since."""
        if self._place is not None and self._place[0] == checkpoint["global_step"]:
            checkpoint["loops"]["fit_loop"] = self._place[1]


def save_triggers(saver: ModelCheckpoint, trainer: Trainer) -> tuple[int, timedelta | None, bool]:
    """Its ``every_n_train_steps`` and ``train_time_interval``, and if it saves at epochs' ends."""
    return (
        saver._every_n_train_steps,
        saver._train_time_interval,
        saver._should_save_on_train_epoch_end(trainer),
    )
