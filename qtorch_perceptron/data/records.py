"""What every reader is asked for, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypedDict

import numpy as np

Label = int | float | bool | str
Column = int | str

# What it takes to read new data as the training data were read. Checkpoints hold it.
Layout = TypedDict(
    "Layout",
    {
        "shape": list[int],
        "full_shape": list[int],  # before images were reduced
        "image_files": bool,
        "16_bit": bool,
        "features": list[str],  # a table's column names, if it had any
        "label": Column,  # the label column's name, or the part of an image's path
        "label_columns": list[int],  # positions among the features and the label
        "left_out": list[int],  # positions, in the whole table, of the columns that were neither
        "task": list[Label | None],  # the positive and the negative class
        "split": dict[str, Any],  # a checksum of the source, and the options that split it
    },
    total=False,
)


@dataclass(frozen=True)
class Request:
    """How to read a source. `FileDataModule` explains the first four.

    With a trained model's `layout` and `classes`, the inputs come back in that model's form.
    Without `labelled`, every item is read, and its label is -1.
    """

    size: int | None = None
    label: Column | None = None
    ignore: Sequence[Column] = ()
    keep: Sequence[Column] = ()
    layout: Layout | None = None
    classes: Sequence[Label] = ()
    labelled: bool = True


@dataclass(frozen=True)
class Records:
    """Inputs with the user's own labels and a name for each."""

    inputs: np.ndarray
    labels: np.ndarray
    names: Sequence[object] | np.ndarray

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: np.ndarray) -> Self:
        names = self.names if isinstance(self.names, np.ndarray) else np.array(self.names, object)
        return type(self)(self.inputs.take(rows, axis=0), self.labels[rows], names[rows])


@dataclass(frozen=True)
class Source:
    """A data set as it was read, with only the splits that it brings itself.

    `description` completes the sentence "Read ...". A source with one part has it as `train`.
    The splits of a `published` one are a protocol, and stay whole even where they overlap.
    """

    description: str
    train: Records
    val: Records | None = None
    test: Records | None = None
    layout: Layout = field(default_factory=Layout)
    published: bool = False

    @property
    def parts(self) -> dict[str, Records]:
        parts = {"train": self.train, "val": self.val, "test": self.test}
        return {split: records for split, records in parts.items() if records is not None}

    def with_inputs(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        parts: Any = {s: replace(r, inputs=change(r.inputs)) for s, r in self.parts.items()}
        return replace(self, **parts)


def source_of(description: str, parts: dict[str, Records], layout: Layout) -> Source:
    """Parts by their split's name, of which a lone one is the whole source."""
    if len(parts) == 1:
        return Source(description, next(iter(parts.values())), layout=layout)
    train = parts.get("train", next(iter(parts.values())).take(np.arange(0)))
    return Source(description, train, parts.get("val"), parts.get("test"), layout)


def joined(parts: Sequence[Records]) -> Records:
    if len(parts) == 1:
        return parts[0]
    return Records(
        np.concatenate([part.inputs for part in parts]),
        np.concatenate([part.labels for part in parts]),
        [name for part in parts for name in part.names],
    )


def row_names(count: int, prefix: str = "") -> list[str]:
    return [f"{prefix}{row}" for row in range(count)]


def compact(values: np.ndarray) -> np.ndarray:
    """Return finite numbers as uint8 where that loses nothing, else as float32."""
    if values.dtype == np.uint8:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        small = values.astype(np.uint8)
        if np.array_equal(small, values):
            return small
        single = values.astype(np.float32, copy=False)
    if not np.isfinite(single).all():
        position = tuple(
            int(i) for i in np.unravel_index(np.isfinite(single).argmin(), values.shape)
        )
        raise ValueError(
            f"Inputs must be finite float32 numbers, not NaN or infinity, "
            f"but the value at {position} is {values[position]}."
        )
    return single
