"""A whole classifier: binarizer, front-end and head."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any, Unpack

import torch
from torch import Tensor, nn

from qtorch_perceptron.metrics import Labels
from qtorch_perceptron.nn.binarizer import Binarizer
from qtorch_perceptron.nn.head import Head
from qtorch_perceptron.nn.neurons import QuantumNeurons
from qtorch_perceptron.ops import refuse_nan, to_sign_tensor
from qtorch_perceptron.readout import Readout, ReadoutOptions

# Large inputs go through in pieces of about this size.
_CHUNK_VALUES, _CHUNK_SAMPLES = 2**15, 2048


class Model(nn.Module):
    """Raw samples go through the binarizer and the front-end, where there is one, to the head."""

    def __init__(self, binarizer: Binarizer | None, frontend: nn.Module | None, head: Head) -> None:
        super().__init__()
        self.binarizer, self.frontend, self.head = binarizer, frontend, head
        self.shape: tuple[int, ...] = ()

    @property
    def is_hybrid(self) -> bool:
        """Whether backprop has anything to train."""
        return self.frontend is not None and any(
            parameter.requires_grad for parameter in self.frontend.parameters()
        )

    @property
    def quantum_layers(self) -> list[QuantumNeurons]:
        return [module for module in self.modules() if isinstance(module, QuantumNeurons)]

    @property
    def readouts(self) -> list[Readout]:
        return list(dict.fromkeys(layer.readout for layer in self.quantum_layers))

    def set_readout(self, **options: Unpack[ReadoutOptions]) -> None:
        """Give all quantum layers one readout, so that they share its budget and shot noise."""
        first = self.head.layer.set_readout(**options)
        for layer in self.quantum_layers:
            layer.readout = first.readout

    def fit_to(self, inputs: Tensor, classes: list[Any], counts: Labels, seed: int) -> None:
        """Take the sizes, the binarizer's thresholds and the class weights from training data."""
        if len(classes) < 2:
            raise ValueError(f"training needs two classes or more, got one class: {classes}")
        if not counts.all():
            raise ValueError(f"class {classes[int(counts.argmin())]!r} has no training samples")
        self.shape = tuple(inputs.shape[1:])
        if self.binarizer is not None:
            self.binarizer.fit(inputs)
        self.head.build(self.patterns(inputs[:2]).shape[1], len(classes), seed)
        self.head.weigh_classes(classes, counts)
        if not self.is_hybrid:
            mean = to_sign_tensor(self.patterns(inputs), torch.float32).mean(0)
            if (mean.abs() == 1).all():
                raise ValueError(
                    "every training sample binarises to one single pattern, so there is nothing "
                    f"to learn: the values run from {inputs.min():g} to {inputs.max():g}, "
                    f"and the binarizer is {self.binarizer}"
                )
            size = 2**self.head.layer.num_qubits
            self.head.unit.copy_((1 - mean.square()).sum().sqrt() / size)

    def build(self, shape: tuple[int, ...], features: int, classes: int) -> None:
        """Make room for a saved state, in place of ``fit_to``."""
        self.shape = shape
        if self.binarizer is not None:
            self.binarizer.build(shape)
        self.head.build(features, classes, seed=0)

    def encode(self, inputs: Tensor) -> Tensor:
        """The patterns that the head's layer reads."""
        if inputs.shape[1:] != self.shape:
            raise ValueError(
                f"expected samples of shape {self.shape}, got {tuple(inputs.shape[1:])}"
            )
        values = inputs if self.binarizer is None else self.binarizer(inputs)
        if self.frontend is not None:
            dtype = next(self.frontend.parameters(), torch.empty(0)).dtype
            features = self.frontend(values.to(dtype)).flatten(1)
            refuse_nan(features)
            return features
        values = values.flatten(1)
        qubits = self.binarizer.min_qubits if self.binarizer is not None else None
        # One bit past half of the amplitudes makes the layer pad the rest.
        missing = 2 ** (qubits - 1) + 1 - values.shape[1] if qubits else 0
        return nn.functional.pad(values, (0, missing), value=1.0) if missing > 0 else values

    def forward(self, inputs: Tensor) -> Tensor:
        """The head's readouts."""
        return self.head.layer(self.encode(inputs))

    @torch.no_grad()
    def patterns(self, inputs: Tensor) -> Tensor:
        """``encode`` as bits, for any number of samples, with the front-end in evaluation mode."""
        device = next(self.parameters(), inputs).device
        chunks = inputs.split(max(16, _CHUNK_VALUES // prod(self.shape)))
        with evaluating(self.frontend):
            return torch.cat([self.encode(chunk.to(device)) > 0 for chunk in chunks])

    @torch.no_grad()
    def read(self, inputs: Tensor) -> Tensor:
        """``forward`` in the same way."""
        layer, patterns = self.head.layer, self.patterns(inputs)
        if layer.readout.is_exact:
            return torch.cat([layer(chunk) for chunk in patterns.split(_CHUNK_SAMPLES)])
        # In one call, so that a shot budget refuses the whole of it or none.
        return layer(patterns)

    def scores(self, inputs: Tensor) -> Tensor:
        """The head's scores, from fresh readouts."""
        return self.head.scores(self.read(inputs))


@contextmanager
def evaluating(network: nn.Module | None) -> Iterator[None]:
    """Put a network in evaluation mode, and then each of its parts back as it was."""
    modes = {} if network is None else {part: part.training for part in network.modules()}
    try:
        for part in modes:
            part.training = False
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode
