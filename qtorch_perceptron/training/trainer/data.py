"""Reading a Trainer's loaders, whoever made them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from math import inf
from operator import or_
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities import CombinedLoader
from torch import Tensor
from torch.utils import data

from qtorch_perceptron.data import Samples
from qtorch_perceptron.processes import Processes
from qtorch_perceptron.training.batches import unpack
from qtorch_perceptron.training.survey import Survey, survey
from qtorch_perceptron.training.trainer.private import given_loaders
from qtorch_perceptron.training.trainer.schedule import processes_of, timer_of

# Of a stream that may never end, about this many samples are surveyed.
_STREAM_SAMPLES = 2**14


def survey_loaders(trainer: Trainer, seed: int = 0) -> tuple[Survey, Survey | None]:
    """One pass over what the training and the validation loader yield."""
    training_loader, validation_loader = given_loaders(trainer)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        training = _survey(trainer, only(training_loader, "training"), validation=False)
        validation = _survey(trainer, only(validation_loader, "validation"), validation=True)
    if training is None:
        raise ValueError("the training set is empty")
    return training, validation


def each(loaders: Any) -> list[Any]:
    """The loaders of a stage. A list of batches is a loader too."""
    if isinstance(loaders, CombinedLoader):
        loaders = loaders.flattened
    parts = list(loaders.values()) if isinstance(loaders, Mapping) else loaders
    if not isinstance(parts, list | tuple) or not parts or _is_batch(parts[0]):
        return [loaders]
    return list(parts)


def only(loaders: Any, stage: str) -> Any:
    if len(parts := each(loaders)) > 1:
        raise ValueError(
            f"{len(parts)} {stage} loaders are not supported: join their data sets with "
            "torch.utils.data.ConcatDataset, or measure each in a call of its own"
        )
    return parts[0]


def as_delivered(trainer: Trainer, loader: Any) -> Iterator[Any]:
    """A loader's batches as a step gets them."""
    if isinstance(loader, Iterator):
        raise ValueError(
            "the data is read more than once, and an iterator can be read only once: pass a "
            "DataLoader over an IterableDataset whose __iter__ starts afresh"
        )
    hooks = trainer.datamodule or trainer.lightning_module  # type: ignore[attr-defined]
    for batch in loader:
        yield trainer.strategy.batch_to_device(hooks.on_before_batch_transfer(batch, 0))


def label_names(loader: Any) -> list[Any]:
    """What our own data sets' labels stand for. Any other loader's labels are the classes."""
    dataset = getattr(loader[0] if isinstance(loader, list) and loader else loader, "dataset", None)
    while isinstance(dataset, data.Subset | data.ConcatDataset):
        dataset = dataset.dataset if isinstance(dataset, data.Subset) else dataset.datasets[0]
    return list(dataset.classes) if isinstance(dataset, Samples) else []


def join_rows(processes: Processes, loader: Any, values: Tensor) -> Tensor:
    """Every process's rows, in the data set's order and without a sampler's padding."""
    if processes.count == 1:
        return values
    parts = processes.gather(values.cpu())
    if isinstance(getattr(loader, "sampler", None), data.DistributedSampler):
        return torch.stack(parts, 1).flatten(0, 1)[: len(loader.sampler.dataset)].to(values.device)
    return torch.cat(parts).to(values.device)


def _is_batch(item: Any) -> bool:
    return isinstance(item, list | tuple | Mapping)


def _survey(trainer: Trainer, loader: Any, *, validation: bool) -> Survey | None:
    if loader is None:
        return None
    limit = trainer.limit_val_batches if validation else trainer.limit_train_batches
    names, most = label_names(loader), inf
    if not _has_length(loader):
        cut_short = isinstance(limit, int) or (not validation and _ends_within_an_epoch(trainer))
        most = _STREAM_SAMPLES if cut_short else inf
    elif _batches_rows(loader):
        loader = _in_order(trainer, loader, 1.0 if trainer.fast_dev_run else limit)  # type: ignore[attr-defined]
    batches = (unpack(batch, names) for batch in as_delivered(trainer, loader))
    return processes_of(trainer).from_first(survey(batches, names, most))


def _has_length(loader: Any) -> bool:
    try:
        len(loader)
    except (TypeError, NotImplementedError):
        return False
    return True


def _ends_within_an_epoch(trainer: Trainer) -> bool:
    """Whether the fit could come to an end on an endless stream."""
    interval = getattr(trainer, "val_check_interval", None)
    return (
        trainer.max_steps >= 0 or timer_of(trainer) is not None or not isinstance(interval, float)
    )


def _batches_rows(loader: Any) -> bool:
    """Whether the loader yields just the rows that its batch sampler names."""
    return (
        type(loader).__iter__ is data.DataLoader.__iter__
        and loader.batch_sampler is not None
        and not isinstance(loader.dataset, data.IterableDataset)
    )


def _in_order(trainer: Trainer, loader: data.DataLoader, limit: float) -> Iterable[Any]:
    """The rows that the sampler gives any process, sorted, so that shuffling changes nothing."""
    batches = [
        [row.item() if hasattr(row, "item") else row for row in batch]
        for batch in loader.batch_sampler or ()
    ]
    own = Counter(row for batch in batches for row in batch)
    rows = sorted(reduce(or_, processes_of(trainer).gather(own)).elements())
    size = max(map(len, batches), default=1)
    sampler = getattr(loader.batch_sampler, "sampler", None)
    if trainer.world_size == 1 and (
        trainer.overfit_batches or isinstance(sampler, data.SequentialSampler)  # type: ignore[attr-defined]
    ):
        # Unshuffled, the batches past the Trainer's limit never get their turn.
        rows = rows[: size * (limit if isinstance(limit, int) else int(limit * len(batches)))]
    return data.DataLoader(
        loader.dataset,
        size,
        sampler=rows,
        collate_fn=loader.collate_fn,
        num_workers=loader.num_workers,
        worker_init_fn=loader.worker_init_fn,
        multiprocessing_context=loader.multiprocessing_context,
    )
