"""What a rule asks of a head, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.processes import Processes

# Given a neuron's weights, the pattern that it got wrong and whether it read too high, changes the
# weights in place.
Correction = Callable[[np.ndarray, np.ndarray, bool], None]


@dataclass(frozen=True)
class Voting:
    """How a batch is to vote.

    Args:
        sharpness: How quickly a sample's vote fades as its lead grows.
        margin: The lead at which a sample still votes with half its strength.
        on_patterns: Whether a front-end needs votes on the patterns too.
        processes: Those that hold the rest of the batch.
        rng: The rule's, which is the same in all processes.
    """

    sharpness: float
    margin: float
    on_patterns: bool = False
    processes: Processes = field(default_factory=Processes)
    rng: np.random.Generator = field(default_factory=np.random.default_rng)

    def total(self, values: Tensor) -> Tensor:
        """The sum over the samples of the whole batch, whichever process holds them."""
        return self.processes.sum(values.sum(0))

    def noise_like(self, values: Tensor) -> Tensor:
        """Standard normal noise. It is drawn for the whole batch, whichever process holds a row."""
        count, rank = self.processes.count, self.processes.rank
        whole = self.rng.standard_normal((len(values) * count, *values.shape[1:]), np.float32)
        return torch.from_numpy(whole[rank::count]).to(values)


@dataclass(frozen=True)
class Votes:
    """How much this process's samples want each value to rise, or, where negative, to fall.

    Args:
        counters: The summed votes on each of ``Head.counters``; ``None`` leaves one as it is.
        patterns: Each sample's votes on its own pattern, if ``Voting.on_patterns``.
    """

    counters: list[Tensor | None]
    patterns: Tensor | None = None
