"""The top of a text table: its separator, its title and its column names."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from statistics import mode
from typing import NamedTuple

from qtorch_perceptron.data.columns import LABEL_NAMES, name_key

TRUTH_VALUES = {"false": 0.0, "true": 1.0}
DECIMAL_COMMA = re.compile(r"[+\N{MINUS SIGN}-]?\d+,\d+(?:[eE][+-]?\d+)?")
# In order of preference: decimal commas and spaces in names must not win a tie.
_SEPARATORS = "\t;, "


class Row(NamedTuple):
    line: int
    cells: list[str]


class Header(NamedTuple):
    names: list[str] | None
    width: int
    first_data_line: int
    title_lines: int


def to_number(cell: str) -> float:
    """Return the cell's value, or NaN if it is not a number."""
    try:
        return math.nan if "_" in cell else float(cell.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        if DECIMAL_COMMA.fullmatch(cell):
            return to_number(cell.replace(",", "."))
        return TRUTH_VALUES.get(cell.lower(), math.nan)


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Yield the rows that hold anything, each with the number of its first line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    for cells in reader:
        if any(cells := list(map(str.strip, cells))):
            yield Row(line, cells)
        line = reader.line_num + 1


def used_width(cells: list[str]) -> int:
    """Count the cells before any trailing separators."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width


def find_separator(lines: list[str]) -> str:
    """Return the separator that yields the most numbers."""

    def numbers(separator: str) -> int:
        try:
            return sum(_count_numbers(row.cells) for row in split_rows(lines, separator))
        except csv.Error:  # With the wrong separator, a wide row is one overlong cell.
            return -1

    return max(_SEPARATORS, key=numbers)


def find_header(rows: list[Row]) -> Header:
    """Tell the title, the column names and the data apart in a table's first rows."""
    body = [row.cells for row in rows if _count_numbers(row.cells)]
    # Reversed, so that a title loses a tie. A single row is its own body.
    body = body[:0:-1] or body
    width = mode(map(used_width, body))
    widest = max(width, mode(map(len, body)))

    candidates = []
    for position, row in enumerate(rows):
        cells = _uncommented(row.cells)
        used = used_width(cells)
        if not _count_numbers(cells):
            if width <= used <= widest or (abs(used - width) == 1 and _names_a_label(cells)):
                candidates.append(position)
        elif used >= width - 1 and _is_numeric_header(cells, rows[position + 1 :]):
            candidates.append(position)
            break
        elif width <= used <= widest or 2 * _count_numbers(cells) > used:
            break
    if not candidates:
        return Header(None, width, row.line, position)

    def merit(position: int) -> tuple[bool, bool, bool]:
        names = _uncommented(rows[position].cells)
        names = names[: used_width(names)]
        return len(names) >= width, _names_a_label(names), len(set(names)) == len(names)

    position = max(candidates, key=merit)
    names = _uncommented(rows[position].cells)
    names = names[: used_width(names)]
    keys = {cells[0] for cells in body if cells[0].isdigit() or not _count_numbers(cells[:1])}
    if len(names) == width - 1 and len(keys) == len(body):
        names = ["", *names]  # R writes no name above its row names.
    return Header(names, len(names), rows[position].line + 1, position)


def _count_numbers(cells: list[str]) -> int:
    return sum(not math.isnan(to_number(cell)) for cell in cells)


def _names_a_label(cells: list[str]) -> bool:
    return any(name_key(cell) in LABEL_NAMES for cell in cells)


def _uncommented(cells: list[str]) -> list[str]:
    """Drop the "# " that NumPy writes before column names."""
    return [cells[0].removeprefix("# "), *cells[1:]]


def _is_numeric_header(cells: list[str], below: list[Row]) -> bool:
    """Whether a row with numbers names the columns, as pandas' default `0,1,2,...` does."""
    if not below:
        return False
    words = [cell for cell in cells if math.isnan(to_number(cell)) and cell]
    recurring = {cell for row in below for cell in row.cells}
    if _names_a_label([word for word in words if word not in recurring]):
        return True
    numbers = [cell for cell in cells if not math.isnan(to_number(cell))]
    counts_up = numbers[0] in ("0", "1") and numbers == [
        str(int(numbers[0]) + step) for step in range(len(numbers))
    ]
    if not counts_up or len(numbers) < 2 or recurring.intersection(words):
        return False
    text_above_number = len(numbers) < _count_numbers(below[0].cells)
    return text_above_number or (numbers[0] == "0" and len(numbers) >= 3)
