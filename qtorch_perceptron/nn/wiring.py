"""Which of an input's bits each neuron reads.

A neuron's outcomes are the Walsh transform of the products of pairs of its signs, where a pair's
places differ in a fixed set of qubits. So the wiring also decides which pairs share an outcome.
"""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# A wire to no bit, which is always +1. Paired with it, a bit counts on its own.
CONSTANT = -1
_CONSTANT_SHARE = 1 / 8
# A qubit's step across an image, as a share of its side. It is at least a pixel.
_STEP = 0.1
_POINTS_A_NEURON, _ROUNDS = 200, 20


def draw_wiring(
    variances: Array, neurons: int, qubits: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """``(neurons, 2**qubits)`` flat indices into bits that vary as much as ``variances`` say."""
    if variances.ndim == 3:
        return _stars(variances, neurons, qubits, rng)
    # With no neighbours to keep together, each bit is read in proportion to its variance.
    shape, places = (neurons, 2**qubits), neurons * 2**qubits
    marks = (np.arange(places) + rng.random()) / places * variances.sum()
    wiring = rng.permutation(np.searchsorted(variances.cumsum(), marks, "right")).reshape(shape)
    return np.where(rng.random(shape) < _CONSTANT_SHARE, CONSTANT, wiring)


def _stars(
    variances: Array, neurons: int, qubits: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Each qubit steps half a step forwards or back from a centre, in a direction of its own.

    All pairs of one outcome then lie the same way apart, as in a filter for edges.
    """
    planes, *sides = variances.shape
    angles = np.pi * (np.arange(qubits) / qubits + 2 * rng.random((neurons, 1)))
    steps = np.stack([np.cos(angles), np.sin(angles)], 2) * np.maximum(_STEP * np.array(sides), 1)
    ways = (np.arange(2**qubits)[:, None] >> np.arange(qubits) & 1) - 0.5
    places = _centres(variances.sum(0) ** 2, neurons, rng)[:, None] + ways @ steps
    rows, columns = np.rint(places).astype(int).transpose(2, 0, 1)
    indices = rng.integers(planes, size=rows.shape), rows, columns
    return np.ravel_multi_index(indices, variances.shape, mode="clip")


def _centres(interest: Array, count: int, rng: np.random.Generator) -> Array:
    """Places that cover the interesting pixels evenly: the k-means of points drawn from them."""
    size = min(_POINTS_A_NEURON * count, max(count, 2**22 // count))
    drawn = rng.choice(interest.size, size, p=interest.ravel() / interest.sum())
    points = np.stack(np.unravel_index(drawn, interest.shape), 1) + rng.uniform(
        -0.5, 0.5, (size, 2)
    )
    centres = points[:count].copy()
    for _ in range(_ROUNDS):
        nearest = ((centres**2).sum(1) - 2 * points @ centres.T).argmin(1)
        for neuron in np.unique(nearest):
            centres[neuron] = points[nearest == neuron].mean(0)
    return centres
