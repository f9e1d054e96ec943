"""What the discrete rules share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.nn.heads import Head
from qtorch_perceptron.processes import Processes
from qtorch_perceptron.readout.base import Seed


class Rule(torch.optim.Optimizer, ABC):
    """Trains a head's weights without autograd: ``observe`` a batch, then ``step``.

    Between the two, whatever is in the counters' ``grad`` is summed over the processes.

    Args:
        head: The head whose ``counters`` are trained.
        settings: The optimiser's defaults. One called ``lr`` falls to zero over the run.
    """

    # A sequential rule needs each sample's update before it reads the next sample.
    sequential: ClassVar[bool] = False

    def __init__(self, head: Head, settings: dict[str, Any]) -> None:
        super().__init__(head.counters, settings)
        self.head = head
        self.processes = Processes()
        self.reseed(0)

    def reseed(self, seed: Seed) -> None:
        self.rng = np.random.default_rng(seed)

    def plan(self, steps: float) -> None:
        """Pick the settings that were left open, for a fit of this many steps."""

    def start(self, patterns: Tensor, labels: Tensor) -> None:
        """Choose the first weights from training data. By default they stay random."""

    @abstractmethod
    def observe(self, patterns: Tensor, labels: Tensor) -> Tensor | None:
        """Take in a batch. For patterns that need a gradient, return a loss that gives it."""

    @abstractmethod
    def update(self) -> None:
        """Move the counters by what was observed."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        result = None if closure is None else closure()
        with torch.no_grad():
            self.update()
        return result
