"""IBM's runtime sampler, on a device or in its local mode."""

import math
from collections.abc import Sequence
from contextlib import suppress
from copy import copy, deepcopy
from types import ModuleType
from typing import Any

from qiskit import QuantumCircuit
from qiskit.primitives import BasePrimitiveJob, BaseSamplerV2, SamplerPubLike

from qtorch_perceptron.devices.provider import SECONDS_A_JOB, SamplerProvider
from qtorch_perceptron.devices.simulators import Simulator

LONGEST_JOB_SECONDS = 3 * 3600


class _Runtime(SamplerProvider):
    @property
    def rep_delay(self) -> float:
        return self.sampler.options.execution.rep_delay or super().rep_delay

    def shots_run(self, shots: int) -> int:
        """Twirling runs whole randomisations, whatever ``shots`` says."""
        twirling = self.sampler.options.twirling
        if not (twirling.enable_gates or twirling.enable_measure):
            return shots
        count, each = (
            value if isinstance(value, int) else None
            for value in (twirling.num_randomizations, twirling.shots_per_randomization)
        )
        each = each or (math.ceil(shots / count) if count else max(64, math.ceil(shots / 32)))
        return each * (count or math.ceil(shots / each))

    def _copy(self) -> BaseSamplerV2:
        """The sampler, with options that we may change."""
        sampler, options = copy(self.sampler), self.sampler.options
        vars(sampler).update({k: deepcopy(v) for k, v in vars(sampler).items() if v is options})
        return sampler


class IbmDevice(_Runtime):
    """IBM bills device time, so that is what is budgeted."""

    simulated = False
    shot_budget, time_budget = None, 300

    def submit(
        self, pubs: Sequence[SamplerPubLike], shots: int, *, seed: int, seconds: float
    ) -> BasePrimitiveJob:
        sampler = self._copy()
        sampler.options.max_execution_time = int(min(seconds, self._longest_job))
        return sampler.run(pubs, shots=shots)

    def was_refused(self, error: Exception) -> bool:
        status = getattr(error.__context__, "status_code", 0)
        return isinstance(error, runtime().IBMInputValueError) or 400 <= status < 500

    def billed(self, job: BasePrimitiveJob) -> float | None:
        with suppress(Exception):  # The counts matter more than their bill.
            return job.usage() or None
        return None

    @property
    def _longest_job(self) -> int:
        return self.sampler.options.max_execution_time or LONGEST_JOB_SECONDS

    def _job_size(self, circuit: QuantumCircuit, shots: int) -> int:
        """IBM cancels a job that runs too long, and bills it. So a tenth of the time is spare."""
        each = shots * (self.rep_delay + self._duration(circuit))
        in_time = int((0.9 * self._longest_job - SECONDS_A_JOB) / each)
        return min(super()._job_size(circuit, shots), in_time)


class RuntimeSimulator(_Runtime, Simulator):
    takes_diagonals = False

    def _seeded(self, seed: int, pubs: Sequence[SamplerPubLike]) -> BaseSamplerV2:
        sampler = self._copy()
        sampler.options.simulator.seed_simulator = seed
        return sampler

    def _job_size(self, circuit: QuantumCircuit, shots: int) -> int:
        # The local mode gives all PUBs of a job the same shot noise, but not a PUB's bindings.
        return super()._job_size(circuit, shots) if circuit.num_parameters else 1


def is_runtime(sampler: Any) -> bool:
    """Without importing the runtime, which is an extra."""
    return any(kind.__module__.startswith("qiskit_ibm_runtime.") for kind in type(sampler).__mro__)


def runtime() -> ModuleType:
    try:
        import qiskit_ibm_runtime.fake_provider
    except ModuleNotFoundError as error:
        raise RuntimeError(
            "IBM devices and their models need an extra: pip install qiskit-ibm-runtime"
        ) from error
    return qiskit_ibm_runtime
