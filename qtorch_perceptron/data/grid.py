"""A text file as a rectangle of cells."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np

from qtorch_perceptron.data import limits
from qtorch_perceptron.data.header import (
    DECIMAL_COMMA,
    Header,
    Row,
    find_header,
    find_separator,
    split_rows,
    to_number,
    used_width,
)

_HEAD_LINES = 50
_HEAD_CHARACTERS = 2_000_000
_LONGEST_CELL = 64
_JOIN = "\x1f"
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Grid:
    """The data rows of a table. `numbers` is NaN wherever a cell is not a number."""

    path: Path
    header: Header
    numbers: np.ndarray
    lines: list[int]
    # One string a row takes a tenth of the memory of one a cell.
    joined_rows: list[str]

    def texts(self, column: int) -> list[str]:
        return [row.split(_JOIN, column + 1)[column] for row in self.joined_rows]

    def name(self, column: int) -> str:
        name = self.header.names[column] if self.header.names else ""
        return f"column {name!r}" if name else f"column {column + 1}"

    def error(self, row: int, column: int, problem: str) -> ValueError:
        cell = self.joined_rows[row].split(_JOIN)[column]
        found = (
            f"{cell[:40]!r} {problem}" if cell else "the cell is empty. Fill it or drop the row."
        )
        return ValueError(f"{self.path}, row {self.lines[row]}, {self.name(column)}: {found}")

    def features(self, columns: list[int]) -> np.ndarray:
        """Return columns that must hold a finite number in every row."""
        values = self.numbers[:, columns]
        finite = np.isfinite(values)
        if not finite.all():
            row, column = divmod(int(finite.argmin()), len(columns))
            problem = "is not a finite number. Write it like -1234.5, or drop the row or column."
            raise self.error(row, columns[column], problem)
        self._check_decimal_marks(columns)
        return values

    def _check_decimal_marks(self, columns: list[int]) -> None:
        """Refuse 1,234 unless commas are shown to be decimal marks, and 1.234 if they are."""
        if not any("," in row for row in self.joined_rows):
            return
        doubtful: dict[str, tuple[int, int]] = {}
        certain_comma = False
        for row, joined in enumerate(self.joined_rows):
            cells = joined.split(_JOIN)
            for column in columns:
                if _THOUSANDS.fullmatch(cells[column]):
                    doubtful.setdefault("," if "," in cells[column] else ".", (row, column))
                elif DECIMAL_COMMA.fullmatch(cells[column]):
                    certain_comma = True
        if place := doubtful.get("." if certain_comma else ","):
            raise self.error(*place, "may or may not be in thousands. Write 1234 or 1.2340.")


def read_grid(path: Path) -> Grid:
    limits.check_bytes(path.stat().st_size, path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            return _parse(path, _lines(path, file))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: not UTF-8 text. Save the table as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise ValueError(f"{path}: not a table ({error}). Look for an unclosed quote.") from error


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    longest = limits.MAX_FEATURES * _LONGEST_CELL
    while line := file.readline(longest):
        if len(line) == longest:
            raise ValueError(
                f"{path}: a row is too long for the limit of {limits.MAX_FEATURES:,} features."
            )
        # One composed form, so that an accent typed on macOS names the same class.
        yield unicodedata.normalize("NFC", line)


def _parse(path: Path, lines: Iterator[str]) -> Grid:
    head: list[str] = []
    filled = characters = 0
    for line in lines:
        separators = max(*map(line.count, "\t;,"), len(line.split()) - 1)
        limits.check_features(separators, path, "Keep fewer columns.")
        head.append(line)
        filled += bool(line.strip(" \t,;\n"))
        characters += len(line)
        if filled >= _HEAD_LINES or (filled >= 5 and characters > _HEAD_CHARACTERS):
            break
    separator = find_separator(head)
    if separator == " ":
        head = [line.removeprefix("# ") for line in head]
    first_rows = list(split_rows(head, separator))
    if all(np.isnan(to_number(cell)) for row in first_rows for cell in row.cells):
        raise ValueError(f"{path}: found no rows of numbers.")
    header = find_header(first_rows)

    numbers, line_numbers, joined_rows = [], [], []
    for row in split_rows(chain(head, lines), separator):
        if row.line >= header.first_data_line:
            cells = _cells(path, row, header.width)
            joined_rows.append(_JOIN.join(cells))
            numbers.append(_numbers(cells, plain="_" not in joined_rows[-1]))
            line_numbers.append(row.line)
    if not numbers:
        raise ValueError(f"{path}: found no rows below the column names.")
    return Grid(path, header, np.stack(numbers), line_numbers, joined_rows)


def _cells(path: Path, row: Row, width: int) -> list[str]:
    used = used_width(row.cells)
    if not used <= width <= len(row.cells):
        raise ValueError(
            f"{path}, row {row.line}: the table has {width:,} columns, but this row {used:,}. "
            "It is ragged or cut off; mend or drop it."
        )
    return row.cells[:width]


def _numbers(cells: list[str], plain: bool) -> np.ndarray:
    with np.errstate(over="ignore"):
        try:
            return np.fromiter(map(float if plain else to_number, cells), np.float32, len(cells))
        except ValueError:
            return _numbers(cells, plain=False)
