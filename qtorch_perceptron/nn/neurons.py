"""What the layer and the convolution share: binary weights and a way to read them out."""

from typing import Self, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from qtorch_perceptron.ops import to_sign_tensor
from qtorch_perceptron.readout import ReadoutOptions, make_readout
from qtorch_perceptron.readout.base import make_rng
from qtorch_perceptron.signs import num_qubits

# Overlaps are exact in float32 up to here.
MAX_QUBITS = 24
MAX_WEIGHTS = 2**28


class QuantumNeurons(nn.Module):
    """Neurons whose weights are the signs of one parameter, ``counters``.

    Any optimiser may move the counters; the weights stay +1 and -1.

    Attributes:
        counters: The ``(neurons, 2**num_qubits)`` parameter whose signs are the weights.
        num_qubits: The qubits of each neuron, not counting an ancilla.
        readout: How the neurons are read out. ``set_readout`` replaces it.
    """

    def __init__(self, features: int, neurons: int, **options: Unpack[ReadoutOptions]) -> None:
        super().__init__()
        self.num_qubits = num_qubits(int(features))
        size = 2**self.num_qubits
        if self.num_qubits > MAX_QUBITS or neurons * size > MAX_WEIGHTS:
            raise ValueError(
                f"{neurons:,} neurons of {features:,} features are past the limit of "
                f"{2**MAX_QUBITS:,} features and {MAX_WEIGHTS:,} weights"
            )
        # A child stream, so that the weights are unrelated to the same seed's shot noise.
        rng = make_rng(options.get("seed")).spawn(1)[0]
        counters = rng.uniform(-1, 1, (neurons, size)) / np.sqrt(size)
        padding = counters[:, features:]
        padding[:] = np.abs(padding) * np.resize([1, -1], size - features)
        self.counters = nn.Parameter(torch.tensor(counters, dtype=torch.get_default_dtype()))
        self.readout = make_readout(**options)

    @property
    def weight(self) -> Tensor:
        """The ``(neurons, 2**num_qubits)`` weights, each +1 or -1. A copy."""
        return to_sign_tensor(self.counters, self.counters.dtype)

    def set_readout(self, **options: Unpack[ReadoutOptions]) -> Self:
        """Read out in another way from now on; with no options, exactly. The synthesis stays."""
        if options.get("readout") is None and options.get("synthesis") is None:
            options["synthesis"] = self.readout.synthesis
        self.readout = make_readout(**options)
        return self

    def _counters_for(self, inputs: Tensor) -> Tensor:
        """The counters on the input's device, in the dtype that the output will have."""
        counters = self.counters
        if inputs.dtype == counters.dtype and inputs.device == counters.device:
            return counters
        return counters.to(inputs.device, torch.promote_types(inputs.dtype, counters.dtype))
