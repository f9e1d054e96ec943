"""Tables that list image files, such as `filename,label`."""

import os
from pathlib import Path, PurePosixPath

from qtorch_perceptron.data.columns import is_image_name, is_label_name, split_named, words
from qtorch_perceptron.data.readers.roles import Roles
from qtorch_perceptron.data.records import Request
from qtorch_perceptron.data.splits import listed

_ABOUT_A_FILE = frozenset({"width", "height", "w", "h", "channels", "depth", "size", "bytes"})
_FEW_NOTES = 3


def find_listing(
    roles: Roles, every: list[int], columns: list[int], request: Request
) -> tuple[list[str], list[int]] | None:
    """The images that a table names, relative to its folder, and the columns left for a label.

    `columns` are those of `every` that are no index. None means a table of features.
    """
    grid, layout = roles.grid, request.layout
    if layout and "label_columns" in layout:
        return None
    firsts = {column: str(grid.frame[column].iloc[0]).strip() for column in every}
    named = [c for c in every if is_image_name(firsts[c])]
    others = [c for c in columns if c not in named and not _is_about_a_file(roles.names[c])]
    numeric = [c for c in others if not (roles.is_text[c] or is_label_name(roles.names[c]))]
    # With nothing beside the label, an index may be the files' names without their suffix.
    index = sorted({*every} - {*columns}) if len(others) <= 1 else []
    if (column := next(iter(named + index), None)) is None:
        return None
    places, texts = grid.texts(column)
    files = _locate(grid.path, [text.replace("\\", "/") for text in texts])
    if not any(files) and (len(others) > 1 or not named):
        return None
    if missing := [text for text, file in zip(texts, files, strict=True) if file is None]:
        raise ValueError(
            f"{grid.path}: these images are not in or below its folder: {listed(missing, 3)}. "
            f"To train on the table's own columns, set --data.ignore {column}."
        )
    if len(numeric) > _FEW_NOTES and not (layout or column in roles.chosen("keep", request.keep)):
        raise ValueError(
            f"{grid.path}: the inputs could be the images in {grid.name(column)} (--data.keep "
            f"{column}), or the columns of numbers (--data.ignore {column})."
        )
    return [files[place] or "" for place in places], others


def _is_about_a_file(name: str) -> bool:
    return bool(said := set(words(name)) - {"image", "img", "file"}) and said <= _ABOUT_A_FILE


def _locate(table: Path, names: list[str]) -> list[str | None]:
    """Each name is a path from the table's folder, or the end of one, with or without a suffix."""
    root = table.parent
    if all(os.path.isfile(root / name) for name in names):  # noqa: PTH113
        return list(names)
    by_ending: dict[str, list[str]] = {}
    for file in (f for depth in range(3) for f in root.glob("*/" * depth + "*.*")):
        if is_image_name(file.name):
            parts = file.relative_to(root).parts
            for ending in ("/".join(parts[start:]) for start in range(len(parts))):
                for key in (ending, ending.removesuffix(file.suffix)):
                    by_ending.setdefault(key, []).append("/".join(parts))

    def locate(name: str) -> str | None:
        found = by_ending.get(name.removeprefix("./"), [])
        if len(found) > 1:  # train.csv means train/1.png, and not test/1.png
            split = split_named(table.name) or "train"
            found = [
                f for f in found if split_named(str(PurePosixPath(f).parent)) == split
            ] or found
        if len(found) > 1:
            raise ValueError(f"{table}: {name!r} could be {listed(found)}. Give its whole path.")
        return found[0] if found else None

    return list(map(locate, names))
