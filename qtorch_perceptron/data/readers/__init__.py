"""One reader for each format, and the choice among them."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from qtorch_perceptron.data.classes import distinct_labels
from qtorch_perceptron.data.columns import split_named
from qtorch_perceptron.data.images import SUFFIXES
from qtorch_perceptron.data.readers import arrays, folders
from qtorch_perceptron.data.readers.image_files import read_images
from qtorch_perceptron.data.readers.unpacking import ARCHIVES, plain_name, unpack
from qtorch_perceptron.data.records import Records, Request, Source, joined, source_of
from qtorch_perceptron.data.splits import listed

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")


def read_path(path: Path, request: Request) -> Source:
    """Read a file or folder, for training or, given a layout, for a trained model."""
    suffix = path.suffix.lower()
    if path.is_dir():
        return _read_directory(path, request)
    if path.name.lower().endswith(ARCHIVES):
        return _read_archive(path, request)
    if suffix in SUFFIXES:
        if request.labelled:
            raise ValueError(f"{path} is one image. Give a folder with a subfolder for each class.")
        inputs, _ = read_images(path.parent, [path.name], request)
        return Source(str(path), Records(inputs, np.full(1, -1), [path.name]))
    if suffix == ".npz" or arrays.is_array_file(path):
        refuse_table_options(path, request)
        return (arrays.read_npz if suffix == ".npz" else arrays.read_array_files)(path, request)
    return _read_tables([path], request)


def refuse_table_options(where: object, request: Request) -> None:
    for name in ("label", "ignore", "keep"):
        if (value := getattr(request, name)) not in (None, ()):
            raise ValueError(f"{name}={value!r} is for tables, and {where} is not one.")


def _read_directory(root: Path, request: Request) -> Source:
    images, others = folders.list_files(root)
    if images and (not request.labelled or request.label == "name"):
        return folders.read_folder(root, request)
    files = [root / name for name in others if not name.endswith("/")]
    tables = _nearest([file for file in files if plain_name(file).suffix in _TABLES])
    if images:
        by_table = tables and not folders.has_class_folders(images)
        return _read_tables(tables, request) if by_table else folders.read_folder(root, request)
    if array_files := _nearest(list(filter(arrays.is_array_file, files))):
        if len(homes := sorted({str(file.parent) for file in array_files})) > 1:
            raise ValueError(f"{root}: the arrays could be those in {listed(homes)}. Give one.")
        refuse_table_options(root, request)
        return arrays.read_array_files(array_files[0].parent, request)
    if tables and all(file.parent == tables[0].parent for file in tables):
        return _read_tables(tables, request)
    # An archive within an archive could go on without end.
    if len(files) == 1 and not files[0].name.lower().endswith(ARCHIVES):
        return read_path(files[0], request)
    return folders.read_folder(root, request)


def _nearest(files: list[Path]) -> list[Path]:
    depth = min((len(file.parts) for file in files), default=0)
    return [file for file in files if len(file.parts) == depth]


def _read_tables(paths: list[Path], request: Request) -> Source:
    """One table, or one for each split, of which the later are read like the first."""
    from qtorch_perceptron.data.readers.matching import LabelsMissing  # these import pandas
    from qtorch_perceptron.data.readers.tables import read_table

    if len(paths) == 1:
        return read_table(paths[0], request)
    named = {path: split for path in paths if (split := split_named(path.name))}
    by_split = {split: path for path, split in named.items()}
    if "train" not in by_split or len(by_split) < len(named):
        choices = listed([path.name for path in paths])
        raise ValueError(f"{paths[0].parent}: the table could be {choices}. Give its path.")
    first = read_table(by_split.pop("train"), request)
    parts, descriptions = first.parts, [first.description]
    layout = request.layout or first.layout | {"shape": list(first.train.inputs.shape[1:])}
    like_first = Request(layout=layout, classes=distinct_labels(first.train.labels))
    for split, path in by_split.items():
        try:
            other = read_table(path, request if request.layout else like_first)
        except LabelsMissing:
            descriptions.append(f"not {path.name}, which has no labels")
        else:
            parts[split] = joined(list(other.parts.values()))
            descriptions.append(path.name)
    return source_of(" and ".join(descriptions), parts, first.layout)


def _read_archive(path: Path, request: Request) -> Source:
    """Unpacked into a temporary folder, of which no message should speak."""
    with TemporaryDirectory() as scratch:
        unpack(path, Path(scratch))
        try:
            source = _read_directory(Path(scratch), request)
        except ValueError as error:
            raise ValueError(str(error).replace(scratch, str(path))) from error
    return replace(source, description=source.description.replace(scratch, str(path)))
