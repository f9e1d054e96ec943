"""Telling inputs on another scale from inputs that are only unusual."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from qtorch_perceptron.data.records import Layout

# Values this many times too large or too small are on another scale.
_FACTOR = 4
# Fewer samples may all be dark or odd.
_SEVERAL = 4
_MOST_VALUES = 2**21


@dataclass(frozen=True)
class Scale:
    """The range of the training inputs.

    Args:
        low: The least value of each of a table's columns, or of all pixels.
        high: The greatest, likewise.
        faint: The largest magnitude in one of the faintest samples that are not blank.
    """

    low: list[float]
    high: list[float]
    faint: float

    @classmethod
    def of(cls, inputs: Tensor) -> Self:
        values = inputs.float().numpy(force=True)
        columns = values if values.ndim == 2 else values.reshape(-1, 1)
        peaks = np.abs(_telling(inputs)).max(axis=1)
        faint = float(np.quantile(peaks, 0.005)) if len(peaks) else 0.0
        return cls(columns.min(axis=0).tolist(), columns.max(axis=0).tolist(), faint)

    def check(self, inputs: Tensor, layout: Layout) -> None:
        """Raise a ValueError for another scale. Blank samples tell nothing, and pass."""
        rows = _telling(inputs)
        if not len(rows) or not np.isfinite(rows).all():
            return
        where, low, high = "", min(self.low), max(self.high)
        if not self._differs(rows, layout.get("image_files", False)):
            if rows.shape[1] != len(self.low) or (column := self._odd_column(rows)) is None:
                return
            name = layout.get("features", range(len(self.low)))[column]
            where = f" in column {name!r}"
            rows, low, high = rows[:, column], self.low[column], self.high[column]
        raise ValueError(
            f"these inputs are on another scale: their values{where} run from {rows.min():.4g} to "
            f"{rows.max():.4g}, and the training data's from {low:.4g} to {high:.4g}. Scale them "
            "as in training, or set check_range=False (--model.check_range false)"
        )

    def _differs(self, rows: np.ndarray, image_files: bool) -> bool:
        sizes, several = np.abs(rows), len(rows) >= _SEVERAL
        peak, largest = np.median(sizes.max(axis=1)), max(*self.high, -min(self.low))
        if image_files and not several:  # One picture may be brighter than any in training.
            largest = max(largest, 255 / _FACTOR)
        too_large = (sizes > _FACTOR * largest).sum() > 0.1 * np.count_nonzero(sizes)
        negative = (rows < -0.1 * peak).mean() if min(self.low) >= 0 else 0
        # A dark picture holds small whole numbers, and a rescaled one holds fractions.
        is_rescaled = (rows % 1).any() and (peak <= 1 < self.faint / 2 or negative > 0.25)
        too_small = peak < self.faint / _FACTOR and (several or is_rescaled)
        return bool(too_large or too_small or negative > (0.25 if several else 0.5))

    def _odd_column(self, rows: np.ndarray) -> int | None:
        """A column that shows a table to be standardised, or to be in other units."""
        low, high, middle = np.array(self.low), np.array(self.high), np.median(rows, axis=0)
        varies = high > low
        # How many of its own spans each column's median lies outside of its range.
        outside = np.maximum(low - middle, middle - high) / np.where(varies, high - low, np.inf)
        if (outside > 0.25).sum() >= max(2, varies.sum() / 2):
            return int(outside.argmax())
        sizes, least = np.abs(rows), np.maximum(low, -high)
        grown = np.median(sizes, axis=0) > 2 * _FACTOR * np.maximum(high, -low)
        shrunk = (sizes.max(axis=0) < least / (2 * _FACTOR)) & (middle != 0)
        odd = np.flatnonzero((grown | shrunk) & varies)
        return int(odd[0]) if len(odd) and len(rows) >= _SEVERAL else None


def _telling(inputs: Tensor) -> np.ndarray:
    """Evenly spaced samples as rows, without those that hold one value throughout."""
    step = max(1, inputs.numel() // _MOST_VALUES)
    rows = inputs[::step].flatten(1).float().numpy(force=True)
    return rows[rows[:, 0] != 0] if rows.shape[1] == 1 else rows[np.ptp(rows, axis=1) != 0]
