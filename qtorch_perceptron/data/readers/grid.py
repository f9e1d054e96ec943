"""A table's cells, whatever file they came from."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

TRUTH_VALUES = {"false": 0.0, "true": 1.0}
# 1,234 could be in thousands, so it shows nothing about the decimal mark.
DECIMAL_COMMA = re.compile(r"[+\N{MINUS SIGN}-]?(?![1-9]\d{0,2},\d{3}$)\d+,\d+([eE][+-]?\d+)?")
_THOUSANDS = r"[+-]?[1-9]\d{0,2}[%s]\d{3}"


def to_number(cell: str) -> float:
    """Return the cell's value, or NaN if it is not a number."""
    with suppress(ValueError):
        return float(cell.replace("\N{MINUS SIGN}", "-").replace(",", ".").replace("_", "?"))
    return TRUTH_VALUES.get(cell.lower(), math.nan)


@dataclass(frozen=True)
class Grid:
    """The data rows, indexed by their number in the file, in columns numbered from 0."""

    path: Path
    frame: pd.DataFrame
    names: list[str]
    decimal_comma: bool = False

    def name(self, column: int) -> str:
        name = self.names[column] if self.names else ""
        return f"column {name!r}" if name else f"column {column + 1}"

    def texts(self, column: int) -> tuple[np.ndarray, list[str]]:
        """Each row's place among the column's distinct cells, and those as text."""
        places, cells = pd.factorize(self.frame[column], use_na_sentinel=False)
        texts = np.where(cells.isna(), "", cells.to_numpy(object))
        return places, [normalize("NFC", str(text).strip()) for text in texts]

    def numbers(self, column: int) -> np.ndarray:
        """NaN wherever a cell is not a number."""
        if pd.api.types.is_numeric_dtype(cells := self.frame[column]):
            return cells.to_numpy(np.float64, na_value=np.nan)
        places, texts = self.texts(column)
        return np.array(list(map(to_number, texts)))[places]

    def features(self, columns: list[int]) -> np.ndarray:
        """Columns that must hold a finite number in every row."""
        values = np.empty((len(columns), len(self.frame)), np.float32)
        for row, column in zip(values, columns, strict=True):
            with np.errstate(over="ignore"):
                row[:] = self.numbers(column)
            self.refuse(column, ~np.isfinite(row), "is not a finite number, written like -1234.5")
            if not pd.api.types.is_numeric_dtype(self.frame[column]):
                places, texts = self.texts(column)
                is_comma = self.decimal_comma or any(map(DECIMAL_COMMA.fullmatch, texts))
                doubtful = pd.Series(texts).str.fullmatch(_THOUSANDS % ("." if is_comma else ","))
                self.refuse(column, doubtful.to_numpy()[places], "may or may not be in thousands")
        return np.ascontiguousarray(values.T)

    def refuse(self, column: int, bad: np.ndarray, problem: str) -> None:
        if bad.any():
            (places, texts), row = self.texts(column), bad.argmax()
            found = (
                f"{cell[:40]!r} {problem}" if (cell := texts[places[row]]) else "the cell is empty"
            )
            raise ValueError(
                f"{self.path}, row {self.frame.index[row]}, {self.name(column)}: {found}. "
                "Mend or drop the row, or leave the column out with ignore (--data.ignore)."
            )
