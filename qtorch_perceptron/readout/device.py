"""What lies behind a sampler. Qiskit's samplers each keep this in a place of their own."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from qiskit import QiskitError, QuantumCircuit
from qiskit.primitives import BackendSamplerV2, BaseSamplerV2, StatevectorSampler
from qiskit.providers import BackendV2
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2 as AerSampler

_SIMULATOR_MODULES = (
    "qiskit.providers.basic_provider",
    "qiskit.providers.fake_provider",
    "qiskit_aer",
    "qiskit_ibm_runtime.fake_provider",
)

# Circuits times shots in one job: IBM's cap, and what a simulator returns in some tens of MB.
REMOTE_EXECUTIONS = 10_000_000
LOCAL_EXECUTIONS = 2**19


def _is_simulator(backend: object) -> bool:
    return any(kind.__module__.startswith(_SIMULATOR_MODULES) for kind in type(backend).__mro__)


def _is_plain_aer(backend: object) -> bool:
    """Whether every gate runs as it is. A device model would run it with too little noise."""
    return (
        isinstance(backend, AerSimulator)
        and backend.options.noise_model is None
        and backend.coupling_map is None
        and {"diagonal", "mcphase", "mcx", "ccz"} <= set(backend.configuration().basis_gates)
    )


class Device:
    """A sampler with its backend, limits and source of randomness."""

    def __init__(self, sampler: BaseSamplerV2) -> None:
        if not callable(getattr(sampler, "run", None)) or isinstance(sampler, BackendV2 | type):
            raise ValueError(
                f"sampler must be a Qiskit SamplerV2 object, got {sampler!r}. Use one from "
                "qtorch_perceptron.samplers, or wrap a backend in BackendSamplerV2(backend=...)"
            )
        self.sampler = sampler
        backend: Any = getattr(sampler, "backend", None) or getattr(sampler, "_backend", None)
        self.backend: BackendV2 | None = backend() if callable(backend) else backend
        self.remote = self.backend is not None and not _is_simulator(self.backend)
        self.plain_aer = _is_plain_aer(self.backend)
        self.name: str = getattr(self.backend, "name", type(sampler).__name__)
        self._runtime_simulator = hasattr(getattr(sampler, "options", None), "simulator")

    @property
    def target(self) -> Target | None:
        """What circuits must be compiled for, if anything."""
        return None if self.backend is None or self.plain_aer else self.backend.target

    @property
    def safe_to_pickle(self) -> bool:
        """Only Qiskit's own simulators are known to hold no credential."""
        home = type(self.sampler).__module__
        return not self.remote and home.startswith(
            ("qiskit.", "qiskit_aer.", "qiskit_ibm_runtime.", "qtorch_perceptron.")
        )

    def job_size(self, shots: int, one_pub: bool) -> int:
        """The most circuits in one job, sent as one PUB or as a PUB each."""
        if self._runtime_simulator and not self.remote and not one_pub:
            return 1  # The runtime's local mode gives all PUBs of a job the same shot noise.
        size = max(1, (REMOTE_EXECUTIONS if self.remote else LOCAL_EXECUTIONS) // shots)
        return min(size, getattr(self.backend, "max_circuits", None) or size)

    def duration(self, circuit: QuantumCircuit) -> float:
        """The seconds that one shot's gates take, or zero if the device does not say."""
        target = self.target
        with suppress(QiskitError):
            return 0.0 if target is None else circuit.estimate_duration(target)
        return 0.0

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Seed one job, then put the user's setting back: a fixed seed would replay its noise.

        Samplers read the seed on a worker thread, so wait for the result inside this block.
        """
        owner, name, value = self.sampler, "_seed", seed
        if self.remote:
            owner = None
        elif isinstance(self.sampler, StatevectorSampler):
            value = np.random.default_rng(seed)  # type: ignore[assignment]
        elif isinstance(self.sampler, BackendSamplerV2):
            owner, name = self.sampler.options, "seed_simulator"
        elif self._runtime_simulator:
            owner, name = self.sampler.options.simulator, "seed_simulator"
        elif not isinstance(self.sampler, AerSampler):
            owner = None
        if owner is None:
            yield
            return
        users = getattr(owner, name)
        setattr(owner, name, value)
        try:
            yield
        finally:
            setattr(owner, name, users)
