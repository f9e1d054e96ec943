"""Sign, padding and bit-order conventions.

A value above zero is +1 and any other is -1. A pattern is padded with +1 to ``m = 2**n`` signs.
Sign ``j`` is the amplitude of basis state ``|j>``, and qubit ``q`` holds bit ``q`` of ``j``,
as in Qiskit.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Signs = NDArray[np.int8]
Floats = NDArray[np.float32]

NAN_MESSAGE = "the input contains NaN, which has no sign"
# NumPy would convert a plain 0 on every call.
_ZERO = np.zeros((), np.float32)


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


def counted_amplitudes(patterns: Floats, weights: Floats) -> Floats:
    """``w . x / m`` for ``(B, features)`` and ``(K, m)`` values, by counting unlike signs."""
    size = weights.shape[1]
    word, words, amplitude_at = _layout(size)
    left, right = _packed(patterns, size).view(word), _packed(weights, size).view(word)
    if words == 1:
        return amplitude_at.take(np.bitwise_count(left[:, None] ^ right))
    unlike = np.bitwise_count(left.reshape(-1, 1, words) ^ right.reshape(-1, words))
    return amplitude_at.take(np.einsum("bkw->bk", unlike, dtype=np.intp))


@cache
def _layout(size: int) -> tuple[np.dtype, int, Floats]:
    """The type and number of the words that hold a row, and the amplitude at each distance."""
    word = np.dtype(f"u{min(max(size // 8, 1), 8)}")
    return word, max(size // 64, 1), np.linspace(1, -1, size + 1, dtype=np.float32)


def _packed(values: Floats, size: int) -> NDArray[np.uint8]:
    bits = values > _ZERO
    if bits.shape[1] < size or size < 8:
        bits, short = np.ones((len(bits), max(size, 8)), bool), bits
        bits[:, : short.shape[1]] = short
    return np.packbits(bits)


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
