"""Finding a trained model's features and label in a new table."""

import math
from contextlib import suppress

import numpy as np

from qtorch_perceptron.data.classes import class_places
from qtorch_perceptron.data.columns import is_label_name, match_columns, name_key
from qtorch_perceptron.data.readers.roles import Roles
from qtorch_perceptron.data.records import Request

_ROWS_TO_TELL_A_LABEL = 30


class LabelsMissing(ValueError):
    """The table can be predicted, but not scored."""


def as_trained(
    roles: Roles, every: list[int], columns: list[int], label: list[int], request: Request
) -> tuple[list[int], list[int]]:
    """The features and the label: by name if both tables have names, and otherwise by order.

    `columns` are those of `every` that are no index, and `label` is the user's choice, if any.
    """
    grid, layout = roles.grid, request.layout or {}
    if grid.names and (features := match_columns(grid.names, layout, grid.path)):
        return features, label or label_among(roles, sorted({*columns} - {*features}), request)
    wanted = math.prod(layout.get("full_shape") or layout["shape"])
    trained, left_out = layout.get("label_columns", []), layout.get("left_out", [])
    is_as_wide = len(every) == len(roles.names) == wanted + len(trained) + len(left_out)
    if is_as_wide and trained and (left_out or request.labelled):
        columns = [column for column in every if column not in left_out]
    elif len(every) == wanted + len(label) and not grid.names:
        columns = every
    extra = len(columns) - wanted
    if not label and extra and extra == len(trained):
        label = _label_by_position(roles, columns, [columns[n] for n in trained], request)
    elif not label and extra == 1:
        label = roles.label(columns)
    if extra != len(label) or (request.labelled and not label):
        raise ValueError(
            f"{grid.path}: the model takes {wanted:,} features, in shape {tuple(layout['shape'])}"
            f"{', and a label to score' * request.labelled}, but the table has {len(columns):,} "
            "columns besides any index."
        )
    if extra == 1 and request.label is None and not request.labelled and label != columns[:1]:
        _refuse_possible_index(roles, columns[0], label[0], request)
    return [column for column in columns if column not in label], label


def label_among(roles: Roles, columns: list[int], request: Request) -> list[int]:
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


def _label_by_position(
    roles: Roles, columns: list[int], trained: list[int], request: Request
) -> list[int]:
    """Take the label from where it was in training, unless the table shows it elsewhere."""
    named = [column for column in columns if is_label_name(roles.names[column])]
    if len(plain := named or [c for c in columns if roles.is_text[c]]) == len(trained):
        return plain
    found = trained
    with suppress(ValueError):
        found = roles.label(columns)
    grid = roles.grid
    if found != trained and len(grid.frame) >= _ROWS_TO_TELL_A_LABEL:
        raise ValueError(
            f"{grid.path}: the label was {grid.name(trained[0])} in training, but here "
            f"{grid.name(found[0])} looks like it. Set --data.label, or --data.ignore."
        )
    return trained


def _refuse_possible_index(roles: Roles, first: int, label: int, request: Request) -> None:
    """One column too many may be the label, or an index that would shift every feature."""
    if roles.is_text[label] or is_label_name(roles.names[label]):
        return
    grid, known = roles.grid, request.classes if "task" not in (request.layout or {}) else ()
    are_classes = not known or (class_places(np.array(grid.texts(label)[1]), known) >= 0).all()
    if roles.names_rows(first) or not are_classes:
        raise ValueError(
            f"{grid.path}: one column is no feature. It could be the label, {grid.name(label)} "
            f"(--data.label {label}), or an index, {grid.name(first)} (--data.ignore {first})."
        )
