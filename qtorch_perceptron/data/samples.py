"""The in-memory data set behind every data module."""

from collections.abc import Sequence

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
        self, inputs: Tensor, labels: Tensor, names: Sequence[str], classes: Sequence[Label] = ()
    ) -> None:
        self.inputs = inputs
        self.labels = labels
        self.names = names
        self.classes = classes

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.inputs[index], self.labels[index]

    def __getitems__(self, indices: Sequence[int]) -> "Samples":
        # Still a sequence of pairs, so a DataLoader with the default collate function works too.
        rows = torch.from_numpy(np.array(indices, dtype=np.int64))
        names = [self.names[index] for index in indices]
        return Samples(self.inputs.index_select(0, rows), self.labels.index_select(0, rows), names)

    def take(self, rows: np.ndarray) -> "Samples":
        taken = self.__getitems__(rows.tolist())
        taken.classes = self.classes
        return taken

    def collate(self) -> tuple[Tensor, Tensor]:
        """Return all items as one batch. `collate_fn=Samples.collate` skips all stacking."""
        return self.inputs, self.labels
