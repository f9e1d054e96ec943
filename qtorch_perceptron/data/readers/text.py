"""A text table: we find its separator, decimal mark and header, and pandas parses it."""

import csv
import io
import math
import re
import warnings
from pathlib import Path
from statistics import mode

import numpy as np
import pandas as pd

from qtorch_perceptron.data import limits
from qtorch_perceptron.data.columns import is_label_name
from qtorch_perceptron.data.images import SUFFIXES
from qtorch_perceptron.data.readers.grid import DECIMAL_COMMA, Grid, to_number

_HEAD_CHARACTERS = 2**20

Rows = dict[int, list[str]]  # The cells before any trailing separators, by the line's number.


def parse(path: Path, content: bytes) -> Grid:
    """`content` is UTF-8."""
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8").readlines(_HEAD_CHARACTERS)
    head = [line.removeprefix("# ").strip(" \n") for line in lines[:200]]
    for line in head:
        if "\0" in line:
            raise ValueError(f"{path}: neither a text table nor another format that is read.")
        separators = max(*map(line.count, "\t;,|"), len(line.split(None, 2**20)) - 1)
        limits.check_features(separators, path, "Keep fewer columns.")
    # In order of preference: decimal commas and spaces in names must not win a tie.
    splits = {separator: _rows(head, separator) for separator in "\t;,| "}
    separator = max(
        splits, key=lambda s: sum(_numbers(c) + (len(c) > 1) for c in splits[s].values())
    )
    rows = splits[separator]
    names, width, start = _header(path, rows)
    body = [cells for line, cells in rows.items() if line >= start]
    has_commas = any(DECIMAL_COMMA.fullmatch(cell) for cells in body for cell in cells)
    padded = {c for cells in body for c, cell in enumerate(cells) if re.fullmatch(r"0\d+", cell)}
    spare = [line.count(separator) + 1 for line in head[start - 1 :] if separator != " "]
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO(content),
                sep=r"\s+" if separator == " " else separator,
                decimal="," if has_commas else ".",
                skiprows=start - 1,
                names=range(max([width, *spare, *map(len, body)])),
                dtype=dict.fromkeys(padded, str),  # 007 is a name
                na_values=[""],
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    except pd.errors.ParserError as error:
        raise ValueError(f"{path}: a ragged row or an unclosed quote. {error}".strip()) from error
    frame.index += start
    frame = frame.dropna(how="all")
    ragged = frame.index[frame.iloc[:, width:].notna().any(axis=1)].tolist()
    if len(short := frame.index[frame[width - 1].isna()]):
        every = content.splitlines()
        ragged += [n for n in short if len(_cells(every[n - 1].decode(), separator)) < width]
    if ragged:
        raise ValueError(
            f"{path}, row {min(ragged)}: it is ragged or cut off, as the table has {width:,} "
            "columns. Mend or drop it."
        )
    return Grid(path, frame.iloc[:, :width], names, has_commas)


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # With the wrong separator, a wide row is one overlong cell.
        return []
    return [cell.strip() for cell in cells]


def _rows(head: list[str], separator: str) -> Rows:
    rows: Rows = {}
    for number, line in enumerate(head, start=1):
        if len(rows) < 50 and any(cells := _cells(line, separator)):
            rows[number] = cells[: np.flatnonzero(cells)[-1] + 1]
    return rows


def _numbers(cells: list[str]) -> int:
    return sum(not math.isnan(to_number(cell)) for cell in cells)


def _header(path: Path, rows: Rows) -> tuple[list[str], int, int]:
    """Return the column names if there are any, the table's width, and its first line of data."""
    numeric = {line: cells for line, cells in rows.items() if _numbers(cells)} or rows
    if not numeric:
        raise ValueError(f"{path}: found no rows.")
    width = mode(map(len, reversed(numeric.values())))  # Reversed, so that a title loses a tie.
    start = next(n for n, c in numeric.items() if len(c) >= width or 2 * _numbers(c) > len(c))
    body = [cells for line, cells in rows.items() if line > start]
    if _is_header(rows[start], body):
        line = start
    elif above := [n for n in rows if n < start and len(rows[n]) >= max(2, width - 1)]:
        line = max(above, key=lambda n: _merit(rows[n], width))
    else:
        return [], width, start
    names, keys = rows[line], {cells[0] for cells in body if re.fullmatch(r"\d+|\D.*", cells[0])}
    if len(names) == width - 1 and len(keys) == len(body):
        names = ["", *names]  # R writes no name above its row names.
    if len(names) < width:
        raise ValueError(
            f"{path}, row {line}: the header has {len(names):,} names for {width:,} columns."
        )
    return names, len(names), line + 1


def _merit(names: list[str], width: int) -> tuple[bool, ...]:
    is_labelled = any(map(is_label_name, names))
    return len(names) >= width, is_labelled, len(set(names)) == len(names), len(names) == width


def _is_header(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row names the columns although it has numbers, such as 0, 1, 2 or wavelengths."""
    texts = {cell for cell in cells if cell and math.isnan(to_number(cell))}
    if texts.intersection(cell for row in below for cell in row) or (_numbers(cells) and not below):
        return False
    counts = [cell for cell in cells if cell.isdigit()] == list(map(str, range(_numbers(cells))))
    stands_out = _is_ordered(cells) and not any(map(_is_ordered, below))
    has_file = any(Path(text).suffix.lower() in SUFFIXES for text in texts)
    is_named = any(map(is_label_name, texts)) or not (_numbers(cells) or has_file)
    return (
        is_named or (counts and len(cells) > 2) or (bool(texts) and len(below) > 4 and stands_out)
    )


def _is_ordered(cells: list[str]) -> bool:
    steps = np.diff([number for number in map(to_number, cells) if not math.isnan(number)])
    return len(steps) > 1 and bool((steps > 0).all() or (steps < 0).all())
