"""Jobs in journals of format 1, which were filed under other names and without their qubits."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from qtorch_perceptron.circuits.programs import PerPairProgram, Tallies
from qtorch_perceptron.circuits.synthesis import Synthesis
from qtorch_perceptron.devices.cost import Cost
from qtorch_perceptron.devices.jobs import Account, Job
from qtorch_perceptron.devices.journal import Record
from qtorch_perceptron.readout.calibration import CIRCUITS, Calibration
from qtorch_perceptron.readout.counts import Counts, Damping
from qtorch_perceptron.readout.site import tally
from qtorch_perceptron.readout.workload import Workload

_NAME = re.compile(r"([0-9a-f]{32})-\d+-readout-\d+")
# The limits by which format 1 cut a call into jobs.
_EXECUTIONS, _SIGNS = (10_000_000, 2**19, 1), 2**19
# A Trainer's evaluation was a call for each batch, whose size is searched up to here.
_LARGEST_BATCH = 1024
_FALSE_ALARMS = 1e-6


class Format1:
    """Takes what such a journal has paid for. Its own calibration corrects it, and nothing else."""

    def __init__(self, account: Account, synthesis: Synthesis, max_circuits: int | None) -> None:
        self.account, self.synthesis, self.max_circuits = account, synthesis, max_circuits
        self._digests = {m[1] for n in account.journal.names("") if (m := _NAME.fullmatch(n))}
        self._dampings: dict[int, Damping] = {}
        self.was_used = False

    def counts(
        self, work: Workload, stream: str | None, mitigate: bool, calls: ExitStack
    ) -> Counts | None:
        """The counts that the journal has of ``work``. ``calls`` ends when all of it is done."""
        provider = self.account.provider
        # A simulator's noise was not on record, unless its name says it.
        is_unnamed = provider.local and "fake_" not in provider.name
        if not self._digests or (is_unnamed and provider.target(work.qubits)):
            return None
        context, counts = (
            repr((provider.name, self.synthesis.name, stream)),
            np.zeros((*work.shape, 2), int),
        )
        for first, part, digest, size in self._calls(work, context):
            prefix = calls.enter_context(self.account.journal.call(digest))
            for pairs, tallies in self._paid(f"{prefix}-readout", len(part), size, work.qubits):
                counts[first + part.rows[pairs], part.columns[pairs]] = tallies
            if mitigate and work.qubits not in self._dampings:
                self._calibrate(f"{prefix}-calibration", work.qubits)
        if not counts.any() or (is_unnamed and not _are_ideal(work, counts)):
            return None
        if mitigate and work.qubits not in self._dampings:
            raise ValueError(
                f"the journal {self.account.journal.folder} has these readouts in format 1, but no "
                "calibration of their qubits: set mitigate and pack to false, or use a new folder"
            )
        self.was_used = True
        return Counts(counts[..., 0], counts.sum(-1), self._dampings.get(work.qubits, Damping()))

    def _calls(self, work: Workload, context: str) -> list[tuple[int, Workload, str, int]]:
        """Each call's first row, its pairs, its digest and the size of its jobs."""
        rows = len(work.patterns)
        for batch in (rows, *range(1, min(rows, _LARGEST_BATCH + 1))):
            found = []
            for first in range(0, rows, max(batch, 1)):
                part = work.take((first <= work.rows) & (work.rows < first + batch))
                part = replace(
                    part, patterns=work.patterns[first : first + batch], rows=part.rows - first
                )
                part = part.repeats_together()
                names = {part.digest(context, size): size for size in self._job_sizes(part)}
                if not (known := self._digests & names.keys()):
                    break
                found.append((first, part, min(known), names[min(known)]))
            if found:
                return found
        return []

    def _job_sizes(self, work: Workload) -> set[int]:
        limits = (
            len(work),
            _SIGNS >> work.qubits,
            self.max_circuits,
            self.account.provider.max_circuits,
        )
        return {min([max(1, most // work.shots), *filter(None, limits)]) for most in _EXECUTIONS}

    def _paid(
        self, prefix: str, pairs: int, size: int, qubits: int
    ) -> Iterator[tuple[NDArray[np.intp], Tallies]]:
        for index, start in enumerate(range(0, pairs, size)):
            if self.account.is_paid(name := f"{prefix}-{index}"):
                yield np.arange(start, min(start + size, pairs)), self._collect(name, qubits)

    def _calibrate(self, prefix: str, qubits: int) -> None:
        names = sorted(self.account.journal.names(prefix), key=lambda name: (len(name), name))
        parts = [self._collect(name, qubits) for name in names if self.account.is_paid(name)]
        if sum(map(len, parts)) == CIRCUITS:
            fitted = Calibration.fit(2**qubits, np.concatenate(parts)[:, None], has_outcomes=False)
            self._dampings[qubits] = fitted.damping(np.zeros(1, np.intp))

    def _collect(self, name: str, qubits: int) -> Tallies:
        program = PerPairProgram(qubits, (), self.synthesis.circuit, self.synthesis.decode, None)
        job = Job(name, Record(), Cost(), 0, list, lambda results: tally(program, results, 2)[:, 0])
        return np.asarray(self.account.run(job, seed=0).counts)


def _are_ideal(work: Workload, counts: Tallies) -> bool:
    """Whether shot noise alone explains the counts. If not, a noise model made them."""
    hits, shots = counts[..., 0], counts.sum(-1)
    chances = (work.patterns.astype(float) @ work.weights.T / 2**work.qubits) ** 2
    tails = np.minimum(binom.cdf(hits, shots, chances), binom.sf(hits - 1, shots, chances))
    return bool(tails.min() * tails.size > _FALSE_ALARMS)
