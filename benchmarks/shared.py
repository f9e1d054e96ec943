"""What the benchmarks share: building from a config, timing, and Markdown tables."""

import logging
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
    """The trainer, module and data module of a config."""
    cli = LightningCLI(
        QuantumPerceptronModule,
        LightningDataModule,
        subclass_mode_data=True,
        save_config_callback=None,
        auto_configure_optimizers=False,
        trainer_defaults=QUIET,
        run=False,
        args=[f"--config={ROOT}/configs/{config}.yaml", f"--seed_everything={seed}", *overrides],
    )
    cli.datamodule.seed = seed
    cli.datamodule.setup()
    return cli.trainer, cli.model, cli.datamodule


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
