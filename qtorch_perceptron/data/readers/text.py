"""A text table: we find its separator, decimal mark and header, and pandas parses it."""

import csv
import io
import re
import warnings
from pathlib import Path
from statistics import mode

import pandas as pd

from qtorch_perceptron.data import limits
from qtorch_perceptron.data.columns import is_image_name, is_label_name
from qtorch_perceptron.data.readers.grid import Grid, to_number

# 1,234 could be in thousands, so it shows nothing about the decimal mark.
_DECIMAL_COMMA = re.compile(r"\W?(?![1-9]\d{0,2},\d{3}$)\d+,\d+([eE][+-]?\d+)?")


def parse(path: Path, content: bytes) -> Grid:
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8").readlines(2**19)[:100]
    head = [line.removeprefix("# ").strip(" \n") for line in lines]
    limits.check_features(max(map(_most_separators, head), default=0), path, "Keep fewer columns.")
    # In order of preference: decimal commas and spaces in names must not win a tie.
    mark = max("\t;,| ", key=lambda m: sum(len(_numbers(r.split(m))) + (m in r) for r in head))
    records = enumerate(csv.reader(head, delimiter=mark, skipinitialspace=True), start=1)
    rows = {line: row for line, record in records if (row := _trimmed(record))}
    names, width, start = _header(path, rows)
    data = [head[line - 1] for line in rows if line >= start]
    if mark == "," and not names and data and all(map(_has_two_readings, data)):
        raise ValueError(
            f"{path}, row {start}: the comma in {data[0][:40]!r} could part two columns or be a "
            "decimal mark. Give the table a header."
        )
    cells = [cell for line in rows if line >= start for cell in enumerate(rows[line])]
    decimal = "," if any(_DECIMAL_COMMA.fullmatch(cell) for _, cell in cells) else "."
    trailing = [line.count(mark) + 1 for line in head[start - 1 :] if mark != " "]
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            io.BytesIO(content),
            sep=r"\s+" if mark == " " else mark,
            decimal=decimal,
            skiprows=start - 1,
            names=range(max([width + 1, *trailing, *map(len, rows.values())])),
            dtype={column: str for column, cell in cells if re.fullmatch(r"0\d+", cell)},  # 007
            na_values=[""],
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    frame = frame.set_axis(frame.index + start).dropna(how="all")
    ragged = frame.index[frame.iloc[:, width:].notna().any(axis=1)].tolist()
    if len(short := frame.index[frame[width - 1].isna()]):  # pandas fills a short row up
        every = content.splitlines()
        ragged += [n for n in short if mark == " " or every[n - 1].count(ord(mark)) < width - 1]
    if ragged:
        raise ValueError(f"{path}, row {min(ragged)}: ragged or cut off; expected {width} cells.")
    return Grid(path, frame.iloc[:, :width], names, decimal)


def _most_separators(line: str) -> int:
    return max(*map(line.count, "\t;,|"), len(line.split(None, 2**20)) - 1)


def _has_two_readings(line: str) -> bool:
    """As in ``0,25 cat``, where either the comma or the space parts a number from a label."""
    cells = line.split()
    return len(cells) > 1 and any(re.fullmatch(r"[+-]?\d+,\d+", cell) for cell in cells)


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells]


def _numbers(cells: list[str]) -> list[float]:
    numbers = (to_number(cell.strip('"').replace(",", ".")) for cell in cells)
    return [number for number in numbers if number == number]


def _header(path: Path, rows: dict[int, list[str]]) -> tuple[list[str], int, int]:
    """Return the column names if there are any, the table's width, and its first line of data."""
    if not (data := {line: row for line, row in rows.items() if _numbers(row)} or rows):
        raise ValueError(f"{path}: found no rows.")
    width = mode(map(len, reversed(data.values())))  # Reversed, so that a title loses a tie.
    line = next(n for n, r in data.items() if len(r) >= width or 2 * len(_numbers(r)) > len(r))
    below = [row for n, row in rows.items() if n > line]
    if not _is_header(rows[line], below):
        if not (above := [n for n in rows if n < line and len(rows[n]) >= width - (width > 2)]):
            return [], width, line
        line = max(above, key=lambda n: (not _numbers(rows[n]), min(width, len(set(rows[n])))))
    names, keys = rows[line], {row[0] for row in below if re.fullmatch(r"\d+|[^\d-].*", row[0])}
    if len(names) == width - 1 and len(keys) == len(below):
        names = ["", *names]  # R writes no name above its row names.
    if len(names) < width:
        raise ValueError(
            f"{path}, row {line}: the header has {len(names)} names for {width} columns."
        )
    return names, len(names), line + 1


def _is_header(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row like the data names the columns, as 0, 1, 2 or wavelengths do."""
    numbers, texts = _numbers(row), {cell for cell in row if cell and not _numbers([cell])}
    if not below or any(map(texts.intersection, below)) or any(map(is_image_name, texts)):
        return not (below or numbers)
    if not numbers or "y" in texts or any(map(is_label_name, texts)):
        return True
    counts = len(row) > 2 and [c for c in row if c.isdigit()] == list(map(str, range(len(numbers))))
    ordered = [len(n) > 2 and sorted({*n}) in (n, n[::-1]) for n in map(_numbers, [row, *below])]
    return counts or bool(texts and len(below) > 4 and ordered[0] and not any(ordered[1:]))
