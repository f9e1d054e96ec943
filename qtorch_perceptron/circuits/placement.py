"""Where on a device the compact circuit runs, and with which parity network."""

from functools import lru_cache
from itertools import combinations

import numpy as np
import rustworkx as rx
from numpy.typing import NDArray
from qiskit.transpiler import Target

from qtorch_perceptron.circuits.heavy_hex import NETWORKS
from qtorch_perceptron.circuits.parity import Edges, Network, gray_network, search_network

PATCHES_KEPT = 400
# A tight patch needs fewer gates, so it is worth up to this factor in error rates.
ERROR_SLACK = 1.5


def place(qubits: int, target: Target) -> tuple[list[int] | None, Network]:
    """The physical qubit of each wire, if the device has a coupling map, and their network."""
    errors = _coupling_errors(target)
    if qubits == 1 or not errors:
        return None, gray_network(qubits)
    layout = _best_patch(qubits, target, errors)
    pairs = combinations(range(qubits), 2)
    edges = tuple((a, b) for a, b in pairs if (layout[a], layout[b]) in errors)
    return layout, network_for(qubits, edges)


@lru_cache(maxsize=32)
def network_for(qubits: int, edges: Edges) -> Network:
    """A short network on a connected patch. Only if the search fails is routing left to do."""
    if len(edges) == qubits * (qubits - 1) // 2:
        return gray_network(qubits)
    if known := NETWORKS.get(qubits):
        for wire in rx.vf2_mapping(_graph(known), _graph(edges)):
            return tuple((wire[control], wire[target]) for control, target in known)
    # The beam narrows as the network grows, which holds the search to a few seconds.
    width = min(64 << qubits, max(2**28 >> 2 * qubits, 64))
    growth = 1.0 if qubits <= 6 else 1.25  # On a small patch no parity is hard to reach.
    return search_network(qubits, edges, width=width, growth=growth) or gray_network(qubits)


def _graph(pairs: Edges) -> rx.PyGraph:
    graph: rx.PyGraph = rx.PyGraph(multigraph=False)
    graph.extend_from_edge_list(list(pairs))
    return graph


def _error(target: Target, name: str, qubits: tuple[int, ...]) -> float:
    return getattr(target.get(name, {}).get(qubits), "error", None) or 0.0


def _coupling_errors(target: Target) -> dict[tuple[int, int], float]:
    """The error of each working coupling, in both directions. A broken one reports 1."""
    errors = {}
    for pair in sorted(qargs for qargs in target.qargs or () if qargs and len(qargs) == 2):
        names = [name for name in target.operation_names if pair in target[name]]
        error = min(_error(target, name, pair) for name in names)
        if error < 1:
            errors[pair] = errors[pair[::-1]] = error
    return errors


def _best_patch(qubits: int, target: Target, errors: dict[tuple[int, int], float]) -> list[int]:
    """Grow connected patches a qubit at a time, keeping the cleanest and the tightest."""
    graph = _graph(tuple(errors))
    distance = rx.distance_matrix(graph)
    gate_error = np.zeros_like(distance)
    gate_error[tuple(np.array(list(errors)).T)] = list(errors.values())
    readout_error = np.array([_error(target, "measure", (q,)) for q in graph.node_indices()])
    neighbours = [set(graph.neighbors(qubit)) for qubit in graph.node_indices()]

    def rate(patches: NDArray[np.intp]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        inside = patches[:, :, None], patches[:, None, :]
        per_gate = gate_error[inside].sum(axis=(1, 2)) / (distance[inside] == 1).sum(axis=(1, 2))
        error = 2**qubits * per_gate + readout_error[patches].sum(axis=1)
        return error, distance[inside].sum(axis=(1, 2))

    patches = np.array(graph.node_indices(), dtype=np.intp)[:, None]
    for _ in range(qubits - 1):
        grown = {
            tuple(sorted((*patch, extra)))
            for patch in patches.tolist()
            for extra in set().union(*(neighbours[qubit] for qubit in patch)).difference(patch)
        }
        if not grown:
            raise ValueError(f"the circuit needs {qubits} connected qubits; the device has fewer")
        patches = np.array(sorted(grown))
        error, spread = rate(patches)
        cleanest, tightest = np.lexsort((spread, error)), np.lexsort((error, spread))
        patches = patches[np.union1d(cleanest[:PATCHES_KEPT], tightest[:PATCHES_KEPT])]

    error, spread = rate(patches)
    patch = patches[np.lexsort((error, spread, error > ERROR_SLACK * error.min()))[0]]
    from_middle = np.argsort(distance[np.ix_(patch, patch)].sum(axis=1), kind="stable")
    return patch[from_middle].tolist()
