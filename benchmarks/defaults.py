"""Prints the tables of docs/results.md for the default model and for stacked layers.

Name data sets, or NAME=PATH, to run only those: python benchmarks/defaults.py mnist=mnist.npz
"""

import numpy as np
from shared import (
    build,
    data_option,
    model_quality,
    pool,
    print_header,
    print_row,
    sources,
    spread,
    svm_quality,
)

from qtorch_perceptron.training import default_epochs

SEEDS = range(5)
SMALL = ("digits", "semeion", "breastmnist", "retinamnist")
STACKS = {
    "One layer, 10 neurons": ["--model.frontend=null"],
    "Two layers, 256 and 10 neurons": [],
}


def measure(trainer, model, data, by_area=False):
    trainer.fit(model, data)
    exact = model_quality(model, data, by_area)
    model.set_readout(shots=1024, seed=data.seed)
    return {"exact": exact, "shots": model_quality(model, data, by_area)}


def run_defaults(name, source, seed, fold):
    options = [data_option(source), *[f"--data.fold={fold}"] * (name == "semeion")]
    epochs = default_epochs(len(build(None, seed, *options)[2].train_set))
    trainer, model, data = build(None, seed, *options, f"--trainer.max_epochs={epochs}")
    by_area = name in SMALL[2:]
    result = measure(trainer, model, data, by_area) | {"qubits": model.layer.num_qubits}
    # The SVM takes minutes on a large set, and chip.py has it.
    if name in SMALL:
        result["svm"] = svm_quality(data, by_area)
    return result | {
        "curve": [row["val/accuracy"] for row in model.history if "val/accuracy" in row]
    }


def run_stack(options, seed):
    return measure(*build("digits_stack", seed, *options))


def print_defaults(workers, chosen):
    jobs = {
        name: [
            [
                workers.submit(run_defaults, name, source, seed, fold)
                for fold in range(5 if name == "semeion" else 1)
            ]
            for seed in SEEDS
        ]
        for name, source in chosen.items()
    }
    print_header(
        "Data", "Qubits", "Exact", "1,024 shots", "RBF SVM", "Validation accuracy by epoch"
    )
    for name, seeds in jobs.items():
        values = {
            key: [np.mean([fold.result()[key] for fold in folds], 0) for folds in seeds]
            for key in seeds[0][0].result()
        }
        curve = np.mean(values["curve"], 0)
        print_row(
            name,
            int(values["qubits"][0]),
            *(spread(values[key], 4) if key in values else "" for key in ("exact", "shots", "svm")),
            ", ".join(f"{value:.3f}" for value in curve[:10]),
        )


def print_stacks(workers):
    print_header("Digits", "Exact", "1,024 shots")
    for title, options in STACKS.items():
        runs = list(workers.map(run_stack, [options] * len(SEEDS), SEEDS))
        print_row(title, *(spread([run[key] for run in runs], 4) for key in ("exact", "shots")))


if __name__ == "__main__":
    chosen = sources([*SMALL, "mnist", "fashion-mnist"])
    with pool() as workers:
        print_defaults(workers, chosen)
        if "digits" in chosen:
            print_stacks(workers)
