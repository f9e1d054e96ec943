"""Several neurons for each class."""

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.nn.heads.base import ClassWeight, Head
from qtorch_perceptron.nn.heads.voting import Voting


class PooledHead(Head):
    """A class's score is the log-sum-exp of its neurons' amplitudes, ``sqrt(readout)``.

    It decides for the class with the highest probability times class weight. With two classes,
    ``metric`` or ``min_recall`` fits a threshold on the difference of the scores instead.

    Args:
        neurons_per_class: More are more accurate, and each costs a circuit for every sample.
        pooling: Near zero the pool is the amplitudes' mean; large, it is their maximum.
        qubits: Wire each neuron to ``2**qubits`` of the bits, in place of them all. Behind a
            binarizer that is left to choose, a model picks it where the bits are too many.
    """

    may_be_wired = True

    def __init__(
        self,
        neurons_per_class: int = 32,
        *,
        pooling: float = 0.5,
        qubits: int | None = None,
        metric: str | None = None,
        min_recall: float | None = None,
        class_weight: ClassWeight = "auto",
    ) -> None:
        super().__init__(metric=metric, min_recall=min_recall, class_weight=class_weight)
        require_positive(neurons_per_class=neurons_per_class)
        if not pooling > 0:
            raise ValueError(f"pooling must be positive, got {pooling}")
        if qubits is not None:
            require_positive(qubits=qubits)
        self.neurons_per_class, self.pooling, self.qubits = neurons_per_class, pooling, qubits

    def make_codes(self, classes: int) -> Tensor:
        self._refuse_thresholds_past_two(classes)
        return torch.eye(classes, dtype=torch.int8).repeat_interleave(self.neurons_per_class, 1)

    def first_counters(self, signs: Tensor, labels: Tensor, rng: np.random.Generator) -> Tensor:
        indices = labels.numpy(force=True)
        chosen = [
            np.resize(rng.permutation(np.flatnonzero(indices == label)), self.neurons_per_class)
            for label in range(len(self.codes))
        ]
        return signs[np.concatenate(chosen)]

    def scores(self, readouts: Tensor) -> Tensor:
        return self._pools(readouts.sqrt()).logsumexp(2) / self.pooling

    def errors(self, amplitudes: Tensor, labels: Tensor, voting: Voting) -> Tensor:
        pools = self._pools(amplitudes)
        peaks = pools.amax(2, keepdim=True)
        shares = pools.sub_(peaks).exp_()
        totals = shares.sum(2, keepdim=True)
        logits = totals.log().add_(peaks).mul_(voting.sharpness / self.pooling)
        index = labels.view(-1, 1, 1)
        targets = torch.zeros_like(logits).scatter_(1, index, 1.0)
        believed = logits.sub_(targets, alpha=voting.sharpness * voting.margin).softmax(1)
        errors = targets.sub_(believed).mul_(self.class_weights[index])
        return shares.mul_(errors.div_(totals)).flatten(1)

    def _pools(self, amplitudes: Tensor) -> Tensor:
        scaled = amplitudes * (self.pooling / self.unit.item())
        return scaled.view(len(scaled), len(self.codes), self.neurons_per_class)
