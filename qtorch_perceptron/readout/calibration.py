"""A device's response, measured with circuits whose outcomes are known."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtorch_perceptron.readout.counts import Damping
from qtorch_perceptron.signs import Signs, distributions, walsh

Array = NDArray[np.float64]

CIRCUITS, ALL = 16, slice(None)
MIN_SHOTS = 4096
MIN_SCALE = 0.05
# A patch that turns out to keep less than this share of the best one's signal gets no work.
MIN_SHARE = 1 / 3


def calibration_pairs(size: int) -> tuple[Signs, Signs]:
    """Random patterns, and weights that differ from them in between none and half of the signs.

    They are the same in every run, so that a journal recognises them.
    """
    rng = np.random.default_rng(0)
    patterns = rng.choice(np.array([-1, 1], dtype=np.int8), (CIRCUITS, size))
    flips = np.rint(np.linspace(0, size // 2, CIRCUITS))
    flipped = rng.permuted(np.arange(size) < flips[:, None], axis=1)
    return patterns, np.where(flipped, -patterns, patterns)


@dataclass(frozen=True)
class Calibration:
    """The response of each patch, as a row of these arrays.

    A patch reads ``scale * readout + offset``. In the Walsh transform of all its outcomes' chances,
    its noise is one of ``factors`` on each entry. A circuit with one outcome has no factors.
    """

    scales: Array
    offsets: Array
    factors: Array | None

    @classmethod
    def fit(
        cls, size: int, counts: NDArray[np.int64], has_outcomes: bool, pairs: slice = ALL
    ) -> "Calibration":
        """From the ``(pairs, patches, outcomes)`` counts of ``calibration_pairs(size)``."""
        known = distributions(np.multiply(*calibration_pairs(size)))[pairs]
        measured = counts / counts.sum(-1, keepdims=True)
        scales, offsets = np.polyfit(known[:, 0], measured[..., 0], 1)
        if not has_outcomes:
            return cls(scales, offsets, None)
        ideal = walsh(known)[:, None]
        return cls(scales, offsets, (ideal * walsh(measured)).sum(0) / (ideal**2).sum(0))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Calibration":
        return cls(*(np.array(fields[name], float) for name in ("scales", "offsets", "factors")))

    def to_json(self) -> dict[str, Any]:
        return {name: None if a is None else a.round(5).tolist() for name, a in vars(self).items()}

    @property
    def usable(self) -> list[int]:
        """The patches whose signal can be restored."""
        self._require_signal(self.scales.max())
        floor = max(MIN_SCALE, MIN_SHARE * self.scales.max())
        return np.flatnonzero(self.scales >= floor).tolist()

    @property
    def leaks(self) -> Array:
        """For each patch, the chance that each ideal outcome is read as all zeros."""
        assert self.factors is not None
        return walsh(self.factors) / self.factors.shape[1]

    @property
    def gains(self) -> Array:
        """What undoes the factors."""
        assert self.factors is not None
        return 1 / self.factors.clip(min=MIN_SCALE)

    def damping(self, slots: NDArray[np.intp]) -> Damping:
        """The damping of pairs that ran on these patches."""
        self._require_signal(self.scales[slots].min(initial=1))
        if len(self.scales) == 1:
            return Damping(float(self.scales[0]), float(self.offsets[0]))
        return Damping(self.scales[slots], self.offsets[slots])

    def distort(self, chances: Array, slots: NDArray[np.intp]) -> Array:
        """What these patches make of ``(N, m)`` ideal chances."""
        assert self.factors is not None
        noisy = walsh(walsh(chances) * self.factors[slots]).clip(min=0)
        return noisy / noisy.sum(1, keepdims=True)

    def restore(self, shares: Array, slots: NDArray[np.intp]) -> Array:
        """The reverse, for measured shares. They are not clipped, so that their mean is right."""
        self._require_signal(self.scales[slots].min(initial=1))
        return walsh(walsh(shares) * (self.gains / shares.shape[1])[slots])

    @staticmethod
    def _require_signal(scale: float) -> None:
        if scale < MIN_SCALE:
            raise RuntimeError(
                f"mitigation is impossible: the device keeps only {max(scale, 0):.1%} of the "
                "signal. Use fewer qubits, synthesis='compact', or mitigate=False and pack=False"
            )
