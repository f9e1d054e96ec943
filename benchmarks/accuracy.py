"""Prints the accuracy tables of docs/results.md: five seeds, beside classical baselines.

Name tasks to run only those: python benchmarks/accuracy.py paper digits semeion_cnn
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import torch
from shared import build, print_header, print_row, spread
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from twin import Twin

from qtorch_perceptron.paper.comparison import published
from qtorch_perceptron.paper.tables import experiments, headline, train_tables

SEEDS = range(5)
CONFIGS = (
    *("digits", "digits_6q", "semeion", "breastmnist", "retinamnist"),
    *("breastmnist_conv", "retinamnist_conv", "digits_stack"),
    *("digits_cnn", "semeion_cnn", "breastmnist_cnn", "digits_quanv"),
)


def area(labels, scores):
    """The mean ROC AUC of each class against the rest, as MedMNIST reports it."""
    scores = np.stack([-scores, scores], 1) if scores.ndim == 1 else scores
    return roc_auc_score(np.eye(scores.shape[1])[labels], scores)


def run_config(config, seed, fold):
    overrides = [f"--data.fold={fold}"] if "semeion" in config else []
    trainer, model, data = build(config, seed, *overrides)
    twin = Twin(model, data) if "cnn" in config or "quanv" in config else None
    start = time.perf_counter()
    trainer.fit(model, data)
    result = {"seconds": time.perf_counter() - start, "qubits": model.layer.num_qubits}
    images, labels, by_area = data.test_set.inputs, data.test_set.labels.numpy(), "mnist" in config

    def score(**options):
        if by_area:
            return area(labels, model.predict_proba(images))
        return accuracy_score(model.labels_of(labels), model.predict(images, **options))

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
        svm = OneVsRestClassifier(SVC(C=3)) if by_area else SVC(C=3)
        svm.fit(encode(data.train_set.inputs).float(), data.train_set.labels)
        scores = svm.decision_function(encode(images).float())
    else:
        build(config, seed, *overrides)[0].fit(twin, data.train_dataloader())
        scores = twin.eval()(images).softmax(1).numpy(force=True)
    result["baseline"] = area(labels, scores) if by_area else np.mean(scores.argmax(1) == labels)
    return result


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


def print_paper(pool):
    runs = [[pool.submit(run_tables, rule, s) for s in SEEDS] for rule in ("paper", "counter")]
    print_header("Table", "Published", "Paper's rule", "Counter rule", "Logistic regression")
    for number, baseline in pool.submit(logistic_tables).result().items():
        ours = (spread([run.result()[number] for run in rule]) for rule in runs)
        print_row(number, f"{headline(published()[number]):.3f}", *ours, f"{baseline:.3f}")


def print_configs(pool, configs):
    jobs = {
        config: [
            [pool.submit(run_config, config, s, f) for f in range(5 if "semeion" in config else 1)]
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
    # One thread a process is the quickest way through many small models.
    with ProcessPoolExecutor(
        torch.get_num_threads(), get_context("spawn"), torch.set_num_threads, (1,)
    ) as pool:
        if "paper" in tasks:
            print_paper(pool)
        print_configs(pool, [task for task in tasks if task != "paper"])
