"""Ready-made samplers, for Python and by name in a config."""

import logging
from math import inf

from qiskit import QiskitError
from qiskit.primitives import BaseSamplerV2
from qiskit_aer.primitives import SamplerV2 as AerSampler

from qtorch_perceptron.devices.fake import FakeDevice, recorded_backend
from qtorch_perceptron.devices.ibm import runtime

logger = logging.getLogger(__name__)


def aer() -> BaseSamplerV2:
    """Aer's noiseless simulator.

    Aer simulates every circuit, and a readout draws the shots from the probabilities it returns.
    """
    return AerSampler()


def fake_device(name: str = "fez", scale: float = 1.0) -> BaseSamplerV2:
    """A local simulation of an IBM device, with the noise of its recorded calibration.

    Args:
        name: The device, such as "fez" or "sherbrooke".
        scale: Multiplies every error rate, and divides every qubit's lifetime.
    """
    if not 0 <= scale < inf:
        raise ValueError(f"scale must be zero or more, got {scale!r}")
    return FakeDevice(recorded_backend(name), scale)


def ibm(backend: str = "ibm_fez", instance: str | None = None) -> BaseSamplerV2:
    """A real IBM device, reached with the account in Qiskit's own store, in job mode.

    Args:
        backend: The device's name.
        instance: The name or CRN of the instance that pays. By default it is the one saved with
            the account, or else one on the free Open plan, and never a paid one.
    """
    client = runtime()
    try:
        # Left to itself, the runtime falls through from free instances to paid ones.
        service = client.QiskitRuntimeService(instance=instance, plans_preference=["open"])
        device = service.backend(backend)
    except QiskitError as error:
        raise RuntimeError(
            f"cannot use the IBM backend {backend!r}: {error} (accounts are saved with "
            "QiskitRuntimeService.save_account, and a paid instance must be named with instance=)"
        ) from error
    logger.warning("Jobs on %s are billed to the instance %s", backend, service.active_instance())
    return client.SamplerV2(mode=device)
