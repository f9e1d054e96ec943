"""What the discrete rules share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.nn.head import Head
from qtorch_perceptron.readout.base import Seed


class Rule(torch.optim.Optimizer, ABC):
    """Trains a head's weights without autograd: ``observe`` a batch, then ``step``."""

    # A sequential rule needs each sample's update before it reads the next sample.
    sequential: ClassVar[bool]

    def __init__(self, head: Head, settings: dict[str, Any]) -> None:
        super().__init__([head.layer.counters], settings)
        self.head = head
        self.reseed(0)

    def reseed(self, seed: Seed) -> None:
        self.rng = np.random.default_rng(seed)

    def start(self, patterns: Tensor, labels: Tensor) -> None:
        """Choose the first weights from training data. By default they stay random."""

    @abstractmethod
    def observe(self, patterns: Tensor, labels: Tensor) -> Tensor | None:
        """Take in a batch. For patterns that need a gradient, return a loss that gives it."""

    @abstractmethod
    def _update(self) -> None: ...

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        result = None if closure is None else closure()
        with torch.no_grad():
            self._update()
        return result


def anneal(optimizer: torch.optim.Optimizer, progress: float) -> None:
    """Lower each ``lr`` along a line, from its first value to zero as ``progress`` reaches 1."""
    for group in optimizer.param_groups:
        if "lr" in group:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * max(0.0, 1 - progress)
