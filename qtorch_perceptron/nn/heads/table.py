"""What the heads with a table of binary votes share."""

import numpy as np
import torch
from torch import Tensor, nn

from qtorch_perceptron.nn.heads.base import Head
from qtorch_perceptron.nn.heads.voting import Voting
from qtorch_perceptron.ops import to_sign_tensor


class TableHead(Head):
    """Each of many voters votes +1 or -1 for each class. The votes learn by counters."""

    @property
    def table(self) -> Tensor:
        """The ``(classes, voters)`` votes, each +1 or -1. A copy."""
        return to_sign_tensor(self.table_counters, self.table_counters.dtype)

    def make_codes(self, classes: int) -> Tensor:
        self._refuse_thresholds_past_two(classes)
        return torch.ones(classes, 1, dtype=torch.int8)

    def make_table(self, classes: int, voters: int, seed: int, spread: float) -> None:
        """Random votes, whose counters lie within ``spread`` of zero."""
        first = np.random.default_rng([seed, 1]).uniform(-spread, spread, (classes, voters))
        self.table_counters = nn.Parameter(torch.tensor(first, dtype=self.unit.dtype))

    def start(self, signs: Tensor, labels: Tensor, rng: np.random.Generator) -> None:
        """The counters begin as they were built."""

    def class_errors(self, scores: Tensor, labels: Tensor, voting: Voting) -> Tensor:
        """How much each sample wants each class's score to rise or to fall."""
        targets = nn.functional.one_hot(labels, scores.shape[1]).to(scores)
        believed = (voting.sharpness * (scores - 2 * voting.margin * targets)).softmax(1)
        return (targets - believed) * self.class_weights[labels, None]
