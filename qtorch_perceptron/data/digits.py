"""The paper's two sets of handwritten digits."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from qtorch_perceptron.data.base import InMemoryDataModule
from qtorch_perceptron.data.download import fetch
from qtorch_perceptron.data.records import Records, Source, row_names
from qtorch_perceptron.data.splits import hold_out

UCI_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases"
BUNDLED_TEST_FRACTION = 0.3

DigitsSplit = Literal["holdout", "resubstitution", "bundled"]
SemeionSplit = Literal["kfold", "resubstitution"]


@dataclass(frozen=True)
class UciFile:
    """A file known by its content, since public copies differ in separators and number format."""

    folder: str
    name: str
    side: int
    darkest: int
    class_counts: tuple[int, ...]

    def load(self) -> Records:
        parse = cache(self._parse)
        return parse(fetch(self.name, f"{UCI_URL}/{self.folder}/{self.name}", parse))

    def _parse(self, path: Path) -> Records:
        from qtorch_perceptron.data.readers.tables import read_table  # imports pandas

        records = read_table(path).train
        inputs = records.inputs
        labels, counts = np.unique(records.labels, return_counts=True)
        expected = (sum(self.class_counts), self.side**2)
        if inputs.shape != expected:
            raise ValueError(
                f"{path}: cut off or changed. Expected {expected[0]:,} images of {expected[1]} "
                f"pixels, but found {len(inputs):,} of {inputs.shape[1]}."
            )
        if inputs.dtype != np.uint8 or inputs.max() != self.darkest:
            raise ValueError(f"{path}: its pixels are not whole numbers from 0 to {self.darkest}.")
        if labels.tolist() != list(range(10)) or tuple(counts) != self.class_counts:
            raise ValueError(f"{path}: its labels are not those of the published data set.")
        return replace(records, inputs=inputs.reshape(-1, 1, self.side, self.side))


DIGITS_TRAIN = UciFile(
    "optdigits", "optdigits.tra", 8, 16, (376, 389, 380, 389, 387, 376, 377, 387, 380, 382)
)
DIGITS_TEST = UciFile(
    "optdigits", "optdigits.tes", 8, 16, (178, 182, 177, 183, 181, 182, 181, 179, 174, 180)
)
SEMEION = UciFile(
    "semeion", "semeion.data", 16, 1, (161, 162, 159, 159, 161, 159, 161, 158, 155, 158)
)


def read_digits() -> Source:
    train, test = DIGITS_TRAIN.load(), DIGITS_TEST.load()
    return Source("Digits, with its authors' split", train, test=test, published=True)


def read_semeion() -> Source:
    return Source("Semeion", SEMEION.load())


class DigitsDataModule(InMemoryDataModule):
    """UCI's optical digits (Alpaydin and Kaynak): `(N, 1, 8, 8)` grey levels from 0 to 16.

    Args:
        split: "holdout" downloads the authors' 3,823 training and 1,797 test images. The others
            use scikit-learn's copy of the 1,797 and need no network: "resubstitution" trains and
            tests on all of them, and "bundled" splits them 70/30.
        **options: `batch_size`, `positive` and the other arguments of `InMemoryDataModule`.
    """

    def __init__(self, split: DigitsSplit = "holdout", **options: Any) -> None:
        super().__init__(**options)
        _check_split(split, get_args(DigitsSplit))
        self.split = split

    def read(self) -> Source:
        if self.split == "holdout":
            return read_digits()
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = digits.images[:, None].astype(np.uint8)
        records = Records(images, digits.target, row_names(len(images)))
        name = "scikit-learn's copy of Digits"
        if self.split == "resubstitution":
            return _resubstitution(name, records)
        held = hold_out(records.labels, BUNDLED_TEST_FRACTION, self.seed)
        train, test = records.take(np.flatnonzero(~held)), records.take(np.flatnonzero(held))
        return Source(f"{name}, split 70/30 (stratified, seed {self.seed})", train, test=test)


class SemeionDataModule(InMemoryDataModule):
    """Semeion's 1,593 handwritten digits: `(N, 1, 16, 16)` bits.

    Args:
        split: "kfold" tests on one stratified fold, "resubstitution" on the training images.
        folds: The number of folds.
        fold: The fold to test on, counted from 0.
        **options: `batch_size`, `positive` and the other arguments of `InMemoryDataModule`.
    """

    def __init__(
        self, split: SemeionSplit = "kfold", folds: int = 5, fold: int = 0, **options: Any
    ) -> None:
        super().__init__(**options)
        _check_split(split, get_args(SemeionSplit))
        if folds < 2 or not 0 <= fold < folds:
            raise ValueError(f"Need folds >= 2 and 0 <= fold < folds, not {folds=} and {fold=}.")
        self.split = split
        self.folds = folds
        self.fold = fold

    def read(self) -> Source:
        records = SEMEION.load()
        if self.split == "resubstitution":
            return _resubstitution("Semeion", records)
        from sklearn.model_selection import StratifiedKFold

        splitter = StratifiedKFold(self.folds, shuffle=True, random_state=self.seed)
        train, test = list(splitter.split(records.inputs, records.labels))[self.fold]
        return Source(
            f"Semeion, fold {self.fold} of {self.folds} (stratified, seed {self.seed})",
            records.take(train),
            test=records.take(test),
        )


def _resubstitution(name: str, records: Records) -> Source:
    description = f"{name}, to train and test on the same images"
    return Source(description, records, test=records, published=True)


def _check_split(split: str, choices: tuple[str, ...]) -> None:
    if split not in choices:
        raise ValueError(f"Unknown split {split!r}. Choose from {', '.join(choices)}.")
