"""What every reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

Label = int | float | bool | str
Layout = dict[str, Any]


@dataclass(frozen=True)
class Records:
    """Inputs with the user's own labels and a name for each."""

    inputs: np.ndarray
    labels: np.ndarray
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.inputs[rows], self.labels[rows], [self.names[row] for row in rows])


@dataclass(frozen=True)
class Source:
    """A data set as it was read, with only the splits that it brings itself.

    `description` completes the sentence "Read ...". `layout` holds what, besides the shape, it
    takes to read new data the same way.
    """

    description: str
    train: Records
    val: Records | None = None
    test: Records | None = None
    layout: Layout = field(default_factory=dict)


def row_names(count: int, prefix: str = "") -> list[str]:
    return [f"{prefix}{row}" for row in range(count)]


def compact(values: np.ndarray) -> np.ndarray:
    """Return finite numbers as uint8 where that loses nothing, else as float32."""
    if values.dtype == np.uint8:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        small = values.astype(np.uint8)
        if np.array_equal(small, values):
            return small
        single = values.astype(np.float32, copy=False)
    if not np.isfinite(single).all():
        position = tuple(
            int(i) for i in np.unravel_index(np.isfinite(single).argmin(), values.shape)
        )
        raise ValueError(
            f"Inputs must be finite float32 numbers, not NaN or infinity, "
            f"but the value at {position} is {values[position]}."
        )
    return single
