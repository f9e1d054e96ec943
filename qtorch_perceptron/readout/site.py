"""Circuits of one width on fixed qubits: their calibration, their price and their jobs."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from hashlib import sha256

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import BitArray, SamplerPubLike, SamplerPubResult

from qtorch_perceptron.circuits.chip import Chip
from qtorch_perceptron.circuits.compiling import Compiler, operations, two_qubit_gates
from qtorch_perceptron.circuits.placement import Placement
from qtorch_perceptron.circuits.programs import SAMPLES, Program, Tallies
from qtorch_perceptron.circuits.synthesis import Synthesis
from qtorch_perceptron.devices.cost import Cost
from qtorch_perceptron.devices.jobs import Account, Job
from qtorch_perceptron.devices.journal import Record
from qtorch_perceptron.devices.provider import Tariff
from qtorch_perceptron.readout.calibration import (
    ALL,
    CIRCUITS,
    MIN_SHOTS,
    Calibration,
    calibration_pairs,
)
from qtorch_perceptron.readout.response import Response
from qtorch_perceptron.readout.workload import Workload

# Bounds the memory of a simulator's job.
SIGNS_PER_JOB = 2**19


class Site:
    """A calibration lives here, and so only ever corrects the qubits that it measured."""

    def __init__(
        self,
        account: Account,
        synthesis: Synthesis,
        compiler: Compiler,
        qubits: int,
        placement: Placement,
        max_circuits: int | None,
    ) -> None:
        self.account, self.synthesis, self.compiler = account, synthesis, compiler
        self.program = synthesis.program(qubits, compiler, placement)
        self.max_circuits = max_circuits
        self.calibration: Calibration | None = None
        self._tariffs: dict[int, Tariff] = {}

    @property
    def slots(self) -> list[int]:
        """The patches that get work."""
        return self.calibration.usable if self.calibration else list(range(self.program.slots))

    @cached_property
    def tag(self) -> str:
        """Tells compiled circuits apart. A device's entries name their patches instead."""
        if self.compiler.pass_manager is None and not self.account.provider.local:
            return "own"
        return sha256(repr(operations(self.program.typical[0])).encode()).hexdigest()[:8]

    @property
    def qubits_used(self) -> list[list[int]]:
        """The physical qubits of each patch."""
        if self.program.placement or self.compiler.pass_manager is None:
            return [list(patch.qubits) for patch in self.program.placement]
        return [sorted({qubit for _, on in operations(self.program.typical[0]) for qubit in on})]

    def calibration_work(self, shots: int, known: slice = ALL) -> Workload:
        """Each known pair on every patch."""
        size, pairs = 2**self.program.qubits, np.arange(CIRCUITS)[known].repeat(self.program.slots)
        outcomes = size if self.synthesis.has_outcomes else 2
        return Workload(*calibration_pairs(size), pairs, pairs, max(shots, MIN_SHOTS), outcomes)

    def calibrate(self, counts: Tallies, known: slice = ALL) -> Calibration:
        by_patch = counts.reshape(-1, self.program.slots, counts.shape[-1])
        size = 2**self.program.qubits
        self.calibration = Calibration.fit(size, by_patch, self.synthesis.has_outcomes, known)
        return self.calibration

    def response(self, side_by_side: int) -> Response:
        """Once it is calibrated."""
        assert self.calibration is not None
        placement = self.program.placement
        couplings = Chip(self.compiler.target).neighbours.edge_list() if placement else ()
        seconds = self._tariff(1, None).seconds_a_shot
        name = self.account.provider.name
        return Response(name, self.calibration, side_by_side, placement, tuple(couplings), seconds)

    def cost(self, pairs: int, shots: int, work: Workload | None = None) -> Cost:
        return self._tariff(shots, work).cost(-(-pairs // len(self.slots)))

    def two_qubit_gates(self, work: Workload | None = None) -> int:
        return round(np.mean([two_qubit_gates(circuit) for circuit in self._samples(work)]))

    def jobs(self, work: Workload, prefix: str) -> list[Job]:
        """As few jobs as the limits allow. Those in the journal keep the pairs that they have."""
        tariff, jobs, start = self._tariff(work.shots, work), [], 0
        placement = [asdict(patch) for patch in self.program.placement]
        while start < len(work):
            name = f"{prefix}-{start}"
            record = self.account.journal.read(name)
            if record is None or not record.pairs:
                pairs = min(len(work) - start, tariff.job_size * len(self.slots))
                record = Record(None, pairs, placement, self.slots)
            cost = tariff.cost(-(-record.pairs // len(record.slots)), jobs=1)
            pubs = partial(self._pubs, work, start, record)
            count = partial(self._count, work.outcomes, record)
            jobs.append(Job(name, record, cost, work.shots, pubs, count))
            start += record.pairs
        return jobs

    def _pubs(self, work: Workload, start: int, record: Record) -> list[SamplerPubLike]:
        circuits, places = np.divmod(np.arange(record.pairs), len(record.slots))
        # A slot with no pair of its own repeats one, whose shots are not counted.
        pairs = np.zeros((circuits[-1] + 1, self.program.slots), dtype=np.intp)
        pairs[circuits, np.take(record.slots, places)] = np.arange(record.pairs)
        return self.program.pubs(*work.signs(start + pairs))

    def _count(self, outcomes: int, record: Record, results: Sequence[SamplerPubResult]) -> Tallies:
        tallies = tally(self.program, results, outcomes)
        return tallies[:, record.slots].reshape(-1, outcomes)[: record.pairs]

    def _samples(self, work: Workload | None) -> list[QuantumCircuit]:
        if not work:
            return self.program.typical
        return self.program.samples(*work.signs(slice(None, None, -(-len(work) // SAMPLES))))

    def _tariff(self, shots: int, work: Workload | None) -> Tariff:
        provider = self.account.provider
        if not provider.local:  # Its options may have changed, and a job takes far longer.
            return self._limited(provider.tariff(self._samples(work), shots), self.max_circuits)
        if shots not in self._tariffs:
            held = SIGNS_PER_JOB // (self.program.slots << self.program.qubits) or 1
            tariff = provider.tariff(self.program.typical, shots)
            self._tariffs[shots] = self._limited(tariff, min(held, self.max_circuits or held))
        return self._tariffs[shots]

    @staticmethod
    def _limited(tariff: Tariff, circuits: int | None) -> Tariff:
        return replace(tariff, job_size=min(tariff.job_size, circuits or tariff.job_size))


def tally(program: Program, results: Sequence[SamplerPubResult], outcomes: int) -> Tallies:
    fields = [result.data.meas for result in results]
    if not isinstance(fields[0], BitArray):
        raise ValueError(
            f"the sampler returned {type(fields[0]).__name__} in place of shots. "
            "Give it a number of shots, or use no sampler for exact readouts"
        )
    return program.tally(fields, outcomes)
