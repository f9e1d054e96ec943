"""Readouts measured by a Qiskit sampler."""

from collections.abc import Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import asdict, replace
from os import PathLike
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit
from qiskit.primitives import BaseSamplerV2
from qiskit.transpiler import PassManager
from torch import Tensor

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.circuits.packing import Packing
from qtorch_perceptron.circuits.synthesis import Synthesis, as_pair, as_synthesis
from qtorch_perceptron.devices import Budget, Cost, Provider, provider_for
from qtorch_perceptron.devices.jobs import Account, Job
from qtorch_perceptron.devices.journal import FolderJournal, Journal, Record
from qtorch_perceptron.devices.provider import Unsaved
from qtorch_perceptron.ops import refuse_nan
from qtorch_perceptron.readout.base import CountedReadout, Demand, Seed
from qtorch_perceptron.readout.counts import Counts, Damping
from qtorch_perceptron.readout.dispatch import Dispatcher, Measured
from qtorch_perceptron.readout.format1 import Format1
from qtorch_perceptron.readout.response import Response
from qtorch_perceptron.readout.workload import Workload
from qtorch_perceptron.signs import to_signs


class SamplerReadout(CountedReadout):
    """Runs a circuit for every pattern and neuron, a whole batch in few jobs.

    Args:
        sampler: Any SamplerV2, or a ``Provider``. Circuits are compiled for its device.
        shots: Shots per circuit.
        seed: Repeats the whole sequence of shot noise on a simulator.
        synthesis: ``"compact"``, ``"paper"`` or a ``Synthesis``.
        pass_manager: Compiles the circuits in place of the built-in compilation.
        mitigate: Calibrate on the first call, and undo the device's damping.
        pack: Run many pairs side by side, on the device's healthy patches. It always mitigates.
        max_patches: The most patches to pack.
        patch_gap: The idle qubits to leave between two patches.
        shot_budget: The most shots to submit over all calls. By default there is no limit on a
            simulator or on IBM, and 10,000 on any other sampler.
        time_budget: The most seconds of device time over all calls; by default 300 on IBM.
        journal: A folder in which jobs are kept for a rerun.
        max_circuits: The most circuits in one job, where the device's own limit is too high.

    Attributes:
        last_counts: The counts of the latest call for readouts, or ``None`` before the first.
    """

    budget: Budget

    def __init__(
        self,
        sampler: BaseSamplerV2 | Provider,
        *,
        shots: int = 1024,
        seed: Seed = None,
        synthesis: str | Synthesis = "compact",
        pass_manager: PassManager | None = None,
        mitigate: bool = False,
        pack: bool = False,
        max_patches: int | None = None,
        patch_gap: int = 0,
        shot_budget: float | None = None,
        time_budget: float | None = None,
        journal: str | PathLike[str] | None = None,
        max_circuits: int | None = None,
    ) -> None:
        super().__init__(shots, seed)
        self.synthesis = synthesis = as_synthesis(synthesis)
        if max_circuits is not None:
            require_positive(max_circuits=max_circuits)
        if pack and (pass_manager is not None or not synthesis.packs):
            raise ValueError(
                "pack=True places compact circuits itself: drop it, or use synthesis='compact' "
                "and no pass_manager"
            )
        provider = provider_for(sampler)
        self.budget = Budget.of(provider, shot_budget, time_budget)
        kept = Journal() if journal is None else FolderJournal(journal)
        account, packing = (
            Account(provider, self.budget, kept),
            Packing.of(pack, max_patches, patch_gap),
        )
        self._dispatcher = Dispatcher(
            account, synthesis, pass_manager, packing, mitigate or pack, max_circuits
        )
        self._format1 = Format1(account, synthesis, max_circuits)
        self.last_counts: Counts | None = None

    @property
    def provider(self) -> Provider:
        """Whoever runs the circuits."""
        return self._dispatcher.account.provider

    @property
    def description(self) -> str:
        dispatcher = self._dispatcher
        how = ", packed" * bool(dispatcher.packing) + ", mitigated" * dispatcher.mitigate
        if dispatcher.packing and self._format1.was_used:
            how += ", with unpacked counts from a journal of format 1"
        name = dispatcher.synthesis.name
        return f"{name} circuits on {self.provider.name}, {self.shots:,} shots{how}"

    def keep_journal(self, folder: str | PathLike[str]) -> bool:
        account = self._dispatcher.account
        if takes := not account.provider.local and account.journal.folder is None:
            account.journal = FolderJournal(folder)
        return takes

    def prepare(self, qubits: int) -> None:
        self._dispatcher.site(qubits)

    def reseed(self, seed: Seed) -> None:
        super().reseed(seed)
        # Part of every journal key, so that a resumed epoch never meets an earlier epoch's jobs.
        self._stream = None if seed is None else self.rng.bytes(16).hex()

    def circuit(self, pattern: ArrayLike, weight: ArrayLike) -> QuantumCircuit:
        pair = as_pair(pattern, weight)
        return self._dispatcher.site(len(pair[0]).bit_length() - 1).program.circuit(*pair)

    def estimate(self, inputs: Tensor, weights: Tensor) -> Cost:
        work = self._workload(inputs, weights)
        return self._dispatcher.plan([Demand(work.qubits, len(work))], self.shots, work)

    def plan(self, demands: Sequence[Demand]) -> Cost:
        return self._dispatcher.plan(demands, self.shots)

    def approve(self, demands: Sequence[Demand], what: str) -> None:
        self._dispatcher.approve(demands, self.shots, what)

    def count(
        self,
        inputs: Tensor,
        weights: Tensor,
        *,
        shots: int | None = None,
        wanted: NDArray[np.bool_] | None = None,
    ) -> Counts:
        work = self._workload(inputs, weights, shots, wanted)
        with ExitStack() as calls:
            earlier = self._format1.counts(work, self._stream, self._dispatcher.mitigate, calls)
            if earlier is not None:
                work = work.take(earlier.shots[work.rows, work.columns] == 0)
            counts = _as_counts(self._run(work))
        if earlier is not None:
            counts = earlier + counts if len(work) else earlier
        self.last_counts = counts
        return counts

    def outcomes(self, signs: Tensor, *, shots: int | None = None) -> Tensor:
        if not self._dispatcher.synthesis.has_outcomes:
            raise ValueError(
                f"synthesis={self._dispatcher.synthesis.name!r} measures one outcome of a circuit, "
                "and this model reads them all: use synthesis='compact'"
            )
        work = self._workload(signs, torch.ones(1, signs.shape[1]), shots)
        measured = self._run(replace(work, outcomes=signs.shape[1]))
        shares = measured.counts / measured.counts.sum(1, keepdims=True)
        if measured.calibration is not None:
            shares = measured.calibration.restore(shares, measured.slots)
        in_order = shares[np.argsort(measured.work.rows)]
        return torch.from_numpy(in_order).to(signs.dtype).to(signs.device)

    def methods(self) -> dict[str, Any]:
        account = self._dispatcher.account
        circuits = [
            {
                "qubits": qubits,
                "patches": site.qubits_used,
                "calibration": site.calibration and site.calibration.to_json(),
            }
            for qubits, site in self._dispatcher.sites.items()
        ]
        spent = {k: v for k, v in asdict(account.spent).items() if k != "two_qubit_gates"}
        return super().methods() | {
            "device": self.provider.name,
            "simulated": self.provider.simulated,
            "spent": spent,
            "jobs": list(account.jobs),
            "circuits": circuits,
        }

    def response(self, qubits: int) -> Response | None:
        site = self._dispatcher.sites.get(qubits)
        if site is None or site.calibration is None:
            return None
        return site.response(len(site.slots) if site.program.slots > 1 else 1)

    def _workload(
        self,
        inputs: Tensor,
        weights: Tensor,
        shots: int | None = None,
        wanted: NDArray[np.bool_] | None = None,
    ) -> Workload:
        shots = self.shots if shots is None else shots
        require_positive(shots=shots)
        refuse_nan(inputs)
        size = weights.shape[1]
        x, w = (to_signs((part > 0).cpu().numpy(), size) for part in (inputs, weights))
        return Workload.of(x, w, int(shots), wanted)

    def _run(self, work: Workload) -> Measured:
        return self._dispatcher.run(work, self._stream, self._send)

    def _send(self, job: Job) -> Record:
        def note(cost: Cost) -> None:
            self.shots_used += cost.shots

        # A seed is drawn for a journalled job too, so that the later jobs keep theirs.
        return self._dispatcher.account.run(job, int(self.rng.integers(2**62)), note)

    def __getstate__(self) -> dict[str, Any]:
        # Qiskit's preset pass managers do not pickle, and without one the circuits would change.
        if self._dispatcher.pass_manager is None:
            return vars(self)
        dispatcher, account = copy(self._dispatcher), copy(self._dispatcher.account)
        account.provider = Unsaved(self.provider.name)
        dispatcher.account, dispatcher.pass_manager = account, None
        return vars(self) | {"_dispatcher": dispatcher}


def _as_counts(measured: Measured) -> Counts:
    pairs = measured.work.rows, measured.work.columns
    hits, shots, slots = np.zeros((3, *measured.work.shape), dtype=np.int64)
    hits[pairs], shots[pairs] = measured.counts[:, 0], measured.counts.sum(1)
    if measured.calibration is None:
        return Counts(hits, shots, Damping())
    slots[:] = measured.slots[0]
    slots[pairs] = measured.slots
    return Counts(hits, shots, measured.calibration.damping(slots))
