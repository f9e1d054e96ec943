"""What column names mean, and matching them to a trained model's."""

import re
import unicodedata

from qtorch_perceptron.data.records import Layout
from qtorch_perceptron.data.splits import listed

LABEL_NAMES = frozenset({"label", "labels", "class", "classes", "target", "y"})
_INDEX_NAME = re.compile(r"|#|id|idx|index|level_0|unnamed: \d+(\.\d+)?")


def name_key(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def is_index_name(name: str) -> bool:
    return bool(_INDEX_NAME.fullmatch(name_key(name)))


def match_columns(names: list[str], layout: Layout, where: object) -> list[int] | None:
    """Return the position of each of the model's features, or None to go by order."""
    wanted = layout.get("features")
    if not wanted:
        return None
    # Letter case counts only where it tells two features apart.
    key = name_key if len(set(map(name_key, wanted))) == len(wanted) else str.strip
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(key(name), []).append(position)
    missing = [name for name in wanted if key(name) not in positions]
    if missing and names == [str(position) for position in range(len(names))]:
        return None  # The names that pandas gives to a bare array.
    if missing:
        raise ValueError(
            f"{where} lacks columns that the model was trained on: {listed(missing, 5)}. "
            f"Its columns are {listed(names, 5)}."
        )
    if repeated := [name for name in wanted if len(positions[key(name)]) > 1]:
        raise ValueError(f"{where} has several columns named {listed(repeated, 5)}. Keep one.")
    return [positions[key(name)][0] for name in wanted]
