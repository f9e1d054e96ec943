"""The data module that all others extend."""

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader, DistributedSampler, Sampler

from qtorch_perceptron.data.records import Label, Layout, Records, Source
from qtorch_perceptron.data.samples import Samples
from qtorch_perceptron.data.splits import (
    choose_task,
    distinct_labels,
    hold_out,
    listed,
    stratified_rows,
)

TEST_FRACTION = 0.2


class InMemoryDataModule(LightningDataModule):
    """Splits held in memory. A subclass implements `read`.

    `setup()` fills `classes`, `train_set`, `val_set`, `test_set`, `summary` and `layout`. Of two
    classes the second is the positive one.

    Args:
        batch_size: Samples in a batch.
        validation: Fraction of the training data to validate on, unless the source has its own.
            By default 0.125 for files, and 0 for the paper's data modules.
        seed: Fixes the splits and the training order.
        positive: The class to detect, against all others unless `negative` is given.
        negative: The one class to tell `positive` from.
        test_samples: Test on this many samples only, drawn by `seed` in the classes' proportions.
    """

    # Not in the signature: a command line hands its default class's arguments on to any other.
    default_validation = 0.0

    classes: list[Label]
    train_set: Samples
    val_set: Samples | None
    test_set: Samples
    summary: str
    layout: Layout

    def __init__(
        self,
        *,
        batch_size: int = 64,
        validation: float | None = None,
        seed: int = 0,
        positive: Label | None = None,
        negative: Label | None = None,
        test_samples: int | None = None,
    ) -> None:
        super().__init__()
        validation = self.default_validation if validation is None else validation
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}.")
        if not 0 <= validation < 1:
            raise ValueError(f"validation must be at least 0 and below 1, not {validation}.")
        if seed < 0:
            raise ValueError(f"seed must be at least 0, not {seed}.")
        if positive is None and negative is not None:
            raise ValueError(f"negative={negative!r} needs a positive class too.")
        if test_samples is not None and test_samples < 1:
            raise ValueError(f"test_samples must be at least 1, not {test_samples}.")
        self.test_samples = test_samples
        self.batch_size = batch_size
        self.validation = validation
        self.seed = seed
        self.positive = positive
        self.negative = negative

    def read(self) -> Source:
        raise NotImplementedError

    def setup(self, stage: str | None = None) -> None:
        if not hasattr(self, "summary"):
            self._load()
        if self.val_set is None and stage == "validate":
            raise ValueError("There is no validation split. Set validation, for example to 0.1.")
        if self.val_set is None and stage == "fit" and self.trainer:
            # Lightning warns about an empty loader, but passes over a hook that is None.
            vars(self)["val_dataloader"] = None

    def teardown(self, stage: str) -> None:
        vars(self).pop("val_dataloader", None)

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("fit")

    def _load(self) -> None:
        source = self.read()
        known = _known_labels(source)
        self.classes, indices = choose_task(known, self.positive, self.negative)

        # Split before choosing the task, so that all tasks on a data set share one split.
        train, val, test = source.train, source.val, source.test
        drawn = []
        if test is None:
            train, test = hold_out(train, TEST_FRACTION, self.seed)
            drawn.append("test")
        if val is None and self.validation:
            train, val = hold_out(train, self.validation, self.seed)
            drawn.append("validation")
        self.train_set = _samples(train, indices, self.classes)
        self.val_set = None if val is None else _samples(val, indices, self.classes) or None
        self.test_set = _samples(test, indices, self.classes)
        if not self.test_set:
            raise ValueError(
                f"Nothing is left to test on for the classes {listed(self.classes)} in "
                f"{source.description}. A class needs at least two samples."
            )
        self.layout = {"shape": list(train.inputs.shape[1:]), **source.layout}
        self.summary = self._summarise(source, drawn)
        if self.test_samples is not None and self.test_samples < len(self.test_set):
            rows = stratified_rows(self.test_set.labels.numpy(), self.test_samples, self.seed)
            self.test_set = self.test_set.__getitems__(rows.tolist())
            self.test_set.classes = self.classes
            self.summary += (
                f" Only {len(rows):,} of the test samples are used (stratified, seed {self.seed})."
            )

    def train_dataloader(self) -> DataLoader:
        # The sampler shuffles with seed + epoch: unscrambled, seed 1 would be seed 0 an epoch on.
        seed = int(np.random.SeedSequence(self.seed).generate_state(1)[0])
        ranks, rank = (
            (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)
        )
        return self._loader(
            self.train_set, DistributedSampler(self.train_set, ranks, rank, seed=seed)
        )

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        return [] if self.val_set is None else self._loader(self.val_set)

    def test_dataloader(self) -> DataLoader:
        return self._loader(self.test_set)

    def predict_dataloader(self) -> DataLoader:
        return self.test_dataloader()

    def _loader(self, samples: Samples, sampler: Sampler | None = None) -> DataLoader:
        return DataLoader(
            samples,
            batch_size=self.batch_size,
            sampler=sampler,
            collate_fn=Samples.collate,  # type: ignore[arg-type]
            # Without a generator of its own, every pass draws from the global one.
            generator=torch.Generator(),
        )

    def _summarise(self, source: Source, drawn: list[str]) -> str:
        shape = "x".join(map(str, self.layout["shape"]))
        split = f" ({' and '.join(drawn)} held out: stratified, seed {self.seed})" if drawn else ""
        return (
            f"Read {source.description}. {len(self.train_set):,} training, "
            f"{len(self.val_set or ()):,} validation and {len(self.test_set):,} test samples"
            f"{split} of {shape} values, in the classes {listed(self.classes)}."
        )


def _known_labels(source: Source) -> list[Label]:
    known = distinct_labels(source.train.labels)
    if len(known) < 2:
        raise ValueError(
            f"Training needs at least two classes, but found only {listed(known) or 'none'} "
            f"in {source.description}."
        )
    for name, records in (("validation", source.val), ("test", source.test)):
        if records and (unseen := set(distinct_labels(records.labels)) - set(known)):
            raise ValueError(
                f"The {name} split of {source.description} has classes with no training sample: "
                f"{listed(sorted(unseen))}. The training classes are {listed(known)}."
            )
    return known


def _samples(records: Records, indices: dict[Label, int], classes: list[Label]) -> Samples:
    labels = np.array([indices.get(label, -1) for label in records.labels.tolist()], np.int64)
    rows = np.flatnonzero(labels >= 0)
    kept = records.take(rows)
    inputs = torch.from_numpy(np.ascontiguousarray(kept.inputs))
    return Samples(inputs, torch.from_numpy(labels[rows]), kept.names, classes)
