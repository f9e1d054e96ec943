"""The pairs that one call reads out, in order and cut into jobs."""

from dataclasses import dataclass
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from qtorch_perceptron.signs import Signs


@dataclass(frozen=True)
class Workload:
    """Circuit ``i`` reads ``patterns[rows[i]]`` against ``weights[columns[i]]``."""

    patterns: Signs
    weights: Signs
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    shots: int
    job_size: int

    def __len__(self) -> int:
        return len(self.rows)

    def jobs(self) -> list[slice]:
        starts = range(0, len(self), self.job_size)
        return [slice(start, min(start + self.job_size, len(self))) for start in starts]

    def signs(self, part: slice) -> tuple[Signs, Signs]:
        return self.patterns[self.rows[part]], self.weights[self.columns[part]]

    def digest(self, context: str) -> str:
        """A name that only an equal workload has, in the same context."""
        arrays = (self.patterns, self.weights, self.rows, self.columns)
        content = sha256(repr((context, self.shots, [part.shape for part in arrays])).encode())
        content.update(str(min(self.job_size, len(self))).encode())
        for array in arrays:
            content.update(array.tobytes())
        return content.hexdigest()[:32]


def order_pairs(
    patterns: Signs, weights: Signs, wanted: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The wanted rows and columns in order, except that a repeat follows the pair it equals."""
    rows, columns = np.nonzero(wanted)
    if len(rows) < 2:
        return rows, columns
    order = np.lexsort((_first_equal(weights)[columns], _first_equal(patterns)[rows]))
    return rows[order], columns[order]


def _first_equal(signs: Signs) -> NDArray[np.intp]:
    first: dict[bytes, int] = {}
    packed = np.packbits(signs > 0, axis=-1)
    return np.array([first.setdefault(row.tobytes(), index) for index, row in enumerate(packed)])
