"""A device's recorded noise on Aer, for circuits of any width whose parts are small."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
import rustworkx as rx
from qiskit import QuantumCircuit
from qiskit.primitives import (
    BaseSamplerV2,
    BitArray,
    DataBin,
    PrimitiveJob,
    PrimitiveResult,
    SamplerPubLike,
    SamplerPubResult,
)
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.providers import BackendV2, QubitProperties
from qiskit.transpiler import InstructionProperties, Target
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors
from qiskit_aer.primitives import SamplerV2 as AerSampler

from qtorch_perceptron.circuits.chip import graph_of
from qtorch_perceptron.circuits.compiling import operations
from qtorch_perceptron.devices.ibm import runtime
from qtorch_perceptron.devices.simulators import Simulator, aer_tuning

# Fusing noisy gates in pairs of qubits nearly halves the time.
_FUSION = {"fusion_threshold": 1, "fusion_max_qubit": 2}
# An error that is scaled up stops short of 1, which marks a part as broken.
_WORST_ERROR = 0.45


@dataclass(frozen=True)
class _Part:
    """Qubits that gates connect, as a circuit of their own, and where their bits belong."""

    qubits: tuple[int, ...]
    circuit: QuantumCircuit
    clbits: list[int]


class FakeDevice(BaseSamplerV2):
    """Runs each connected part of a circuit alone, which is exact as there is no crosstalk."""

    def __init__(self, backend: BackendV2, scale: float = 1.0, seed: int | None = None) -> None:
        self.backend, self.scale, self.seed = backend, scale, seed
        self.target = backend.target if scale == 1 else _scaled(backend.target, scale)
        self.name = backend.name + f" with {scale:g}x its errors" * (scale != 1)
        self._noise: dict[tuple[int, ...], NoiseModel] = {}

    def run(self, pubs: Iterable[SamplerPubLike], *, shots: int | None = None) -> PrimitiveJob:
        job = PrimitiveJob(self._run, [SamplerPub.coerce(pub, shots or 1024) for pub in pubs])
        job._submit()  # as every one of Qiskit's samplers starts its job
        return job

    def _run(self, pubs: list[SamplerPub]) -> PrimitiveResult:
        rng = np.random.default_rng(self.seed)
        bits = [np.zeros((*pub.shape, pub.shots, pub.circuit.num_clbits), bool) for pub in pubs]
        by_qubits = defaultdict(list)
        for index, pub in enumerate(pubs):
            for part in self._parts(pub.circuit):
                by_qubits[part.qubits].append((index, part))
        for qubits, parts in by_qubits.items():
            small = [_bound(part, pubs[index]) for index, part in parts]
            options = aer_tuning(sum(pub.size for pub in small) > 1, len(qubits)) | _FUSION
            sampler = AerSampler(
                seed=int(rng.integers(2**62)),
                options={"backend_options": options | {"noise_model": self._noise_on(qubits)}},
            )
            for (index, part), result in zip(parts, sampler.run(small).result(), strict=True):
                bits[index][..., part.clbits] = result.data.c.to_bool_array("little")
        return PrimitiveResult(list(map(_result, pubs, bits)), metadata={"version": 2})

    def _parts(self, circuit: QuantumCircuit) -> list[_Part]:
        gates = operations(circuit)
        for name, on in set(gates):
            if not self.target.instruction_supported(name, on):
                raise ValueError(
                    f"{self.backend.name} has no {name} on qubits {on}: compile the circuit for it"
                )
        graph = graph_of({on for _, on in gates if len(on) == 2}, circuit.num_qubits)
        groups = [tuple(sorted(group)) for group in rx.connected_components(graph)]
        group_of = {qubit: group for group in groups for qubit in group}
        steps = defaultdict(list)
        items = (item for item in circuit.data if not item.is_directive())
        for item, (_, on) in zip(items, gates, strict=True):
            steps[group_of[on[0]]].append((item, on))

        parts = []
        for group, held in steps.items():
            clbits = sorted({circuit.find_bit(c).index for item, _ in held for c in item.clbits})
            small = QuantumCircuit(len(group), len(clbits))
            for item, on in held:
                into = [clbits.index(circuit.find_bit(clbit).index) for clbit in item.clbits]
                small.append(item.operation, [group.index(qubit) for qubit in on], into, copy=False)
            if clbits:
                parts.append(_Part(group, small, clbits))
        return parts

    def _noise_on(self, qubits: tuple[int, ...]) -> NoiseModel:
        if qubits not in self._noise:
            self._noise[qubits] = _noise_model(_relabelled(self.target, qubits))
        return self._noise[qubits]


class FakeDeviceSimulator(Simulator):
    max_qubits = None
    is_safe_to_save = True

    def __init__(self, sampler: FakeDevice) -> None:
        super().__init__(sampler)
        self._target, self.name = sampler.target, sampler.name

    def _seeded(self, seed: int, pubs: Sequence[SamplerPubLike]) -> BaseSamplerV2:
        sampler = copy(self.sampler)
        sampler.seed = seed
        return sampler


def recorded_backend(name: str) -> BackendV2:
    """The runtime's record of an IBM device."""
    models = {
        title.removeprefix("Fake").removesuffix("V2").lower(): model
        for title, model in vars(runtime().fake_provider).items()
        if isinstance(model, type) and issubclass(model, BackendV2)
    }
    model = models.get(name.lower().removeprefix("fake_").removeprefix("ibm_"))
    if model is None:
        raise ValueError(
            f"no fake device is named {name!r}; choose from {', '.join(sorted(models))}"
        )
    return model()


def _bound(part: _Part, pub: SamplerPub) -> SamplerPub:
    column = {parameter: index for index, parameter in enumerate(pub.circuit.parameters)}
    values = pub.parameter_values.as_array(pub.circuit.parameters)
    own = values[..., [column[parameter] for parameter in part.circuit.parameters]]
    return SamplerPub.coerce((part.circuit, own, pub.shots))


def _result(pub: SamplerPub, bits: np.ndarray) -> SamplerPubResult:
    fields = {
        register.name: BitArray.from_bool_array(
            bits[..., [pub.circuit.find_bit(clbit).index for clbit in register]], "little"
        )
        for register in pub.circuit.cregs
    }
    metadata = {"shots": pub.shots, "circuit_metadata": pub.circuit.metadata}
    return SamplerPubResult(DataBin(**fields, shape=pub.shape), metadata)


def _relabelled(target: Target, qubits: tuple[int, ...]) -> Target:
    """These qubits alone, numbered from zero."""
    known = target.qubit_properties and [target.qubit_properties[qubit] for qubit in qubits]
    cut = Target(num_qubits=len(qubits), qubit_properties=known)
    for name in sorted(target.operation_names):
        kept = {
            tuple(map(qubits.index, on)): properties
            for on, properties in target[name].items()
            if on and set(on) <= set(qubits)
        }
        if kept:
            cut.add_instruction(target.operation_from_name(name), kept, name=name)
    return cut


def _noise_model(target: Target) -> NoiseModel:
    noise = NoiseModel(basis_gates=list(target.operation_names))
    for on, error in basic_device_readout_errors(target=target):
        noise.add_readout_error(error, on)
    for name, on, error in basic_device_gate_errors(target=target):
        noise.add_quantum_error(error, name, on)
    return noise


def _scaled(target: Target, scale: float) -> Target:
    """Every error rate times ``scale``, and every lifetime divided by it."""

    def faster(lifetime: float | None) -> float | None:
        return lifetime / scale if lifetime and scale else None

    def worse(known: InstructionProperties | None) -> InstructionProperties | None:
        if known is None or not known.error or known.error >= _WORST_ERROR:
            return known
        return InstructionProperties(known.duration, min(known.error * scale, _WORST_ERROR))

    qubits = [QubitProperties(faster(q.t1), faster(q.t2)) for q in target.qubit_properties or ()]
    scaled = Target(num_qubits=target.num_qubits, dt=target.dt, qubit_properties=qubits or None)
    for name in sorted(target.operation_names):
        if not isinstance(operation := target.operation_from_name(name), type):
            rates = {on: worse(known) for on, known in target[name].items()}
            scaled.add_instruction(operation, rates, name=name)
    return scaled
