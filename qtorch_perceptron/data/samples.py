"""The in-memory data set behind every data module."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from qtorch_perceptron.data.records import Label


class Samples(Dataset[tuple[Tensor, Tensor]]):
    """Raw inputs, class indices and item names.

    Args:
        inputs: `(N, C, H, W)` images or `(N, F)` features, with the values of the file.
        labels: `(N,)` int64 indices into `classes`; -1 where unlabelled.
        names: Each item's relative path, index value or row number.
        classes: What the labels are indices into, so that a loader alone says what they mean.
    """

    def __init__(
        self,
        inputs: Tensor,
        labels: Tensor,
        names: Sequence[object] | np.ndarray,
        classes: Sequence[Label] = (),
    ) -> None:
        self.inputs = inputs
        self.labels = labels
        self._names = names if isinstance(names, np.ndarray) else np.array(names, object)
        self.classes = classes

    @cached_property
    def names(self) -> list[str]:
        # Spelling out a large table's row numbers takes a third as long as parsing it.
        return list(map(str, self._names.tolist()))

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.inputs[index], self.labels[index]

    def __getitems__(self, indices: Sequence[int]) -> "Samples":
        # Still a sequence of pairs, so a DataLoader with the default collate function works too.
        return self.take(np.array(indices, dtype=np.int64))

    def take(self, rows: np.ndarray) -> "Samples":
        index = torch.from_numpy(rows)
        inputs, labels = self.inputs.index_select(0, index), self.labels.index_select(0, index)
        return Samples(inputs, labels, self._names[rows], self.classes)

    def collate(self) -> tuple[Tensor, Tensor]:
        """Return all items as one batch. `collate_fn=Samples.collate` skips all stacking."""
        return self.inputs, self.labels
