"""Compiling for a device, and counting the gates of the result."""

from dataclasses import dataclass

from qiskit import QuantumCircuit, generate_preset_pass_manager, transpile
from qiskit.transpiler import PassManager, Target

from qtorch_perceptron.circuits.placement import Placement


@dataclass(frozen=True)
class Compiler:
    """What circuits are made for: the user's ``pass_manager``, else ``target``, else nothing.

    ``takes_diagonals`` says that a diagonal runs as one gate, as on noiseless Aer.
    """

    target: Target | None = None
    pass_manager: PassManager | None = None
    takes_diagonals: bool = False

    @property
    def places(self) -> bool:
        """Whether there are qubits to choose among, and the choice is ours."""
        return self.pass_manager is None and bool(self.target and self.target.num_qubits)

    def passes(self, placement: Placement) -> PassManager | None:
        if self.pass_manager is not None or self.target is None:
            return self.pass_manager
        target = _cut(self.target, placement) if placement else self.target
        layout = [qubit for patch in placement for qubit in patch.qubits] or None
        return generate_preset_pass_manager(
            2, target=target, initial_layout=layout, seed_transpiler=0
        )


def _cut(target: Target, placement: Placement) -> Target:
    """The patches alone, so that routing stays inside them.

    Error rates are left out, so that the same patches always give the same circuit.
    """
    known = {name: target.operation_from_name(name) for name in sorted(target.operation_names)}
    width = {name: op.num_qubits for name, op in known.items() if not isinstance(op, type)}
    # Qiskit breaks wide gates down only into those that every qubit has.
    singles: list[tuple[int, ...]] = [(qubit,) for qubit in range(target.num_qubits)]
    places = {name: singles for name in width if width[name] == 1}
    entanglers = [name for name in width if width[name] == 2]
    for pair in (pair for patch in placement for pair in patch.couplings):
        working = [
            (n, on) for n in entanglers for on in (pair, pair[::-1]) if _works(target, n, on)
        ]
        # A coupling may have broken since a run began, whose results must still be fetched.
        for name, on in working or [(entanglers[0], pair)]:
            places.setdefault(name, []).append(on)
    cut = Target(num_qubits=target.num_qubits)
    for name, qubits in places.items():
        cut.add_instruction(known[name], dict.fromkeys(qubits), name=name)
    return cut


def _works(target: Target, name: str, qubits: tuple[int, ...]) -> bool:
    error = getattr(target[name].get(qubits), "error", None) or 0.0
    return target.instruction_supported(name, qubits) and error < 1


def operations(circuit: QuantumCircuit) -> list[tuple[str, tuple[int, ...]]]:
    """The name and the qubits of each instruction, barriers left out."""
    index = {qubit: place for place, qubit in enumerate(circuit.qubits)}
    return [
        (item.name, tuple(index[qubit] for qubit in item.qubits))
        for item in circuit.data
        if not item.is_directive()
    ]


def two_qubit_gates(circuit: QuantumCircuit) -> int:
    """The number of two-qubit gates, once any wider gate is broken down into CX gates."""
    if circuit.size(lambda item: len(item.qubits) > 2 and not item.is_directive()):
        circuit = transpile(circuit, basis_gates=["u", "cx", "cz"], optimization_level=0)
    return circuit.size(lambda item: len(item.qubits) == 2 and not item.is_directive())


def basic_gates(circuit: QuantumCircuit) -> tuple[int, int]:
    """All gates and the CX gates among them, once only one-qubit gates and CX are left."""
    counts = transpile(circuit, basis_gates=["u", "cx"], optimization_level=0).count_ops()
    return counts.get("u", 0) + counts.get("cx", 0), counts.get("cx", 0)
