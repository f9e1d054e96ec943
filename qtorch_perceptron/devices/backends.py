"""Backends behind Qiskit's ``BackendSamplerV2``, which are called directly.

That sampler hides the provider's job id, drops the cause of a failure, and invents all-zero shots
for a backend that returns only counts.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.primitives import BitArray, DataBin, SamplerPubLike, SamplerPubResult
from qiskit.primitives.containers.sampler_pub import SamplerPub

from qtorch_perceptron.devices.provider import SamplerProvider, plain
from qtorch_perceptron.devices.simulators import BackendSimulator


class BackendJob:
    """A backend's job with a sampler's results: a PUB for each circuit."""

    def __init__(self, job: Any) -> None:
        self._job = job

    def job_id(self) -> str:
        return self._job.job_id()

    def status(self) -> Any:
        return self._job.status()

    def result(self) -> list[SamplerPubResult]:
        result = self._job.result()
        if not result.success:
            raise RuntimeError(result.status)
        fields = (self._bits(result, index) for index in range(len(result.results)))
        return [SamplerPubResult(DataBin(meas=bits)) for bits in fields]

    def _bits(self, result: Any, index: int) -> BitArray:
        counts = result.get_counts(index)
        return BitArray.from_counts(counts, max(map(len, counts)))


class RemoteBackend(SamplerProvider):
    """A backend that is not known to be a simulator on this computer."""

    def submit(
        self, pubs: Sequence[SamplerPubLike], shots: int, *, seed: int, seconds: float
    ) -> Any:
        coerced = [SamplerPub.coerce(pub, shots) for pub in pubs]
        bound = [c for pub in coerced for c in np.ravel(pub.parameter_values.bind_all(pub.circuit))]
        options = dict(self.sampler.options.run_options or {})
        if self.local or self.sampler.options.seed_simulator is not None:
            options["seed_simulator"] = seed
        return BackendJob(self.backend.run(bound, **options | {"shots": shots}))

    def fetch(self, job_id: str) -> Any:
        """By the names that providers' backends have for it."""
        if hasattr(self.backend, "retrieve_job"):
            return BackendJob(self.backend.retrieve_job(job_id))
        return BackendJob(super().fetch(job_id))

    def settings(self) -> Any:
        return [super().settings(), plain(self.backend.options)]


class LocalBackend(RemoteBackend, BackendSimulator):
    """A simulator's backend."""
