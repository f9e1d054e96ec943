"""Text tables of features, with or without a label."""

import math
import re
from pathlib import Path

import numpy as np

from qtorch_perceptron.data.columns import LABEL_NAMES, match_columns, name_key
from qtorch_perceptron.data.grid import Grid, read_grid
from qtorch_perceptron.data.header import TRUTH_VALUES, to_number
from qtorch_perceptron.data.records import Layout, Records, Source, compact, row_names
from qtorch_perceptron.data.roles import chosen_column, index_columns, label_columns

_MISSING = re.compile(r"|\?|-|na|n/a|nan|null|none|[+-]?inf(inity)?|#.+[!?a]", re.IGNORECASE)
_ZERO_PADDED = re.compile(r"0\d+")
_ROWS_TO_TELL_A_LABEL = 30


def read_table(path: Path, label: str | int | None = None) -> Source:
    grid = read_grid(path)
    chosen = [] if label is None else [chosen_column(grid, label)]
    index = [column for column in index_columns(grid) if column not in chosen]
    columns = [column for column in range(grid.header.width) if column not in index]
    if len(columns) < 2:
        raise ValueError(f"{path}: needs a label column and at least one column of features.")
    labels = chosen or label_columns(grid, columns)
    features = [column for column in columns if column not in labels]

    layout: Layout = {"label_columns": [columns.index(column) for column in labels]}
    if grid.header.names:
        names = [grid.header.names[column] for column in features]
        if len(set(names)) == len(names):
            layout["features"] = names
    records = Records(compact(grid.features(features)), _labels(grid, labels), _names(grid, index))
    return Source(_describe(grid, labels, index), records, layout=layout)


def read_table_inputs(path: Path, layout: Layout) -> tuple[np.ndarray, list[str]]:
    """Return the model's features from a table, and the names of its rows."""
    grid = read_grid(path)
    index = index_columns(grid)
    features = match_columns(grid.header.names, layout, path) if grid.header.names else None
    if features is None:
        features = _features_by_order(grid, index, layout)
    index = [column for column in index if column not in features]
    values = grid.features(features)
    if len(shape := _stored_shape(layout)) == 3 and shape[0] == 1:
        values = values.reshape(-1, *shape)
    return values, _names(grid, index)


def _stored_shape(layout: Layout) -> list[int]:
    return layout.get("full_shape") or layout["shape"]


def _features_by_order(grid: Grid, index: list[int], layout: Layout) -> list[int]:
    wanted = math.prod(_stored_shape(layout))
    names, width = grid.header.names, grid.header.width
    if width == wanted and not names:
        return list(range(width))
    columns = [column for column in range(width) if column not in index]
    is_named = any(name_key(name) in LABEL_NAMES for name in names or ())
    trained = layout.get("label_columns", [])
    if len(columns) == wanted + 1 and (is_named or len(trained) != 1):
        labels = label_columns(grid, columns)
    elif trained and len(columns) == wanted + len(trained):
        labels = _label_as_trained(grid, columns, [columns[position] for position in trained])
    elif len(columns) == wanted:
        labels = []
    else:
        raise ValueError(
            f"{grid.path}: the model takes {wanted:,} features, in shape {tuple(layout['shape'])}, "
            f"but the table has {len(columns):,} columns."
        )
    return [column for column in columns if column not in labels]


def _label_as_trained(grid: Grid, columns: list[int], trained: list[int]) -> list[int]:
    """Take the label from where it was in training, unless the table shows it elsewhere."""
    try:
        found = label_columns(grid, columns)
    except ValueError:
        return trained
    if len(found) == len(trained) and np.isnan(grid.numbers[:, found]).all():
        return found
    if found != trained and len(grid.numbers) >= _ROWS_TO_TELL_A_LABEL:
        raise ValueError(
            f"{grid.path}: the label was {grid.name(trained[0])} in training, but here "
            f"{grid.name(found[0])} looks like it. Head the label column 'label', or remove it."
        )
    return trained


def _labels(grid: Grid, columns: list[int]) -> np.ndarray:
    if len(columns) > 1:
        return grid.numbers[:, columns].argmax(axis=1)
    texts = grid.texts(columns[0])
    values = {text: to_number(text) for text in texts}
    words = [text for text, value in values.items() if not math.isfinite(value)]
    # "NA" is a class among other words, and a gap among numbers.
    if "" in words or (words and len(words) < len(values) and all(map(_MISSING.fullmatch, words))):
        row = texts.index("" if "" in words else words[0])
        raise grid.error(row, columns[0], "is not a class. Give the row a label or drop it.")
    if words or any(map(_ZERO_PADDED.fullmatch, values)):
        return np.array(texts)
    numbers = np.array([values[text] for text in texts])
    if all(text.lower() in TRUTH_VALUES for text in values):
        return numbers.astype(bool)
    if np.abs(numbers).max() >= 2**53:
        return np.array(texts)
    return numbers.astype(np.int64) if (numbers == numbers.round()).all() else numbers


def _names(grid: Grid, index: list[int]) -> list[str]:
    filled = (texts for column in index if any(texts := grid.texts(column)))
    return next(filled, None) or row_names(len(grid.numbers))


def _describe(grid: Grid, labels: list[int], index: list[int]) -> str:
    one_hot = f"the last {len(labels)} columns, one-hot"
    picks = [f"label: {grid.name(labels[0]) if len(labels) == 1 else one_hot}"]
    if grid.header.names:
        picks.append(f"column names: row {grid.header.first_data_line - 1}")
    if grid.header.title_lines:
        picks.append(f"title rows skipped: {grid.header.title_lines}")
    if index:
        picks.append(f"not features: {', '.join(map(grid.name, index))}")
    return f"{grid.path} ({'; '.join(picks)})"
