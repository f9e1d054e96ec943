"""The paper's rule: on a mistake, flip a random share of the weights."""

import numpy as np
from torch import Tensor

from qtorch_perceptron.nn.heads import Head
from qtorch_perceptron.optim.rule import Rule


class PaperRule(Rule):
    """Reads the samples out one by one, and calls one positive below the head's threshold.

    Args:
        lr_positive: After a missed positive, the share to flip of the weights that add to
            ``|w . x|``.
        lr_negative: After a missed negative, the share to flip of those that take from it.
    """

    sequential = True

    def __init__(self, head: Head, *, lr_positive: float = 0.1, lr_negative: float = 0.1) -> None:
        if not head.finds_mistakes:
            raise ValueError(
                "the paper's rule needs a head with a fixed threshold, such as "
                "ThresholdHead(threshold=0.3); other heads train with CounterRule"
            )
        rates = {"lr_positive": lr_positive, "lr_negative": lr_negative}
        for name, rate in rates.items():
            if not 0 <= rate <= 1:
                raise ValueError(f"{name} is a share of the weights, from 0 to 1, got {rate}")
        super().__init__(head, rates)
        self._batches: list[tuple[Tensor, Tensor]] = []

    def observe(self, patterns: Tensor, labels: Tensor) -> None:
        self._batches.append((patterns, labels))

    def update(self) -> None:
        batches, self._batches = self._batches, []
        for patterns, labels in batches:
            self.head.correct(patterns, labels, self._correct)

    def _correct(self, weight: np.ndarray, pattern: np.ndarray, positive: bool) -> None:
        agreeing = positive == (weight.dot(pattern) >= 0)
        (candidates,) = (weight == pattern if agreeing else weight != pattern).nonzero()
        rate = self.param_groups[0]["lr_positive" if positive else "lr_negative"]
        self.rng.shuffle(candidates)
        weight[candidates[: max(round(rate * len(candidates)), rate > 0)]] *= -1
