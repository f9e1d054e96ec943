"""Driving a fit without a Trainer, for callers that train many small models."""

from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.training.batches import unpack
from qtorch_perceptron.training.fit import Fit, Settings
from qtorch_perceptron.training.plan import Plan
from qtorch_perceptron.training.reading import Reading
from qtorch_perceptron.training.state import FitState
from qtorch_perceptron.training.survey import Survey, survey

# Inputs, and labels as indices into the classes.
Labelled = tuple[Tensor, Tensor]


def default_epochs(samples: float) -> int:
    """Many passes over a small data set, and ten over a large one."""
    return int(np.clip(40_000 // samples, 10, 100))


class Loop:
    """Builds a model for tensors and plans its fit. Nothing is read out until ``run``."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        training: Labelled,
        classes: list[Any],
        *,
        epochs: int,
        batch_size: int,
        seed: int,
        review_every: int = 1,
        validation: Labelled | None = None,
    ) -> None:
        self._training, self._validation = training, validation
        self._epochs, self._review_every = epochs, review_every
        seen = _survey(training, classes, batch_size)
        held_out = validation and _survey(validation, classes, batch_size)
        model.fit_to(seen.inputs, classes, seen.counts, seed)
        self.fit = Fit(model, settings, seen, held_out, FitState(seed))
        self.plan = Plan(
            epochs,
            seen.batches,
            seen.batch_size,
            reviews=ceil(epochs / review_every),
        )

    def run(self) -> None:
        fit, plan = self.fit, self.plan
        with torch.random.fork_rng(devices=[]), torch.set_grad_enabled(fit.model.is_hybrid):
            fit.start(plan)
            for epoch in range(self._epochs):
                fit.start_epoch(epoch)
                for index, batch in enumerate(self._batches(epoch)):
                    fit.step(*batch, plan.progress(epoch, index, step=0))
                if (epoch + 1) % self._review_every == 0 or epoch + 1 == self._epochs:
                    fit.review(self._reading())
                if fit.reached_goal:
                    break
            fit.finish()

    def _batches(self, epoch: int) -> Iterator[Labelled]:
        """In the order that our data modules give with the same seed."""
        inputs, labels = self._training
        seed = int(np.random.SeedSequence(self.fit.state.seed).generate_state(1)[0])
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(seed + epoch))
        for rows in order.split(self.plan.batch_size):
            yield inputs.index_select(0, rows), labels.index_select(0, rows)

    def _reading(self) -> Reading | None:
        if self._validation is None:
            return None
        reading = Reading(self.fit.model)
        reading.add(*self._validation)
        return reading


def _survey(data: Labelled, classes: list[Any], batch_size: int) -> Survey:
    batches = zip(*(part.split(batch_size) for part in data), strict=True)
    seen = survey((unpack(batch, classes) for batch in batches), classes)
    assert seen is not None
    return seen
