"""Prints the tables of docs/devices.md and docs/chip.md, from IBM's noise models."""

import numpy as np
import torch
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import DiagonalGate
from shared import print_header, print_row, seconds
from sklearn.datasets import load_digits
from torch import Tensor
from torch.nn.functional import interpolate

from qtorch_perceptron import QuantumPerceptronLayer
from qtorch_perceptron.circuits import build_circuit, two_qubit_gates
from qtorch_perceptron.circuits.compact import template
from qtorch_perceptron.circuits.parity import gray_network
from qtorch_perceptron.samplers import fake_device

WIDTHS = (4, 6, 8)
IMAGES = 100
SEEDS = 3
SHOTS = 4096


def digits(qubits: int) -> tuple[Tensor, Tensor]:
    """Digit images as signs, resized to ``2**qubits`` pixels, and the mean 0 and 3 as weights."""
    data = load_digits()
    grey = torch.tensor(data.images, dtype=torch.float32)[:, None]
    grey = interpolate(grey, size=2 ** (qubits // 2), mode="bilinear").flatten(1)
    means = torch.stack([grey[data.target == digit].mean(0) for digit in (0, 3)])
    return torch.where(grey[:IMAGES] > 8, 1.0, -1.0), torch.where(means > 8, 1.0, -1.0)


def print_table(header: list[str], rows: dict[str, list[str]]) -> None:
    print_header(*header)
    for name, cells in rows.items():
        print_row(name, *cells)


def diagonal(signs: np.ndarray, qubits: int) -> QuantumCircuit:
    circuit = QuantumCircuit(qubits)
    circuit.h(circuit.qubits)
    circuit.append(DiagonalGate(signs.tolist()), circuit.qubits)
    circuit.h(circuit.qubits)
    circuit.measure_all()
    return circuit


def gate_counts() -> None:
    families = {"fez": "Heron", "sherbrooke": "Eagle", "nighthawk": "Nighthawk"}
    samplers = {name: fake_device(name) for name in families}
    rows: dict[str, list[str]] = {}
    for qubits in WIDTHS:
        images, weights = digits(qubits)
        pattern, weight = images[1].numpy(), weights[0].numpy()
        for_qiskit = {
            "The paper's circuit, `fez`": build_circuit(pattern, weight, "paper"),
            "Gray code routed once by Qiskit, `fez`": template(qubits, gray_network(qubits)),
            "`DiagonalGate` compiled per pattern, `fez`": diagonal(pattern * weight, qubits),
        }
        circuits = {
            name: transpile(
                circuit, samplers["fez"].backend, optimization_level=3, seed_transpiler=0
            )
            for name, circuit in for_qiskit.items()
        }
        for name, family in families.items():
            layer = QuantumPerceptronLayer.from_weights(weights, sampler=samplers[name])
            circuits[f"**Compact**, `{name}` ({family})"] = layer.circuit(pattern)
        circuits["**Compact**, all-to-all (the floor)"] = build_circuit(pattern, weight)
        for name, circuit in circuits.items():
            rows.setdefault(name, []).append(f"{two_qubit_gates(circuit):,}")
    print_table(["Circuit", *(f"{qubits} qubits" for qubits in WIDTHS)], rows)


def mitigation() -> None:
    sampler = fake_device("fez")
    rows = {}
    for qubits in WIDTHS[:2]:
        images, weights = digits(qubits)
        exact = ((images @ weights.T / 2**qubits) ** 2).numpy()
        runs = []
        for seed in range(SEEDS):
            counts = QuantumPerceptronLayer.from_weights(
                weights, sampler=sampler, shots=SHOTS, seed=seed, mitigate=True
            ).counts(images)
            errors = [np.sqrt(np.mean((y - exact) ** 2)) for y in (counts.raw, counts.readouts)]
            runs.append([counts.damping.scale, *errors])
        kept, raw, mitigated = np.mean(runs, axis=0)
        cells = [f"{kept:.0%}", f"{raw:.4f}", f"{mitigated:.4f}", f"{raw / mitigated:.1f}x"]
        rows[str(qubits)] = cells
    print_table(["Qubits", "Signal kept", "Raw RMS error", "Mitigated", "Cut"], rows)


def packing() -> None:
    device, (images, weights) = fake_device("fez"), digits(6)
    exact = QuantumPerceptronLayer.from_weights(weights)(images).detach()

    def layer(**options) -> QuantumPerceptronLayer:
        return QuantumPerceptronLayer.from_weights(weights, **{"seed": 0, **options})

    def rms(a, b) -> float:
        return float(np.sqrt(np.mean((np.asarray(a) - np.asarray(b)) ** 2)))

    many = torch.randn(1797 * 5, 64)
    alone, packed = (
        layer(sampler=device, shots=2048, mitigate=True, pack=pack).estimate(many).shots
        for pack in (False, True)
    )
    on_chip = (layer(sampler=device, shots=2048, pack=True, seed=seed) for seed in range(SEEDS))
    error = np.mean([rms(each(images).detach(), exact) for each in on_chip])
    routes = {"sampler": device}, {"noise": "fez"}
    aer, model = (layer(**route, pack=True, shots=20_000) for route in routes)
    misfit = rms(aer.counts(images).raw, model.counts(images).raw)
    aer.readout.shots = model.readout.shots = 256
    with torch.no_grad():
        ratios = [
            seconds(lambda read=read: read(aer, images))
            / seconds(lambda read=read: read(model, images))
            for read in (QuantumPerceptronLayer.forward, QuantumPerceptronLayer.outcomes)
        ]
    rows = {
        "Fewer executions for 17,970 readouts, calibration included": f"{alone / packed:.1f}x",
        "RMS error of packed readouts at 2,048 shots": f"{error:.4f}",
        "RMS between `noise=` and Aer, uncorrected, at 20,000 shots each": f"{misfit:.4f}",
        "Speed of `noise=` over Aer: readouts / all outcomes": "{:,.0f}x / {:,.0f}x".format(
            *ratios
        ),
    }
    print_table(["6 qubits on `fez`", ""], {name: [cell] for name, cell in rows.items()})


if __name__ == "__main__":
    gate_counts()
    mitigation()
    packing()
