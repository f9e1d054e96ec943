"""Folders of images: which part of a path is the split, and which the class."""

import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from qtorch_perceptron.data.columns import is_image_name, name_key, split_named, words
from qtorch_perceptron.data.readers.image_files import read_images
from qtorch_perceptron.data.records import Column, Records, Request, Source, source_of
from qtorch_perceptron.data.splits import listed, natural_order

_SYSTEM_FILES = frozenset({"__macosx", "thumbs.db", "desktop.ini"})
_PLAIN_FOLDERS = frozenset({"images", "imgs", "data", "dataset"})

Paths = dict[str, list[str]]  # The folders on the way to each image.


def list_files(root: Path) -> tuple[list[str], list[str]]:
    """Return the relative paths of the images below `root`, in order, and of everything else."""
    images: list[str] = []
    others: list[str] = []
    for name in _walk(root, "", frozenset()):
        (images if is_image_name(name) else others).append(name)
    return images, others


def has_class_folders(images: list[str]) -> bool:
    paths = _unwrapped(_paths(images), Request())
    folders = {part for parts in paths.values() for part in parts if not _is_wrapper(part)}
    return len(folders) > 1


def read_folder(root: Path, request: Request = Request()) -> Source:  # noqa: B008
    images, left_out = list_files(root)
    if not images:
        found = f", only {listed(left_out, 3)}" if left_out else ""
        raise ValueError(f"{root}: found no PNG, JPEG, TIFF, BMP, GIF, WebP or PNM images{found}.")
    if request.ignore or request.keep:
        raise ValueError(f"ignore and keep are for tables, and {root} is a folder of images.")
    if not request.labelled:
        if left_out:
            warnings.warn(f"{root}: left out, as not images: {listed(left_out, 3)}.", stacklevel=2)
        inputs, _ = read_images(root, images, request)
        return Source(str(root), Records(inputs, np.full(len(images), -1), images))

    paths = _unwrapped(_paths(images), request)
    label = _label_as_trained(paths, request) if request.label is None else request.label
    places = _places(root, paths, label, request)
    left_out += [name for name in images if name not in places]
    inputs, layout = read_images(root, names := list(places), request)
    if label is not None:
        layout["label"] = label
    splits, labels = map(np.array, zip(*places.values(), strict=True))
    records = Records(inputs, labels, names)

    description = f"{len(names):,} images in {root}"
    if "full_shape" in layout:
        description += f", resized to {inputs.shape[2]}x{inputs.shape[3]}"
    if left_out:
        description += f" (left out, as not images of a class: {listed(left_out, 3)})"
    parts = {split: records.take(np.flatnonzero(splits == split)) for split in set(splits.tolist())}
    return source_of(description, parts, layout)


def _walk(folder: Path, prefix: str, parents: frozenset[Path]) -> Iterator[str]:
    """Yield the files and empty folders below `folder`, without hidden and system files."""
    if (real := folder.resolve()) in parents:
        raise ValueError(f"{folder}: this link leads back to a folder above it. Remove it.")
    with os.scandir(folder) as scan:
        entries = [e for e in scan if e.name[0] != "." and e.name.lower() not in _SYSTEM_FILES]
    if prefix and not entries:
        yield prefix
    for entry in sorted(entries, key=lambda entry: natural_order(entry.name)):
        if entry.is_dir():
            yield from _walk(Path(entry), f"{prefix}{entry.name}/", parents | {real})
        else:
            yield prefix + entry.name


def _paths(images: list[str]) -> Paths:
    # macOS stores accents as separate characters.
    return {name: unicodedata.normalize("NFC", name).split("/")[:-1] for name in images}


def _unwrapped(paths: Paths, request: Request) -> Paths:
    """Without the folders that hold everything, as an archive's top folder does."""
    classes = {name_key(str(label)) for label in request.classes}
    while len(tops := {parts[0] for parts in paths.values() if parts}) == 1:
        if name_key(tops.pop()) in classes or max(map(len, paths.values())) < 2:
            break
        paths = {name: parts[1:] for name, parts in paths.items()}
    return paths


def _label_as_trained(paths: Paths, request: Request) -> Column | None:
    """Where a trained model's classes are, if its training data needed a choice."""
    classes = {name_key(str(label)) for label in request.classes}
    levels = {n for parts in paths.values() for n, f in enumerate(parts) if name_key(f) in classes}
    chosen = (request.layout or {}).get("label")
    if isinstance(chosen, int) and levels:
        return min(levels)
    return "name" if chosen == "name" and not levels else None


def _is_wrapper(folder: str) -> bool:
    return folder.lower() in _PLAIN_FOLDERS or split_named(folder) is not None


def _places(
    root: Path, paths: Paths, label: Column | None, request: Request
) -> dict[str, tuple[str, str]]:
    """Return the split and the class of each image that has them."""
    if label == "name":
        stems = {name: re.match(r"[^\W\d_]+|\d+(?=[_ -])", name.split("/")[-1]) for name in paths}
        places = {n: (_split_in(paths[n]), stem[0]) for n, stem in stems.items() if stem}
    elif isinstance(label, int):
        deep = {name: parts for name, parts in paths.items() if -len(parts) <= label < len(parts)}
        places = {
            n: (_split_in([f for f in p if f != p[label]]), p[label]) for n, p in deep.items()
        }
    elif label is None:
        places = _found_places(root, {n: parts for n, parts in paths.items() if parts}, request)
    else:
        raise ValueError(f"{root}: for images, label is a folder level or 'name', not {label!r}.")
    if not places:
        raise ValueError(
            f"{root}: put the images in one subfolder for each class, or beside a table of their "
            "names and labels. If the class starts each file's name, set --data.label name."
        )
    return places


def _split_in(folders: list[str]) -> str:
    return next(filter(None, map(split_named, folders)), "train")


def _found_places(root: Path, paths: Paths, request: Request) -> dict[str, tuple[str, str]]:
    below: dict[str, set[str]] = {}
    for top, *rest in paths.values():
        below.setdefault(top, set()).update(rest[:1])
    classes = {name_key(str(label)) for label in request.classes}
    splits = {top: s for top in below if name_key(top) not in classes and (s := split_named(top))}
    kinds = set(splits.values())
    # Alone among other folders, "train" with no subfolders is a class, like "car".
    is_split = (len(kinds) > 1 and "train" in kinds) or (splits and len(splits) == len(below) > 1)
    if is_split and any(below[top] for top in splits) and 2 * len(splits) >= len(below):
        if len(splits) > len(kinds):
            raise ValueError(f"{root}: two of {listed(list(splits))} name one split. Keep one.")
        places = {}
        for name, (top, *rest) in paths.items():
            while len(rest) > 1 and (rest[0] == top or rest[0].lower() in _PLAIN_FOLDERS):
                rest = rest[1:]
            if top in splits and rest and rest[0] != top:
                places[name] = splits[top], rest[0]
        return places
    seconds = [folder for folders in below.values() for folder in folders]
    if seconds and all(map(split_named, seconds)):
        return {name: (_split_in(parts[1:]), parts[0]) for name, parts in paths.items()}
    shared = [folder for folder, count in Counter(seconds).items() if count > 1]
    is_known = classes >= set(map(name_key, below))
    is_nested = any(below[top] and words(top) in (["train"], ["training"]) for top in splits)
    if not is_known and (is_split or is_nested or len(shared) > 1):
        other = f"{listed(sorted(set(seconds)), 5)} (--data.label 1)"
        raise ValueError(
            f"{root}: the classes could be {listed(list(below), 5)} (--data.label 0), or "
            f"{other if seconds else 'the start of each file name (--data.label name)'}."
        )
    return {name: ("train", parts[0]) for name, parts in paths.items()}
