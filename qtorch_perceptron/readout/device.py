"""What lies behind a sampler. Qiskit's samplers each keep this in a place of their own."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from unittest.mock import patch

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
_KNOWN_PACKAGES = (
    "qiskit",
    "qiskit_aer",
    "qiskit_ibm_runtime",
    "qiskit_machine_learning",
    "qtorch_perceptron",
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
        self.backend: Any = backend() if callable(backend) else backend
        self.name: str = getattr(self.backend, "name", type(sampler).__name__)
        self.remote = self.backend is not None and not _is_simulator(self.backend)
        options = getattr(sampler, "options", None)
        noise = (getattr(options, "run_options", None) or {}).get("noise_model")
        if noise is not None and _is_plain_aer(self.backend):
            self.backend = AerSimulator(noise_model=noise)
        self._is_plain_aer = _is_plain_aer(self.backend)
        self._is_runtime = hasattr(options, "simulator")
        self.takes_diagonals = self._is_plain_aer and not self._is_runtime

    @property
    def target(self) -> Target | None:
        """What circuits must be compiled for, if anything."""
        return None if self.backend is None or self._is_plain_aer else self.backend.target

    @property
    def safe_to_pickle(self) -> bool:
        """Only Qiskit's own simulators are known to hold no credential."""
        package = type(self.sampler).__module__.partition(".")[0]
        return not self.remote and package in _KNOWN_PACKAGES

    def job_size(self, shots: int, one_pub: bool) -> int:
        """The most circuits in one job, sent as one PUB or as a PUB each."""
        if self._is_runtime and not self.remote and not one_pub:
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
    def set_up(self, seed: int, circuits: int, qubits: int) -> Iterator[None]:
        """Seed and tune a simulator for one job, then put the user's settings back.

        A seed of the user's would replay its noise in every job. Samplers read their settings
        on a worker thread, so wait for the result inside this block.
        """
        settings = [] if self.remote else self._settings(seed, circuits, qubits)
        if isinstance(self.sampler, BackendSamplerV2):
            backend = self.sampler.backend
            settings.append((backend, "run", partial(_run_or_raise, backend.run)))
        with ExitStack() as stack:
            for setting in settings:
                stack.enter_context(patch.object(*setting))
            yield

    def _settings(self, seed: int, circuits: int, qubits: int) -> list[tuple[Any, str, Any]]:
        sampler = self.sampler
        if isinstance(sampler, StatevectorSampler):
            return [(sampler, "_seed", np.random.default_rng(seed))]
        if isinstance(sampler, BackendSamplerV2):
            return [(sampler.options, "seed_simulator", seed)]
        if isinstance(sampler, AerSampler):
            own = sampler._backend.options
            tuning = {k: v for k, v in _aer_tuning(circuits, qubits).items() if own[k] is None}
            run_options = tuning | sampler.options.run_options
            return [(sampler, "_seed", seed), (sampler.options, "run_options", run_options)]
        if self._is_runtime:
            return [(sampler.options.simulator, "seed_simulator", seed)]
        return []


def _run_or_raise(run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """BackendSamplerV2 would drop a failed result's status, and fail on its empty shots."""
    job = run(*args, **kwargs)
    if not (result := job.result()).success:
        raise RuntimeError(result.status)
    return job


def _aer_tuning(circuits: int, qubits: int) -> dict[str, int]:
    """Aer's defaults suit one large circuit. On small ones its threads only wait for each other."""
    threads = {"max_parallel_experiments": 0} if circuits > 1 else {"max_parallel_threads": 1}
    # Shots are drawn through an index of this many qubits, by default only from 10 qubits up.
    return threads | {"statevector_sample_measure_opt": max(6, qubits // 2 + 2)}
