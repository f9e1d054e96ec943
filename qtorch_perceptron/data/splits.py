"""Seeded stratified splits, and the choice of classes."""

import re
from collections.abc import Sequence

import numpy as np

from qtorch_perceptron.data.records import Label, Records

REST = "rest"


def hold_out(records: Records, fraction: float, seed: int) -> tuple[Records, Records]:
    """Return the kept and the held-out records, each in the original order.

    Every class keeps at least one item, and gives at least one if it has two.
    """
    _, classes, counts = np.unique(records.labels, return_inverse=True, return_counts=True)
    quotas = np.minimum(np.maximum(np.round(fraction * counts), 1), counts - 1)
    held = _drawn(classes, counts, quotas, seed)
    return records.take(np.flatnonzero(~held)), records.take(np.flatnonzero(held))


def stratified_rows(labels: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Exactly `size` rows in their order, from each class in proportion."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    quotas, remainders = np.divmod(size * counts, len(labels))
    quotas[np.argsort(-remainders, stable=True)[: size - quotas.sum()]] += 1
    return np.flatnonzero(_drawn(classes, counts, quotas, seed))


def _drawn(classes: np.ndarray, counts: np.ndarray, quotas: np.ndarray, seed: int) -> np.ndarray:
    order = np.lexsort((np.random.default_rng(seed).random(len(classes)), classes))
    rank_in_class = np.arange(len(classes)) - np.repeat(counts.cumsum() - counts, counts)
    drawn = np.zeros(len(classes), dtype=bool)
    drawn[order] = rank_in_class < np.repeat(quotas, counts)
    return drawn


def natural_order(text: str) -> tuple[list[int | str], str]:
    """A sort key that puts "img2" before "img10"."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], text


def distinct_labels(labels: np.ndarray) -> list[Label]:
    found = np.unique(labels).tolist()
    if labels.dtype.kind == "U":
        found.sort(key=natural_order)
    return found


def choose_task(
    known: list[Label], positive: Label | None, negative: Label | None
) -> tuple[list[Label], dict[Label, int]]:
    """Return the task's classes, and the class index of each label that takes part."""
    if positive is None:
        return known, {label: index for index, label in enumerate(known)}
    positive = _find(positive, known)
    if negative is None:
        if positive == REST:
            raise ValueError(f"One-vs-all calls the other classes {REST!r}; rename that class.")
        return [REST, positive], {label: int(label == positive) for label in known}
    negative = _find(negative, known)
    if negative == positive:
        raise ValueError(f"positive and negative are both {positive!r}; name two classes.")
    return [negative, positive], {negative: 0, positive: 1}


def listed(items: Sequence[object], most: int = 20) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + more


def _find(wanted: Label, known: list[Label]) -> Label:
    # A command line cannot tell the folder "3" from the number 3.
    for label in known:
        if label == wanted or str(label) == str(wanted):
            return label
    raise ValueError(f"Unknown class {wanted!r}. The classes are {listed(known)}.")
