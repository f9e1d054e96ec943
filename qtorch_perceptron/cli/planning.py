"""A command's whole cost, before any of it is sent."""

from itertools import islice
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from qtorch_perceptron.data import InMemoryDataModule
from qtorch_perceptron.devices import ShotBudgetError
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.nn import costs
from qtorch_perceptron.training.batches import inputs_of


class DryRun(Exception):
    """Ends a command once its plan is printed."""


def evaluation_pass(
    module: QuantumPerceptronModule, trainer: Trainer, loader: Any, limit: float
) -> costs.Pass:
    """What a Trainer will take from a loader, given its ``limit_..._batches``.

    Inputs on another scale are refused here, before a fit has been paid for.
    """
    batches = [
        inputs_of(batch) for batch in islice(loader, limit if isinstance(limit, int) else None)
    ]
    if batches:
        module.check_inputs(torch.cat(batches))
    sizes = list(map(len, batches))
    samples = sum(sizes if isinstance(limit, int) else sizes[: int(limit * len(sizes))])
    processes = trainer.world_size
    return costs.Pass(-(-samples // processes), processes, adaptive=module.adaptive)


def print_plan(module: QuantumPerceptronModule, passes: list[costs.Pass], what: str) -> None:
    """Whatever the budget. Raises ``DryRun``."""
    print(f"Dry run: nothing is sent. Readout: {module.readout_description}")
    if not module.model.is_metered:
        print("There is no sampler, so no circuit would be run.")
        raise DryRun
    is_bound = module.adaptive or len(passes) > 1
    cost = costs.estimate(module.model, passes)
    print(f"{what.capitalize()} would send{' at most' * is_bound}: {cost}")
    try:
        costs.approve(module.model, passes, what)
    except ShotBudgetError as error:
        print(f"That is over budget: {error}.")
    raise DryRun


class PlanFitAndTest(Callback):
    """The command ends with a test, which the budget must cover before training starts."""

    def __init__(self, dry_run: bool) -> None:
        self.dry_run, self._planned = dry_run, False

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._plan(trainer, module, module.remaining_passes())

    def on_fit_end(self, trainer: Trainer, module: Any) -> None:
        if not self._planned:  # A resumed fit with no step left never starts.
            self._plan(trainer, module, [])

    def _plan(self, trainer: Trainer, module: Any, passes: list[costs.Pass]) -> None:
        self._planned = True
        data = trainer.datamodule  # type: ignore[attr-defined]
        if module.model.is_metered or isinstance(data, InMemoryDataModule):
            data.setup("test")
            test = evaluation_pass(
                module, trainer, data.test_dataloader(), trainer.limit_test_batches
            )
            passes.append(test)
        if self.dry_run:
            print_plan(module, passes, "this fit with its test")
        costs.approve(module.model, passes, "this fit with its test")
