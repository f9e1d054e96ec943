"""Labelled batches that are read out together."""

from collections.abc import Callable

import torch
from torch import Tensor

from qtorch_perceptron.nn.model import Model

# Exact readouts cost no job, so they wait for no more than about this many bits.
_WAITING_BITS = 2**22


class Reading:
    """Gathers the patterns of batches, so that a device gets them all in one call.

    Args:
        model: Reads the patterns out.
        join: Turns this process's rows into those of all processes.
    """

    def __init__(self, model: Model, join: Callable[[Tensor], Tensor] = torch.as_tensor) -> None:
        self._model, self._join = model, join
        self._patterns: list[Tensor] = []
        self._waiting = 0
        self._readouts: list[Tensor] = []
        self._labels: list[Tensor] = []

    def add(self, inputs: Tensor, labels: Tensor) -> None:
        self._patterns.append(self._model.patterns(inputs))
        self._labels.append(labels)
        self._waiting += self._patterns[-1].numel()
        if self._waiting > _WAITING_BITS and self._model.head.layer.readout.is_exact:
            self._read()

    def result(self) -> tuple[Tensor, Tensor]:
        """The readouts and the labels."""
        if self._patterns:
            self._read()
        return self._join(torch.cat(self._readouts)), self._join(torch.cat(self._labels))

    def _read(self) -> None:
        self._readouts.append(self._model.read_patterns(torch.cat(self._patterns)))
        self._patterns, self._waiting = [], 0
