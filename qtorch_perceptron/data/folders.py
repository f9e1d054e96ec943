"""Folders of images, reduced one by one as they are read."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from statistics import median_low

import numpy as np
from tqdm import tqdm

from qtorch_perceptron.data import limits
from qtorch_perceptron.data.images import SUFFIXES, as_displayed, open_image, pixels, reduced_size
from qtorch_perceptron.data.records import Layout, Records, Source, compact
from qtorch_perceptron.data.splits import listed, natural_order

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SYSTEM_FILES = frozenset({"__macosx", "thumbs.db", "desktop.ini"})
_IMAGES_TO_SIZE_UP = 50


def list_images(root: Path) -> tuple[list[str], list[str]]:
    """Return the relative paths of the images below `root`, in order, and of everything else."""
    images: list[str] = []
    others: list[str] = []
    for name in _walk(root, "", frozenset()):
        (images if PurePosixPath(name).suffix.lower() in SUFFIXES else others).append(name)
    if not images:
        found = f", only {listed(others, 3)}" if others else ""
        raise ValueError(f"{root}: found no PNG, JPEG, TIFF, BMP, GIF, WebP or PNM images{found}.")
    return images, others


def with_progress(names: list[str]) -> Iterable[str]:
    return tqdm(names, desc="Reading images", delay=2, leave=False, disable=None)


def read_folder(root: Path, size: int | None) -> Source:
    images, left_out = list_images(root)
    places = _places(images)
    left_out += [name for name in images if name not in places]
    if not places:
        raise ValueError(f"{root}: put the images in one subfolder for each class.")
    names = list(places)
    inputs, layout = _read_images(root, names, size)
    splits, labels = map(np.array, zip(*places.values(), strict=True))
    records = Records(inputs, labels, names)

    description = f"{len(names):,} images in {root}"
    if "full_shape" in layout:
        description += f", resized to {inputs.shape[2]}x{inputs.shape[3]}"
    if left_out:
        description += f" (left out, as not images of a class: {listed(left_out, 3)})"
    parts = {split: records.take(np.flatnonzero(splits == split)) for split in set(splits.tolist())}
    return Source(description, layout=layout, **parts)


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


def _places(names: list[str]) -> dict[str, tuple[str, str]]:
    """Return the split and the class of each image that has them."""
    # macOS stores accents as separate characters.
    folders = {name: unicodedata.normalize("NFC", name).split("/")[:-1] for name in names}
    in_splits = {
        name: (_SPLITS[parts[0].lower()], parts[1])
        for name, parts in folders.items()
        if len(parts) >= 2 and parts[0].lower() in _SPLITS
    }
    # A folder "train" with no subfolders is a class, like "car".
    if any(split == "train" for split, _ in in_splits.values()):
        return in_splits
    return {name: ("train", parts[0]) for name, parts in folders.items() if parts}


def _read_images(root: Path, names: list[str], size: int | None) -> tuple[np.ndarray, Layout]:
    sample = names[:: -(-len(names) // _IMAGES_TO_SIZE_UP)]
    widths, heights = zip(*(as_displayed(open_image(root / n)).size for n in sample), strict=True)
    typical = median_low(heights), median_low(widths)
    height, width = reduced_size(*typical, size)

    images = []
    channels, resized = 0, False
    for name in with_progress(names):
        image = as_displayed(open_image(root / name))
        resized |= image.size != (width, height)
        images.append(pixels(image, height, width))
        if len(images[-1]) > channels:
            channels = len(images[-1])
            limits.check_features(images[-1].size, root, "Set a smaller size.")
            limits.check_bytes(images[-1].nbytes * len(names), root)
    inputs = np.stack([np.broadcast_to(image, (channels, height, width)) for image in images])
    layout: Layout = {"image_files": True}
    if resized:
        layout["full_shape"] = [channels, *typical]
    return compact(inputs), layout
