"""Prints the speed tables of docs/speed.md, as ratios within this run. Run it on an idle machine.

Name sections to run only those: python benchmarks/speed.py exact sampler
"""

import subprocess
import sys
import tempfile
import time
from functools import partial

import peers
import scaling
import torch
import training
from shared import ROOT, print_header, print_row, seconds
from torch import nn

from qtorch_perceptron import QuantumConv2d, QuantumPerceptronLayer, samplers

# The most amplitudes that a peer is asked to simulate in one call.
PEER_AMPLITUDES = 2**22


def case(qubits, batch, neurons, **options):
    """A layer, and inputs near its first neuron, so that the readouts are not all about zero."""
    layer = QuantumPerceptronLayer(2**qubits, neurons, seed=0, **options)
    return layer, (layer.weight[0] + 2 * torch.rand(batch, 1) * torch.randn(batch, 2**qubits))


def speed_up(layer, x, peer, ours, tolerance=1e-5):
    """How many times faster we are than a peer that returns the same readouts."""
    exact = QuantumPerceptronLayer.from_weights(layer.weight)(x).detach()
    for readouts in (layer(x), peer(x, layer.weight)):
        torch.testing.assert_close(readouts.detach().float(), exact, atol=tolerance, rtol=0)
    return seconds(partial(peer, x, layer.weight)) / ours


def backward(call, x):
    x = x.clone().requires_grad_()
    return lambda: call(x).sum().backward()


def exact():
    print_header(
        *("Qubits", "Batch", "Neurons", "`default.qubit`", "`lightning.qubit`", "`nn.Linear`"),
        *("With backward: `default.qubit`", "`nn.Linear`"),
    )
    for qubits, batch, neurons in [
        *[(4, 1, 1), (4, 100_000, 1), (6, 1024, 1), (8, 1024, 1), (6, 64, 10), (8, 1, 1000)],
        *[(8, 4096, 320), (8, 100_000, 1000), (12, 256, 1), (12, 1024, 100), (16, 16, 1)],
        (16, 256, 100),
    ]:
        (layer, x), linear = case(qubits, batch, neurons), nn.Linear(2**qubits, neurons)
        weight, ratios = layer.weight, [None] * 5
        with torch.no_grad():
            ours = seconds(partial(layer, x))
            ratios[2] = seconds(partial(linear, x)) / ours
        both_ways = seconds(backward(layer, x))
        ratios[4] = seconds(backward(linear, x)) / both_ways
        if batch * neurons * 2**qubits <= PEER_AMPLITUDES:
            # Past 8 qubits PennyLane runs out of memory on a batch of diagonals.
            names = ("state", "diagonal") if qubits <= 8 else ("state",)
            forms = [peers.pennylane(qubits, form=form) for form in names]
            ratios[0] = min(speed_up(layer, x, peer, ours) for peer in forms)
            ratios[3] = seconds(backward(partial(forms[0], weight=weight), x)) / both_ways
            if batch * neurons <= 1024:
                ratios[1] = speed_up(layer, x, peers.pennylane(qubits, "lightning.qubit"), ours)
        print_row(qubits, f"{batch:,}", f"{neurons:,}", *map(times, ratios))


def shots():
    print_header("1,024 simulated shots: qubits", "Batch", "`default.qubit`", "`lightning.qubit`")
    for qubits, batch in ((6, 1), (6, 1024), (8, 1024)):
        layer, x = case(qubits, batch, 1, shots=1024)
        ours = seconds(partial(layer, x))
        devices = (
            peers.pennylane(qubits, d, shots=1024) for d in ("default.qubit", "lightning.qubit")
        )
        print_row(
            qubits, f"{batch:,}", *(times(speed_up(layer, x, p, ours, 0.09)) for p in devices)
        )


def sampler():
    aer = samplers.aer()
    print_header("Aer, 1,024 shots: qubits", "Batch", "`SamplerQNN`", "Qiskit loop")
    for qubits, batch in ((4, 256), (6, 1), (6, 256), (8, 256), (10, 64)):
        layer, x = case(qubits, batch, 1, sampler=aer, shots=1024)
        ours = seconds(partial(layer, x))
        rivals = peers.qiskit_ml(qubits, aer), peers.qiskit_loop(qubits, aer)
        print_row(qubits, batch, *(times(speed_up(layer, x, peer, ours, 0.09)) for peer in rivals))
    layer, _ = case(6, 1, 2, sampler=aer, shots=1024)
    cnn = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 64))
    images, peer = torch.rand(8, 1, 8, 8), partial(peers.qiskit_ml(6, aer), weight=layer.weight)
    theirs, ours = (seconds(backward(lambda x, f=f: f(cnn(x)), images)) for f in (peer, layer))
    print(f"\nA hybrid's step through Aer: {times(theirs / ours)} `TorchConnector`")


def convolution():
    print_header("Channels", "Images", "Time over `nn.Conv2d`'s: forward", "With backward")
    for inward, outward, batch, side in ((1, 16, 64, 28), (3, 32, 64, 8), (32, 64, 64, 32)):
        x = torch.randn(batch, inward, side, side)
        pair = (
            QuantumConv2d(inward, outward, 3, padding=1),
            nn.Conv2d(inward, outward, 3, padding=1),
        )
        with torch.no_grad():
            ours, theirs = (seconds(partial(conv, x)) for conv in pair)
        both_ways = [seconds(backward(conv, x)) for conv in pair]
        size = f"{batch} of {side}x{side}"
        print_row(
            f"{inward} to {outward}", size, times(ours / theirs), times(both_ways[0] / both_ways[1])
        )


def commands():
    def run(*args, repeats=5):
        call = partial(subprocess.run, [sys.executable, *args], check=True, capture_output=True)
        durations = []
        for _ in range(repeats):
            with tempfile.TemporaryDirectory() as folder:
                start = time.perf_counter()
                call(cwd=folder)
                durations.append(time.perf_counter() - start)
        return min(durations)

    first = "import torch, qtorch_perceptron as q; q.QuantumPerceptronLayer(64, 1)(torch.ones(64))"
    unit, train = run("-c", "import torch"), ROOT / "train.py"
    print_header("Command", "Time over `import torch`'s", "Seconds")
    for name, duration in {
        "Import and a first forward pass": run("-c", first),
        "`import lightning`": run("-c", "import lightning", repeats=2),
        "`python train.py`": run(train, repeats=1),
        "`python train.py fit --data digits`": run(train, "fit", "--data=digits", repeats=1),
        "`python train.py reproduce`": (tables := run(train, "reproduce", repeats=1)),
    }.items():
        print_row(name, times(duration / unit), f"{duration:.1f}")
    print(f"\n`reproduce`: {times(training.tables_on_aer() / tables)} its readouts on Aer")


def times(ratio):
    return "" if ratio is None else f"{ratio:,.{0 if ratio > 10 else 2}f}x"


SECTIONS = {
    **{call.__name__: call for call in (exact, shots, sampler, convolution, commands)},
    "training": training.print_tables,
    "scaling": scaling.print_tables,
}

if __name__ == "__main__":
    torch.manual_seed(0)
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
