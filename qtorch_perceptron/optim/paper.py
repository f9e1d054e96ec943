"""The paper's rule: on a mistake, flip a random share of the weights."""

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.nn.head import Head
from qtorch_perceptron.nn.threshold_head import ThresholdHead
from qtorch_perceptron.ops import to_sign_tensor
from qtorch_perceptron.optim.rule import Rule
from qtorch_perceptron.signs import to_signs


class PaperRule(Rule):
    """Reads the samples out one by one, and calls one positive below the head's threshold.

    Args:
        lr_positive: After a missed positive, the share to flip of the weights that add to
            ``|w . x|``.
        lr_negative: After a missed negative, the share to flip of those that take from it.
    """

    sequential = True

    def __init__(self, head: Head, *, lr_positive: float = 0.1, lr_negative: float = 0.1) -> None:
        if not isinstance(head, ThresholdHead) or head.threshold is None:
            raise ValueError(
                "the paper's rule needs a head with a fixed threshold, such as "
                "ThresholdHead(threshold=0.3); other heads train with CounterRule"
            )
        rates = {"lr_positive": lr_positive, "lr_negative": lr_negative}
        for name, rate in rates.items():
            if not 0 <= rate <= 1:
                raise ValueError(f"{name} is a share of the weights, from 0 to 1, got {rate}")
        super().__init__(head, rates)
        self._threshold, self._codes = head.threshold, head.codes.tolist()
        self._batches: list[tuple[np.ndarray, list[list[float]]]] = []

    def observe(self, patterns: Tensor, labels: Tensor) -> None:
        signs = to_signs(patterns.numpy(force=True), 2**self.head.layer.num_qubits)
        self._batches.append((signs.astype(np.float32), [self._codes[i] for i in labels.tolist()]))

    def _update(self) -> None:
        layer = self.head.layer
        weights = to_sign_tensor(layer.counters, torch.float32).numpy(force=True)
        neurons, read, threshold = list(weights), layer.readout.one, self._threshold
        batches, self._batches = self._batches, []
        try:
            for patterns, targets in batches:
                for pattern, wanted in zip(patterns, targets, strict=True):
                    for weight, target in zip(neurons, wanted, strict=False):
                        if target and (read(pattern, weight) < threshold) != (target > 0):
                            self._correct(weight, pattern, target > 0)
        finally:  # an interrupted batch keeps what its readouts taught
            layer.counters.copy_(torch.from_numpy(weights))

    def _correct(self, weight: np.ndarray, pattern: np.ndarray, positive: bool) -> None:
        agreeing = positive == (weight.dot(pattern) >= 0)
        (candidates,) = (weight == pattern if agreeing else weight != pattern).nonzero()
        rate = self.param_groups[0]["lr_positive" if positive else "lr_negative"]
        self.rng.shuffle(candidates)
        weight[candidates[: max(round(rate * len(candidates)), rate > 0)]] *= -1
