"""The data module that all others extend."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader, DistributedSampler, Sampler

from qtorch_perceptron.data.arrays import conform_source
from qtorch_perceptron.data.partition import (
    Options,
    Partition,
    Trained,
    is_unseen,
    to_score,
    to_train,
)
from qtorch_perceptron.data.records import Label, Layout, Source
from qtorch_perceptron.data.samples import Samples
from qtorch_perceptron.data.seen import Seen
from qtorch_perceptron.data.splits import stratified_rows


class InMemoryDataModule(LightningDataModule):
    """The base of all our data modules, which holds the three splits in memory.

    `setup()` fills `classes`, `train_set`, `val_set`, `test_set`, `summary` and `layout`. Of two
    classes the second is the positive one. When a Trainer tests or validates a model that was
    fitted on other data, they describe what is scored, and `trained_on` is false.

    Args:
        batch_size: Samples in a batch.
        validation: Fraction of the training data to validate on, unless the source has its own.
            By default 0.125 for files, and 0 for the paper's data modules.
        seed: Fixes the splits and the training order.
        positive: The class to detect, against all others unless `negative` is given.
        negative: The one class to tell `positive` from.
        test_samples: Test on this many samples only, drawn by `seed` in the classes' proportions.
        independent: Equal samples are separate observations, as where only a few are possible.
            They may then fall on both sides of a split, and new ones are scored although they
            equal a training sample.
    """

    # Not in the signature: a command line hands its default class's arguments on to any other.
    default_validation = 0.0

    classes: list[Label]
    train_set: Samples
    val_set: Samples | None
    test_set: Samples
    summary: str
    layout: Layout
    trained_on: bool

    def __init__(
        self,
        *,
        batch_size: int = 64,
        validation: float | None = None,
        seed: int = 0,
        positive: Label | None = None,
        negative: Label | None = None,
        test_samples: int | None = None,
        independent: bool = False,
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
        self.independent = independent
        self._is_split = False

    def read(self) -> Source:
        raise NotImplementedError

    def read_like(self, layout: Layout, classes: Sequence[Label]) -> Source:
        """The source in the form that a trained model takes."""
        return conform_source(self.read(), layout)

    def setup(self, stage: str | None = None) -> None:
        model: Any = self.trainer and self.trainer.lightning_module
        if stage not in (None, "fit") and isinstance(getattr(model, "seen", None), Seen):
            if model.classes:  # Otherwise the module calls, once it has its checkpoint.
                self.setup_for(model, stage)
            return
        if not self._is_split:
            self._show(to_train(self.read(), self._options))
            self._is_split = True
        if self.val_set is None and stage == "validate":
            raise ValueError("There is no validation split. Set validation, for example to 0.1.")
        if self.val_set is None and stage == "fit" and self.trainer:
            # Lightning warns about an empty loader, but passes over a hook that is None.
            vars(self)["val_dataloader"] = None

    def teardown(self, stage: str) -> None:
        vars(self).pop("val_dataloader", None)

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("fit")

    def setup_for(self, model: Trained, stage: str) -> None:
        """Pick the samples on which to validate or test a trained model."""
        split = "val" if stage == "validate" else "test"
        is_own = self._is_split and (
            self.layout == model.layout or model.seen.trained_on(self.train_set.inputs)
        )
        if not (is_own and is_unseen(self, model.seen, split)):
            twin = copy(self)  # A source that draws its own splits must draw the fit's.
            twin.seed = model.layout.get("split", {}).get("seed", self.seed)
            source = twin.read_like(model.layout, model.classes)
            self._show(to_score(source, self._options, model, split))
            self._is_split = False
        if split == "val" and self.val_set is None:
            raise ValueError(
                "The model was fitted on this data with no validation split. Use test."
            )

    def train_dataloader(self) -> DataLoader:
        if not self._is_split:  # `train_set` may hold what another model was scored on.
            self.setup()
        # The sampler shuffles with seed + epoch: unscrambled, seed 1 would be seed 0 an epoch on.
        seed = int(np.random.SeedSequence(self.seed).generate_state(1)[0])
        ranks, rank = (
            (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)
        )
        return self._loader(
            self.train_set, DistributedSampler(self.train_set, ranks, rank, seed=seed)
        )

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        if not hasattr(self, "val_set"):  # An untrained model says so in its first step.
            self.setup()
        return [] if self.val_set is None else self._loader(self.val_set)

    def test_dataloader(self) -> DataLoader:
        if not hasattr(self, "test_set"):
            self.setup()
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

    @property
    def _options(self) -> Options:
        return Options(self.seed, self.validation, self.independent, self.positive, self.negative)

    def _show(self, partition: Partition) -> None:
        vars(self).update(vars(partition))
        if self.test_samples is not None and self.test_samples < len(self.test_set):
            rows = stratified_rows(self.test_set.labels.numpy(), self.test_samples, self.seed)
            self.test_set = self.test_set.take(rows)
            self.summary += (
                f" Only {len(rows):,} of the test samples are used (stratified, seed {self.seed})."
            )
