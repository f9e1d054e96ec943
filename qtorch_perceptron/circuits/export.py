"""Circuits as files: OpenQASM 3, QPY and drawings."""

from io import BytesIO
from os import PathLike
from pathlib import Path

from qiskit import QuantumCircuit, qasm3, qpy

SUFFIXES = (".qasm", ".qpy", ".png", ".svg", ".pdf")


def save_circuit(circuit: QuantumCircuit, path: str | PathLike[str]) -> None:
    """Write a new file, in the format that its suffix names.

    OpenQASM 3 (``.qasm``) keeps a compiled circuit's physical qubits and drops the global phase,
    which no measurement sees. QPY keeps everything. A drawing leaves out idle qubits.

    Args:
        circuit: The circuit to save.
        path: A file that does not exist yet, ending in .qasm, .qpy, .png, .svg or .pdf.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ValueError(f"cannot save a circuit as {path}: use one of {', '.join(SUFFIXES)}")
    if path.exists():
        raise FileExistsError(f"{path} exists already; choose another name")
    content = BytesIO()
    if suffix == ".qasm":
        content.write(qasm3.dumps(circuit).encode())
    elif suffix == ".qpy":
        qpy.dump(circuit, content)
    else:
        figure = circuit.draw("mpl", idle_wires=False)
        figure.savefig(content, format=suffix[1:], bbox_inches="tight")
    with path.open("xb") as file:
        file.write(content.getvalue())
