"""Shots that add up over rounds, for the samples that are still undecided."""

from typing import TYPE_CHECKING, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qtorch_perceptron.metrics import Array, Labels
from qtorch_perceptron.readout import Counts

if TYPE_CHECKING:
    from qtorch_perceptron.nn.heads.base import Head

Mask = NDArray[np.bool_]

_REDRAWS = 16


class Evidence(Protocol):
    def add(self, shots: int, running: Mask) -> Tensor:
        """Spend more shots on each sample's ``running`` classes, and return all its readouts."""

    def errors(self, leader: Labels) -> Array:
        """The standard error of each class's gap to each sample's leader."""

    def keep(self, rows: Mask) -> None:
        """Drop the other samples."""


class NeuronEvidence:
    """Only the neurons that stand for or against a running class get shots."""

    _counts: Counts

    def __init__(self, head: "Head", patterns: Tensor) -> None:
        self._head, self._patterns, self._started = head, patterns, False
        self._involved = (head.codes != 0).numpy(force=True).astype(np.float32)

    def add(self, shots: int, running: Mask) -> Tensor:
        wanted = running @ self._involved > 0
        fresh = self._head.layer.counts(self._patterns, shots=shots, wanted=wanted)
        self._counts, self._started = self._counts + fresh if self._started else fresh, True
        return self._as_tensor(self._counts.readouts)

    def errors(self, leader: Labels) -> Array:
        counts, rng = self._counts, self._head.layer.readout.rng
        # The arcsine of a share's root has the same shot noise whatever the share.
        angles = np.arcsin(np.sqrt(counts.raw))
        noise = 0.5 / np.sqrt(np.maximum(counts.shots, 1))
        gaps = []
        for _ in range(_REDRAWS):
            shares = np.sin(angles + noise * rng.standard_normal(angles.shape)) ** 2
            scores = self._head.scores(self._as_tensor(counts.damping.undo(shares)))
            gaps.append((scores - scores[np.arange(len(scores)), leader, None]).numpy(force=True))
        return np.std(gaps, axis=0, ddof=1)

    def keep(self, rows: Mask) -> None:
        self._patterns, self._counts = self._patterns[torch.from_numpy(rows)], self._counts[rows]

    def _as_tensor(self, readouts: Array) -> Tensor:
        return torch.from_numpy(readouts).to(self._head.unit.dtype).to(self._head.unit.device)
