"""NumPy archives: MedMNIST's keys, Keras's, or `X` and `y`."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile

from qtorch_perceptron.data import limits
from qtorch_perceptron.data.arrays import channels_first
from qtorch_perceptron.data.images import reduced_size, resize_batch
from qtorch_perceptron.data.records import Records, Source, compact, row_names
from qtorch_perceptron.data.splits import listed

# Keys of inputs, in lower case, with their split and the key of their labels.
_KEYS = {"x": ("", "y"), "images": ("", "labels")} | {
    inputs: (split, labels)
    for split in ("train", "val", "test")
    for inputs, labels in ((f"{split}_images", f"{split}_labels"), (f"x_{split}", f"y_{split}"))
}
_EXPECTED = "Expected X and y, or train_images and train_labels (likewise val and test)."


def read_npz(path: Path) -> Source:
    with _open(path) as archive:
        keys = {key.lower(): key for key in archive}
        splits = {}
        for inputs, (split, labels) in _KEYS.items():
            if inputs not in keys:
                continue
            if labels not in keys or (split or "train") in splits:
                raise ValueError(f"its arrays are {listed(list(archive))}. {_EXPECTED}")
            raw = _inputs(archive, keys[inputs])
            splits[split or "train"] = Records(
                channels_first(compact(raw)),
                _labels(archive, keys[labels], len(raw)),
                row_names(len(raw), split and f"{split}/"),
            )
        if "train" not in splits:
            raise ValueError(f"its arrays are {listed(list(archive))}. {_EXPECTED}")
        shapes = {split: records.inputs.shape[1:] for split, records in splits.items()}
        if len(set(shapes.values())) > 1:
            raise ValueError(f"the samples differ in shape between the splits: {shapes}.")
    layout = {"16_bit": True} if raw.dtype == np.uint16 else {}
    return Source(str(path), layout=layout, **splits)


def read_npz_inputs(path: Path) -> list[tuple[np.ndarray, list[str]]]:
    """Return each array of inputs as it is stored, with the names of its items."""
    with _open(path) as archive:
        keys = {key.lower(): key for key in archive}
        splits = {keys[key]: split for key, (split, _) in _KEYS.items() if key in keys}
        if not splits and len(archive) != 1:
            raise ValueError(f"its arrays are {listed(list(archive))}. Name the inputs X.")
        return [
            (inputs := _inputs(archive, key), row_names(len(inputs), split and f"{split}/"))
            for key, split in (splits or dict.fromkeys(archive, "")).items()
        ]


def reduce_images(source: Source, size: int | None) -> Source:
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

    def shrink(records: Records) -> Records:
        return replace(records, inputs=resize_batch(records.inputs, height, width))

    return Source(
        f"{source.description}, reduced from {shape[1]}x{shape[2]} to {height}x{width}",
        shrink(source.train),
        shrink(source.val) if source.val else None,
        shrink(source.test) if source.test else None,
        source.layout | {"full_shape": list(shape)},
    )


@contextmanager
def _open(path: Path) -> Iterator[NpzFile]:
    """Open an archive of a bearable size, and name it in every error about its content."""
    try:
        with path.open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            members = zipfile.ZipFile(file).infolist()
            limits.check_bytes(sum(member.file_size for member in members), "too large")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{path}: cut off, or not an .npz file ({error}).") from error
    except (ValueError, MemoryError) as error:
        raise ValueError(f"{path}: {error}") from error


def _array(archive: NpzFile, key: str) -> np.ndarray:
    try:
        return np.asarray(archive[key])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise ValueError(
            f"{key} holds pickled Python objects, which are never loaded. "
            "Save it with .astype(float) or .astype(str)."
        ) from error


def _inputs(archive: NpzFile, key: str) -> np.ndarray:
    inputs = _array(archive, key)
    if inputs.dtype.kind not in "biuf" or inputs.ndim < 2:
        raise ValueError(
            f"{key} must hold numbers, one row or image a sample, "
            f"but it is {inputs.dtype.name} of shape {inputs.shape}."
        )
    if inputs.ndim > 2 and math.prod(sorted(inputs.shape[1:])[-2:]) > limits.MAX_PIXELS:
        raise ValueError(f"the images in {key} are over the limit of {limits.MAX_PIXELS:,} pixels.")
    return inputs


def _labels(archive: NpzFile, key: str, count: int) -> np.ndarray:
    labels = _array(archive, key)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.shape != (count,) or labels.dtype.kind not in "biufUS":
        raise ValueError(
            f"{key} must hold one label (or one-hot row) for each of the {count:,} samples, "
            f"but it is {labels.dtype.name} of shape {labels.shape}."
        )
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        row = np.isfinite(labels).argmin()
        raise ValueError(f"{key}[{row}] is {labels[row]}, which is not a class.")
    return np.strings.decode(labels, "utf-8") if labels.dtype.kind == "S" else labels
