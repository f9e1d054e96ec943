"""Parity networks: CX sequences in which the wires pass through every non-zero parity."""

Network = tuple[tuple[int, int], ...]


def gray_network(qubits: int) -> Network:
    """A shortest network, of ``2**n - n - 1`` gates, for qubits that are all coupled.

    Each wire in turn walks a Gray code over the wires below it.
    """
    return tuple(
        ((step & -step).bit_length() - 1, target)
        for target in range(1, qubits)
        for step in range(1, 1 << target)
    )
