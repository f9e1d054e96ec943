"""Prints the tables of docs/speed.md, as ratios within this run. Run it on an idle machine.

Name sections to run only those: python benchmarks/speed.py summary exact
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial

import peers
import scaling
import torch
import training
from shared import ROOT, alone, build, print_header, print_row, timed, times
from torch import nn

from qtorch_perceptron import QuantumConv2d, QuantumPerceptronLayer, samplers

# The most amplitudes that a peer is asked to simulate in one call.
PEER_AMPLITUDES = 2**22
SHOTS, CHIP_IMAGES = 1024, 16


# Each of these makes one side's call, in the process that will time it. A size is the qubits, the
# batch and the neurons. A mode is "no_grad", "autograd" or "backward".


def case(qubits, batch, neurons, **options):
    """A layer, and inputs near its first neuron, so that the readouts are not all about zero."""
    layer = QuantumPerceptronLayer(2**qubits, neurons, seed=0, **options)
    return layer, (layer.weight[0] + 2 * torch.rand(batch, 1) * torch.randn(batch, 2**qubits))


def call_of(function, x, mode):
    torch.set_grad_enabled(mode != "no_grad")
    if mode != "backward":
        return partial(function, x)
    x = x.clone().requires_grad_()
    return lambda: function(x).sum().backward()


def check(readouts, x, weight, shots):
    exact = (x.sign() @ weight.T / x.shape[1]).square()
    tolerance = 0.09 if shots else 1e-5
    torch.testing.assert_close(torch.as_tensor(readouts).float(), exact, atol=tolerance, rtol=0)


def ours(size, mode="no_grad", shots=None, aer=False):
    layer, x = case(*size, shots=shots, sampler=samplers.aer() if aer else None)
    check(layer(x[:256]), x[:256], layer.weight, shots)
    return call_of(layer, x, mode)


def linear(size, mode="no_grad"):
    return call_of(nn.Linear(2 ** size[0], size[2]), case(*size)[1], mode)


def pennylane(size, mode="no_grad", shots=None, **form):
    (layer, x), read = case(*size), peers.pennylane(size[0], shots=shots, **form)
    call = partial(read, x.numpy(), layer.weight.numpy())
    check(call(), x, layer.weight, shots)
    return call if mode == "no_grad" else call_of(partial(read, weight=layer.weight), x, mode)


def qiskit(size, peer):
    layer, x = case(*size)
    read = partial(peer(size[0], samplers.aer()), weight=layer.weight)
    check(read(x[:16]), x[:16], layer.weight, SHOTS)
    return call_of(read, x, "no_grad")


def hybrid(peer=None):
    read, _ = case(6, 1, 2, sampler=samplers.aer(), shots=SHOTS)
    if peer:
        read = partial(peer(6, samplers.aer()), weight=read.weight)
    cnn = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 64))
    return call_of(lambda x: read(cnn(x)), torch.rand(8, 1, 8, 8), "backward")


def conv(kind, inward, outward, batch, side, mode):
    x = torch.randn(batch, inward, side, side)
    return call_of(kind(inward, outward, 3, padding=1), x, mode)


def chip(circuits):
    """The chip model's predictions under Fez's noise, once its patches are calibrated."""
    trainer, model, data = build(
        "chip", 0, "--trainer.max_steps=50", "--model.noise=null", "--model.pack=false"
    )
    trainer.fit(model, data)
    source = {"sampler" if circuits else "noise": samplers.fake_device("fez")}
    model.set_readout(**source, pack=True, shots=256, seed=0)
    model.predict(data.test_set.inputs[:1])
    return partial(model.predict, data.test_set.inputs[:CHIP_IMAGES])


def default_qubit(size, **options):
    """The seconds of PennyLane's faster form."""
    forms = (False, True) if size[0] <= 8 else (False,)
    return min(timed(pennylane, size, fused=fused, **options) for fused in forms)


def summary():
    print_header("Route", "Against", "Figure")
    for size in ((6, 256, 1), (8, 256, 1)):
        ratio = timed(qiskit, size, peers.qiskit_ml) / timed(ours, size, shots=SHOTS, aer=True)
        route = f"`samplers.aer()`, {size[0]} qubits, batch 256"
        print_row(route, "`SamplerQNN` on Aer's sampler", f"{times(ratio)} as fast")
    own = timed(ours, size := (6, 1024, 1))
    for fused, form in ((False, "gate by gate"), (True, "gates fused into one matrix")):
        ratio = timed(pennylane, size, fused=fused) / own
        route = "Exact, one neuron of 6 qubits, batch 1,024"
        print_row(route, f"`default.qubit`, {form}", f"{times(ratio)} as fast")
    for mode, how in (("no_grad", "under `no_grad`"), ("autograd", "with autograd on")):
        ratio = timed(ours, (6, 1, 1), mode) / timed(linear, (6, 1, 1), mode)
        print_row(f"One sample, one neuron, {how}", "`nn.Linear`", f"{times(ratio)} as long")
    for mode, how in (("no_grad", "forward"), ("backward", "with backward")):
        ratio = timed(linear, (8, 4096, 320), mode) / timed(ours, (8, 4096, 320), mode)
        route = f"320 neurons of 8 qubits, batch 4,096, {how}"
        print_row(route, "`nn.Linear`", f"{times(ratio)} as fast")
    ratio = timed(chip, circuits=True) / timed(chip, circuits=False)
    route = f'Ten-class chip model, `noise="fez"`, {CHIP_IMAGES} images'
    print_row(route, "The same circuits on Aer", f"{times(ratio)} as fast")


def exact():
    print_header(
        *("Qubits", "Batch", "Neurons", "`default.qubit`", "`lightning.qubit`", "`nn.Linear`"),
        *("With backward: `default.qubit`", "`nn.Linear`"),
    )
    for size in [
        *[(4, 1, 1), (4, 100_000, 1), (8, 1024, 1), (6, 64, 10), (8, 1, 1000), (6, 4096, 320)],
        *[(8, 30_000, 1000), (12, 256, 1), (12, 1024, 100), (16, 16, 1), (16, 256, 100)],
    ]:
        (qubits, batch, neurons), ratios = size, [None] * 5
        forward, both_ways = timed(ours, size), timed(ours, size, "backward")
        ratios[2] = timed(linear, size) / forward
        ratios[4] = timed(linear, size, "backward") / both_ways
        if batch * neurons * 2**qubits <= PEER_AMPLITUDES:
            ratios[0] = default_qubit(size) / forward
            ratios[3] = default_qubit(size, mode="backward") / both_ways
            if batch * neurons <= 1024:
                ratios[1] = timed(pennylane, size, device="lightning.qubit") / forward
        print_row(qubits, f"{batch:,}", f"{neurons:,}", *map(times, ratios))


def shots():
    print_header("1,024 simulated shots: qubits", "Batch", "`default.qubit`", "`lightning.qubit`")
    for size in ((6, 1, 1), (6, 1024, 1), (8, 1024, 1)):
        own = timed(ours, size, shots=SHOTS)
        theirs = (
            default_qubit(size, shots=SHOTS),
            timed(pennylane, size, shots=SHOTS, device="lightning.qubit"),
        )
        print_row(size[0], f"{size[1]:,}", *(times(duration / own) for duration in theirs))


def sampler():
    print_header("Aer, 1,024 shots: qubits", "Batch", "`SamplerQNN`", "Qiskit loop")
    for size in ((4, 256, 1), (6, 1, 1), (7, 100, 1), (10, 64, 1)):
        own = timed(ours, size, shots=SHOTS, aer=True)
        theirs = (timed(qiskit, size, peer) for peer in (peers.qiskit_ml, peers.qiskit_loop))
        print_row(*size[:2], *(times(duration / own) for duration in theirs))
    print_header("Aer, 1,024 shots", "`TorchConnector`")
    ratio = timed(hybrid, peers.qiskit_ml) / timed(hybrid)
    print_row("A hybrid's step on 8 images and 2 neurons", times(ratio))


def convolution():
    print_header("Channels", "Images", "Time over `nn.Conv2d`'s: forward", "With backward")
    for size in ((1, 16, 64, 28), (3, 32, 64, 8), (32, 64, 64, 32)):
        ratios = (
            timed(conv, QuantumConv2d, *size, mode) / timed(conv, nn.Conv2d, *size, mode)
            for mode in ("no_grad", "backward")
        )
        inward, outward, batch, side = size
        print_row(f"{inward} to {outward}", f"{batch} of {side}x{side}", *map(times, ratios))


def commands():
    def run(*args, repeats=3):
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
        "`import lightning`": run("-c", "import lightning", repeats=1),
        "`python train.py fit --help`": run(train, "fit", "--help"),
        "`python train.py`": run(train, repeats=1),
        "`python train.py fit --data digits`": run(train, "fit", "--data=digits", repeats=1),
        "`python train.py reproduce`": (tables := run(train, "reproduce", repeats=1)),
    }.items():
        print_row(name, times(duration / unit), f"{duration:.1f}")
    print_header("Command", "Times as fast as its training readouts on Aer")
    print_row("`python train.py reproduce`", times(alone(training.tables_on_aer) / tables))


SECTIONS = {
    **{call.__name__: call for call in (summary, exact, shots, sampler)},
    "training": training.print_tables,
    **{call.__name__: call for call in (convolution, commands)},
    "scaling": scaling.print_tables,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    chosen = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"no section is named {min(unknown)!r}; choose from {', '.join(SECTIONS)}")
    print(f"Threads of torch: {torch.get_num_threads()}")
    for section in chosen:
        SECTIONS[section]()
