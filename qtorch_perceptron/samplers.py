"""Ready-made samplers, for Python and as a ``class_path`` in a config."""

from qiskit.primitives import BaseSamplerV2
from qiskit_aer.primitives import SamplerV2 as AerSampler


def aer() -> BaseSamplerV2:
    """Aer's noiseless simulator."""
    return AerSampler()
