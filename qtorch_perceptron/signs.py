"""Sign, padding and bit-order conventions.

A value above zero is +1 and any other is -1. A pattern is padded with +1 to ``m = 2**n`` signs.
Sign ``j`` is the amplitude of basis state ``|j>``, and qubit ``q`` holds bit ``q`` of ``j``,
as in Qiskit.
"""

from functools import cache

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


@cache
def walsh_functions(size: int) -> NDArray[np.float64]:
    """Row ``k`` holds ``(-1)^(j . k)``, where ``j . k`` counts the bits that both have set."""
    indices = np.arange(size)
    return 1.0 - 2 * (np.bitwise_count(indices[:, None] & indices) % 2)


def walsh(values: ArrayLike) -> NDArray[np.float64]:
    """The Walsh-Hadamard transform of the last axis: entry ``k`` is ``sum_j (-1)^(j . k) v[j]``."""
    array = np.asarray(values, dtype=np.float64)
    # As two small products, one over the low bits of ``j`` and one over the high bits.
    low = min(array.shape[-1], 256)
    spectrum = array.reshape(-1, low) @ walsh_functions(low)
    if (high := array.shape[-1] // low) > 1:
        spectrum = walsh_functions(high) @ spectrum.reshape(-1, high, low)
    return spectrum.reshape(array.shape)


def distributions(products: ArrayLike) -> NDArray[np.float64]:
    """The chance of each outcome of the compact circuit, for signs ``pattern * weight``."""
    spectrum = walsh(products)
    return np.square(spectrum, out=spectrum) / spectrum.shape[-1] ** 2
