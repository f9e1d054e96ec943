"""Parity networks: CX sequences in which the wires pass through every non-zero parity.

Each gate can reach one new parity, so none is shorter than ``2**n - n - 1`` gates.
"""

import numpy as np

Network = tuple[tuple[int, int], ...]  # the control and the target of each gate
Edges = tuple[tuple[int, int], ...]  # coupled wires, either way round


def gray_network(qubits: int) -> Network:
    """A shortest network for qubits that are all coupled.

    Each wire in turn walks a Gray code over the wires below it.
    """
    return tuple(
        ((step & -step).bit_length() - 1, target)
        for target in range(1, qubits)
        for step in range(1, 1 << target)
    )


def search_network(qubits: int, edges: Edges, *, width: int, growth: float) -> Network | None:
    """A short network along ``edges``, or ``None`` if a beam finds none in ``4 * 2**n`` gates.

    Number the wires from the middle of the patch outwards. A parity is worth ``growth`` times
    more for each step that its highest wire lies further out. Those that are hard to reach thus
    go first, and the last ones lie close together.
    """
    size = 1 << qubits
    rng = np.random.default_rng(0)
    controls, targets = np.array([*edges, *(edge[::-1] for edge in edges)]).T
    worth = growth ** np.array([parity.bit_length() for parity in range(size)])
    # Zobrist hashing tells when two orders of gates have led to the same state.
    seen_hash, wire_hash = rng.integers(2**62, size=size), rng.integers(2**62, size=(qubits, size))

    wires = 1 << np.arange(qubits)[None]
    unseen = np.ones((1, size), dtype=bool)
    unseen[0, [0, *wires[0]]] = False
    missing, scores, hashes = unseen.sum(axis=1), np.zeros(1), np.zeros(1, dtype=np.int64)
    history: list[np.ndarray] = []
    while missing.min() > 0:
        if len(history) == 4 * size:
            return None
        old = wires[:, targets]
        new = old ^ wires[:, controls]
        fresh = np.take_along_axis(unseen, new, axis=1)
        gains = (scores[:, None] + fresh * worth[new]).ravel()
        shortlist = _best(gains + 1e-3 * rng.random(len(gains)), 3 * width)

        parents, moves = np.divmod(shortlist, len(targets))
        old, new, fresh = (array.ravel()[shortlist] for array in (old, new, fresh))
        changed = targets[moves]
        hashes = hashes[parents] ^ wire_hash[changed, old] ^ wire_hash[changed, new]
        hashes ^= fresh * seen_hash[new]
        kept = np.sort(np.unique(hashes, return_index=True)[1])[:width]

        parents, beam = parents[kept], np.arange(len(kept))
        wires, unseen = wires[parents], unseen[parents]
        wires[beam, changed[kept]] = new[kept]
        unseen[beam, new[kept]] = False
        missing = missing[parents] - fresh[kept]
        scores, hashes = gains[shortlist[kept]], hashes[kept]
        history.append(shortlist[kept].astype(np.int32))

    network, state = [], int(missing.argmin())
    for choices in reversed(history):
        state, move = divmod(int(choices[state]), len(targets))
        network.append((int(controls[move]), int(targets[move])))
    return tuple(reversed(network))


def _best(values: np.ndarray, count: int) -> np.ndarray:
    """The indices of the largest values, largest first."""
    indices = np.argpartition(-values, min(count, len(values) - 1))[:count]
    return indices[np.argsort(-values[indices])]
