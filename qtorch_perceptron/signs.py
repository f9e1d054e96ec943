"""Sign, padding and bit-order conventions.

A value above zero is +1 and any other is -1. A pattern is padded with +1 to ``m = 2**n`` signs.
Sign ``j`` is the amplitude of basis state ``|j>``, and qubit ``q`` holds bit ``q`` of ``j``,
as in Qiskit.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Signs = NDArray[np.int8]

NAN_MESSAGE = "the input contains NaN, which has no sign"


def num_qubits(features: int) -> int:
    """The fewest qubits, at least one, whose state has an amplitude for every feature."""
    return max(1, (features - 1).bit_length())


def to_signs(values: ArrayLike, size: int) -> Signs:
    """The signs of ``values``, padded to ``size`` along the last axis."""
    array = np.asarray(values)
    if np.isnan(array).any():
        raise ValueError(NAN_MESSAGE)
    signs = np.ones((*array.shape[:-1], size), dtype=np.int8)
    signs[..., : array.shape[-1]] = np.where(array > 0, np.int8(1), np.int8(-1))
    return signs
