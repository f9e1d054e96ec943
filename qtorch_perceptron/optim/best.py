"""Keeping the best weights, and stopping early."""

from typing import Any

from torch import Tensor, nn

from qtorch_perceptron.checks import require_choice
from qtorch_perceptron.metrics import METRICS


def snapshot(model: nn.Module) -> dict[str, Tensor]:
    return {name: value.clone() for name, value in model.state_dict().items()}


class BestWeights:
    """Remembers the state at which ``monitor`` was highest; of equals, the latest."""

    def __init__(self, monitor: str | None, stop_at: float | None = None) -> None:
        require_choice("monitor", monitor, (*METRICS, None))
        if monitor is None and stop_at is not None:
            raise ValueError(f"stop_at={stop_at} needs a metric to monitor")
        self.monitor, self.stop_at = monitor, stop_at
        self.value = float("-inf")
        self.state: dict[str, Any] | None = None

    @property
    def should_stop(self) -> bool:
        return self.stop_at is not None and self.value >= self.stop_at

    def consider(self, model: nn.Module, metrics: dict[str, float], prefix: str = "") -> None:
        if self.monitor is not None and metrics[prefix + self.monitor] >= self.value:
            self.value, self.state = metrics[prefix + self.monitor], snapshot(model)
