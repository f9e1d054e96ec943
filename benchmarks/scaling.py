"""Growth of time and memory, for speed.py."""

import resource
from functools import partial

import torch
from shared import alone, print_header, print_row, timed

from qtorch_perceptron import QuantumPerceptronClassifier, QuantumPerceptronLayer, samplers
from qtorch_perceptron.nn import ConvHead, PooledHead, QuantumStack, WiredLayer


def forward(samples, neurons, features, **options):
    layer = QuantumPerceptronLayer(features, neurons, **options)
    return partial(layer, torch.randn(samples, features))


def fit(samples, neurons, features):
    X = torch.randn(samples, features).numpy()
    model = QuantumPerceptronClassifier(neurons_per_class=neurons // 2, levels=1, epochs=3)
    return partial(model.fit, X, X[:, :5].sum(1) > 0)


def wired(samples, neurons, features, **options):
    return partial(WiredLayer(features, neurons, 6, **options), torch.randn(samples, features))


def chip(samples, neurons, features):
    layer = WiredLayer(features, neurons, 4, noise=0.01, shots=256)
    return partial(layer.outcomes, torch.randn(samples, features))


def stack(samples, neurons, features):
    network, x = QuantumStack(features, [neurons, 10]), torch.randn(samples, features)
    return lambda: network(x).sum().backward()


def fit_images(samples, neurons, pixels, convolve=False):
    side = round(pixels**0.5)
    X = torch.rand(samples, side, side).numpy()
    head = ConvHead(neurons) if convolve else PooledHead(neurons // 2)
    bits = {"levels": 2, "edges": 2} if convolve else {}
    model = QuantumPerceptronClassifier(head=head, epochs=3, **bits)
    return partial(model.fit, X, X[:, 0].sum(1) > side / 2)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def exact_memory():
    call, before = forward(10_000, 1000, 1024), peak_megabytes()
    call().sum().backward()
    return peak_megabytes() - before


def shots_memory():
    call, before = forward(1_000_000, 100, 16, shots=256), peak_megabytes()
    call()
    return peak_megabytes() - before


def sampler_memory(steps, samples):
    layer = QuantumPerceptronLayer(64, 1, sampler=samplers.aer(), shots=1024)
    layer(torch.randn(samples // 10 or 1, 64))
    before = peak_megabytes()
    for _ in range(steps):
        layer(torch.randn(samples, 64)).sum().backward()
    return peak_megabytes() - before


def print_tables():
    print_header("Time for ten times the", "Samples", "Neurons", "Features")
    for name, make, sizes in [
        ("Exact", forward, (2000, 100, 400)),
        ("Simulated shots", partial(forward, shots=1024), (500, 100, 400)),
        ("`noise=`", partial(forward, noise=0.01), (200, 20, 6)),
        ("Aer", partial(forward, sampler=samplers.aer()), (20, 2, 24)),
        ("Wired, exact", wired, (2000, 100, 400)),
        ("Wired, simulated shots", partial(wired, shots=1024), (500, 100, 400)),
        ("Wired, all outcomes under `noise=`", chip, (500, 25, 400)),
        ("A stack, with backward", stack, (500, 100, 400)),
        ("Estimator's `fit`", fit, (2000, 40, 100)),
        ("The same with the defaults, on images", fit_images, (1000, 40, 100)),
        ("The same with a `ConvHead`", partial(fit_images, convolve=True), (1000, 64, 100)),
    ]:
        base = timed(make, *sizes)
        larger = (
            [size * (10 if i == axis else 1) for i, size in enumerate(sizes)] for axis in range(3)
        )
        print_row(name, *(f"{timed(make, *sizes) / base:.1f}x" for sizes in larger))
    print_header("Run, in a fresh process", "Added peak memory, MB")
    for name, call in {
        "Forward and backward, 10,000 x 1,000 neurons x 1,024 features": exact_memory,
        "Simulated shots, 1,000,000 x 100 neurons, whose result takes 381 MB": shots_memory,
        "Aer: 2,000 steps on fresh inputs": partial(sampler_memory, 2000, 2),
        "Aer: 10,000 circuits in one call, after 1,000": partial(sampler_memory, 1, 10_000),
    }.items():
        print_row(name, f"{alone(call):.0f}")
