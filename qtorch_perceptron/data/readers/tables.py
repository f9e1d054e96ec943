"""A table's samples: its rows of features, or the images that it names."""

import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from qtorch_perceptron.data.arrays import conform_rows
from qtorch_perceptron.data.columns import (
    is_label_name,
    match_columns,
    name_key,
    split_named,
    words,
)
from qtorch_perceptron.data.readers.formats import read_grid
from qtorch_perceptron.data.readers.grid import TRUTH_VALUES, Grid, to_number
from qtorch_perceptron.data.readers.image_files import read_images
from qtorch_perceptron.data.readers.listings import find_listing
from qtorch_perceptron.data.readers.roles import Roles
from qtorch_perceptron.data.records import Layout, Records, Request, Source, compact, source_of

_MISSING = re.compile(r"|\?|-|na|n/a|nan|null|none|[+-]?inf(inity)?|#.+[!?a]", re.IGNORECASE)
_ROWS_TO_TELL_A_LABEL = 30


def read_table(path: Path, request: Request = Request()) -> Source:  # noqa: B008
    roles = Roles(grid := read_grid(path))
    label = roles.chosen("label", [] if request.label is None else [request.label])
    keep, ignore = roles.chosen("keep", request.keep), roles.chosen("ignore", request.ignore)
    every = [column for column in range(len(roles.names)) if column not in ignore]
    index = [c for c in every if c not in label + keep and roles.is_index(c)]
    splits = _splits(roles, [column for column in every if column not in label])
    columns = [column for column in every if column not in index and column not in splits]

    layout: Layout = {}
    features: list[int] = []
    if listing := find_listing(roles, every, columns, request):
        files, columns = listing
        label = label or _label_as_trained(roles, columns, request)
        inputs, layout = read_images(path.parent, files, request)
        names = np.array(files, object)
    else:
        if request.layout:
            features, label = _as_trained(roles, every, columns, label, request)
        else:
            features, label = _choose(roles, columns, label, keep)
            layout = _layout(grid, features, label)
        inputs = compact(grid.features(features))
        if request.layout:
            inputs = conform_rows(inputs, request.layout, path)
        names = _names(roles, [column for column in index if column not in features])
    if len(label) == 1 and roles.names[label[0]]:
        layout["label"] = roles.names[label[0]]

    labels = _labels(grid, label) if request.labelled else np.full(len(inputs), -1)
    parts = {"train": (records := Records(inputs, labels, names))}
    if splits and request.labelled:
        (of_row,) = splits.values()
        parts = {name: records.take(np.flatnonzero(of_row == name)) for name in set(of_row)}
    unused = [c for c in range(len(roles.names)) if c not in {*features, *label}] * (not listing)
    return source_of(_describe(grid, label, unused), parts, layout)


def _choose(
    roles: Roles, columns: list[int], label: list[int], keep: list[int]
) -> tuple[list[int], list[int]]:
    """The features and the label of a training table."""
    grid, is_chosen = roles.grid, bool(label)
    if len(columns) < 2:
        raise ValueError(f"{grid.path}: needs a label column and at least one column of features.")
    label = label or roles.label(columns)
    classes = grid.texts(label[0])[0] if len(label) == 1 else _labels(grid, label)
    first, *others = np.bincount(classes)
    if not grid.names and roles.is_text[label[0]] and first == 1 and min(others, default=0) > 4:
        raise ValueError(
            f"{grid.path}: row {grid.frame.index[0]} could be the header, or a class's only "
            "sample. Give the table a header that names the label column 'label'."
        )
    open_ = [column for column in columns if column not in label + keep]
    left_out, follow = roles.following(open_, classes)
    if is_chosen:  # Whoever picks the label from several columns of words wants no other one.
        texts = [column for column in open_ if roles.is_text[column]]
        left_out += [c for c in texts if not any(re.match(r"\W*\d", t) for t in grid.texts(c)[1])]
    doubts = {c: "follows from the label" for c in follow if c not in left_out}
    doubts |= {c: "could count or time the rows" for c in open_ if roles.may_be_index(c)}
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


def _as_trained(
    roles: Roles, every: list[int], columns: list[int], label: list[int], request: Request
) -> tuple[list[int], list[int]]:
    """The features and the label of a new table: by name if both tables have names."""
    grid, layout = roles.grid, request.layout or {}
    if grid.names and (features := match_columns(grid.names, layout, grid.path)):
        others = sorted(set(columns) - set(features))
        return features, label or _label_as_trained(roles, others, request)
    wanted = math.prod(layout.get("full_shape") or layout["shape"])
    trained, left_out = layout.get("label_columns", []), layout.get("left_out", [])
    if left_out and len(every) == len(roles.names) == wanted + len(trained) + len(left_out):
        columns = [column for column in every if column not in left_out]
    elif len(every) == wanted + len(label) and not grid.names:
        columns = every
    extra = len(columns) - wanted
    if not label and extra > 0 and extra in (1, len(trained)):
        label = _label_by_position(
            roles, columns, trained if extra == len(trained) else [], request
        )
    if extra != len(label) or (request.labelled and not label):
        raise ValueError(
            f"{grid.path}: the model takes {wanted:,} features, in shape {tuple(layout['shape'])}"
            f"{', and a label to score' * request.labelled}, but the table has {len(columns):,} "
            "columns besides any index."
        )
    return [column for column in columns if column not in label], label


def _label_by_position(
    roles: Roles, columns: list[int], positions: list[int], request: Request
) -> list[int]:
    """Take the label from where it was in training, unless the table shows otherwise."""
    grid, trained, found = roles.grid, [columns[position] for position in positions], []
    if not trained:
        return roles.label(columns)
    texts = [column for column in columns if roles.is_text[column]]
    if len(plain := [c for c in columns if is_label_name(roles.names[c])] or texts) == len(trained):
        return plain
    with suppress(ValueError):
        found = roles.label(columns)
    has_moved = found not in ([], trained) and len(grid.frame) >= _ROWS_TO_TELL_A_LABEL
    # One column too many may as well be an index, so it must hold the model's classes.
    known = {to_number(str(label)) for label in request.classes} if len(trained) == 1 else {0, 1}
    is_open = not known or (request.layout or {}).get("task") or roles.is_blank[trained[0]]
    fits = roles.is_class_like(trained[0]) or not roles.may_be_index(columns[0])
    if has_moved or not (fits if is_open else np.isin(grid.numbers(trained[0]), [*known]).any()):
        raise ValueError(
            f"{grid.path}: the label was {grid.name(trained[0])} in training, but does not seem "
            "to be here. Set --data.label, or leave an index out, as with --data.ignore 0."
        )
    return trained


def _label_as_trained(roles: Roles, columns: list[int], request: Request) -> list[int]:
    """The label among the columns that are no inputs: under its name in training, or found."""
    if not request.labelled:
        return []
    layout = request.layout or {}
    name = name_key(str(layout.get("label", "label")))
    if named := [c for c in range(len(roles.names)) if name_key(roles.names[c]) == name]:
        return named[:1]
    if not columns:
        raise LabelsMissing(f"{roles.grid.path}: has no label column. Add one, or use predict.")
    is_one_hot = len(columns) == len(layout.get("label_columns", ())) > 1
    return columns if is_one_hot or len(columns) == 1 else roles.label(columns)


class LabelsMissing(ValueError):
    """The table can be predicted, but not scored."""


def _splits(roles: Roles, columns: list[int]) -> dict[int, np.ndarray]:
    """The column that says "train" or "test" in every row, if any, with each row's split."""
    for column in columns:
        if roles.is_text[column] and len((cells := roles.grid.texts(column))[1]) <= 6:
            named = [len(words(text)) < 3 and split_named(text) for text in cells[1]]
            if all(named):
                return {column: np.array(named, object)[cells[0]]}
    return {}


def _labels(grid: Grid, columns: list[int]) -> np.ndarray:
    if len(columns) > 1:
        values = grid.features(columns)
        grid.refuse(columns[0], values.sum(axis=1) != 1, "starts a label that is not one-hot")
        return values.argmax(axis=1)
    places, texts = grid.texts(columns[0])
    numbers = np.array(list(map(to_number, texts)))
    is_word, cells = ~np.isfinite(numbers), np.array(texts)
    # "NA" is a class among other words, and a gap among numbers.
    has_gaps = not is_word.all() and all(map(_MISSING.fullmatch, cells[is_word]))
    grid.refuse(columns[0], (is_word if has_gaps else cells == "")[places], "is not a class")
    if is_word.any() or any(re.fullmatch(r"0\d+|\d{16,}", text) for text in texts):
        return cells[places]
    if all(text.lower() in TRUTH_VALUES for text in texts):
        return numbers.astype(bool)[places]
    is_whole = (numbers == numbers.round()).all() and np.abs(numbers).max() < 2**53
    return (numbers.astype(np.int64) if is_whole else numbers)[places]


def _names(roles: Roles, index: list[int]) -> np.ndarray:
    for column in index:
        if not roles.is_blank[column]:
            cells = roles.grid.frame[column].convert_dtypes()  # An empty row makes 7 into 7.0.
            return cells.to_numpy(na_value="") if cells.hasnans else cells.to_numpy()
    return np.arange(len(roles.grid.frame))


def _describe(grid: Grid, label: list[int], unused: list[int]) -> str:
    picks = [f"data from row {grid.frame.index[0]}"]
    if label:
        one_hot = f"the last {len(label)} columns, one-hot"
        picks.append(f"label: {grid.name(label[0]) if len(label) == 1 else one_hot}")
    if unused:
        picks.append(f"not features: {', '.join(map(grid.name, unused))}")
    return f"{grid.path} ({'; '.join(picks)})"
