"""What a module keeps of the data that a Trainer fits it on."""

from typing import Any

import numpy as np
from lightning.pytorch import Trainer

from qtorch_perceptron.data import InMemoryDataModule, Layout, Scale, Seen
from qtorch_perceptron.training.survey import Survey


def show_checkpoint_to_data(module: Any) -> None:
    """A Trainer sets the data up before it loads the checkpoint that says how to read it."""
    try:
        trainer = module.trainer
    except RuntimeError:  # as in ``load_from_checkpoint``
        return
    if isinstance(trainer.datamodule, InMemoryDataModule) and trainer.state.fn != "fit":
        trainer.datamodule.setup_for(module, trainer.state.fn)


def seen_after(seen: Seen, training: Survey, validation: Survey | None) -> Seen:
    validated = np.empty(0, np.int64) if validation is None else validation.keys
    return seen.plus(Scale.of(training.inputs), training.keys, validated)


def layout_after(layout: Layout, trainer: Trainer) -> Layout:
    """A trained model goes on reading inputs as it did, but its latest data has its own split."""
    given = getattr(trainer.datamodule, "layout", None) or {}  # type: ignore[attr-defined]
    before, now = layout.get("features"), given.get("features")
    if before and now and list(map(str.casefold, before)) != list(map(str.casefold, now)):
        raise ValueError(
            f"the model was trained on the columns {before}, in that order, and this data has "
            f"{now}. Make them the same, with the options ignore and keep if need be"
        )
    return layout | {"split": given["split"]} if "split" in given else layout
