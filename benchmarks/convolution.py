"""Prints the convolution's tables of docs/results.md, beside its classical rivals.

Name data sets, or NAME=PATH, to run only those: python benchmarks/convolution.py mnist=mnist.npz
"""

import json

import torch
from shared import build, data_option, model_quality, pool, print_header, print_row, sources, spread
from twin import Twin

from qtorch_perceptron.nn import ConvHead

LARGE, MEDICAL = ("mnist", "fashion-mnist"), ("breastmnist", "retinamnist")
CNN = {
    "class_path": "qtorch_perceptron.nn.SmallCNN",
    "init_args": {"stages": [[32], [64]], "pooled": 7},
}


class PooledBits(ConvHead):
    """The same pooling, whitening and votes on the bits themselves, with no quantum layer."""

    def build(self, features, classes, seed, shape=()):
        self.filters = shape[0]
        super().build(features, classes, seed, shape)

    def pooled(self, patterns):
        return self.pool((patterns > 0).unflatten(1, self.shape).movedim(1, 3).to(torch.float32))


def convolution(name, source, seed, *options):
    config = "medical_conv" if name in MEDICAL else "conv"
    trainer, model, data = build(config, seed, data_option(source), *options)
    trainer.fit(model, data)
    return model, data


def run_quantum(name, source, seed):
    model, data = convolution(name, source, seed)
    by_area = name in MEDICAL
    exact = [model_quality(model, data, by_area, images) for images in (None, 1000)]
    return *exact, model_quality(model.set_readout(shots=1024, seed=seed), data, by_area, 1000)


def run_bits(name, source, seed):
    # Bits have far fewer planes than there are filters, so they also get many more cells.
    options = "--model.head=convolution.PooledBits", "--model.head.cells="
    return [
        model_quality(
            *convolution(name, source, seed, options[0], options[1] + cells), name in MEDICAL
        )
        for cells in ("4", "14")
    ]


def run_cnn(name, source, seed):
    options = data_option(source), f"--model.frontend={json.dumps(CNN)}", "--trainer.max_epochs=5"
    trainer, hybrid, data = build(None, seed, *options)
    trainer.fit(twin := Twin(hybrid, data), data.train_dataloader())
    return [twin.quality(data)]


if __name__ == "__main__":
    print_header(
        *("Data", "Exact", "Exact, first 1,000", "1,024 shots, first 1,000"),
        *("Pooled bits, 4x4 cells", "14x14 cells", "Small CNN"),
    )
    with pool() as workers:
        jobs = {
            name: [
                [
                    workers.submit(run, name, source, seed)
                    for seed in range(3 if name in LARGE else 5)
                ]
                for run in (run_quantum, run_bits, run_cnn)[: 2 + (name in LARGE)]
            ]
            for name, source in sources(LARGE + MEDICAL).items()
        }
        for name, runs in jobs.items():
            columns = (zip(*(seed.result() for seed in run), strict=True) for run in runs)
            print_row(name, *(spread(values, 4) for run in columns for values in run))
