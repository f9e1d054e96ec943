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
def read_adaptively(head: Head, patterns: Tensor) -> Tensor:
    """The head's readouts, each from the shots that it had when its classes were decided."""
    if (shots := head.layer.readout.shots) is None:
        raise ValueError("adaptive=True saves shots, and an exact readout has none: set shots")
    evidence, rows = head.evidence(patterns), np.arange(len(patterns))
    running = np.ones((len(patterns), len(head.offsets)), dtype=bool)
    readouts = None
    for spent in rounds(shots):
        known = evidence.add(spent, running)
        readouts = known if readouts is None else readouts.index_put_((torch.tensor(rows),), known)
        scores = (head.scores(known) + head.offsets).numpy(force=True)
        leads = np.where(running, scores, -np.inf)
        running &= leads.max(1, keepdims=True) - leads <= _Z * evidence.errors(leads.argmax(1))
        undecided = running.sum(1) > 1
        if not undecided.any():
            break
        rows, running = rows[undecided], running[undecided]
        evidence.keep(undecided)
    assert readouts is not None
    return readouts
