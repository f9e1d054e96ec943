"""What the benchmarks share: building from a config, scoring, timing, and Markdown tables."""

import json
import logging
import sys
import time
import timeit
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from lightning.pytorch.cli import LightningCLI
from sklearn.metrics import roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from qtorch_perceptron import QuantumPerceptronModule

ROOT = Path(__file__).resolve().parents[1]
QUIET = dict.fromkeys(
    ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
) | {"accelerator": "cpu"}
SLOW_IMPORTS = [
    *("lightning.pytorch.cli", "pennylane", "qiskit_machine_learning.connectors"),
    *("qtorch_perceptron.estimator", "qtorch_perceptron.paper", "qtorch_perceptron.samplers"),
]

warnings.simplefilter("ignore")
logging.disable(logging.INFO)


def build(config, seed, *overrides):
    """The trainer, module and data module of a config, or with none, of the defaults."""
    configs = [f"--config={ROOT}/configs/{config}.yaml"] if config else []
    cli = LightningCLI(
        QuantumPerceptronModule,
        LightningDataModule,
        subclass_mode_data=True,
        save_config_callback=None,
        auto_configure_optimizers=False,
        trainer_defaults=QUIET,
        run=False,
        args=[*configs, f"--seed_everything={seed}", *overrides],
    )
    cli.datamodule.seed = seed
    cli.datamodule.setup()
    return cli.trainer, cli.model, cli.datamodule


def data_option(source):
    """``--data``, for a data set's name or path."""
    built_in = {"digits": "DigitsDataModule", "semeion": "SemeionDataModule"}
    files = {"class_path": "FileDataModule", "init_args": {"source": source}}
    return f"--data={built_in.get(source) or json.dumps(files)}"


def sources(names):
    """Each data set's name or path, by its name: all, or those named as NAME or NAME=PATH."""
    given = [word.partition("=") for word in sys.argv[1:] or names]
    return {name: path or name for name, _, path in given}


def pool():
    """One thread a process is the quickest way through many models."""
    return ProcessPoolExecutor(
        torch.get_num_threads(), get_context("spawn"), torch.set_num_threads, (1,)
    )


def quality(labels, scores, by_area):
    """Accuracy, or the mean ROC AUC of each class against the rest, as MedMNIST reports it."""
    scores = np.stack([-scores, scores], 1) if scores.ndim == 1 else scores
    if by_area:
        return roc_auc_score(np.eye(scores.shape[1])[labels], scores)
    return np.mean(scores.argmax(1) == np.asarray(labels))


def svm_quality(data, by_area=False, encode=lambda inputs: inputs.flatten(1)):
    """Of an RBF SVM, by default on the raw values."""
    svm = SVC(C=3, cache_size=2000)
    svm = OneVsRestClassifier(svm) if by_area else svm
    svm.fit(encode(data.train_set.inputs).float(), data.train_set.labels)
    scores = svm.decision_function(encode(data.test_set.inputs).float())
    return quality(data.test_set.labels, scores, by_area)


def model_quality(model, data, by_area=False, images=None, **options):
    """On the test set, or on its first ``images``."""
    inputs, labels = data.test_set.inputs[:images], data.test_set.labels[:images].numpy()
    if by_area:
        return quality(labels, model.predict_proba(inputs), by_area)
    return np.mean(model.predict(inputs, **options) == model.labels_of(labels))


def seconds(call):
    """The best time of a call, over half a second of rounds that follow a first call."""
    timer = timeit.Timer(call)
    if (first := timer.timeit(1)) > 3:
        return first
    rounds, number, end = [], 1, time.perf_counter() + 0.5
    while len(rounds) < 2 or time.perf_counter() < end:
        rounds.append(timer.timeit(number) / number)
        number = max(1, int(0.002 / rounds[-1]))
    return min(rounds)


def alone(function, *args, **options):
    """What a function returns in a process of its own, where no other library's threads run."""
    context = get_context("forkserver")
    context.set_forkserver_preload(SLOW_IMPORTS)
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *args, **options).result()


def timed(make, *args, **options):
    """The seconds of the call that ``make`` returns, in a process of its own."""
    return alone(_time, partial(make, *args, **options))


def _time(make):
    # Until it has freed a large block, glibc returns every array of a megabyte to the system.
    # A working program soon has, and without this the side with more arrays would look slower.
    np.empty(30_000_000, np.uint8)
    torch.manual_seed(0)
    return seconds(make())


def times(ratio):
    return "" if ratio is None else f"{ratio:,.{0 if ratio > 10 else 2}f}x"


def spread(values, digits=3):
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")
