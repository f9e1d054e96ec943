"""Limits on what is sent to a sampler."""

import math
import weakref
from numbers import Real
from threading import RLock
from typing import Any

from qtorch_perceptron.devices.cost import Cost, duration
from qtorch_perceptron.devices.provider import Provider

_lock = RLock()
# By the id of a living sampler, which need not be hashable.
_defaults: dict[int, "Budget"] = {}


class ShotBudgetError(RuntimeError):
    """Work needs more shots or device time than are left, and was not submitted."""


class Budget:
    """The most shots and seconds of device time to spend.

    Args:
        shots: The most shots over all jobs. By default there is no limit.
        seconds: The most seconds of device time over all jobs. By default there is no limit.

    Attributes:
        spent: The ``Cost`` of the jobs so far.
    """

    def __init__(self, shots: float | None = None, seconds: float | None = None) -> None:
        for name, limit in {"shot_budget": shots, "time_budget": seconds}.items():
            if limit is not None and not (isinstance(limit, Real) and limit >= 0):
                raise ValueError(f"{name} must be zero or more, or None; got {limit!r}")
        self.shots = math.inf if shots is None else shots
        self.seconds = math.inf if seconds is None else seconds
        self.spent = Cost()

    @classmethod
    def of(cls, provider: Provider, shots: float | None, seconds: float | None) -> "Budget":
        """A new budget where a limit is named. Otherwise the one that a sampler's users share."""
        budget = cls(
            provider.shot_budget if shots is None else shots,
            provider.time_budget if seconds is None else seconds,
        )
        if shots is not None or seconds is not None or provider.local:
            return budget
        with _lock:
            if (key := id(provider.owner)) not in _defaults:
                _defaults[key] = budget
                weakref.finalize(provider.owner, _defaults.pop, key)
            return _defaults[key]

    @property
    def is_limited(self) -> bool:
        """Whether either limit is set."""
        return min(self.shots, self.seconds) < math.inf

    @property
    def seconds_left(self) -> float:
        """The device time that is still to spend."""
        return max(0, self.seconds - self.spent.device_seconds)

    def shortfall(self, cost: Cost) -> str | None:
        """What ``cost`` lacks, in words, or ``None`` if it fits."""
        if cost.shots > (left := self.shots - self.spent.shots):
            budget = f"shot_budget={self.shots:,.0f}"
            return f"needs {cost.shots:,} shots, but {budget} has {left:,.0f} left"
        if cost.device_seconds > self.seconds_left + 1e-6:
            return (
                f"needs {duration(cost.device_seconds)} of device time, but "
                f"time_budget={self.seconds:g} has {self.seconds_left:,.0f} s left"
            )
        return None

    def charge(self, job: Cost) -> None:
        """Book a job. A plan that fitted can still run out, when jobs are billed above it."""
        with _lock:
            if shortfall := self.shortfall(job):
                raise ShotBudgetError(
                    f"the next job {shortfall}, so it was not submitted. The results so far are "
                    "kept: raise the budget and run again"
                )
            self.spent += job

    def adjust(self, change: Cost) -> None:
        """Book a refund, or a bill's difference from its estimate."""
        with _lock:
            self.spent += change

    def __deepcopy__(self, memo: dict[int, Any]) -> "Budget":
        """Copying a model does not double the money."""
        return self
