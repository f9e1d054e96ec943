"""Seeded stratified splits."""

import re
from collections.abc import Sequence

import numpy as np


def hold_out(
    classes: np.ndarray, fraction: float, seed: int, keys: np.ndarray | None = None
) -> np.ndarray:
    """Return which rows to hold out, given their class indices.

    Rows with equal `keys` count as one, and stay together. Every class keeps at least one row,
    and gives at least one if it has two.
    """
    counts = np.bincount(classes)
    if keys is None or np.diff(np.sort(keys)).all():
        quotas = np.minimum(np.maximum(np.round(fraction * counts), 1), counts - 1).clip(min=0)
        return _drawn(classes, counts, quotas, seed)
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    held, leaders = np.zeros(len(classes), bool), np.sort(firsts)
    held[leaders] = hold_out(classes[leaders], fraction, seed)
    held = held[firsts[groups]]
    # A class may consist of rows that equal other classes' rows.
    return held & ~np.isin(groups, groups[~np.isin(classes, classes[~held])])


def stratified_rows(labels: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Exactly `size` rows in their order, from each class in proportion."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    quotas, remainders = np.divmod(size * counts, len(labels))
    quotas[np.argsort(-remainders, stable=True)[: size - quotas.sum()]] += 1
    return np.flatnonzero(_drawn(classes, counts, quotas, seed))


def _drawn(classes: np.ndarray, counts: np.ndarray, quotas: np.ndarray, seed: int) -> np.ndarray:
    """In each class, the rows with the lowest random numbers."""
    lots = np.random.default_rng(seed).random(len(classes))
    by_class = lots[classes.astype(np.min_scalar_type(len(counts))).argsort(stable=True)]
    groups = zip(np.split(by_class, counts.cumsum()[:-1]), quotas.astype(int), strict=True)
    cuts = [np.partition(group, quota - 1)[quota - 1] if quota else -1 for group, quota in groups]
    return lots <= np.array(cuts)[classes]


def natural_order(text: str) -> tuple[list[int | str], str]:
    """A sort key that puts "img2" before "img10"."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], text


def listed(items: Sequence[object], most: int = 20) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + more
