"""Readouts measured by a Qiskit sampler."""

import logging
from contextlib import nullcontext
from copy import deepcopy
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qiskit import QuantumCircuit
from qiskit.primitives import BasePrimitiveJob, BaseSamplerV2
from qiskit.transpiler import PassManager
from torch import Tensor
from tqdm.auto import tqdm

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.circuits.programs import (
    Program,
    TemplateProgram,
    as_pair,
    check_synthesis,
    make_program,
)
from qtorch_perceptron.ops import refuse_nan
from qtorch_perceptron.readout import mitigation
from qtorch_perceptron.readout.base import CountedReadout, Seed
from qtorch_perceptron.readout.cost import Cost, estimate_cost
from qtorch_perceptron.readout.counts import Counts, Damping
from qtorch_perceptron.readout.device import Device
from qtorch_perceptron.readout.jobs import Job
from qtorch_perceptron.readout.journal import Journal, Record
from qtorch_perceptron.readout.workload import Workload, order_pairs
from qtorch_perceptron.signs import Signs, num_qubits, to_signs

logger = logging.getLogger(__name__)

REMOTE_SHOT_BUDGET = 1_000_000
SIGNS_PER_JOB = 2**19
PROGRESS_DELAY = 5.0


class ShotBudgetError(RuntimeError):
    """A call needs more shots than are left. Nothing of it was submitted."""


class SamplerReadout(CountedReadout):
    """Runs a circuit for every pattern and neuron, a whole batch in few jobs.

    Args:
        sampler: Any SamplerV2. Circuits are compiled for its device, if it has one.
        shots: Shots per circuit.
        seed: Repeats the whole sequence of shot noise on a simulator.
        synthesis: ``"compact"`` or ``"paper"``.
        pass_manager: Compiles the circuits in place of the built-in compilation.
        mitigate: Calibrate on the first call, and undo the device's damping.
        shot_budget: The most shots to submit over all calls. ``None`` means no limit on a
            simulator and a million on a remote backend.
        journal: A folder in which jobs are kept for a rerun.
        max_circuits: The most circuits in one job, where the device's own limit is too high.
    """

    def __init__(
        self,
        sampler: BaseSamplerV2,
        *,
        shots: int = 1024,
        seed: Seed = None,
        synthesis: str = "compact",
        pass_manager: PassManager | None = None,
        mitigate: bool = False,
        shot_budget: int | None = None,
        journal: str | PathLike[str] | None = None,
        max_circuits: int | None = None,
    ) -> None:
        super().__init__(shots, seed)
        check_synthesis(synthesis)
        if shot_budget is not None and not (isinstance(shot_budget, Real) and shot_budget >= 0):
            raise ValueError(f"shot_budget must be zero or more, or None; got {shot_budget!r}")
        if max_circuits is not None:
            require_positive(max_circuits=max_circuits)
        device = Device(sampler)
        self._device: Device | None = device
        self._device_name = device.name
        self.synthesis = synthesis
        self.pass_manager = pass_manager
        self.mitigate = mitigate
        self.shot_budget = (
            REMOTE_SHOT_BUDGET if shot_budget is None and device.remote else shot_budget
        )
        self.journal = None if journal is None else Journal(journal)
        self.max_circuits = max_circuits
        self.last_counts: Counts | None = None
        self._programs: dict[int, Program] = {}
        self._dampings: dict[int, Damping] = {}

    @property
    def device(self) -> Device:
        if self._device is None:
            raise RuntimeError(
                f"the sampler for {self._device_name} was not saved with this layer; "
                "call set_readout(sampler=...) to attach one, or set_readout() for exact readouts"
            )
        return self._device

    @property
    def description(self) -> str:
        mitigated = ", mitigated" if self.mitigate else ""
        return f"{self.synthesis} circuits on {self._device_name}, {self.shots:,} shots{mitigated}"

    def prepare(self, qubits: int) -> None:
        self._program(2**qubits)

    def reseed(self, seed: Seed) -> None:
        super().reseed(seed)
        # Part of every journal key, so that a resumed epoch never meets an earlier epoch's jobs.
        self._stream = None if seed is None else self.rng.bytes(16).hex()

    def circuit(self, pattern: ArrayLike, weight: ArrayLike) -> QuantumCircuit:
        """The bound circuit of one pair of ``m`` signs each, just as the sampler would get it."""
        pair = as_pair(pattern, weight)
        return self._program(len(pair[0])).circuit(*pair)

    def estimate(self, inputs: Tensor, weights: Tensor) -> Cost:
        """What reading all pairs would cost, with any calibration that is due. Sends nothing."""
        work = self._plan(*_as_signs(inputs, weights), self.shots, None)
        return self._cost(self._with_calibration(work))

    def count(
        self,
        inputs: Tensor,
        weights: Tensor,
        *,
        shots: int | None = None,
        wanted: NDArray[np.bool_] | None = None,
    ) -> Counts:
        shots = self.shots if shots is None else shots
        require_positive(shots=shots)
        return self._count(self._plan(*_as_signs(inputs, weights), int(shots), wanted))

    def one(self, pattern: NDArray[np.float32], weight: NDArray[np.float32]) -> float:
        patterns, weights = (signs[None] for signs in as_pair(pattern, weight))
        return float(self._count(self._plan(patterns, weights, self.shots, None)).readouts[0, 0])

    def _program(self, size: int) -> Program:
        if size not in self._programs:
            self._programs[size] = make_program(
                num_qubits(size),
                self.synthesis,
                target=self.device.target,
                pass_manager=self.pass_manager,
                takes_diagonals=self.device.takes_diagonals,
            )
        return self._programs[size]

    def _plan(
        self, patterns: Signs, weights: Signs, shots: int, wanted: NDArray[np.bool_] | None
    ) -> Workload:
        size = weights.shape[1]
        one_pub = isinstance(self._program(size), TemplateProgram)
        job_size = min(self.device.job_size(shots, one_pub), SIGNS_PER_JOB // size)
        job_size = min(job_size, self.max_circuits or job_size)
        mask = np.broadcast_to(True if wanted is None else wanted, (len(patterns), len(weights)))
        return Workload(patterns, weights, *order_pairs(patterns, weights, mask), shots, job_size)

    def _with_calibration(self, work: Workload) -> dict[str, Workload]:
        size = work.weights.shape[1]
        if not self.mitigate or size in self._dampings or not len(work):
            return {"readout": work}
        shots = max(self.shots, mitigation.MIN_SHOTS)
        pairs = np.eye(mitigation.CIRCUITS, dtype=bool)
        calibration = self._plan(*mitigation.calibration_pairs(size), shots, pairs)
        return {"calibration": calibration, "readout": work}

    def _cost(self, stages: dict[str, Workload]) -> Cost:
        program = self._program(stages["readout"].weights.shape[1])
        return estimate_cost(list(stages.values()), program, self.device)

    def _count(self, work: Workload) -> Counts:
        size = work.weights.shape[1]
        stages = self._with_calibration(work)
        context = repr((self._device_name, self.synthesis, self._stream))
        with self.journal.call(work.digest(context)) if self.journal else nullcontext() as prefix:
            jobs = {name: self._jobs(stage, f"{prefix}-{name}") for name, stage in stages.items()}
            self._approve(stages, jobs)
            if calibration := stages.get("calibration"):
                measured = self._run(calibration, jobs["calibration"]).raw.diagonal()
                self._dampings[size] = mitigation.fit_damping(
                    calibration.patterns, calibration.weights, measured
                )
            raw = self._run(work, jobs["readout"])
        self.last_counts = Counts(raw.hits, raw.shots, self._dampings.get(size, Damping()))
        return self.last_counts

    def _jobs(self, work: Workload, name: str) -> list[Job]:
        program = self._program(work.weights.shape[1])
        journal = self.journal
        return [
            Job(self.device, program, part, journal.entry(f"{name}-{i}") if journal else None)
            for i, part in enumerate(work.jobs())
        ]

    def _approve(self, stages: dict[str, Workload], jobs: dict[str, list[Job]]) -> None:
        """Say what a call is about to spend, and refuse all of it if that is over budget."""
        needed = reused = 0
        for name, stage in stages.items():
            needed += stage.shots * sum(job.circuits for job in jobs[name] if not job.is_paid)
            reused += sum(job.is_paid for job in jobs[name])
        if self.device.remote and needed:
            logger.warning("%s: %s", self._device_name, self._cost(stages))
        if reused:
            logger.warning("jobs taken from the journal, not run again: %d", reused)
        if self.shot_budget is not None and needed > self.shot_budget - self.shots_used:
            raise ShotBudgetError(
                f"this call needs {needed:,} shots, but shot_budget={self.shot_budget:,} has "
                f"{self.shot_budget - self.shots_used:,} left; nothing was submitted. "
                "Raise shot_budget, or use fewer shots or samples"
            )

    def _run(self, work: Workload, jobs: list[Job]) -> Counts:
        hits, shots = np.zeros((2, len(work.patterns), len(work.weights)), dtype=np.int64)
        with tqdm(
            desc=self._device_name,
            total=len(work),
            unit="circuit",
            delay=PROGRESS_DELAY,
            leave=False,
            disable=len(jobs) < 2,
        ) as progress:
            for job in jobs:
                # Drawn for a journalled job too, so that the later jobs keep their seeds.
                seed = int(self.rng.integers(2**62))
                record = job.resume() if job.is_paid else self._run_anew(job, work, seed)
                pairs = work.rows[job.part], work.columns[job.part]
                hits[pairs], shots[pairs] = record.hits, record.shots
                progress.update(job.circuits)
        return Counts(hits, shots)

    def _run_anew(self, job: Job, work: Workload, seed: int) -> Record:
        pubs = job.program.pubs(*work.signs(job.part))

        def submit() -> BasePrimitiveJob:
            handle = self.device.sampler.run(pubs, shots=work.shots)
            self.shots_used += job.circuits * work.shots
            return handle

        with self.device.set_up(seed, job.circuits, num_qubits(work.weights.shape[1])):
            return job.run(submit)

    def __getstate__(self) -> dict[str, Any]:
        state = {**self.__dict__, "_programs": {}}
        # Qiskit's preset pass managers do not pickle, and without one the circuits would change.
        if self._device is None or not self._device.safe_to_pickle or self.pass_manager is not None:
            state.update(_device=None, pass_manager=None)
        return state

    def __deepcopy__(self, memo: dict[int, Any]) -> "SamplerReadout":
        """A copy shares the sampler, which may be a live connection, and the journal."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, rng=deepcopy(self.rng), _dampings=dict(self._dampings))
        return copy


def _as_signs(inputs: Tensor, weights: Tensor) -> tuple[Signs, Signs]:
    refuse_nan(inputs)
    size = weights.shape[1]
    return to_signs((inputs > 0).cpu().numpy(), size), to_signs((weights > 0).cpu().numpy(), size)
