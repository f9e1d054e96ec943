"""A stand-in for a remote provider. Its jobs run on Aer, and fail when a test says so."""

import numpy as np
import pytest
import torch
from qiskit.primitives import BaseSamplerV2
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer.primitives import SamplerV2 as AerSampler

from qtorch_perceptron.readout import jobs


class RemoteJob:
    def __init__(self, number, pubs, provider):
        self.number, self.provider = number, provider
        self.circuits = sum(pub.size for pub in pubs)
        self._result = AerSampler(seed=number * 10**6).run(pubs).result()
        self._status = "RUNNING"

    def job_id(self):
        return f"job-{self.number}"

    def status(self):
        return self._status

    def result(self):
        if self.number in self.provider.failures:
            error, self._status = self.provider.failures.pop(self.number)
            raise error
        return self._result


class RemoteBackend:
    name = "remote"
    max_circuits = None

    def __init__(self, service):
        self.service = service
        self.target = GenericBackendV2(5, seed=0).target


class Provider(BaseSamplerV2):
    """Jobs count from 1. ``failures[number]`` is an error to raise once, and the job's status."""

    token = "very-secret-token"

    def __init__(self):
        self.submitted, self.fetched, self.failures = [], [], {}
        self.account = {"token": self.token}
        self._backend = RemoteBackend(self)

    def backend(self):
        return self._backend

    def run(self, pubs, *, shots=None):
        pubs = [SamplerPub.coerce(pub, shots) for pub in pubs]
        self.submitted.append(RemoteJob(len(self.submitted) + 1, pubs, self))
        return self.submitted[-1]

    def job(self, job_id):
        self.fetched.append(job_id)
        return {job.job_id(): job for job in self.submitted}[job_id]

    @staticmethod
    def restart_client():
        """Forget what only the running process knows."""
        jobs._awaited.clear()


@pytest.fixture
def provider():
    yield Provider()
    Provider.restart_client()


@pytest.fixture
def pairs():
    """Makes distinct patterns whose readouts span 1 to 0, a weight vector, and the readouts."""

    def make(count, size):
        rng = np.random.default_rng(count)
        weights = rng.choice([-1.0, 1.0], (1, size))
        flipped = np.arange(size) < np.linspace(0, size // 2, count).round()[:, None]
        patterns = np.where(rng.permuted(flipped, axis=1), -weights, weights)
        exact = (patterns @ weights.T / size) ** 2
        return torch.tensor(patterns).float(), torch.tensor(weights).float(), exact

    return make
