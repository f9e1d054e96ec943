"""Predictions as a CSV file that is safe to open in a spreadsheet."""

import csv
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from qtorch_perceptron.data.records import Label

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?(e[+-]?\d+)?")


def write_predictions(
    path: str | Path,
    names: Sequence[str],
    labels: Sequence[Label] | np.ndarray,
    probabilities: Tensor | np.ndarray,
    classes: Sequence[Label],
) -> None:
    """Write each item's name, label and class probabilities to a new file, whole or not at all."""
    path = Path(path).expanduser()
    if tuple(probabilities.shape) != (len(names), len(classes)) or len(labels) != len(names):
        raise ValueError(
            f"{len(names)} names and {len(classes)} classes do not match {len(labels)} labels "
            f"and probabilities of shape {tuple(probabilities.shape)}."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".predictions-", dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        # A file name may hold bytes that are not text.
        with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["name", "label", *(f"probability_{label}" for label in classes)])
            for name, label, row in zip(names, labels, probabilities.tolist(), strict=True):
                writer.writerow([_as_text(name), _as_text(label), *(f"{p:.7g}" for p in row)])
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            raise FileExistsError(f"{path} already exists. Choose another output file.") from None
        partial.replace(path)


def _as_text(value: object) -> str:
    """Put an apostrophe before anything that a spreadsheet would run as a formula."""
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
