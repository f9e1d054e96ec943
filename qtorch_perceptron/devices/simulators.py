"""Qiskit's simulators on this computer.

A seed of the user's would replay its noise in every job, so each job runs on a shallow copy of
the sampler that has a fresh one.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
from qiskit.primitives import (
    BackendSamplerV2,
    BasePrimitiveJob,
    BaseSamplerV2,
    SamplerPubLike,
    StatevectorSampler,
)
from qiskit.transpiler import CouplingMap, Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from qtorch_perceptron.devices.provider import SamplerProvider, plain

_PACKAGES = ("qiskit", "qiskit_aer", "qiskit_ibm_runtime", "qiskit_machine_learning")
_BACKEND_MODULES = (
    "qiskit.providers.basic_provider.",
    "qiskit.providers.fake_provider.",
    "qiskit_aer.",
    "qiskit_ibm_runtime.fake_provider.",
)
_WIDE_GATES = {"diagonal", "mcphase", "mcx", "ccz"}
# Any one of each kind makes every circuit, with RZ.
_ROTATIONS = {"h", "r", "rx", "ry", "sx", "u", "u2", "u3"}
_ENTANGLERS = {"cx", "cy", "cz", "ecr", "rxx", "ryy", "rzz", "rzx", "cp"}


def is_simulator(backend: object) -> bool:
    """Whether ``run`` is a simulator's own. A subclass with another could send anywhere."""
    return getattr(getattr(backend, "run", None), "__module__", "").startswith(_BACKEND_MODULES)


class Simulator(SamplerProvider):
    """A sampler that is known to cost nothing."""

    local = simulated = True
    shot_budget = None
    max_qubits: int | None = 28

    def __init__(self, sampler: BaseSamplerV2) -> None:
        super().__init__(sampler)
        self._targets: dict[Any, Target | None] = {}

    @abstractmethod
    def _seeded(self, seed: int, pubs: Sequence[SamplerPubLike]) -> BaseSamplerV2: ...

    def submit(
        self, pubs: Sequence[SamplerPubLike], shots: int, *, seed: int, seconds: float
    ) -> BasePrimitiveJob:
        return self._seeded(seed, pubs).run(pubs, shots=shots)

    @property
    def takes_diagonals(self) -> bool:  # type: ignore[override]
        return isinstance(self.backend, AerSimulator) and self.target(0) is None

    def target(self, qubits: int) -> Target | None:
        if not isinstance(self.backend, AerSimulator):
            return self._target
        # The user may change these between two calls.
        method, noise = (
            self._run_options().get(name) or self.backend.options[name]
            for name in ("method", "noise_model")
        )
        key = qubits, method, id(noise), noise and tuple(noise.noise_instructions)
        if key not in self._targets:
            self._targets[key] = _aer_target(self.backend, method, noise, qubits)
        return self._targets[key]

    def settings(self) -> Any:
        # A fake backend fills its options in from its target, once it has run.
        options = self.backend.options if isinstance(self.backend, AerSimulator) else None
        return [super().settings(), plain(options), error_rates(self._target)]

    def _run_options(self) -> Mapping[str, Any]:
        return getattr(self.sampler.options, "run_options", None) or {}

    @property
    def is_safe_to_save(self) -> bool:  # type: ignore[override]
        """Only Qiskit's own classes are known to hold no credential."""
        kinds = [type(part) for part in (self.sampler, self.backend) if part is not None]
        return all(kind.__module__.partition(".")[0] in _PACKAGES for kind in kinds)


class StatevectorSimulator(Simulator):
    def _seeded(self, seed: int, pubs: Sequence[SamplerPubLike]) -> BaseSamplerV2:
        sampler = copy(self.sampler)
        # With a plain number, all circuits of the job would get the same noise.
        StatevectorSampler.__init__(sampler, seed=np.random.default_rng(seed))
        return sampler


class BackendSimulator(Simulator):
    def _seeded(self, seed: int, pubs: Sequence[SamplerPubLike]) -> BaseSamplerV2:
        sampler = copy(self.sampler)
        options = {"seed_simulator": seed, "run_options": dict(self._run_options())}
        BackendSamplerV2.__init__(sampler, backend=self.backend, options=options)
        return sampler


class AerSamplerSimulator(Simulator):
    """Aer's sampler has no public way to its backend, nor to set a seed after it is made."""

    def _backend(self) -> Any:
        return self.sampler._backend

    def _seeded(self, seed: int, pubs: Sequence[SamplerPubLike]) -> BaseSamplerV2:
        sampler, options = copy(self.sampler), copy(self.sampler.options)
        options.run_options = self._tuning(pubs) | options.run_options
        sampler._seed, sampler._options = seed, options
        return sampler

    def _tuning(self, pubs: Sequence[SamplerPubLike]) -> dict[str, int]:
        """Only the settings that the user has left open."""
        first = pubs[0][0] if isinstance(pubs[0], tuple) else getattr(pubs[0], "circuit", pubs[0])
        tuning = aer_tuning(len(pubs) > 1 or bool(first.num_parameters), first.num_clbits)
        return {name: v for name, v in tuning.items() if self.backend.options[name] is None}


def aer_tuning(many: bool, qubits: int) -> dict[str, int]:
    """Aer's defaults suit one large circuit. On small ones its threads only wait for each other."""
    threads = {"max_parallel_experiments": 0} if many else {"max_parallel_threads": 1}
    # Shots are drawn through an index of this many qubits, by default only from 10 qubits up.
    return threads | {"statevector_sample_measure_opt": min(max(6, qubits // 2 + 2), 10)}


def error_rates(target: Target | None) -> list[Any]:
    """What a simulator makes its noise from."""
    if target is None:
        return []
    gates = [
        [name, on, known.error, known.duration]
        for name in sorted(target.operation_names)
        for on, known in target[name].items()
        if known is not None
    ]
    return [gates, [[qubit.t1, qubit.t2] for qubit in target.qubit_properties or () if qubit]]


def _aer_target(
    backend: AerSimulator, method: str, noise: NoiseModel | None, qubits: int
) -> Target | None:
    """The gates that the noise is on, since Aer would run any other without it."""
    if backend.coupling_map is not None:
        return backend.target
    gates = {*backend.configuration().basis_gates} & {*AerSimulator(method=method).operation_names}
    if noise is None and gates >= _WIDE_GATES:
        return None
    noisy = set(noise.noise_instructions if noise else ())
    if noise is None and not gates >= {"rz", "sx", "cx"}:
        return backend.target
    basis = {"rz", "measure", *(noisy & _ROTATIONS or ["sx"]), *(noisy & _ENTANGLERS or ["cx"])}
    coupling = _noisy_couplings(noise, qubits) if noise and noise.noise_qubits else None
    return Target.from_configuration(sorted(basis | noisy & {"x"}), coupling_map=coupling)


def _noisy_couplings(noise: NoiseModel, qubits: int) -> CouplingMap | None:
    """The pairs that a device's noise model knows, if a circuit can stay on them."""
    errors = [e for e in noise.to_dict()["errors"] if _ENTANGLERS & {*e["operations"]}]
    if not errors or not all("gate_qubits" in error for error in errors):
        return None
    coupling = CouplingMap([pair for error in errors for pair in error["gate_qubits"]])
    return coupling if len(coupling.largest_connected_component()) >= qubits else None
