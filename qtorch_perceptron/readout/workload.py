"""Which pairs a call wants, apart from which circuits carry them."""

from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from qtorch_perceptron.signs import Signs, num_qubits


@dataclass(frozen=True)
class Workload:
    """Pair ``i`` is ``patterns[rows[i]]`` and ``weights[columns[i]]``.

    ``outcomes`` is how many outcomes are told apart: two for fired or not, or all ``m``.
    """

    patterns: Signs
    weights: Signs
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    shots: int
    outcomes: int = 2

    @classmethod
    def of(
        cls, patterns: Signs, weights: Signs, shots: int, wanted: NDArray[np.bool_] | None = None
    ) -> "Workload":
        mask = np.broadcast_to(True if wanted is None else wanted, (len(patterns), len(weights)))
        rows, columns = np.nonzero(mask)
        return cls(patterns, weights, rows, columns, shots)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def qubits(self) -> int:
        return num_qubits(self.weights.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.patterns), len(self.weights)

    def take(self, pairs: NDArray[np.intp] | NDArray[np.bool_]) -> "Workload":
        return replace(self, rows=self.rows[pairs], columns=self.columns[pairs])

    def signs(self, pairs: slice | NDArray[np.intp]) -> tuple[Signs, Signs]:
        return self.patterns[self.rows[pairs]], self.weights[self.columns[pairs]]

    def repeats_together(self) -> "Workload":
        """In order, except that a repeat follows the pair that it equals."""
        if len(self) < 2:
            return self
        keys = _first_equal(self.weights)[self.columns], _first_equal(self.patterns)[self.rows]
        return self.take(np.lexsort(keys))

    def digest(self, context: str, detail: int) -> str:
        """A name that only an equal workload has, in the same context. Journals depend on it."""
        arrays = (self.patterns, self.weights, self.rows, self.columns)
        content = sha256(repr((context, self.shots, [part.shape for part in arrays])).encode())
        content.update(str(detail).encode())
        for array in arrays:
            content.update(array.tobytes())
        return content.hexdigest()[:32]


def _first_equal(signs: Signs) -> NDArray[np.intp]:
    first: dict[bytes, int] = {}
    packed = np.packbits(signs > 0, axis=-1)
    return np.array([first.setdefault(row.tobytes(), index) for index, row in enumerate(packed)])
