"""Prints the accuracy tables of docs/results.md: five seeds, beside classical baselines.

Name tasks to run only those: python benchmarks/accuracy.py paper digits semeion_cnn
"""

import sys
import time
from functools import partial

import numpy as np
from shared import build, model_quality, pool, print_header, print_row, spread, svm_quality
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from twin import Twin

from qtorch_perceptron.paper.comparison import published
from qtorch_perceptron.paper.tables import experiments, headline, train_tables

SEEDS = range(5)
CONFIGS = (
    *("digits", "digits_6q", "semeion", "breastmnist", "retinamnist"),
    *("digits_cnn", "semeion_cnn", "breastmnist_cnn", "digits_quanv"),
)


def run_config(config, seed, fold):
    overrides = [f"--data.fold={fold}"] if "semeion" in config else []
    trainer, model, data = build(config, seed, *overrides)
    twin = Twin(model, data) if model.model.is_hybrid else None
    start = time.perf_counter()
    trainer.fit(model, data)
    result = {"seconds": time.perf_counter() - start, "qubits": model.layer.num_qubits}
    by_area = "mnist" in config
    score = partial(model_quality, model, data, by_area)
    result["exact"] = score()
    model.set_readout(shots=1024, seed=seed)
    result["shots"] = score()
    if not by_area and len(model.model.quantum_layers) == 1:
        all_shots = model.layer.readout.shots_used
        result["adaptive"] = score(adaptive=True)
        result["saving"] = all_shots / (model.layer.readout.shots_used - all_shots)
    if twin is None:
        # The 6-qubit model's baseline gets the same bits; the others get the raw values.
        encode = model.model.patterns if config == "digits_6q" else lambda x: x.flatten(1)
        return result | {"baseline": svm_quality(data, by_area, encode)}
    build(config, seed, *overrides)[0].fit(twin, data.train_dataloader())
    return result | {"baseline": twin.quality(data, by_area)}


def run_tables(rule, seed):
    return {number: headline(table) for number, table in train_tables(rule, seed=seed).items()}


def logistic_tables():
    """Each table's mean for logistic regression on the same bits."""
    means = {}
    for number, data, setting in experiments():
        data.setup()
        (X, y), (X_test, y_test) = (
            ((part.inputs.flatten(1) >= setting.ink).numpy(), part.labels.numpy())
            for part in (data.train_set, data.test_set)
        )
        accuracies, f1s = [], []
        for a in range(10):
            f1s.append(f1_score(y_test == a, LogisticRegression().fit(X, y == a).predict(X_test)))
            for b in range(a):
                train, test = np.isin(y, [a, b]), np.isin(y_test, [a, b])
                model = LogisticRegression().fit(X[train], y[train])
                accuracies.append(model.score(X_test[test], y_test[test]))
        means[str(number)], means[str(number + 1)] = np.mean(accuracies), np.mean(f1s)
    return means


def print_paper(workers):
    runs = [[workers.submit(run_tables, rule, s) for s in SEEDS] for rule in ("paper", "counter")]
    print_header("Table", "Published", "Paper's rule", "Counter rule", "Logistic regression")
    for number, baseline in workers.submit(logistic_tables).result().items():
        ours = (spread([run.result()[number] for run in rule]) for rule in runs)
        print_row(number, f"{headline(published()[number]):.3f}", *ours, f"{baseline:.3f}")


def print_configs(workers, configs):
    jobs = {
        config: [
            [
                workers.submit(run_config, config, s, f)
                for f in range(5 if "semeion" in config else 1)
            ]
            for s in SEEDS
        ]
        for config in configs
    }
    print_header("Config", "Qubits", "Exact", "1,024 shots", "Adaptive", "Classical", "Seconds")
    for config, seeds in jobs.items():
        values = {
            key: [np.mean([fold.result()[key] for fold in folds]) for folds in seeds]
            for key in seeds[0][0].result()
        }
        adaptive = "adaptive" in values and (
            f"{spread(values['adaptive'], 4)}, {np.mean(values['saving']):.0f}x fewer"
        )
        print_row(
            f"`{config}`",
            int(values["qubits"][0]),
            *(spread(values[key], 4) for key in ("exact", "shots")),
            adaptive or "",
            spread(values["baseline"], 4),
            f"{np.mean(values['seconds']):.0f}",
        )


if __name__ == "__main__":
    tasks = sys.argv[1:] or ["paper", *CONFIGS]
    with pool() as workers:
        if "paper" in tasks:
            print_paper(workers)
        print_configs(workers, [task for task in tasks if task != "paper"])
