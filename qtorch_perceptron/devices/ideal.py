"""Aer without noise, which is asked for each circuit's probabilities in place of its shots.

Aer spends longer on writing out a thousand shots than on simulating a small circuit. Shots that
are drawn from its probabilities fall in just the same way.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Gate
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.primitives import BitArray, SamplerPubLike
from qiskit_aer.library import SaveProbabilities

from qtorch_perceptron.devices.backends import BackendJob
from qtorch_perceptron.devices.simulators import AerSamplerSimulator

_UNITARY = {"barrier", "diagonal", "mcphase", "mcx"} | {
    name for name, kind in get_standard_gate_name_mapping().items() if isinstance(kind, Gate)
}
# A circuit's probabilities must fit in memory many times over.
_MAX_BITS = 16


class PlainAerSimulator(AerSamplerSimulator):
    """Aer's own sampler class. With noise or run options, it is called as any other."""

    def submit(
        self, pubs: Sequence[SamplerPubLike], shots: int, *, seed: int, seconds: float
    ) -> Any:
        is_plain = self.backend.options.method in ("automatic", "statevector")
        if is_plain and self.takes_diagonals and not self._run_options():
            circuits = list(map(_saving_probabilities, pubs))
            if all(circuit is not None for circuit in circuits):
                job = self.backend.run(circuits, shots=1, **self._tuning(pubs))
                return _DrawingJob(job, shots, seed)
        return super().submit(pubs, shots, seed=seed, seconds=seconds)


class _DrawingJob(BackendJob):
    def __init__(self, job: Any, shots: int, seed: int) -> None:
        super().__init__(job)
        self._shots, self._rng = shots, np.random.default_rng(seed)

    def _bits(self, result: Any, index: int) -> BitArray:
        chances = result.results[index].data.probabilities
        drawn = self._rng.choice(len(chances), self._shots, p=chances / chances.sum())
        width = len(chances).bit_length() - 1
        packed = drawn.astype(">u2" if width > 8 else "u1")[:, None].view(np.uint8)
        return BitArray(packed, width)


def _saving_probabilities(pub: SamplerPubLike) -> QuantumCircuit | None:
    """A copy that saves what it would measure, if it is only gates and then all of ``meas``."""
    if not isinstance(pub, QuantumCircuit) or [r.name for r in pub.cregs] != ["meas"]:
        return None
    counts, bits = pub.count_ops(), list(pub.cregs[0])
    if counts.pop("measure", 0) != len(bits) or not counts.keys() <= _UNITARY:
        return None
    gates, last = pub.data[: -len(bits)], pub.data[-len(bits) :]
    qubits = [item.qubits[0] for item in last if item.clbits]
    if [bit for item in last for bit in item.clbits] != bits:
        return None
    if not 0 < len(set(qubits)) == len(bits) <= _MAX_BITS:
        return None
    save = CircuitInstruction(_save(len(bits)), qubits)
    return QuantumCircuit.from_instructions([*gates, save], qubits=pub.qubits)


_save = cache(SaveProbabilities)
