"""Prints the chip model's tables of docs/results.md: five seeds, under the noise model of Fez.

Name data sets, or NAME=PATH, to run only those: python benchmarks/chip.py digits mnist=mnist.npz
"""

import json
import time

import numpy as np
import shared
import torch
from shared import build, data_option, model_quality, print_header, print_row, spread, svm_quality

from qtorch_perceptron import samplers
from qtorch_perceptron.nn import VoteHead

SEEDS = range(5)
# The shots of an image, and the chip circuits to try.
DATA = {"digits": (256, (1, 4)), "mnist": (200, (1,)), "fashion-mnist": (200, (1,))}
POOLED = {"neurons_per_class": 3, "qubits": 6, "pooling": 0.1}


class RawBits(VoteHead):
    """The same table of votes on the wired bits themselves, with no circuit."""

    def forward(self, patterns):
        wired = self.layer.inputs_of_neurons(torch.where(patterns > 0, 1.0, -1.0))
        return wired.flatten(1) / 2**self.qubits

    def _read_for_training(self, signs, amplitudes, voting):
        return self(signs), self._sums(self(signs))


VARIANTS = {
    "The same, with the circuits' weights left at +1": ["--model.head.train_weights=false"],
    "The same votes on the wired bits, with no circuits and no noise": [
        "--model.head=__main__.RawBits",
        "--model.head.train_weights=false",
        *("--model.noise=null", "--model.pack=false", "--model.shots=null"),
    ],
    "The wired pooled head, 30 neurons": [
        "--model.head=" + json.dumps({"class_path": "PooledHead", "init_args": POOLED})
    ],
}


def trained(source, shots, seed, *overrides):
    if source != "digits":
        overrides = data_option(source), *overrides
    trainer, model, data = build("chip", seed, f"--model.shots={shots}", *overrides)
    start = time.process_time()
    trainer.fit(model, data)
    return model, data, time.process_time() - start


def measure(model, data, shots, seed):
    result = {"fez": model_quality(model, data), "exact": model_quality(model.set_readout(), data)}
    on_chip = {"pack": True, "shots": shots, "seed": seed}
    model.set_readout(sampler=samplers.fake_device("fez"), **on_chip)
    cost = model.estimate(data.test_set.inputs)
    # A simulator cuts the work into more jobs than IBM's two, and each job counts 2 s.
    result["minutes"] = (cost.device_seconds - 2 * (cost.jobs - 2)) / 60
    for scale in (2, 3):
        model.set_readout(noise=samplers.fake_device("fez", scale), **on_chip)
        result[f"{scale}x"] = model_quality(model, data)
    result["adaptive"] = model_quality(
        model.set_readout(noise="fez", **on_chip), data, adaptive=True
    )
    result["saved"] = (
        len(data.test_set) * model.layer.out_features * shots / model.readout.shots_used
    )
    return result


def print_model(sources):
    print_header(
        *("Test set", "Chip circuits x shots", "Device time", "Under Fez's noise", "Exact"),
        *("Twice the errors", "Three times", "Adaptive, shots saved", "Seconds to fit"),
    )
    for name, source in sources.items():
        shots, sizes = DATA[name]
        for circuits in sizes:
            runs = []
            for seed in SEEDS:
                model, data, seconds = trained(
                    source, shots, seed, f"--model.head.neurons={25 * circuits}"
                )
                runs.append(measure(model, data, shots, seed) | {"seconds": seconds})
            values = {key: [run[key] for run in runs] for key in runs[0]}
            print_row(
                name,
                f"{circuits} x {shots}",
                f"{np.mean(values['minutes']):.1f} min",
                *(spread(values[key], 4) for key in ("fez", "exact", "2x", "3x")),
                f"{spread(values['adaptive'], 4)}, {np.mean(values['saved']):.1f}x",
                f"{np.median(values['seconds']):.0f}",
            )


def print_comparisons(sources):
    print_header("Model", *sources)
    for title, overrides in VARIANTS.items():
        cells = []
        for name, source in sources.items():
            runs = (trained(source, DATA[name][0], seed, *overrides) for seed in SEEDS)
            cells.append(spread([model_quality(model, data) for model, data, _ in runs], 4))
        print_row(title, *cells)
    cells = []
    for source in sources.values():
        data = trained(source, 1, 0, "--trainer.max_steps=1")[1]
        cells.append(f"{svm_quality(data):.3f}")
    print_row("RBF SVM on the raw values", *cells)


def print_circuits(sources):
    """One seed as real circuits, beside forty draws from the noise model."""
    print_header("Test set", "Images", "Circuits on `fake_device`", "`noise=`")
    for name, images in {"digits": 1797, "mnist": 1000}.items():
        if name in sources:
            model, data, _ = trained(sources[name], DATA[name][0], 0)
            modelled = [model_quality(model, data, images=images) for _ in range(40)]
            model.set_readout(
                sampler=samplers.fake_device("fez"), pack=True, shots=DATA[name][0], seed=0
            )
            print_row(
                name,
                f"{images:,}",
                f"{model_quality(model, data, images=images):.4f}",
                spread(modelled, 4),
            )


if __name__ == "__main__":
    torch.set_num_threads(1)
    for print_table in (print_model, print_comparisons, print_circuits):
        print_table(shared.sources(DATA))
