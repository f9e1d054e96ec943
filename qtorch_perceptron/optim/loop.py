"""Training without a Trainer, for callers that fit many small models."""

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.nn.head import Head
from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.optim.best import BestWeights
from qtorch_perceptron.optim.rule import Rule, anneal
from qtorch_perceptron.readout import ReadoutOptions

# Thresholds and first weights come from at most about this many samples and values.
_SAMPLE_SIZE = 4096
_SAMPLE_VALUES = 2**24


def default_epochs(samples: int) -> int:
    """Many passes over a small data set, and ten over a large one."""
    return int(np.clip(40_000 // samples, 10, 100))


def sample_size(one_input: Tensor) -> int:
    return min(_SAMPLE_SIZE, _SAMPLE_VALUES // one_input.numel())


def sample_rows(labels: Tensor, limit: int) -> Tensor:
    """Evenly spaced rows from each class, in proportion, but at least eight where it has them."""
    if len(labels) <= limit:
        return torch.arange(len(labels))
    rows = []
    for members in labels.argsort(stable=True).split(labels.unique(return_counts=True)[1].tolist()):
        count = min(len(members), max(8, len(members) * limit // len(labels)))
        rows.append(members[torch.arange(count) * len(members) // count])
    return torch.cat(rows).sort().values


@torch.no_grad()
def fit(
    model: Model,
    make_rule: Callable[[Head], Rule],
    inputs: Tensor,
    labels: Tensor,
    classes: list[Any],
    *,
    epochs: int,
    batch_size: int,
    monitor: str | None = None,
    **options: Unpack[ReadoutOptions],
) -> None:
    """Train a model that has no front-end. ``labels`` are indices into ``classes``.

    The weights of the epoch with the best ``monitor`` on the training data are kept.
    """
    rng = np.random.default_rng(options.get("seed"))
    weight_seed, rule_seed, options["seed"] = rng.integers(2**63, size=3).tolist()
    rows = sample_rows(labels, sample_size(inputs[0]))
    model.fit_to(inputs[rows], classes, np.bincount(labels, minlength=len(classes)), weight_seed)
    model.set_readout(**options)
    head, best = model.head, BestWeights(monitor)
    patterns, targets = model.patterns(inputs[rows]), labels[rows]
    rule = make_rule(head)
    rule.reseed(rule_seed)
    rule.start(patterns, targets)
    for epoch in range(epochs):
        batches = torch.from_numpy(rng.permutation(len(labels))).split(batch_size)
        for index, batch in enumerate(batches):
            anneal(rule, (epoch + index / len(batches)) / epochs)
            rule.observe(model.encode(inputs[batch]), labels[batch])
            rule.step()
        if monitor or head.fits_thresholds or epoch == epochs - 1:
            readouts = head.layer(patterns)
            head.fit_thresholds(readouts, targets)
        if monitor:
            best.consider(head, head.evaluate(readouts, targets).metrics(roc_auc=False))
    if best.state is not None:
        head.load_state_dict(best.state)
        readouts = head.layer(patterns)
    head.calibrate(readouts, targets)
