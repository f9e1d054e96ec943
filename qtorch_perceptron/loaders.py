"""What the Lightning module needs to know about a Trainer's data, whoever made the loaders."""

from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler, Subset

from qtorch_perceptron.data import Samples
from qtorch_perceptron.metrics import Labels
from qtorch_perceptron.optim.loop import sample_rows, sample_size


@dataclass(frozen=True)
class Survey:
    """A sample of the training data, and how often each label occurs in all of it."""

    inputs: Tensor
    labels: Tensor
    distinct_labels: list[Any]
    counts: Labels


def survey_training_data(trainer: Trainer) -> Survey:
    # Lightning has no public way to the loader before the optimisers are made.
    loader = trainer.fit_loop._data_source.dataloader()
    if not isinstance(loader, DataLoader) or not hasattr(loader.dataset, "__len__"):
        raise ValueError("training needs one DataLoader, over a data set of known length")
    dataset = loader.dataset
    if not len(dataset):
        raise ValueError("the training set is empty")

    def batches(source: Dataset) -> DataLoader:
        size = None if loader.batch_sampler is None else 256
        return DataLoader(
            source, size, collate_fn=loader.collate_fn, num_workers=loader.num_workers
        )

    if isinstance(dataset, Samples):
        inputs, labels = dataset.inputs, dataset.labels
    elif loader.batch_sampler is None:
        inputs, labels = map(torch.cat, zip(*batches(dataset), strict=True))
    else:
        inputs, labels = None, torch.cat([labels for _, labels in batches(dataset)])
    labels = flat_labels(labels)
    first = next(iter(batches(dataset)))[0][0]
    rows = sample_rows(labels, sample_size(first))
    if inputs is None:
        sample = torch.cat([batch[0] for batch in batches(Subset(dataset, rows.tolist()))])
    else:
        sample = inputs[rows]
    distinct, counts = labels.unique(return_counts=True)
    return Survey(sample, labels[rows], distinct.tolist(), counts.numpy())


def flat_labels(labels: Tensor) -> Tensor:
    if labels.numel() != len(labels):
        raise ValueError(f"expected one label for each sample, got shape {tuple(labels.shape)}")
    return labels if labels.ndim == 1 else labels.flatten()


def gather(trainer: Trainer, loader: Any, values: Tensor) -> Tensor:
    """Every process's values in the data set's order, without the sampler's padding."""
    if trainer.world_size == 1 or not isinstance(loader.sampler, DistributedSampler):
        return values
    dealt = trainer.strategy.all_gather(values.to(trainer.strategy.root_device))
    return dealt.transpose(0, 1).flatten(0, 1)[: len(loader.dataset)]
