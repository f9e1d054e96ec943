"""``Trainer.predict`` on a sampler: all of its batches are priced first, and sent together."""

from itertools import islice
from math import inf

import torch
from lightning.pytorch import Trainer
from torch import Tensor

from qtorch_perceptron.nn import costs
from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.training.batches import inputs_of
from qtorch_perceptron.training.trainer import data


def batch_inputs(model: Model, batch: object) -> Tensor:
    inputs = inputs_of(batch)
    return inputs[None] if inputs.shape == model.shape else inputs


def read_ahead(trainer: Trainer, model: Model, adaptive: bool) -> dict[tuple[int, int], Tensor]:
    """The scores by loader and batch. None if a loader gives other batches on each pass."""
    loaders = data.each(trainer.predict_dataloaders)

    def one_pass() -> dict[tuple[int, int], Tensor]:
        limits = (None if count == inf else int(count) for count in trainer.num_predict_batches)
        return {
            (number, index): batch_inputs(model, batch)
            for number, (loader, limit) in enumerate(zip(loaders, limits, strict=True))
            for index, batch in enumerate(islice(data.as_delivered(trainer, loader), limit))
        }

    batches, again = one_pass(), one_pass()
    sizes, copies = [len(inputs) for inputs in batches.values()], trainer.world_size
    repeats = batches.keys() == again.keys() and all(
        map(torch.equal, batches.values(), again.values())
    )
    if not repeats or copies > 1:
        passes = [
            costs.Pass(size, copies, adaptive=adaptive)
            for size in ([sum(sizes)] if repeats else sizes)
        ]
        costs.approve(model, passes, "this prediction")
    if not repeats or not batches:
        return {}
    scores = model.scores(torch.cat(list(batches.values())), adaptive=adaptive)
    return dict(zip(batches, scores.split(sizes), strict=True))
