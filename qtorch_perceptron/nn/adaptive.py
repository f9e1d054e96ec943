"""Reading that spends shots only where they can still change the decision."""

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.nn.heads import Head

_FIRST_SHOTS = 16
# A class drops out once its score trails the leader's by this many standard errors.
_Z = 3.0


def rounds(shots: int) -> list[int]:
    """The shots of each round. Each doubles those so far, until there are ``shots`` in all."""
    spent: list[int] = []
    while (total := sum(spent)) < shots:
        spent.append(min(max(total, _FIRST_SHOTS), shots - total))
    return spent


@torch.no_grad()
def read_adaptively(head: Head, patterns: Tensor) -> tuple[Tensor, Tensor]:
    """The head's readouts and scores, from the shots that each class had when it was decided."""
    if (shots := head.layer.readout.shots) is None:
        raise ValueError("adaptive=True saves shots, and an exact readout has none: set shots")
    evidence, rows = head.evidence(patterns), np.arange(len(patterns))
    running = np.ones((len(patterns), len(head.offsets)), dtype=bool)
    # Scores from few shots are biased, so a class that drops out keeps its gap and not its score.
    gaps, highest = np.zeros(running.shape), np.zeros((len(patterns), 1))
    readouts = None
    for spent in rounds(shots):
        known = evidence.add(spent, running)
        readouts = known if readouts is None else readouts.index_put((torch.tensor(rows),), known)
        leads = np.where(running, (head.scores(known) + head.offsets).numpy(force=True), -np.inf)
        highest[rows] = leads.max(1, keepdims=True)
        gaps[rows] = np.where(running, highest[rows] - leads, gaps[rows])
        running &= gaps[rows] <= _Z * evidence.errors(leads.argmax(1))
        undecided = running.sum(1) > 1
        if not undecided.any():
            break
        rows, running = rows[undecided], running[undecided]
        evidence.keep(undecided)
    assert readouts is not None
    scores = torch.as_tensor(highest - gaps, dtype=readouts.dtype).to(readouts.device)
    return readouts, scores - head.offsets
