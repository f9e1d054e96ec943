"""Binomial draws by looking them up, since a neuron has only ``m / 2 + 1`` different readouts."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_CELL_BITS = 10
# Smaller calls would not repay the making of a table, and larger tables take over 16 MB.
_MIN_DRAWS, _MAX_ENTRIES = 2**16, 2**21


def draw_hits(
    rng: np.random.Generator, amplitudes: NDArray[np.floating], size: int, shots: int, total: int
) -> NDArray[np.integer]:
    """The hits in ``shots`` at each amplitude ``w . x / size``, in a call of ``total`` draws."""
    entries = (size // 2 + 1) * max(shots + 1, 2**_CELL_BITS)
    if entries > min(total, _MAX_ENTRIES) or total < _MIN_DRAWS:
        return rng.binomial(shots, np.square(amplitudes, dtype=np.float64))
    return _table(size, shots).draw(rng, (np.abs(amplitudes) * (size // 2)).astype(np.int64))


class _Table:
    """Inverts the distribution function of each level ``|w . x| / 2``, to a double's precision.

    A key holds a level in its high bits and a uniform number in its low ones, so that the steps
    of all levels make one sorted list. Most cells of keys hold no step, and need no search.
    """

    def __init__(self, size: int, shots: int) -> None:
        from scipy.stats import binom  # takes half a second

        levels = np.arange(size // 2 + 1)[:, None]
        self.bits, self.width = 62 - size.bit_length(), shots + 1
        below = binom.cdf(np.arange(self.width), shots, (2 * levels / size) ** 2)
        steps = (np.maximum.accumulate(below, 1) * 2.0**self.bits).astype(np.int64)
        self.steps = (steps + (levels << self.bits)).ravel()
        edges = np.arange((len(levels) << _CELL_BITS) + 1) << self.bits - _CELL_BITS
        first, last = self._search(edges[:-1]), self._search(edges[1:] - 1)
        self.cells = np.where(first == last, first, -1).astype(np.int32)

    def draw(self, rng: np.random.Generator, levels: NDArray[np.int64]) -> NDArray[np.int32]:
        keys = rng.integers(1 << self.bits, size=levels.size)
        keys |= levels.ravel() << self.bits
        hits = self.cells.take(keys >> self.bits - _CELL_BITS)
        unsure = np.flatnonzero(hits < 0)
        hits[unsure] = self._search(keys[unsure])
        return hits.reshape(levels.shape)

    def _search(self, keys: NDArray[np.int64]) -> NDArray[np.intp]:
        return self.steps.searchsorted(keys, "right") % self.width


_table = lru_cache(maxsize=8)(_Table)
