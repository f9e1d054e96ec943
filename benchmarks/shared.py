"""What the benchmarks share: building from a config, timing, and Markdown tables."""

import logging
import timeit
import warnings
from pathlib import Path

import numpy as np
from lightning.pytorch import LightningDataModule
from lightning.pytorch.cli import LightningCLI

from qtorch_perceptron import QuantumPerceptronModule

ROOT = Path(__file__).resolve().parents[1]
QUIET = dict.fromkeys(
    ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
) | {"accelerator": "cpu"}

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
    """The best time of a call: of many if it is quick, of one if it is slow."""
    first = timeit.timeit(call, number=1)
    if first > 3:
        return first
    number = int(np.clip(0.03 / timeit.timeit(call, number=1), 1, 300))
    return min(timeit.repeat(call, number=number, repeat=5 if first < 0.3 else 2)) / number


def spread(values, digits=3):
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")
