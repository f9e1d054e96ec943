"""Many disjoint patches on one chip, for circuits that run side by side."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
import rustworkx as rx
from numpy.typing import NDArray
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.circuits.chip import Chip, Indices
from qtorch_perceptron.circuits.placement import Patch, Placement, candidates

CANDIDATES = 1000
# A patch is healthy if it is expected to keep this share of the best one's signal.
HEALTHY = 0.5
# A limit on nodes, unlike one on time, gives the same patches on every computer.
_SEARCH = {"node_limit": 50, "mip_rel_gap": 0.01}


@dataclass(frozen=True)
class Packing:
    """At most ``max_patches`` patches, with ``patch_gap`` idle qubits or more between any two."""

    max_patches: int | None = None
    patch_gap: int = 0

    @classmethod
    def of(cls, pack: bool, max_patches: int | None, patch_gap: int) -> "Packing | None":
        """The packing that a readout's options ask for."""
        if max_patches is not None:
            require_positive(max_patches=max_patches)
        if not isinstance(patch_gap, Integral) or patch_gap < 0:
            raise ValueError(f"patch_gap must be a whole number from 0 up, got {patch_gap!r}")
        if not pack and (max_patches or patch_gap):
            raise ValueError("max_patches and patch_gap need pack=True")
        return cls(max_patches and int(max_patches), int(patch_gap)) if pack else None

    def place(self, chip: Chip, qubits: int) -> Placement:
        """The healthy patches whose expected signals have the largest sum."""
        patches = candidates(chip, qubits, CANDIDATES)
        tightest = max(chip.rate(patches)[1].min(), 1)

        def signals(patches: Indices) -> NDArray[np.float64]:
            error, spread = chip.rate(patches)
            # The gates that a network needs grow with about the square of its patch's spread.
            return np.exp(-error * np.maximum(spread / tightest, 1) ** 2)

        floor, zones = HEALTHY * signals(patches).max(), self._zones(chip)
        chosen = patches[:0]
        room = self.max_patches or len(chip.working)
        # On a well-connected chip the candidates crowd on its best qubits, so go round again.
        while len(chosen) < room and len(patches := patches[signals(patches) >= floor]):
            touched = zones[:, patches].max(2)
            chosen = np.r_[chosen, patches[_select(signals(patches), touched, room - len(chosen))]]
            taken = zones[zones[:, chosen.ravel()].any(1)].max(0)
            patches = chip.patches(qubits, CANDIDATES, ~taken)
        return tuple(
            Patch.on(chip, chosen[row]) for row in np.argsort(-signals(chosen), stable=True)
        )

    def _zones(self, chip: Chip) -> NDArray[np.bool_]:
        """Sets of qubits, each of which only one patch may touch."""
        near = rx.distance_matrix(chip.neighbours, null_value=np.inf) <= self.patch_gap // 2
        if self.patch_gap % 2 == 0:
            return near
        return np.array([*near, *(near[a] | near[b] for a, b in chip.neighbours.edge_list())])


def _select(worth: NDArray[np.float64], touched: NDArray[np.bool_], most: int) -> NDArray[np.bool_]:
    """Up to ``most`` columns of the greatest worth, no two of which touch the same row."""
    limits = [
        LinearConstraint(csr_array(touched, dtype=float), ub=1),
        LinearConstraint(np.ones(len(worth)), ub=most),
    ]
    found = milp(
        -worth / worth.max(),
        integrality=1,
        bounds=Bounds(0, 1),
        constraints=limits,
        options=_SEARCH,
    )
    return found.x > 0.5
