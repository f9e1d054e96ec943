"""What the Lightning module needs to know about a Trainer's data, whoever made the loaders."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler, Subset

from qtorch_perceptron.data import Samples
from qtorch_perceptron.metrics import Labels
from qtorch_perceptron.optim.loop import sample_rows, sample_size


@dataclass(frozen=True)
class Survey:
    """A sample of the training data, and how often each class occurs in all of it."""

    inputs: Tensor
    labels: Tensor
    classes: list[Any]
    counts: Labels
    layout: dict[str, Any]


def survey_training_data(trainer: Trainer) -> Survey:
    # Lightning has no public way to the loader before the optimisers are made.
    source = trainer.fit_loop._data_source
    loader = source.dataloader()
    if not isinstance(loader, DataLoader) or not hasattr(loader.dataset, "__len__"):
        raise ValueError("training needs one DataLoader, over a data set of known length")
    dataset = loader.dataset
    if not len(dataset):
        raise ValueError("the training set is empty")

    def batches(part: Dataset) -> DataLoader:
        size = None if loader.batch_sampler is None else 256
        return DataLoader(part, size, collate_fn=loader.collate_fn, num_workers=loader.num_workers)

    if isinstance(dataset, Samples):
        inputs, labels = dataset.inputs, dataset.labels
    elif loader.batch_sampler is None:
        inputs, labels = map(torch.cat, zip(*batches(dataset), strict=True))
    else:
        inputs, labels = None, torch.cat([labels for _, labels in batches(dataset)])
    labels = _flat(labels)
    first = next(iter(batches(dataset)))[0][0]
    rows = sample_rows(labels, sample_size(first))
    if inputs is None:
        sample = torch.cat([batch[0] for batch in batches(Subset(dataset, rows.tolist()))])
    else:
        sample = inputs[rows]
    if classes := _named_classes(loader):
        counts = np.bincount(labels, minlength=len(classes))
    else:
        distinct, counts = np.unique(labels, return_counts=True)
        classes = distinct.tolist()
    layout = getattr(source.instance, "layout", None) or {"shape": list(first.shape)}
    return Survey(sample, labels[rows], classes, counts, layout)


class ClassIndices:
    """Turns a loader's labels into indices into a model's classes."""

    def __init__(self, classes: list[Any], loader: Any) -> None:
        self.classes, self.names = classes, _named_classes(loader)
        if not self.names and not all(isinstance(label, int | float) for label in classes):
            raise ValueError(f"labels of the classes {classes} need one of our data modules")
        places = [self.names.index(name) if name in self.names else -1 for name in classes]
        self.labels = torch.tensor(places if self.names else classes)

    def __call__(self, labels: Tensor) -> Tensor:
        labels = _flat(labels)
        if self.names == self.classes:
            return labels
        known, indices = (labels[:, None] == self.labels.to(labels.device)).max(1)
        if not known.all():
            label = labels[~known][0].item()
            unknown = self.names[int(label)] if self.names else label
            raise ValueError(f"unknown class {unknown!r}: the model knows {self.classes}")
        return indices


def _named_classes(loader: Any) -> list[Any]:
    """What our own data sets' labels stand for. Any other loader's labels are the classes."""
    dataset = getattr(_only(loader), "dataset", None)
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    return list(dataset.classes) if isinstance(dataset, Samples) else []


def _only(loader: Any) -> Any:
    return loader[0] if isinstance(loader, list) else loader


def _flat(labels: Tensor) -> Tensor:
    if labels.numel() != len(labels):
        raise ValueError(f"expected one label for each sample, got shape {tuple(labels.shape)}")
    return labels if labels.ndim == 1 else labels.flatten()


def gather(trainer: Trainer, loader: Any, values: Tensor) -> Tensor:
    """Every process's values in the data set's order, without the sampler's padding."""
    loader = _only(loader)
    if trainer.world_size == 1 or not isinstance(loader.sampler, DistributedSampler):
        return values
    dealt = trainer.strategy.all_gather(values.to(trainer.strategy.root_device))
    return dealt.transpose(0, 1).flatten(0, 1)[: len(loader.dataset)]
