"""Training the 300 one-neuron classifiers of Tables 3 to 8."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
from torch import Tensor
from tqdm.auto import tqdm

from qtorch_perceptron.checks import require_choice, require_positive
from qtorch_perceptron.data import DigitsDataModule, InMemoryDataModule, Samples, SemeionDataModule
from qtorch_perceptron.nn import Binarizer, ThresholdHead
from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.optim import CounterRule, PaperRule
from qtorch_perceptron.training import Loop, Settings

# By table number: a 10x10 list of accuracies, or ten values under each metric's name.
Tables = dict[str, Any]

DEFAULT_EPOCHS = {"paper": 10, "counter": 80}
DEFAULT_SHOTS = 8192


@dataclass(frozen=True)
class Setting:
    """A data set's encoding, and what the paper's rule needs. The paper gives only the first."""

    ink: float
    threshold: float
    lr_positive: float
    lr_negative: float


DIGITS = Setting(ink=10, threshold=0.2, lr_positive=0.03, lr_negative=0.03)
SEMEION = Setting(ink=0.5, threshold=0.02, lr_positive=0.02, lr_negative=0.02)


def experiments() -> Iterator[tuple[int, InMemoryDataModule, Setting]]:
    """Each one-vs-one table's number and data. The next table is its one-vs-all."""
    yield 3, DigitsDataModule(split="resubstitution"), DIGITS
    yield 5, DigitsDataModule(split="holdout"), DIGITS
    yield 7, SemeionDataModule(split="resubstitution"), SEMEION


def train_tables(
    rule: str = "paper", *, epochs: int | None = None, shots: int = DEFAULT_SHOTS, seed: int = 0
) -> Tables:
    """Rows are positive classes. As in the paper, the trivial diagonal is 1."""
    require_choice("rule", rule, tuple(DEFAULT_EPOCHS))
    epochs = DEFAULT_EPOCHS[rule] if epochs is None else epochs
    require_positive(epochs=epochs)
    plan = list(experiments())
    for _, data, _ in plan:
        data.setup()
    seeds = np.random.SeedSequence(seed)
    tables: Tables = {}
    with tqdm(total=100 * len(plan), unit="classifier", leave=False, disable=None) as progress:
        for number, data, setting in plan:
            results = {}
            for task in [*permutations(range(10), 2), *((digit, None) for digit in range(10))]:
                own_seed = int(seeds.spawn(1)[0].generate_state(1)[0])
                training, (inputs, labels) = (
                    _task(s, *task) for s in (data.train_set, data.test_set)
                )
                model = train_classifier(
                    training,
                    setting,
                    rule,
                    task[1] is None,
                    epochs=epochs,
                    shots=shots,
                    seed=own_seed,
                )
                evaluation = model.head.evaluate(model.read(inputs), labels)
                results[task] = evaluation.metrics(roc_auc=task[1] is None)
                progress.update()
            tables[str(number)] = [
                [1.0 if row == column else results[row, column]["accuracy"] for column in range(10)]
                for row in range(10)
            ]
            tables[str(number + 1)] = {
                name: [results[digit, None][name] for digit in range(10)]
                for name in results[0, None]
            }
    return tables


def headline(table: Any) -> float:
    """A table's mean one-vs-one accuracy off the diagonal, or its mean one-vs-all F1."""
    if isinstance(table, dict):
        return float(np.mean(table["f1"]))
    return float(np.array(table)[~np.eye(10, dtype=bool)].mean())


def train_classifier(
    training: tuple[Tensor, Tensor],
    setting: Setting,
    rule: str,
    against_all: bool,
    *,
    epochs: int,
    shots: int,
    seed: int,
) -> Model:
    """One neuron, for inputs and their labels of 0 and 1."""
    samples = len(training[1])
    if rule == "paper":
        head, batch_size = ThresholdHead(threshold=setting.threshold), samples
        rates: Any = {"lr_positive": setting.lr_positive, "lr_negative": setting.lr_negative}
        settings = Settings(partial(PaperRule, **rates), monitor="balanced_accuracy")
    else:
        metric = "f1" if against_all else "accuracy"
        head, batch_size = ThresholdHead(metric=metric, class_weight=None), -(-samples // 3)
        counter_rule = partial(CounterRule, lr=0.1, sharpness=2.5, margin=0.0, flip_rate=0.0)
        settings = Settings(counter_rule, monitor=metric)
    model = Model(Binarizer(threshold=setting.ink), None, head)
    loop = Loop(model, settings, training, [0, 1], epochs=epochs, batch_size=batch_size, seed=seed)
    model.set_readout(shots=shots, seed=seed)
    loop.run()
    return model


def _task(samples: Samples, positive: int, negative: int | None) -> tuple[Tensor, Tensor]:
    digits = samples.labels
    rows = slice(None) if negative is None else (digits == positive) | (digits == negative)
    return samples.inputs[rows], (digits[rows] == positive).long()
