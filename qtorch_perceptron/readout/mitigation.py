"""Measuring a device's damping with circuits whose readouts are known."""

import numpy as np
from numpy.typing import NDArray

from qtorch_perceptron.readout.counts import Damping
from qtorch_perceptron.signs import Signs

CIRCUITS = 16
MIN_SHOTS = 4096
MIN_SCALE = 0.05


def calibration_pairs(size: int) -> tuple[Signs, Signs]:
    """Random patterns, and weights that differ from them in between none and half of the signs.

    They are the same in every run, so that a journal recognises them.
    """
    rng = np.random.default_rng(0)
    patterns = rng.choice(np.array([-1, 1], dtype=np.int8), (CIRCUITS, size))
    flips = np.rint(np.linspace(0, size // 2, CIRCUITS))
    flipped = rng.permuted(np.arange(size) < flips[:, None], axis=1)
    return patterns, np.where(flipped, -patterns, patterns)


def fit_damping(patterns: Signs, weights: Signs, measured: NDArray[np.float64]) -> Damping:
    """The straight line from the pairs' true readouts to the measured ones."""
    known = (patterns * weights).mean(axis=1) ** 2
    scale, offset = np.polyfit(known, measured, 1)
    if scale < MIN_SCALE:
        raise RuntimeError(
            f"mitigation is impossible: the device keeps only {max(scale, 0):.1%} of the signal. "
            "Use fewer qubits, synthesis='compact' or mitigate=False"
        )
    return Damping(float(scale), float(offset))
