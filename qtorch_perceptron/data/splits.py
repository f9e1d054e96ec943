"""Seeded stratified splits."""

import re
from collections.abc import Sequence

import numpy as np


def hold_out(
    labels: np.ndarray, fraction: float, seed: int, keys: np.ndarray | None = None
) -> np.ndarray:
    """Return which rows to hold out. Rows with equal `keys` count as one, and stay together.

    Every class keeps at least one row, and gives at least one if it has two.
    """
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if keys is None or np.diff(np.sort(keys)).all():
        quotas = np.minimum(np.maximum(np.round(fraction * counts), 1), counts - 1)
        return _drawn(classes, counts, quotas, seed)
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    held, leaders = np.zeros(len(labels), bool), np.sort(firsts)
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
    order = np.random.default_rng(seed).random(len(classes)).argsort()
    order = order[classes[order].astype(np.min_scalar_type(len(counts))).argsort(stable=True)]
    rank_in_class = np.arange(len(classes)) - np.repeat(counts.cumsum() - counts, counts)
    drawn = np.zeros(len(classes), dtype=bool)
    drawn[order] = rank_in_class < np.repeat(quotas, counts)
    return drawn


def natural_order(text: str) -> tuple[list[int | str], str]:
    """A sort key that puts "img2" before "img10"."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], text


def listed(items: Sequence[object], most: int = 20) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + more
