"""Prediction that spends shots only where they can still change the decision."""

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.metrics import Labels
from qtorch_perceptron.nn.heads import Head
from qtorch_perceptron.readout import Counts

_FIRST_SHOTS = 16
_REDRAWS = 16
# A class drops out once its score trails the leader's by this many standard errors.
_Z = 3.0


@torch.no_grad()
def decide_adaptively(head: Head, patterns: Tensor) -> Labels:
    """Double the shots of the classes still in the running, up to the readout's ``shots``."""
    readout, weights = head.layer.readout, head.layer.weight
    if readout.shots is None:
        raise ValueError("adaptive=True saves shots, and an exact readout has none: set shots")
    involved = (head.codes != 0).numpy(force=True).astype(np.float32)
    running = np.ones((len(patterns), len(involved)), dtype=bool)
    decisions = np.zeros(len(patterns), dtype=np.int64)
    rows = np.arange(len(patterns))
    counts: Counts | None = None
    spent = 0
    while len(rows) and spent < readout.shots:
        shots = min(max(spent, _FIRST_SHOTS), readout.shots - spent)
        fresh = readout.count(patterns[rows], weights, shots=shots, wanted=running @ involved > 0)
        counts, spent = fresh if counts is None else counts + fresh, spent + shots
        scores = head.scores(torch.from_numpy(counts.readouts).to(weights)) + head.offsets
        leads = np.where(running, scores.numpy(force=True), -np.inf)
        decisions[rows] = leader = leads.argmax(1)
        gaps = leads.max(1, keepdims=True) - leads
        running &= gaps <= _Z * _gap_errors(head, counts, leader, readout.rng)
        open_ = running.sum(1) > 1
        rows, running = rows[open_], running[open_]
        counts = counts[open_]
    return decisions


def _gap_errors(head: Head, counts: Counts, leader: Labels, rng: np.random.Generator) -> np.ndarray:
    """The standard error of each class's gap to the leader, from redrawn counts."""
    # The arcsine of a share's root has the same shot noise whatever the share.
    angles = np.arcsin(np.sqrt(counts.raw))
    noise = 0.5 / np.sqrt(np.maximum(counts.shots, 1))
    gaps = []
    for _ in range(_REDRAWS):
        shares = np.sin(angles + noise * rng.standard_normal(angles.shape)) ** 2
        scores = head.scores(torch.from_numpy(counts.damping.undo(shares)).to(head.unit))
        gaps.append((scores - scores[np.arange(len(scores)), leader, None]).numpy(force=True))
    return np.std(gaps, axis=0, ddof=1)
