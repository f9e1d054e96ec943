"""A sampler for other libraries to call, whose jobs pass an account."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import groupby

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import (
    BaseSamplerV2,
    BitArray,
    DataBin,
    PrimitiveResult,
    SamplerPubLike,
    SamplerPubResult,
)
from qiskit.primitives.containers.sampler_pub import SamplerPub

from qtorch_perceptron.devices.budget import ShotBudgetError
from qtorch_perceptron.devices.cost import Cost
from qtorch_perceptron.devices.jobs import Account, Job
from qtorch_perceptron.devices.journal import Record

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Finished:
    results: PrimitiveResult

    def result(self) -> PrimitiveResult:
        return self.results


class GuardedSampler(BaseSamplerV2):
    """Prices a whole ``run`` first, and then sends it in as few jobs as the limits allow.

    It takes circuits that have parameters and measure into ``meas``.
    """

    def __init__(self, account: Account, default_shots: int) -> None:
        self.account, self.default_shots = account, default_shots

    def run(self, pubs: Iterable[SamplerPubLike], *, shots: int | None = None) -> _Finished:
        coerced = [SamplerPub.coerce(pub, shots or self.default_shots) for pub in pubs]
        # A kernel sends one circuit many times over, which is far smaller as one table.
        tables = [
            (circuit, count, np.concatenate([_rows(pub) for pub in same]))
            for (circuit, count), same in groupby(coerced, lambda pub: (pub.circuit, pub.shots))
        ]
        digest = sha256(repr([(c.size(), n, rows.tobytes()) for c, n, rows in tables]).encode())
        account, rng = self.account, np.random.default_rng()
        with account.journal.call(digest.hexdigest()) as prefix:
            jobs = [
                job for i, table in enumerate(tables) for job in self._jobs(f"{prefix}-{i}", *table)
            ]
            cost = sum((job.cost for job in jobs if not account.is_paid(job.name)), Cost())
            if shortfall := account.budget.shortfall(cost):
                raise ShotBudgetError(
                    f"this call {shortfall}; nothing of it was submitted ({cost}). "
                    "Pass a larger budget=Budget(...), or use fewer samples"
                )
            if not account.provider.local:
                logger.warning("%s: %s", account.provider.name, cost)
            rows = iter(
                [row for job in jobs for row in account.run(job, int(rng.integers(2**62))).counts]
            )
        results = []
        for pub in coerced:
            array = np.stack([next(rows) for _ in range(pub.size)])
            bits = BitArray(array.reshape(*pub.shape, *array.shape[1:]), pub.circuit.num_clbits)
            results.append(SamplerPubResult(DataBin(meas=bits, shape=pub.shape)))
        return _Finished(PrimitiveResult(results))

    def _jobs(self, name: str, circuit: QuantumCircuit, shots: int, rows: np.ndarray) -> list[Job]:
        tariff = self.account.provider.tariff([circuit], shots)
        parts = np.split(rows, range(tariff.job_size, len(rows), tariff.job_size))
        return [
            Job(
                f"{name}-{i}",
                Record(),
                tariff.cost(len(part)),
                shots,
                partial(list, [(circuit, part)]),
                _shots,
            )
            for i, part in enumerate(parts)
        ]


def _rows(pub: SamplerPub) -> np.ndarray:
    return pub.parameter_values.as_array(pub.circuit.parameters).reshape(pub.size, -1)


def _shots(results: Sequence[SamplerPubResult]) -> list[np.ndarray]:
    """Each circuit's packed shots."""
    fields = [result.data.meas for result in results]
    return [row for bits in fields for row in bits.array.reshape(bits.size, bits.num_shots, -1)]
