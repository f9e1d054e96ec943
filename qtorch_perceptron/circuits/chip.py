"""The working part of a device, and the connected patches that it offers."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
import rustworkx as rx
from numpy.typing import NDArray
from qiskit.transpiler import Target

Indices = NDArray[np.intp]

# Operations on one qubit that no circuit of ours holds.
_UNUSED = ("delay", "id", "reset")


def graph_of(pairs: Iterable[tuple[int, int]], nodes: int = 0) -> rx.PyGraph:
    graph: rx.PyGraph = rx.PyGraph(multigraph=False)
    graph.add_nodes_from(range(nodes))
    graph.extend_from_edge_list(list(pairs))
    return graph


class Chip:
    """A target's error rates. A broken part reports an error of 1, or lacks its operations."""

    def __init__(self, target: Target) -> None:
        size = target.num_qubits or 0
        self.readout_error, self.qubit_error = np.ones(size), np.zeros(size)
        for qubit in range(size):
            errors = _errors(target, (qubit,))
            self.readout_error[qubit] = errors.pop("measure", 1.0)
            used = [e for name, e in errors.items() if not name.startswith((*_UNUSED, "measure"))]
            self.qubit_error[qubit] = max(used, default=1.0)
        self.working = (self.readout_error < 0.5) & (self.qubit_error < 1)

        coupling = target.build_coupling_map()
        pairs = list(combinations(range(size), 2) if coupling is None else coupling.get_edges())
        # Dead qubits lie between patches too.
        self.neighbours = graph_of(pairs, size)
        self.gate_error = np.ones((size, size))
        for pair in sorted(pairs):
            error = min(_errors(target, pair).values(), default=1.0)
            if error < 1 and self.working[list(pair)].all():
                self.gate_error[pair] = self.gate_error[pair[::-1]] = error
        self.coupled = self.gate_error < 1
        self.distance = rx.distance_matrix(graph_of(map(tuple, np.argwhere(self.coupled)), size))

    def rate(self, patches: Indices) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The errors to expect in a circuit on each patch, and how far its qubits lie apart."""
        inside = patches[:, :, None], patches[:, None, :]
        coupled = self.coupled[inside]
        per_gate = (self.gate_error[inside] * coupled).sum((1, 2)) / coupled.sum((1, 2)).clip(1)
        per_gate += 2 * self.qubit_error[patches].mean(1)
        error = 2 ** patches.shape[1] * per_gate + self.readout_error[patches].sum(1)
        return error, self.distance[inside].sum((1, 2))

    def patches(self, qubits: int, kept: int, free: NDArray[np.bool_] | None = None) -> Indices:
        """Connected patches, grown a qubit at a time. The cleanest and the tightest are kept."""
        free = self.working if free is None else self.working & free
        patches = np.flatnonzero(free)[:, None]
        for _ in range(qubits - 1):
            reach = self.coupled[patches].any(1) & free
            np.put_along_axis(reach, patches, False, axis=1)
            rows, extras = np.nonzero(reach)
            patches = np.unique(np.sort(np.c_[patches[rows], extras]), axis=0)
            error, spread = self.rate(patches)
            cleanest, tightest = np.lexsort((spread, error)), np.lexsort((error, spread))
            patches = patches[np.union1d(cleanest[:kept], tightest[:kept])]
        return patches

    def from_middle(self, patch: Indices) -> list[int]:
        """A patch's qubits, the most central first."""
        remoteness = self.distance[np.ix_(patch, patch)].sum(1)
        return patch[np.argsort(remoteness, kind="stable")].tolist()


def _errors(target: Target, qubits: tuple[int, ...]) -> dict[str, float]:
    """The error of each operation that these qubits have. One that is not stated counts as 0."""
    return {
        name: getattr(target[name].get(qubits), "error", None) or 0.0
        for name in target.operation_names
        if not isinstance(target.operation_from_name(name), type)
        and target.instruction_supported(name, qubits)
    }
