"""One pass over data, in bounded memory, for what a fit must know before it starts."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.data import sample_keys
from qtorch_perceptron.metrics import Labels
from qtorch_perceptron.training.batches import class_indices

# Thresholds and first weights come from at most about this many samples and values.
_SAMPLE_SIZE = 4096
_SAMPLE_VALUES = 2**24
_LEAST_OF_A_CLASS = 8
_MOST_KEYS = 2**24


@dataclass(frozen=True)
class Survey:
    """A sample of the data, and a summary of all that was read.

    Args:
        inputs: Evenly spaced samples of each class.
        labels: Their labels, as the data gave them.
        classes: The distinct labels.
        counts: How often each occurs.
        batch_size: The largest batch.
        batches: How many batches there are; infinite if the end was not reached.
        digest: A checksum of the samples that their order does not change.
        keys: A checksum of each sample, up to a limit, by which a model knows it again.
    """

    inputs: Tensor
    labels: list[Any]
    classes: list[Any]
    counts: Labels
    batch_size: int
    batches: float
    digest: int
    keys: np.ndarray

    @property
    def samples(self) -> float:
        return int(self.counts.sum()) if self.batches < inf else inf


def survey(
    batches: Iterable[tuple[Tensor, list[Any]]], classes: Sequence[Any] = (), limit: float = inf
) -> Survey | None:
    """Read the batches, or about ``limit`` samples of them. ``None`` if there are none.

    Without ``classes``, those are the labels that occur, sorted.
    """
    kept, batch_size, digest = _EvenSample(), 0, 0
    count: float = 0
    keys = []
    for inputs, labels in batches:
        inputs = inputs.detach().cpu()
        if kept.counts.total() < _MOST_KEYS:
            keys.append(sample_keys(inputs.float().numpy()))
        kept.add(inputs, labels)
        batch_size, count = max(batch_size, len(labels)), count + 1
        digest = (digest + _checksum(inputs, labels)) % 2**63
        if kept.counts.total() >= limit:
            count = inf
            break
    if not kept.counts:
        return None
    if any(label is None or label != label for label in kept.counts):
        raise ValueError("some labels are None or NaN: leave those samples out")
    classes = list(classes or sorted(kept.counts))
    inputs = torch.cat(kept.inputs)
    rows = sample_rows(class_indices(kept.labels, classes, inputs.device), sample_size(inputs[0]))
    counts = np.array([kept.counts[label] for label in classes])
    labels = [kept.labels[row] for row in rows.tolist()]
    return Survey(
        inputs[rows], labels, classes, counts, batch_size, count, digest, np.concatenate(keys)
    )


def sample_size(one_input: Tensor) -> int:
    return max(1, min(_SAMPLE_SIZE, _SAMPLE_VALUES // one_input.numel()))


def sample_rows(labels: Tensor, limit: int) -> Tensor:
    """Evenly spaced rows from each class, in proportion, but at least eight where it has them."""
    if len(labels) <= limit:
        return torch.arange(len(labels))
    rows = []
    for members in labels.argsort(stable=True).split(labels.unique(return_counts=True)[1].tolist()):
        count = min(len(members), max(_LEAST_OF_A_CLASS, len(members) * limit // len(labels)))
        rows.append(members[torch.arange(count) * len(members) // count])
    return torch.cat(rows).sort().values


class _EvenSample:
    """Keeps every ``stride``-th sample of each class, and doubles the stride when it is full."""

    def __init__(self) -> None:
        self.counts: Counter[Any] = Counter()
        self.inputs: list[Tensor] = []
        self.labels: list[Any] = []
        self._places: list[int] = []
        self._stride = 1

    def add(self, inputs: Tensor, labels: list[Any]) -> None:
        if self.inputs and inputs.shape[1:] != self.inputs[0].shape[1:]:
            raise ValueError(
                f"all samples must have one shape, got {tuple(self.inputs[0].shape[1:])} "
                f"and {tuple(inputs.shape[1:])}"
            )
        places = []
        for label in labels:
            places.append(self.counts[label])
            self.counts[label] += 1
        self._keep(inputs, labels, places)
        reserved = _LEAST_OF_A_CLASS * len(self.counts)
        while self.inputs and len(self.labels) > 2 * sample_size(self.inputs[0][0]) + reserved:
            self._stride *= 2
            held = torch.cat(self.inputs), self.labels, self._places
            self.inputs, self.labels, self._places = [], [], []
            self._keep(*held)

    def _keep(self, inputs: Tensor, labels: list[Any], places: list[int]) -> None:
        rows = [
            row
            for row, place in enumerate(places)
            if place < _LEAST_OF_A_CLASS or place % self._stride == 0
        ]
        if rows:
            self.inputs.append(inputs[rows])
            self.labels += [labels[row] for row in rows]
            self._places += [places[row] for row in rows]


def _checksum(inputs: Tensor, labels: list[Any]) -> int:
    rows = inputs.float().contiguous().numpy()
    # Squared, since a CRC is linear: two samples could swap labels and leave the plain sum alone.
    return sum(
        zlib.crc32(str(label).encode(), zlib.crc32(row)) ** 2
        for row, label in zip(rows, labels, strict=True)
    )
