"""A table from a text, Excel or Parquet file."""

import csv
from pathlib import Path
from zipfile import is_zipfile

import pandas as pd
from bs4 import UnicodeDammit

from qtorch_perceptron.data import limits
from qtorch_perceptron.data.readers.grid import Grid
from qtorch_perceptron.data.readers.text import parse
from qtorch_perceptron.data.readers.unpacking import check_zip, read_bytes
from qtorch_perceptron.data.splits import listed


def read_grid(path: Path) -> Grid:
    suffix = path.suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            grid = _read_parquet(path)
        else:
            is_sheet = suffix in (".xlsx", ".xlsm", ".xls", ".ods")
            grid = parse(path, _sheet_text(path).encode() if is_sheet else _utf8(path))
    except (csv.Error, pd.errors.ParserError) as error:
        raise ValueError(f"{path}: a ragged row or an unclosed quote. {error}".strip()) from error
    if grid.frame.empty:
        raise ValueError(f"{path}: found no rows below the column names.")
    return grid


def _utf8(path: Path) -> bytes:
    if not (content := read_bytes(path)).isascii():
        # Guessing among all encodings misreads short words, such as "crème" and "niño".
        text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
        content = (text or "").encode()
    if b"\0" in content:
        raise ValueError(f"{path}: neither a text table nor another format that is read.")
    return content


def _sheet_text(path: Path) -> str:
    """A sheet has titles and empty rows as a text table does, so it is read as one."""
    if is_zipfile(path):
        check_zip(path)
    try:
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False)
    except ImportError:
        raise
    except Exception as error:  # The engines raise many types.
        raise ValueError(f"{path}: cut off, or not a workbook ({error}).") from error
    tables = [name for name, sheet in sheets.items() if min(sheet.shape) > 1] or list(sheets)[:1]
    if len(tables) > 1:
        raise ValueError(f"{path}: the data could be on {listed(tables)}. Save one sheet alone.")
    sheet = sheets[tables[0]].replace(r"\s+", " ", regex=True)
    return sheet.to_csv(sep="\t", header=False, index=False)


def _read_parquet(path: Path) -> Grid:
    try:
        from pyarrow import parquet
    except ImportError as error:
        raise ImportError("Parquet needs an extra: pip install pyarrow") from error
    try:
        about = parquet.read_metadata(path)
        stored = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        limits.check_features(about.num_columns - 1, "too wide", "Keep fewer columns.")
        limits.check_bytes(max(stored, 4 * about.num_rows * about.num_columns), "too large")
        frame = pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error
    if not isinstance(frame.index, pd.RangeIndex):
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(name).strip() for name in frame.columns]
    frame.index, frame.columns = range(1, len(frame) + 1), range(len(names))
    return Grid(path, frame, names)
