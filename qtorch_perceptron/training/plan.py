"""How long a fit is, and how its steps shrink."""

from dataclasses import dataclass
from math import inf

import torch

# In a fit with no end in sight, the step is down to a half after this many, a third after twice.
_HALF_STEPS = 1000


@dataclass(frozen=True)
class Plan:
    """The most that a whole fit will do. What has no bound is infinite.

    Args:
        epochs: Passes over the data.
        epoch_steps: Batches in a pass.
        batch_size: Samples in a batch, in each process.
        reviews: How often the survey's sample and the validation data are read out.
        max_steps: Ends the fit, even within an epoch.
    """

    epochs: float
    epoch_steps: float
    batch_size: int
    reviews: float
    max_steps: float = inf

    @property
    def steps(self) -> float:
        return min(self.epochs * self.epoch_steps, self.max_steps)

    def progress(self, epoch: int, index: int, step: int, time: float | None = None) -> float:
        """The share of the fit that lies before an epoch's batch, which is ``step`` in all.

        ``time`` is the share of a time limit that is spent.
        """
        if self.epoch_steps < inf:
            by_epochs = (epoch * self.epoch_steps + index) / (self.epochs * self.epoch_steps)
        else:
            by_epochs = epoch / self.epochs
        if self.steps == inf:
            return max(by_epochs, step / (step + _HALF_STEPS) if time is None else time)
        # A generous time limit must not make the weights depend on the machine's speed.
        return max(by_epochs, step / self.max_steps, 2 * (time or 0) - 1)


def anneal(optimizer: torch.optim.Optimizer, progress: float) -> None:
    """Lower each ``lr`` along a line, from its first value to zero as ``progress`` reaches 1."""
    for group in optimizer.param_groups:
        if "lr" in group:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * max(0.0, 1 - progress)
