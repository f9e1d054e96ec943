"""Labelled batches that are read out together."""

from collections.abc import Callable

import torch
from torch import Tensor

from qtorch_perceptron.nn import costs
from qtorch_perceptron.nn.heads import Evaluation
from qtorch_perceptron.nn.model import Model

# Readouts that cost no job wait for no more than about this many input values.
_WAITING_VALUES = 2**22


class Reading:
    """Gathers batches, so that a device gets them all in one call.

    Args:
        model: Reads them out.
        join: Turns this process's rows into those of all processes.
        processes: How many read as much, at the expense of the same account.
        adaptive: Spend the shots in rounds.
        also_exact: Keep the exact readouts of the same samples too.
        check: May refuse the inputs, before any of them is read out.
    """

    def __init__(
        self,
        model: Model,
        join: Callable[[Tensor], Tensor] = torch.as_tensor,
        *,
        processes: int = 1,
        adaptive: bool = False,
        also_exact: bool = False,
        check: Callable[[Tensor], object] = lambda _: None,
    ) -> None:
        self._model, self._join, self._processes = model, join, processes
        self._adaptive, self._also_exact, self._check = adaptive, also_exact, check
        self._waiting: list[Tensor] = []
        self._readouts: list[Tensor] = []
        self._scores: list[Tensor] = []
        self._exact: list[Tensor] = []
        self._labels: list[Tensor] = []

    def add(self, inputs: Tensor, labels: Tensor) -> None:
        self._waiting.append(inputs)
        self._labels.append(labels)
        if not self._model.is_metered and len(self._waiting) * inputs.numel() > _WAITING_VALUES:
            self._read()

    def result(self) -> tuple[Tensor, Tensor]:
        """The readouts and the labels."""
        if self._waiting:
            self._read()
        return self._join(torch.cat(self._readouts)), self._join(torch.cat(self._labels))

    def evaluations(self) -> tuple[Evaluation, Evaluation | None]:
        """The head's verdicts, and those with exact readouts if they were kept."""
        head, (readouts, labels) = self._model.head, self.result()
        scores, exact = (
            self._join(torch.cat(p)) if p else None for p in (self._scores, self._exact)
        )
        measured = head.evaluate(readouts, labels, scores)
        return measured, None if exact is None else head.evaluate(exact, labels)

    def _read(self) -> None:
        inputs, self._waiting = torch.cat(self._waiting), []
        self._check(inputs)
        if self._processes > 1:
            everyones = costs.Pass(len(inputs), self._processes, adaptive=self._adaptive)
            costs.approve(self._model, [everyones], "this evaluation")
        if self._adaptive:
            readouts, scores = self._model.read_adaptively(inputs)
            self._scores.append(scores)
        else:
            readouts = self._model.read(inputs)
        self._readouts.append(readouts)
        if self._also_exact:
            with self._model.reading_through():
                self._exact.append(self._model.read(inputs))
