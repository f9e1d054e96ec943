"""Which columns of a table name its rows, and which hold its labels."""

import numpy as np

from qtorch_perceptron.data.columns import LABEL_NAMES, is_index_name, name_key
from qtorch_perceptron.data.grid import Grid
from qtorch_perceptron.data.splits import listed

_MANY_CLASSES = 20
_PIXEL_TABLE_WIDTH = 16
_ONE_HOT_WIDTHS = range(3, 101)


def index_columns(grid: Grid) -> list[int]:
    """Return the columns that identify rows or are blank. The first gives the rows' names."""
    names = grid.header.names
    found = [column for column, name in enumerate(names or ()) if is_index_name(name)]
    # Past the first column, a missing name alone does not make an index.
    found = [c for c in found if c == 0 or (names and names[c]) or not any(grid.texts(c))]
    if 0 not in found and not (names and name_key(names[0]) in LABEL_NAMES):
        first, count = grid.numbers[:, 0], len(grid.numbers)
        row_numbers = first[0] in (0, 1) and count > 2 and (np.diff(first) == 1).all()
        distinct_text = _is_text(grid)[0] and len(set(grid.texts(0))) == count
        if (row_numbers and not names) or distinct_text or not any(grid.texts(0)):
            found.insert(0, 0)
    return found


def chosen_column(grid: Grid, label: str | int) -> int:
    """Resolve a column's name, or its position counted from 0."""
    names, width = grid.header.names or [], grid.header.width
    if isinstance(label, int) and -width <= label < width:
        return label % width
    matches = [c for c, name in enumerate(names) if name == str(label)] or [
        c for c, name in enumerate(names) if name_key(name) == name_key(str(label))
    ]
    if len(matches) != 1:
        known = f"Its columns are {listed(names)}" if names else f"It has {width} unnamed columns"
        raise ValueError(f"{grid.path}: label={label!r} does not name one column. {known}.")
    return matches[0]


def label_columns(grid: Grid, columns: list[int]) -> list[int]:
    """Find the label among `columns`: by name, as the only text, or as one end of the table.

    Several columns come back for a one-hot label.
    """
    keys = [name_key(name) for name in grid.header.names or ()]
    named = [c for c in columns if keys and keys[c] in LABEL_NAMES - {"y"}]
    named_y = [c for c in columns if keys and keys[c] == "y" and "x" not in keys]
    is_text = _is_text(grid)
    candidates = named or [c for c in columns if is_text[c]] or named_y
    if not candidates:
        candidates = _class_like_ends(grid, columns)
        if columns[0] not in candidates and (one_hot := _one_hot_tail(grid, columns)):
            return one_hot
    if len(candidates) == 1:
        return candidates
    either = " or ".join(grid.name(column) for column in candidates[:3])
    raise ValueError(
        f"{grid.path}: the label column is unclear"
        f"{f', as it could be {either}' if either else ''}. Head it 'label', or set the label "
        "option (--data.label) to its name or position: 0 is the first, -1 the last."
    )


def _is_text(grid: Grid) -> np.ndarray:
    return np.isnan(grid.numbers).mean(axis=0) > 0.5


def _class_like_ends(grid: Grid, columns: list[int]) -> list[int]:
    ends = {}
    for column in (columns[0], columns[-1]):
        values, counts = _distinct(grid.numbers[:, column])
        whole = (values == values.round()).all()
        if 2 <= len(values) <= max(2, len(grid.numbers) / 2) and (whole or len(values) <= 5):
            ends[column] = values, counts
    if len(ends) < 2:
        return list(ends)
    if len(columns) < _PIXEL_TABLE_WIDTH:
        fewest = min(len(values) for values, _ in ends.values())
        return [c for c, (v, _) in ends.items() if len(v) <= max(_MANY_CLASSES, 5 * fewest)]

    # A corner pixel takes the values of the other pixels, or is nearly always background.
    pixel_values, _ = _distinct(grid.numbers[:1000, columns[1:-1]])
    return [
        column
        for column, (values, counts) in ends.items()
        if not np.array_equal(values, pixel_values)
        and not (len(values) > 2 and counts.max() > 0.8 * counts.sum())
    ]


def _distinct(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # A bad cell must not sway the choice of a label: it gets its own message afterwards.
    return np.unique(numbers[np.isfinite(numbers)], return_counts=True)


def _one_hot_tail(grid: Grid, columns: list[int]) -> list[int]:
    ones = np.zeros(len(grid.numbers))
    for width, column in enumerate(reversed(columns[1:]), start=1):
        values = grid.numbers[:, column]
        ones += values
        if not np.isin(values, (0, 1)).all() or ones.max() > 1:
            break
        if width in _ONE_HOT_WIDTHS and ones.min() == 1:
            return columns[-width:]
    return []
