"""What a rule asks of a head, and what it gets back."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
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
    """

    sharpness: float
    margin: float
    on_patterns: bool = False
    processes: Processes = field(default_factory=Processes)

    def total(self, values: Tensor) -> Tensor:
        """The sum over the samples of the whole batch, whichever process holds them."""
        return self.processes.sum(values.sum(0))


@dataclass(frozen=True)
class Votes:
    """How much this process's samples want each value to rise, or, where negative, to fall.

    Args:
        counters: The summed votes on each of ``Head.counters``; ``None`` leaves one as it is.
        patterns: Each sample's votes on its own pattern, if ``Voting.on_patterns``.
    """

    counters: list[Tensor | None]
    patterns: Tensor | None = None
