"""Which provider serves a sampler."""

from qiskit.primitives import BackendSamplerV2, BaseSamplerV2, StatevectorSampler
from qiskit.providers import BackendV2
from qiskit_aer.primitives import SamplerV2 as AerSampler

from qtorch_perceptron.devices import backends, fake, ibm, ideal, simulators
from qtorch_perceptron.devices.provider import Provider, SamplerProvider


def provider_for(sampler: BaseSamplerV2 | Provider) -> Provider:
    """Only what is known to run on this computer is local. Everything else is guarded."""
    if isinstance(sampler, Provider):
        return sampler
    if not callable(getattr(sampler, "run", None)) or isinstance(sampler, BackendV2 | type):
        raise ValueError(
            f"sampler must be a Qiskit SamplerV2 object, got {sampler!r}. Use one from "
            "qtorch_perceptron.samplers, or wrap a backend in BackendSamplerV2(backend=...)"
        )
    return _kind_for(sampler)(sampler)


def _kind_for(sampler: BaseSamplerV2) -> type[SamplerProvider]:
    if isinstance(sampler, AerSampler):
        # A subclass, or a ``run`` of the user's, must not be bypassed.
        is_plain = type(sampler) is AerSampler and "run" not in vars(sampler)
        return ideal.PlainAerSimulator if is_plain else simulators.AerSamplerSimulator
    if isinstance(sampler, fake.FakeDevice):
        return fake.FakeDeviceSimulator
    if isinstance(sampler, StatevectorSampler):
        return simulators.StatevectorSimulator
    if ibm.is_runtime(sampler):
        return ibm.RuntimeSimulator if simulators.is_simulator(sampler.backend()) else ibm.IbmDevice
    if isinstance(sampler, BackendSamplerV2):
        local = simulators.is_simulator(sampler.backend)
        # A sampler with a ``run`` of its own must not be bypassed.
        if getattr(sampler.run, "__func__", None) is BackendSamplerV2.run:
            return backends.LocalBackend if local else backends.RemoteBackend
        if local:
            return simulators.BackendSimulator
    return SamplerProvider


def without_credentials(sampler: BaseSamplerV2 | Provider) -> BaseSamplerV2 | Provider:
    """What to keep in an object that may be pickled. A provider leaves its sampler out of files."""
    provider = provider_for(sampler)
    return sampler if provider.is_safe_to_save else provider
