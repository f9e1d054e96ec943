"""A table's samples: its rows of features, or the images that it names."""

import re
from pathlib import Path

import numpy as np

from qtorch_perceptron.data.arrays import conform_rows
from qtorch_perceptron.data.classes import class_places, classes_of
from qtorch_perceptron.data.columns import (
    split_named,
    words,
)
from qtorch_perceptron.data.readers.formats import read_grid
from qtorch_perceptron.data.readers.grid import TRUTH_VALUES, Grid, to_number
from qtorch_perceptron.data.readers.image_files import read_images
from qtorch_perceptron.data.readers.listings import find_listing
from qtorch_perceptron.data.readers.matching import as_trained, label_among
from qtorch_perceptron.data.readers.roles import Roles
from qtorch_perceptron.data.records import Layout, Records, Request, Source, compact, source_of

_MISSING = re.compile(r"|\?|-|na|n/a|nan|null|none|[+-]?inf(inity)?|#.+[!?a]", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)


def read_table(path: Path, request: Request = Request()) -> Source:  # noqa: B008
    roles = Roles(grid := read_grid(path))
    label = roles.chosen("label", [] if request.label is None else [request.label])
    keep, ignore = roles.chosen("keep", request.keep), roles.chosen("ignore", request.ignore)
    every = [column for column in range(len(roles.names)) if column not in ignore]
    index = [c for c in every if c not in label + keep and roles.is_index(c)]
    _refuse_total(roles, index)
    splits = _splits(roles, [column for column in every if column not in label + index])
    columns = [column for column in every if column not in index and column not in splits]

    layout: Layout = {}
    features: list[int] = []
    if listing := find_listing(roles, every, columns, request):
        files, columns = listing
        label = label or label_among(roles, columns, request)
        inputs, layout = read_images(path.parent, files, request)
        names = np.array(files, object)
    else:
        if request.layout:
            features, label = as_trained(roles, every, columns, label, request)
        else:
            features, label = _choose(roles, columns, label, keep)
            layout = _layout(grid, features, label)
        inputs = compact(_features(grid, features))
        if request.layout:
            inputs = conform_rows(inputs, request.layout, path)
        names = _names(roles, [column for column in index if column not in features])
    if len(label) == 1 and roles.names[label[0]]:
        layout["label"] = roles.names[label[0]]

    if not request.labelled:
        return Source(str(path), Records(inputs, np.full(len(inputs), -1), names))
    places, labels = _labels(grid, label)
    parts = {"train": (records := Records(inputs, labels[places], names))}
    if splits:
        (of_row,) = splits.values()
        parts = {name: records.take(np.flatnonzero(of_row == name)) for name in set(of_row)}
    unused = [] if listing else sorted(set(range(len(roles.names))) - {*features, *label})
    return source_of(_describe(grid, label, unused), parts, layout)


def _choose(
    roles: Roles, columns: list[int], label: list[int], keep: list[int]
) -> tuple[list[int], list[int]]:
    """The features and the label of a training table."""
    grid, is_chosen = roles.grid, bool(label)
    if len(columns) < 2:
        raise ValueError(f"{grid.path}: needs a label column and at least one column of features.")
    label = label or roles.label(columns)
    places, labels = _labels(grid, label)
    counts = np.bincount(classes := class_places(labels, classes_of(labels))[places])
    is_alone = counts[classes[0]] == 1 and (counts > 4).sum() == len(counts) - 1 > 0
    if is_alone and labels.dtype.kind == "U" and not grid.names:
        raise ValueError(
            f"{grid.path}: row {grid.frame.index[0]} could be the header, or a class's only "
            "sample. Give the table a header that names the label column 'label'."
        )
    open_ = [column for column in columns if column not in label + keep]
    left_out, follow = roles.following(open_, classes)
    if is_chosen:  # Whoever picks the label from several columns of words wants no other one.
        texts = [column for column in open_ if roles.is_text[column]]
        left_out += [c for c in texts if not any(re.match(r"\W*\d", t) for t in grid.texts(c)[1])]
    doubts = {c: "could name, count or time the rows" for c in open_ if roles.may_be_index(c)}
    doubts |= dict.fromkeys(follow, "follows from the label")
    doubts = {column: why for column, why in doubts.items() if column not in left_out}
    if doubts:
        choice = [roles.names[column] or column for column in doubts]
        raise ValueError(
            f"{grid.path}: {'; '.join(f'{grid.name(c)} {why}' for c, why in doubts.items())}. "
            f'Leave it out with --data.ignore "{choice}", or make it a feature with --data.keep.'
        )
    if not (features := [column for column in columns if column not in {*label, *left_out}]):
        raise ValueError(
            f"{grid.path}: no column is left as a feature, as each is text or a copy of the label. "
            "To use a copy, name it in keep (--data.keep)."
        )
    return features, label


def _layout(grid: Grid, features: list[int], label: list[int]) -> Layout:
    used = sorted(features + label)
    layout: Layout = {
        "label_columns": [used.index(column) for column in label],
        "left_out": sorted(set(grid.frame.columns) - set(used)),
    }
    if grid.names and len(set(names := [grid.names[c] for c in features])) == len(features):
        layout["features"] = names
    return layout


def _refuse_total(roles: Roles, index: list[int]) -> None:
    for column in index:
        cells = roles.grid.frame[column]
        if _TOTAL.fullmatch(str(cells.iloc[-1]).strip()):
            raise ValueError(
                f"{roles.grid.path}, row {cells.index[-1]}: a total is no sample. Drop it."
            )


def _features(grid: Grid, columns: list[int]) -> np.ndarray:
    values = np.empty((len(columns), len(grid.frame)), np.float32)
    problem = f"is not a finite number like -1234{grid.decimal}5, with no mark for thousands"
    for row, column in zip(values, columns, strict=True):
        with np.errstate(over="ignore"):
            row[:] = grid.numbers(column)
        grid.refuse(column, ~np.isfinite(row), problem)
    return np.ascontiguousarray(values.T)


def _splits(roles: Roles, columns: list[int]) -> dict[int, np.ndarray]:
    """The column that says "train" or "test" in every row, if any, with each row's split."""
    for column in columns:
        if roles.is_text[column] and len((cells := roles.grid.texts(column))[1]) <= 6:
            named = [len(words(text)) < 3 and split_named(text) for text in cells[1]]
            if all(named):
                return {column: np.array(named, object)[cells[0]]}
    return {}


def _labels(grid: Grid, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct labels, and those."""
    if len(columns) > 1:
        values = _features(grid, columns)
        grid.refuse(columns[0], values.sum(axis=1) != 1, "starts a label that is not one-hot")
        return values.argmax(axis=1), np.arange(len(columns))
    places, texts = grid.texts(columns[0])
    numbers = np.array(list(map(to_number, texts)))
    is_word, cells = ~np.isfinite(numbers), np.array(texts)
    # "NA" is a class among other words, and a gap among numbers.
    has_gaps = not is_word.all() and all(map(_MISSING.fullmatch, cells[is_word]))
    grid.refuse(columns[0], (is_word if has_gaps else cells == "")[places], "is not a class")
    if is_word.any() or any(re.fullmatch(r"0\d+|\d{16,}", text) for text in texts):
        return places, cells
    if all(text.lower() in TRUTH_VALUES for text in texts):
        return places, numbers.astype(bool)
    is_whole = (numbers == numbers.round()).all() and np.abs(numbers).max() < 2**53
    return places, numbers.astype(np.int64) if is_whole else numbers


def _names(roles: Roles, index: list[int]) -> np.ndarray:
    for column in index:
        if not roles.is_blank[column]:
            cells = roles.grid.frame[column].convert_dtypes()  # An empty row makes 7 into 7.0.
            return cells.to_numpy(na_value="") if cells.hasnans else cells.to_numpy()
    return np.arange(len(roles.grid.frame))


def _describe(grid: Grid, label: list[int], unused: list[int]) -> str:
    one_hot = f"the last {len(label)} columns, one-hot"
    picks = [f"data from row {grid.frame.index[0]}"]
    picks.append(f"label: {grid.name(label[0]) if len(label) == 1 else one_hot}")
    if unused:
        picks.append(f"not features: {', '.join(map(grid.name, unused))}")
    return f"{grid.path} ({'; '.join(picks)})"
