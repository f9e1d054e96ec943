"""A whole classifier: binarizer, front-end and head."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from typing import TYPE_CHECKING, Any, Unpack

import torch
from torch import Tensor, nn

from qtorch_perceptron.metrics import Labels
from qtorch_perceptron.nn import costs
from qtorch_perceptron.nn.adaptive import read_adaptively
from qtorch_perceptron.nn.binarizer import Binarizer
from qtorch_perceptron.nn.heads import Head
from qtorch_perceptron.nn.neurons import QuantumNeurons
from qtorch_perceptron.nn.stack import refuse_unsigned_readouts
from qtorch_perceptron.ops import refuse_nan, to_sign_tensor
from qtorch_perceptron.readout import ExactReadout, Readout, ReadoutOptions

if TYPE_CHECKING:
    from qtorch_perceptron.devices import Cost

# Large inputs go through in pieces of about this size.
_CHUNK_VALUES, _CHUNK_SAMPLES = 2**15, 2048
# The qubits that a model takes if it is left to choose. Much data is worth one more, and so is a
# table, whose bits then mostly fit with no wiring.
_WIDTH, _WIDER_FROM_SAMPLES = 8, 10_000


class Model(nn.Module):
    """Raw samples go through the binarizer and the front-end, where there is one, to the head."""

    def __init__(self, binarizer: Binarizer | None, frontend: nn.Module | None, head: Head) -> None:
        super().__init__()
        self.binarizer, self.frontend, self.head = binarizer, frontend, head
        self.shape: tuple[int, ...] = ()
        self.classes: list[Any] = []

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

    @property
    def is_metered(self) -> bool:
        """Whether any readout runs circuits, so that calls should be few and planned."""
        return any(readout.budget is not None for readout in self.readouts)

    def set_readout(self, **options: Unpack[ReadoutOptions]) -> None:
        """Give all quantum layers one readout, so that they share its budget and shot noise."""
        first = self.head.layer.set_readout(**options)
        if first.readout.shots_are_open:
            first.readout.shots = self.head.shots or first.readout.shots
        for layer in self.quantum_layers:
            layer.readout = first.readout

    def plan(self, inputs: Tensor, samples: int) -> int | None:
        """Pick what was left open. Return the head's qubits, if the bits alone decide them."""
        if self.binarizer is None or self.frontend is not None:
            return None
        binarizer, head = self.binarizer, self.head
        may_wire = head.may_be_wired and binarizer.is_open and binarizer.min_qubits is None
        if may_wire:
            binarizer.plan_for_wiring(inputs)
        qubits = binarizer.plan(inputs)
        # Wider neurons would squeeze the readouts into a band that shot noise drowns.
        widest = _WIDTH + (inputs.ndim == 2 or samples >= _WIDER_FROM_SAMPLES)
        if may_wire and (head.qubits or qubits > widest):
            head.qubits, binarizer.min_qubits = head.qubits or widest, None
        return head.qubits or (qubits if head.reads_whole_patterns else None)

    def fit_to(self, inputs: Tensor, classes: list[Any], counts: Labels, seed: int) -> None:
        """Take the sizes, the binarizer's thresholds and the class weights from training data."""
        if len(classes) < 2:
            raise ValueError(f"training needs two classes or more, got one class: {classes}")
        if not counts.all():
            raise ValueError(f"class {classes[int(counts.argmin())]!r} has no training samples")
        refuse_unsigned_readouts(self.frontend)
        self.shape = tuple(inputs.shape[1:])
        self.plan(inputs, int(counts.sum()))
        if self.binarizer is not None:
            self.binarizer.fit(inputs)
        # No device is used before the fit's whole cost can be known.
        with torch.no_grad(), evaluating(self.frontend), self.reading_through():
            values = self._values(inputs[:2].to(next(self.parameters(), inputs).device))
            patterns = None if self.is_hybrid else self.patterns(inputs).cpu()
        if patterns is not None and (patterns == patterns[0]).all():
            raise ValueError(
                "every training sample binarises to one single pattern, so there is nothing "
                f"to learn: the values run from {inputs.min():g} to {inputs.max():g}, "
                f"and the binarizer is {self.binarizer}"
            )
        self.head.build(self._flat(values).shape[1], len(classes), seed, tuple(values.shape[1:]))
        self.head.weigh_classes(classes, counts)
        if patterns is not None:
            self.head.adapt(to_sign_tensor(patterns, torch.float32), seed)
        self.classes = classes

    def build(
        self,
        shape: tuple[int, ...],
        classes: list[Any],
        features: int,
        pattern_shape: tuple[int, ...],
    ) -> None:
        """Make room for a saved state, in place of ``fit_to``. The last two are the head's."""
        self.shape, self.classes = shape, classes
        if self.binarizer is not None:
            self.binarizer.build(shape)
        self.head.build(features, len(classes), 0, pattern_shape)

    def encode(self, inputs: Tensor) -> Tensor:
        """The patterns that the head's layer reads."""
        if inputs.shape[1:] != self.shape:
            raise ValueError(
                f"expected samples of shape {self.shape}, got {tuple(inputs.shape[1:])}"
            )
        return self._flat(self._values(inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        """The head's readouts."""
        return self.head(self.encode(inputs))

    @torch.no_grad()
    def patterns(self, inputs: Tensor) -> Tensor:
        """``encode`` as bits, for any number of samples, with the front-end in evaluation mode."""
        device = next(self.parameters(), inputs).device
        # A front-end that runs circuits sends them all at once.
        in_front = (layer for layer in self.quantum_layers if layer is not self.head.layer)
        whole = any(layer.readout.budget is not None for layer in in_front)
        chunks = [inputs] if whole else inputs.split(max(16, _CHUNK_VALUES // prod(self.shape)))
        with evaluating(self.frontend):
            return torch.cat([self.encode(chunk.to(device)) > 0 for chunk in chunks])

    def read(self, inputs: Tensor) -> Tensor:
        """``forward`` in the same way. A budget refuses all of it or none."""
        # A single call checks its own cost, and knows what a journal has paid for.
        if len(self.quantum_layers) > 1:
            costs.approve(self, [costs.Pass(len(inputs))], "reading these samples")
        return self.read_patterns(self.patterns(inputs))

    def read_adaptively(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The readouts and the scores, with shots spent only where the class is still open."""
        costs.approve(self, [costs.Pass(len(inputs), adaptive=True)], "reading these samples")
        return read_adaptively(self.head, self.patterns(inputs))

    @torch.no_grad()
    def read_patterns(self, patterns: Tensor) -> Tensor:
        if self.head.layer.readout.is_exact:
            return torch.cat([self.head(chunk) for chunk in patterns.split(_CHUNK_SAMPLES)])
        return self.head(patterns)

    def scores(self, inputs: Tensor, *, adaptive: bool = False) -> Tensor:
        """The head's scores, from fresh readouts."""
        return self.read_adaptively(inputs)[1] if adaptive else self.head.scores(self.read(inputs))

    def estimate(self, inputs: Tensor, *, adaptive: bool = False) -> "Cost":
        """What ``scores`` would send to the samplers, at the most. Nothing is sent."""
        if adaptive or len(self.quantum_layers) > 1 or not self.head.reads_whole_patterns:
            return costs.estimate(self, [costs.Pass(len(inputs), adaptive=adaptive)])
        return self.head.layer.estimate(self.patterns(inputs))

    def _values(self, inputs: Tensor) -> Tensor:
        values = inputs if self.binarizer is None else self.binarizer(inputs)
        if self.frontend is not None:
            dtype = next(self.frontend.parameters(), torch.empty(0)).dtype
            values = self.frontend(values.to(dtype))
            refuse_nan(values)
        return values

    def _flat(self, values: Tensor) -> Tensor:
        values = values.flatten(1)
        if self.frontend is not None or self.binarizer is None or not self.binarizer.min_qubits:
            return values
        # One bit past half of the amplitudes makes the layer pad the rest.
        missing = 2 ** (self.binarizer.min_qubits - 1) + 1 - values.shape[1]
        return nn.functional.pad(values, (0, missing), value=1.0) if missing > 0 else values

    @contextmanager
    def reading_through(
        self, stand_in: Callable[[Readout], Readout] = lambda _: ExactReadout()
    ) -> Iterator[None]:
        """For a while, another readout stands in for each layer's: by default, an exact one."""
        readouts = {layer: layer.readout for layer in self.quantum_layers}
        try:
            for layer, readout in readouts.items():
                layer.readout = stand_in(readout)
            yield
        finally:
            for layer, readout in readouts.items():
                layer.readout = readout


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
