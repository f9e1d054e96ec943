"""All that a fit remembers besides the model and the optimisers."""

from dataclasses import dataclass, field
from math import inf
from typing import Any

from torch import Tensor


@dataclass
class FitState:
    """A checkpoint holds these fields under their names, so they are plain values.

    Args:
        seed: The first weights and all noise follow from it.
        started: Whether the weights hold anything that a fit should go on from.
        epochs: How many epochs have had a step.
        reviewed: Whether the thresholds and probabilities fit the weights as they are.
        monitor: The metric of ``best_value``.
        best_value: Its highest value so far.
        best_state: The model's state at that value; of equals, the latest.
        latest_state: The state that training had reached when the best one took its place.
        history: Each review's epoch and metrics.
        data: Fingerprints of the training and validation data.
    """

    seed: int
    started: bool = False
    epochs: int = 0
    reviewed: bool = True
    monitor: str | None = None
    best_value: float = -inf
    best_state: dict[str, Tensor] | None = None
    latest_state: dict[str, Tensor] | None = None
    history: list[dict[str, float]] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
