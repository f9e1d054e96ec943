"""Users' own files, and public data sets by name."""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from qtorch_perceptron.data.arrays import conform
from qtorch_perceptron.data.base import InMemoryDataModule
from qtorch_perceptron.data.folders import list_images, read_folder, with_progress
from qtorch_perceptron.data.images import SUFFIXES, open_image
from qtorch_perceptron.data.named import READERS, find_reader
from qtorch_perceptron.data.npz import read_npz, read_npz_inputs, reduce_images
from qtorch_perceptron.data.records import Layout, Source
from qtorch_perceptron.data.samples import Samples
from qtorch_perceptron.data.splits import listed
from qtorch_perceptron.data.tables import read_table, read_table_inputs


class FileDataModule(InMemoryDataModule):
    """Data from a path or by name. A source with no splits of its own is split 70/10/20.

    Args:
        source: A folder with a subfolder for each class, an .npz file, a text table, or a name
            such as "breastmnist", "mnist", "fashion-mnist" or "cifar10".
        size: The longer side to reduce images to. By default 32; smaller images stay as they are.
        label: A table's label column, by name or by position from 0. By default it is found.
    """

    default_validation = 0.125

    def __init__(
        self,
        source: str | Path,
        size: int | None = None,
        label: int | str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if size is not None and size < 1:
            raise ValueError(f"size must be at least 1, not {size}.")
        self.source = source
        self.size = size
        self.label = label

    def read(self) -> Source:
        path = Path(self.source).expanduser()
        suffix = path.suffix.lower()
        if path.is_file() and suffix in SUFFIXES:
            raise ValueError(f"{path} is one image. Give a folder with a subfolder for each class.")
        if path.is_file() and suffix != ".npz":
            return reduce_images(read_table(path, self.label), self.size)
        read_named = find_reader(str(self.source))
        if not path.exists() and read_named is None:
            raise FileNotFoundError(
                f"{path}: no such file or folder, nor one of the data sets {', '.join(READERS)}."
            )
        if self.label is not None:
            raise ValueError(f"label={self.label!r} is for tables, and {path} is not one.")
        if path.is_dir():
            return read_folder(path, self.size)
        return reduce_images(read_named() if read_named else read_npz(path), self.size)


def read_inputs(path: str | Path, layout: Layout) -> Samples:
    """Read every item to predict, in order, as the training data were. All labels are -1.

    Takes a folder of images, flat or nested, one image, an .npz file, or a table with or without
    its label column.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder.")
    if path.is_dir():
        names, others = list_images(path)
        if others:
            warnings.warn(f"{path}: left out, as not images: {listed(others, 3)}.", stacklevel=2)
        files = (path / name for name in with_progress(names))
        batches = [_conform(open_image(file), layout, file) for file in files]
    elif path.suffix.lower() in SUFFIXES:
        names, batches = [path.name], [_conform(open_image(path), layout, path)]
    else:
        is_npz = path.suffix.lower() == ".npz"
        parts = read_npz_inputs(path) if is_npz else [read_table_inputs(path, layout)]
        batches = [_conform(values, layout, path) for values, _ in parts]
        names = [name for _, part in parts for name in part]
    inputs = torch.cat(batches)
    if len(inputs) != len(names):
        raise ValueError(
            f"{path}: its {len(names):,} rows are not samples of shape {tuple(layout['shape'])}. "
            "Save a single sample as a batch of one."
        )
    return Samples(inputs, torch.full((len(names),), -1), names)


def _conform(values: Any, layout: Layout, path: Path) -> Tensor:
    try:
        return conform(values, layout)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
