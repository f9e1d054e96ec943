"""Named arrays: those of an .npz file, or .npy and IDX files side by side."""

import io
import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile

from qtorch_perceptron.data import limits
from qtorch_perceptron.data.arrays import channels_first, conform_rows
from qtorch_perceptron.data.columns import split_named, words
from qtorch_perceptron.data.readers.unpacking import (
    check_zip,
    naming_damage,
    plain_name,
    read_bytes,
)
from qtorch_perceptron.data.records import (
    Layout,
    Records,
    Request,
    Source,
    compact,
    row_names,
    source_of,
)
from qtorch_perceptron.data.splits import listed

_INPUTS = frozenset({"x", "images", "image", "imgs", "data", "features", "inputs"})
_LABELS = frozenset({"y", "labels", "label", "targets", "target"})
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_EXPECTED = "Expected X and y, or train_images and train_labels (likewise val and test)."


def is_array_file(path: Path) -> bool:
    return bool(re.search(r"\.npy$|\.idx\d?$|idx\d-\w+$|ubyte$", str(plain_name(path))))


def read_npz(path: Path, request: Request = Request()) -> Source:  # noqa: B008
    check_zip(path)
    with naming_damage(path), path.open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
        return _read(path, list(archive), archive.__getitem__, request)


def read_array_files(path: Path, request: Request = Request()) -> Source:  # noqa: B008
    """A folder's files, or one file and, for labels, its partner."""
    folder = path if path.is_dir() else path.parent
    # A file and its compressed twin, as torchvision leaves them, are one.
    found = sorted(filter(is_array_file, folder.glob("[!.]*")))
    names = sorted({plain_name(file): file.name for file in found if file.is_file()}.values())
    if not path.is_dir():
        pair = [n for n in names if _rest(n) == _rest(path.name) and _role(n) != _role(path.name)]
        names = [path.name, *pair * request.labelled]
    return _read(path, names, lambda name: _load(folder / name), request)


def _load(path: Path) -> np.ndarray:
    content = read_bytes(path)
    if plain_name(path).suffix == ".npy":
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in _IDX_TYPES:
        raise ValueError("not an IDX file")
    shape = np.frombuffer(content, ">u4", content[3], 4).tolist()
    return np.frombuffer(content, _IDX_TYPES[content[2]], offset=4 + 4 * len(shape)).reshape(shape)


def _words(name: str) -> list[str]:
    return words(re.sub(r"(?i)\.npy.*|\Widx.*|\Wubyte.*|(?<=^[xy])(?=train|val|test)", " ", name))


def _role(name: str) -> str | None:
    said = set(_words(name))
    return "labels" if said & _LABELS else "inputs" if said & _INPUTS else None


def _rest(name: str) -> list[str]:
    return [word for word in _words(name) if word not in _INPUTS | _LABELS]


def _pick(names: Iterable[str], role: str, split: str) -> str | None:
    """The array with that role in that split. `y` wins over `y_names`, and ties are an error."""
    found = [n for n in names if _role(n) == role and _split(n) == split]
    extras = {name: sum(not split_named(word) for word in _rest(name)) for name in found}
    best = [name for name in found if extras[name] == min(extras.values())]
    if len(best) > 1:
        raise ValueError(f"the {role} could be {listed(best)}. Keep one.")
    return best[0] if best else None


def _split(name: str) -> str:
    return split_named(" ".join(_words(name))) or "train"


def _read(
    where: Path, names: list[str], load: Callable[[str], np.ndarray], request: Request
) -> Source:
    parts, used, layout = {}, set(), Layout()
    try:
        for split in ("train", "val", "test"):
            key, label_key = _pick(names, "inputs", split), _pick(names, "labels", split)
            # Inputs need no such word in their name if they are alone, or "a" beside "a_labels".
            plain = [n for n in names if not _role(n) and _split(n) == split]
            partners = [n for n in plain if len(names) == 1 or _rest(n) == _rest(label_key or "")]
            key = key or next(iter(partners), None)
            if key and request.labelled and not label_key and split == "train":
                break
            if key is None or (request.labelled and label_key is None):
                continue
            used |= {key, label_key}
            raw = _inputs(_array(load, key), key)
            labels = np.full(len(raw), -1)
            if request.labelled and label_key:
                labels = _labels(_array(load, label_key), label_key, len(raw))
            if request.layout:
                inputs = conform_rows(raw, request.layout, key)
            else:
                inputs = channels_first(compact(raw))
            prefix = f"{split}/" if split_named(" ".join(_words(key))) else ""
            parts[split] = Records(inputs, labels, row_names(len(raw), prefix))
            layout |= {"16_bit": True} if raw.dtype == np.uint16 else {}
        if not parts:
            raise ValueError(f"its arrays are {listed(names)}. {_EXPECTED}")
        shapes = {split: records.inputs.shape[1:] for split, records in parts.items()}
        if len(set(shapes.values())) > 1:
            raise ValueError(f"the samples differ in shape between the splits: {shapes}.")
    except (ValueError, MemoryError) as error:
        raise ValueError(f"{where}: {error}") from error
    unused = [name for name in names if name not in used]
    return source_of(f"{where}{f' (left out: {listed(unused, 5)})' * bool(unused)}", parts, layout)


def _array(load: Callable[[str], np.ndarray], key: str) -> np.ndarray:
    try:
        return np.asarray(load(key))
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise ValueError(f"{key} is cut off or damaged ({error}).") from error
        raise ValueError(
            f"{key} holds pickled Python objects, which are never loaded. "
            "Save it with .astype(float) or .astype(str)."
        ) from error


def _inputs(inputs: np.ndarray, key: str) -> np.ndarray:
    if inputs.dtype.kind not in "biuf" or inputs.ndim < 2:
        raise ValueError(
            f"{key} must hold numbers, one row or image a sample, "
            f"but it is {inputs.dtype.name} of shape {inputs.shape}."
        )
    if inputs.ndim > 2 and math.prod(sorted(inputs.shape[1:])[-2:]) > limits.MAX_PIXELS:
        raise ValueError(f"the images in {key} are over the limit of {limits.MAX_PIXELS:,} pixels.")
    return inputs


def _labels(labels: np.ndarray, key: str, count: int) -> np.ndarray:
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
