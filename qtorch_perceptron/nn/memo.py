"""What a fixed network made of each sample, so that a fit computes it once."""

from collections import ChainMap
from collections.abc import Callable
from hashlib import blake2b

import numpy as np
import torch
from torch import Tensor


class Memo:
    """Keeps up to ``limit`` bytes of results on the CPU. Past that, the rest is computed anew."""

    def __init__(self, limit: int) -> None:
        self._room = limit
        self._known: dict[bytes, Tensor] = {}

    def rows(self, contents: np.ndarray, compute: Callable[[list[int]], Tensor]) -> Tensor:
        """A result for each row of ``contents``. ``compute`` gets the places of the new ones."""
        keys = [blake2b(row, digest_size=16).digest() for row in np.ascontiguousarray(contents)]
        fresh = {}
        if new := [place for place, key in enumerate(keys) if key not in self._known]:
            values = compute(new).cpu()
            fresh = {keys[place]: row for place, row in zip(new, values, strict=True)}
            if values.nbytes <= self._room:
                self._known |= fresh
                self._room -= values.nbytes
        known = ChainMap(fresh, self._known)
        return torch.stack([known[key] for key in keys])
