"""``Trainer.predict`` on a sampler: all of its batches are priced first, and sent together."""

from collections.abc import Callable
from itertools import islice

import torch
from lightning.pytorch import Trainer
from torch import Tensor

from qtorch_perceptron.nn import costs
from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.training.batches import inputs_of
from qtorch_perceptron.training.trainer import data, private

# A batch's loader and its place in it.
Key = tuple[int, int]


def as_batch(model: Model, inputs: Tensor) -> Tensor:
    return inputs[None] if inputs.shape == model.shape else inputs


class ReadAhead:
    """Made before the Trainer starts on the loaders, since a second pass would then disturb it."""

    def __init__(self, trainer: Trainer) -> None:
        self._batches, again = _one_pass(trainer), _one_pass(trainer)
        same = all(map(torch.equal, self._batches.values(), again.values()))
        # Shuffled, distorted or dealt to processes, the batches to come are not these.
        self._repeats = same and trainer.world_size == 1
        self._scores: dict[Key, Tensor] = {}

    def read(
        self, trainer: Trainer, model: Model, adaptive: bool, check: Callable[[Tensor], Tensor]
    ) -> None:
        limits = [limit * trainer.world_size for limit in trainer.num_predict_batches]
        batches = {
            (loader, index): check(as_batch(model, inputs))
            for (loader, index), inputs in self._batches.items()
            if index < limits[loader]
        }
        sizes, self._batches = list(map(len, batches.values())), {}
        if self._repeats and batches:
            scores = model.scores(torch.cat(list(batches.values())), adaptive=adaptive)
            self._scores = dict(zip(batches, scores.split(sizes), strict=True))
        else:
            passes = [costs.Pass(size, sizes.count(size), adaptive=adaptive) for size in set(sizes)]
            costs.approve(model, passes, "this prediction")

    def scores(self, key: Key) -> Tensor | None:
        return self._scores.pop(key, None)


def _one_pass(trainer: Trainer) -> dict[Key, Tensor]:
    limit = trainer.limit_predict_batches
    most = limit * trainer.world_size if isinstance(limit, int) else None
    return {
        (number, index): inputs_of(batch)
        for number, loader in enumerate(data.each(private.given_predict_loaders(trainer)))
        for index, batch in enumerate(islice(data.as_delivered(trainer, loader), most))
    }
