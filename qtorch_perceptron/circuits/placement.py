"""Where on a device a circuit runs, and with which parity network."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np
import rustworkx as rx

from qtorch_perceptron.circuits.chip import Chip, Indices, graph_of
from qtorch_perceptron.circuits.heavy_hex import NETWORKS
from qtorch_perceptron.circuits.parity import Edges, Network, gray_network, search_network

PATCHES_KEPT = 400
# A tight patch needs fewer gates, so it is worth up to this factor in error rates.
ERROR_SLACK = 1.5


@dataclass(frozen=True)
class Patch:
    """The physical qubit of each wire, and the pairs of wires whose coupling works."""

    qubits: tuple[int, ...]
    edges: Edges

    @classmethod
    def on(cls, chip: Chip, qubits: Indices) -> "Patch":
        layout = chip.from_middle(qubits)
        pairs = combinations(range(len(layout)), 2)
        return cls(
            tuple(layout), tuple((a, b) for a, b in pairs if chip.coupled[layout[a], layout[b]])
        )

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Patch":
        return cls(tuple(fields["qubits"]), tuple((a, b) for a, b in fields["edges"]))

    @property
    def couplings(self) -> Edges:
        """The edges between physical qubits."""
        return tuple((self.qubits[a], self.qubits[b]) for a, b in self.edges)

    def works_on(self, chip: Chip) -> bool:
        return all(chip.working[list(self.qubits)]) and all(chip.coupled[c] for c in self.couplings)


# The patches that run side by side, the best first. None where a sampler has no chip.
Placement = tuple[Patch, ...]


def candidates(chip: Chip, qubits: int, kept: int) -> Indices:
    patches = chip.patches(qubits, kept)
    if not len(patches):
        raise ValueError(
            f"the circuit needs {qubits} connected qubits that work, and the device has fewer: "
            f"{chip.working.sum()} of its {len(chip.working)} qubits and "
            f"{chip.coupled.sum() // 2} of its couplings are in service"
        )
    return patches


def best_patch(chip: Chip, qubits: int) -> Patch:
    """The tightest patch among those whose errors are near the lowest."""
    patches = candidates(chip, qubits, PATCHES_KEPT)
    error, spread = chip.rate(patches)
    return Patch.on(
        chip, patches[np.lexsort((error, spread, error > ERROR_SLACK * error.min()))[0]]
    )


@lru_cache(maxsize=256)
def network_for(qubits: int, edges: Edges) -> Network:
    """A short network on a connected patch. Only if the search fails is routing left to do."""
    if len(edges) == qubits * (qubits - 1) // 2:
        return gray_network(qubits)
    if known := NETWORKS.get(qubits):
        for wire in rx.vf2_mapping(graph_of(known), graph_of(edges)):
            return tuple((wire[control], wire[target]) for control, target in known)
    # The beam narrows as the network grows, which holds the search to a few seconds.
    width = min(64 << qubits, max(2**28 >> 2 * qubits, 64))
    growth = 1.0 if qubits <= 6 else 1.25  # On a small patch no parity is hard to reach.
    return search_network(qubits, edges, width=width, growth=growth) or gray_network(qubits)
