"""A table's cells, whatever file they came from."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

TRUTH_VALUES = {"false": 0.0, "true": 1.0}


def to_number(cell: str) -> float:
    """Return the cell's value, or NaN if it is not a number."""
    with suppress(ValueError):
        return float(cell.replace("\N{MINUS SIGN}", "-").replace("_", "?"))
    return TRUTH_VALUES.get(cell.strip().lower(), np.nan)


@dataclass(frozen=True)
class Grid:
    """The data rows, indexed by their number in the file, in columns numbered from 0."""

    path: Path
    frame: pd.DataFrame
    names: list[str]
    decimal: str = "."

    def name(self, column: int) -> str:
        return f"column {(self.names and self.names[column]) or column + 1!r}"

    def texts(self, column: int) -> tuple[np.ndarray, list[str]]:
        """Each row's place among the column's distinct cells, and those as text."""
        places, cells = pd.factorize(self.frame[column], use_na_sentinel=False)
        texts = np.where(cells.isna(), "", cells.to_numpy(object))
        return places, [normalize("NFC", str(text).strip()) for text in texts]

    def numbers(self, column: int) -> np.ndarray:
        """NaN wherever a cell is not a number. Beside decimal commas, 1.234 is none."""
        if pd.api.types.is_numeric_dtype(cells := self.frame[column]):
            return cells.to_numpy(np.float64, na_value=np.nan)
        (places, texts), swap = (
            self.texts(column),
            str.maketrans(f".{self.decimal}", f"{self.decimal}."),
        )
        return np.array([to_number(text.translate(swap)) for text in texts])[places]

    def refuse(self, column: int, bad: np.ndarray, problem: str) -> None:
        if bad.any():
            (places, texts), row = self.texts(column), bad.argmax()
            cell = texts[places[row]][:40]
            raise ValueError(
                f"{self.path}, row {self.frame.index[row]}, {self.name(column)}: "
                f"{f'{cell!r} {problem}' if cell else 'the cell is empty'}. Mend or drop the row, "
                "or leave the column out with --data.ignore."
            )
