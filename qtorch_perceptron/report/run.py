"""What the figures need from a tested module and its data."""

import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.data import InMemoryDataModule, Samples
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.nn.heads import Evaluation, Head, VoteHead

_FOLDERS = re.compile(r"(?<![^\s('\"])(?:/|[A-Za-z]:[/\\]|\\\\)(?:[^\s/\\]+[/\\])*(?=[^\s/\\])")


@dataclass(frozen=True)
class Mistake:
    """A test sample, and the probabilities of its true and its predicted class."""

    row: int
    name: str
    true: str
    predicted: str
    true_probability: float
    predicted_probability: float


def stored_test(module: QuantumPerceptronModule) -> Evaluation:
    if "test" not in module.evaluations:
        raise ValueError("the module has no test results: call trainer.test(module, data) first")
    return module.evaluations["test"]


def training_samples(module: QuantumPerceptronModule, data: InMemoryDataModule) -> Samples:
    """The training samples of the classes that the module knows, labelled as it numbers them."""
    samples = data.train_set
    labels = _module_indices(module, data)[samples.labels]
    relabelled = Samples(samples.inputs, labels, samples.names)
    known = (labels >= 0).nonzero().flatten().tolist()
    return relabelled if len(known) == len(samples) else relabelled.__getitems__(known)


def tested_inputs(module: QuantumPerceptronModule, data: InMemoryDataModule) -> Tensor:
    """The inputs behind the stored test results, which may cover only the first batches."""
    labels = stored_test(module).labels
    if not np.array_equal(
        _module_indices(module, data)[data.test_set.labels[: len(labels)]], labels
    ):
        raise ValueError("the module was last tested on other data: test it on this data first")
    return data.test_set.inputs[: len(labels)]


def worst_mistakes(
    module: QuantumPerceptronModule, data: InMemoryDataModule, count: int = 10
) -> list[Mistake]:
    """The wrong decisions that gave the true class the least probability."""
    test = stored_test(module)
    of_truth = test.probabilities[np.arange(len(tested_inputs(module, data))), test.labels]
    wrong = np.flatnonzero(test.labels != test.predictions)
    return [
        Mistake(
            row,
            _short_name(str(data.test_set.names[row])),
            str(module.classes[test.labels[row]]),
            str(module.classes[test.predictions[row]]),
            of_truth[row],
            test.probabilities[row, test.predictions[row]],
        )
        for row in wrong[np.argsort(of_truth[wrong], kind="stable")][:count].tolist()
    ]


def exact_patterns(module: QuantumPerceptronModule, inputs: Tensor) -> Tensor:
    """The bits that the head reads, without the shots that a quantum front-end would spend."""
    with module.model.reading_through():
        return module.model.patterns(inputs).cpu()


def reads_neurons(module: QuantumPerceptronModule) -> bool:
    """Whether each neuron reads a sample once, and the head passes that on as it is."""
    return type(module.model.head).forward in (Head.forward, VoteHead.forward)


def without_folders(text: str, data: InMemoryDataModule) -> str:
    """A text whose absolute paths are cut to their last part."""
    source = getattr(data, "source", None)
    # The data's own folder may hold spaces, at which the pattern below would stop.
    if isinstance(source, str | PathLike) and (path := Path(source).expanduser()).is_absolute():
        text = text.replace(str(path), path.name)
    return _FOLDERS.sub("", text)


def _short_name(name: str) -> str:
    """Of an absolute path, the file and its folder, which is often its class."""
    path = Path(name)
    return "/".join(path.parts[1:][-2:]) if path.is_absolute() else name


def _module_indices(module: QuantumPerceptronModule, data: InMemoryDataModule) -> Tensor:
    positions = {label: index for index, label in enumerate(module.classes)}
    return torch.tensor([positions.get(label, -1) for label in data.classes])
