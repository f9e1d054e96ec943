"""Ready-made samplers, for Python and as a ``class_path`` in a config."""

from collections.abc import Iterable
from types import ModuleType

from qiskit import QiskitError
from qiskit.primitives import BaseSamplerV2, PrimitiveJob, SamplerPubLike
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.providers import BackendV2
from qiskit.transpiler import Target
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors
from qiskit_aer.primitives import SamplerV2 as AerSampler


def aer() -> BaseSamplerV2:
    """Aer's noiseless simulator."""
    return AerSampler()


def fake_device(name: str = "fez") -> BaseSamplerV2:
    """A local simulation of an IBM device, with the noise of its recorded calibration."""
    provider = _runtime().fake_provider
    models = {
        title.removeprefix("Fake").removesuffix("V2").lower(): model
        for title, model in vars(provider).items()
        if isinstance(model, type) and issubclass(model, BackendV2)
    }
    model = models.get(name.lower().removeprefix("fake_").removeprefix("ibm_"))
    if model is None:
        raise ValueError(
            f"no fake device is named {name!r}; choose from {', '.join(sorted(models))}"
        )
    return _NoisySampler(model())


def ibm(backend: str) -> BaseSamplerV2:
    """A real IBM device, reached with the account in Qiskit's own store, in job mode."""
    runtime = _runtime()
    try:
        device = runtime.QiskitRuntimeService().backend(backend)
    except QiskitError as error:
        raise RuntimeError(
            f"cannot use the IBM backend {backend!r}: {error} "
            "(accounts are saved with QiskitRuntimeService.save_account)"
        ) from error
    return runtime.SamplerV2(mode=device)


def _runtime() -> ModuleType:
    try:
        import qiskit_ibm_runtime.fake_provider
    except ModuleNotFoundError as error:
        raise RuntimeError(
            "IBM devices and their models need an extra: pip install qiskit-ibm-runtime"
        ) from error
    return qiskit_ibm_runtime


class _NoisySampler(AerSampler):
    """Aer with a device's noise on the qubits in use. A whole device's costs seconds a job."""

    def __init__(self, backend: BackendV2) -> None:
        # Fusing noisy gates in pairs of qubits nearly halves the time.
        super().__init__(
            options={"backend_options": {"fusion_threshold": 1, "fusion_max_qubit": 2}}
        )
        self.backend = backend
        self._noisy_qubits: set[int] = set()

    def run(self, pubs: Iterable[SamplerPubLike], *, shots: int | None = None) -> PrimitiveJob:
        coerced = [SamplerPub.coerce(pub, shots or self.default_shots) for pub in pubs]
        used = {
            pub.circuit.find_bit(qubit).index
            for pub in coerced
            for instruction in pub.circuit.data
            if not instruction.is_directive()
            for qubit in instruction.qubits
        }
        if not used <= self._noisy_qubits:
            self._noisy_qubits |= used
            noise = _noise_on(self._noisy_qubits, self.backend.target)
            self._backend.set_options(noise_model=noise)
        return super().run(coerced)


def _noise_on(qubits: set[int], target: Target) -> NoiseModel:
    cut = Target(num_qubits=target.num_qubits, qubit_properties=target.qubit_properties)
    for name in target.operation_names:
        kept = {on: known for on, known in target[name].items() if on and qubits.issuperset(on)}
        if kept:
            cut.add_instruction(target.operation_from_name(name), kept, name=name)
    noise = NoiseModel(basis_gates=list(cut.operation_names))
    for on, error in basic_device_readout_errors(target=cut):
        noise.add_readout_error(error, on)
    for name, on, error in basic_device_gate_errors(target=cut):
        noise.add_quantum_error(error, name, on)
    return noise
