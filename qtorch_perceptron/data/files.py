"""Users' own files, and public data sets by name."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.data import limits
from qtorch_perceptron.data.arrays import conform, conform_source
from qtorch_perceptron.data.base import InMemoryDataModule
from qtorch_perceptron.data.images import reduced_size, resize_batch
from qtorch_perceptron.data.named import READERS, find_reader
from qtorch_perceptron.data.readers import read_path, refuse_table_options
from qtorch_perceptron.data.records import Column, Label, Layout, Request, Source, joined
from qtorch_perceptron.data.samples import Samples


class FileDataModule(InMemoryDataModule):
    """Data from a path or by name. To train, a source with no splits is split 70/10/20.

    Args:
        source: A folder or archive of images, a table, NumPy or IDX arrays, or a name such as
            "breastmnist", "mnist", "fashion-mnist" or "cifar10".
        size: The longer side to reduce images to. By default 32; smaller images stay as they are.
        label: A table's label column, by name or by position from 0. For a folder of images, the
            level of the class folders, or "name" for the start of a file's name. By default it
            is found.
        ignore: A table's columns to leave out.
        keep: Columns that are features, although they look like an index or the label.
        **options: `batch_size`, `validation` and the other arguments of `InMemoryDataModule`.
    """

    default_validation = 0.125

    def __init__(
        self,
        source: str | Path,
        size: int | None = None,
        label: int | str | None = None,
        ignore: list[int | str] | int | str | None = None,
        keep: list[int | str] | int | str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if size is not None and size < 1:
            raise ValueError(f"size must be at least 1, not {size}.")
        self.source = source
        self.size = size
        self.label = label
        self.ignore = ignore
        self.keep = keep

    def read(self) -> Source:
        return _reduce_images(self._read(), self.size)

    def read_like(self, layout: Layout, classes: Sequence[Label]) -> Source:
        return self._read(layout=layout, classes=classes)

    def read_inputs(self, layout: Layout, classes: Sequence[Label] = ()) -> Samples:
        """Every item of the source, in order, as the training data were read. Labels are -1."""
        source = self._read(layout=layout, classes=classes, labelled=False)
        items = joined(list(source.parts.values()))
        inputs = torch.from_numpy(np.require(items.inputs, requirements=["C", "W"]))
        return Samples(inputs, torch.full((len(items),), -1), items.names)

    def _read(self, **purpose: Any) -> Source:
        request = Request(self.size, self.label, _some(self.ignore), _some(self.keep), **purpose)
        path = Path(self.source).expanduser()
        if path.exists():
            return read_path(path, request)
        if (read_named := find_reader(str(self.source))) is None:
            raise FileNotFoundError(
                f"{path}: no such file or folder, nor one of the data sets {', '.join(READERS)}."
            )
        refuse_table_options(path, request)
        source = replace(read_named(), published=True)
        return conform_source(source, request.layout) if request.layout else source


def read_inputs(path: str | Path, layout: Layout, classes: Sequence[Label] = ()) -> Samples:
    """Read every item to predict, in order, as the training data were. All labels are -1.

    Args:
        path: One image, or any source that `FileDataModule` takes, with or without labels.
        layout: The `layout` of a trained model or of its data module.
        classes: The model's classes, which help to recognise a table's label column.
    """
    return FileDataModule(path).read_inputs(layout, classes)


def as_inputs(given: Any, layout: Layout, classes: Sequence[Label]) -> Tensor:
    """`conform`, which also takes a path or a list of paths."""
    if isinstance(given, np.ndarray) and given.dtype.kind == "U":
        given = given.tolist()
    paths = given if isinstance(given, list | tuple) else [given]
    if paths and all(isinstance(path, str | PathLike) for path in paths):
        return torch.cat([read_inputs(path, layout, classes).inputs for path in paths])
    return conform(given, layout)


def _some(columns: list[Column] | Column | None) -> tuple[Column, ...]:
    return (columns,) if isinstance(columns, int | str) else tuple(columns or ())


def _reduce_images(source: Source, size: int | None) -> Source:
    """Shrink the images of a source that was read as arrays."""
    shape = source.train.inputs.shape[1:]
    if len(shape) == 1:
        if size is not None:
            raise ValueError(f"size={size} is for images, but {source.description} holds rows.")
        limits.check_features(shape[0], source.description, "Keep fewer columns.")
        return source
    height, width = reduced_size(shape[1], shape[2], size)
    limits.check_features(shape[0] * height * width, source.description, "Set a smaller size.")
    if (height, width) == shape[1:]:
        return source
    return replace(
        source.with_inputs(lambda inputs: resize_batch(inputs, height, width)),
        description=f"{source.description}, reduced from {shape[1]}x{shape[2]} to {height}x{width}",
        layout=source.layout | {"full_shape": list(shape)},
    )
