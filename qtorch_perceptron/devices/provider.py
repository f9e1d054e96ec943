"""The contract of a provider, and the provider of any sampler that we know nothing about."""

import dataclasses
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from io import BytesIO
from types import SimpleNamespace
from typing import Any

import numpy as np
from qiskit import QiskitError, QuantumCircuit, qpy
from qiskit.primitives import BasePrimitiveJob, BaseSamplerV2, PrimitiveJob, SamplerPubLike
from qiskit.transpiler import Target
from qiskit_aer.noise import NoiseModel

from qtorch_perceptron.circuits.compiling import operations
from qtorch_perceptron.devices.cost import Cost

# IBM's limits on one job, and its rule for a bill. Few other providers publish theirs.
EXECUTIONS = 10_000_000
PAYLOAD_BYTES = 300_000_000
INSTRUCTIONS_A_QUBIT = 26_800_000
SECONDS_A_JOB = 2.0
REP_DELAY = 250e-6
_INSTRUCTIONS = {"rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17}
_OTHER_INSTRUCTIONS = 5
# What a simulator returns in some tens of MB.
LOCAL_BITS = 2**23
LOCAL_EXECUTIONS = 2**19


@dataclasses.dataclass(frozen=True)
class Tariff:
    """What circuits of one kind and one number of shots cost, and how many a job holds."""

    shots: int
    seconds_a_shot: float
    job_size: int

    def cost(self, circuits: int, jobs: int | None = None) -> Cost:
        jobs = -(-circuits // self.job_size) if jobs is None else jobs
        seconds = jobs * SECONDS_A_JOB + circuits * self.shots * self.seconds_a_shot
        return Cost(circuits, circuits * self.shots, jobs, device_seconds=seconds)


class Provider(ABC):
    """Whoever runs the circuits. A subclass needs a ``name`` and ``submit``.

    Attributes:
        name: What results and messages call it.
        local: Whether it runs on this computer. If not, it is taken to charge for every shot.
        simulated: Whether it is a simulator, or ``None`` where nobody knows.
        shot_budget: The default limit on shots, or ``None`` for no limit.
        time_budget: The default limit on seconds of device time, or ``None`` for no limit.
        takes_diagonals: Whether it runs a diagonal as one gate.
        is_safe_to_save: Whether it holds no credential, so that a pickle may contain it.
        max_circuits: The most circuits in one job.
        max_qubits: The widest circuit that it can run, where that is narrower than its target.
    """

    name: str
    local = False
    simulated: bool | None = None
    shot_budget: float | None = 10_000
    time_budget: float | None = None
    takes_diagonals = False
    is_safe_to_save = False
    max_circuits: int | None = None
    max_qubits: int | None = None

    @property
    def owner(self) -> object:
        """The user's object. Whatever runs through it shares its default budget."""
        return self

    def target(self, qubits: int) -> Target | None:
        """What circuits of this width must be compiled for. The same object while that holds."""
        return None

    @abstractmethod
    def submit(
        self, pubs: Sequence[SamplerPubLike], shots: int, *, seed: int, seconds: float
    ) -> BasePrimitiveJob:
        """Start a job. A simulator takes its ``seed``; a device may bill up to ``seconds``."""

    def fetch(self, job_id: str) -> BasePrimitiveJob:
        """Find a job that another process submitted."""
        raise LookupError("this provider cannot find a job by its id")

    def was_refused(self, error: Exception) -> bool:
        """Whether an error from ``submit`` proves that no job went out."""
        return self.local

    def has_failed(self, job: BasePrimitiveJob) -> bool:
        """Whether a job will never finish. After a lost connection it still may."""
        # A PrimitiveJob is a thread here, whose status says nothing of the job that it awaits.
        if self.local or isinstance(job, PrimitiveJob):
            return self.local
        with suppress(Exception):
            status = job.status()
            return getattr(status, "name", status) in ("ERROR", "CANCELLED")
        return False

    def billed(self, job: BasePrimitiveJob) -> float | None:
        """The seconds that a finished job was charged, if the provider says."""
        return None

    def settings(self) -> Any:
        """Whatever could change a job's counts, besides its circuits, as values for JSON."""
        return type(self).__qualname__

    @property
    def rep_delay(self) -> float:
        """The seconds between two shots."""
        return REP_DELAY

    def shots_run(self, shots: int) -> int:
        """How often a circuit is run when ``shots`` are asked for."""
        return shots

    def tariff(self, circuits: Sequence[QuantumCircuit], shots: int) -> Tariff:
        """The price and limits for work that ``circuits`` stand for: a template, or examples."""
        shots = self.shots_run(shots)
        size = min(self._job_size(circuit, shots) for circuit in circuits)
        return Tariff(
            shots,
            self.rep_delay + float(np.mean([self._duration(circuit) for circuit in circuits])),
            max(1, min(size, self.max_circuits or size)),
        )

    def _job_size(self, circuit: QuantumCircuit, shots: int) -> int:
        if self.local:
            return min(LOCAL_EXECUTIONS, LOCAL_BITS // max(1, circuit.num_clbits)) // shots
        if shots > EXECUTIONS:
            raise ValueError(f"a job holds at most {EXECUTIONS:,} shots, not {shots:,} a circuit")
        # Circuits without parameters differ, and the longest is about twice a typical one.
        spare = 1 if circuit.num_parameters else 2
        return min(
            EXECUTIONS // shots,
            INSTRUCTIONS_A_QUBIT // (spare * _instructions(circuit)),
            PAYLOAD_BYTES // (spare * _payload(circuit)),
        )

    def _duration(self, circuit: QuantumCircuit) -> float:
        """The seconds that one shot's gates take, or zero if the device does not say."""
        with suppress(QiskitError):
            target = self.target(circuit.num_qubits)
            return 0.0 if target is None else circuit.estimate_duration(target)
        return 0.0

    def __deepcopy__(self, memo: dict[int, Any]) -> "Provider":
        """It may hold a live connection."""
        return self

    def __reduce__(self) -> Any:
        return (type(self), (self.owner,)) if self.is_safe_to_save else (Unsaved, (self.name,))


class Unsaved(Provider):
    """What a file holds in place of a sampler that might have had a credential in it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def target(self, qubits: int) -> Target | None:
        raise RuntimeError(
            f"the sampler for {self.name} was not saved with this model; call "
            "set_readout(sampler=...) to attach one, or set_readout() for exact readouts. "
            "An estimator takes set_params(sampler=...)"
        )

    def submit(self, pubs: Sequence[SamplerPubLike], shots: int, **_: Any) -> BasePrimitiveJob:
        return self.target(0)


class SamplerProvider(Provider):
    """Any SamplerV2, called just as it is. Its ``backend``, if it has one, gives the target."""

    def __init__(self, sampler: BaseSamplerV2) -> None:
        self.sampler = sampler
        self.backend: Any = self._backend()
        self.name = getattr(self.backend, "name", type(sampler).__name__)
        self.max_circuits = getattr(self.backend, "max_circuits", None)

    @property
    def owner(self) -> object:
        return self.sampler

    def target(self, qubits: int) -> Target | None:
        return self._target

    def submit(
        self, pubs: Sequence[SamplerPubLike], shots: int, *, seed: int, seconds: float
    ) -> BasePrimitiveJob:
        return self.sampler.run(pubs, shots=shots)

    def fetch(self, job_id: str) -> BasePrimitiveJob:
        if not hasattr(self.backend, "service"):
            return super().fetch(job_id)
        return self.backend.service.job(job_id)

    def settings(self) -> Any:
        return [type(self.sampler).__qualname__, plain(getattr(self.sampler, "options", None))]

    @property
    def rep_delay(self) -> float:
        return getattr(self.backend, "default_rep_delay", None) or REP_DELAY

    def _backend(self) -> Any:
        backend = getattr(self.sampler, "backend", None)
        return backend() if callable(backend) else backend

    @cached_property
    def _target(self) -> Target | None:
        return getattr(self.backend, "target", None)


# Settings that change nothing about a result, or that each job gets afresh.
_INCIDENTAL = {"id", "seed_simulator", "max_execution_time", "environment", "default_shots"}


def plain(value: Any) -> Any:
    """Settings as values for JSON that are the same in every process."""
    if isinstance(value, NoiseModel):
        return plain(value.to_dict(serializable=True))
    if dataclasses.is_dataclass(value) or isinstance(value, SimpleNamespace):
        return plain(vars(value))
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(exclude_defaults=True))
    if isinstance(value, Mapping):
        return {str(key): plain(value[key]) for key in value if key not in _INCIDENTAL}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, complex):
        return [value.real, value.imag]
    return value if isinstance(value, int | float | str | None) else type(value).__qualname__


def _instructions(circuit: QuantumCircuit) -> int:
    """The control instructions of the busiest qubit, its reset included."""
    counts: Counter[int] = Counter()
    for name, qubits in operations(circuit):
        for qubit in qubits:
            counts[qubit] += _INSTRUCTIONS.get(name, _OTHER_INSTRUCTIONS)
    return max(counts.values(), default=0) + _INSTRUCTIONS["reset"]


def _payload(circuit: QuantumCircuit) -> int:
    """The bytes that one more circuit adds to a request, uncompressed and in base64."""
    if circuit.num_parameters:
        return 11 * circuit.num_parameters
    content = BytesIO()
    qpy.dump(circuit, content)
    return 4 * content.tell() // 3
