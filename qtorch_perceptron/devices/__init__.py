"""What lies behind a sampler: its provider, and the budget and journal of its jobs."""

from qtorch_perceptron.devices.budget import Budget, ShotBudgetError
from qtorch_perceptron.devices.cost import Cost
from qtorch_perceptron.devices.jobs import JobError
from qtorch_perceptron.devices.lookup import provider_for
from qtorch_perceptron.devices.provider import Provider, SamplerProvider

__all__ = [
    "Budget",
    "Cost",
    "JobError",
    "Provider",
    "SamplerProvider",
    "ShotBudgetError",
    "provider_for",
]
