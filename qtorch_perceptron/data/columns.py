"""What names mean, and matching a table's to a trained model's."""

import re
import unicodedata
from pathlib import PurePosixPath

from qtorch_perceptron.data.images import SUFFIXES
from qtorch_perceptron.data.records import Layout
from qtorch_perceptron.data.splits import listed

_LABEL_NAME = re.compile(r"(label|class|target)(s|es)?( (label|class|name|id|idx|index))?")
_INDEX_NAME = re.compile(
    r"|#|idx|index|level 0|unnamed \d+( \d+)?|(.+ )?(id|uid|uuid)|id (no|nr|num|number|code)"
    r"|(s|sl|sr|serial|row|line|sample|record|case|image) (no|nr|num|number|idx|index)"
)
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "t10k", "holdout"), "test"),
}


def name_key(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def words(name: str) -> list[str]:
    """The parts of "PassengerId", "X_train" or "Sr. No.", in lower case."""
    return re.findall(r"t10k|#|\d+|[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_label_name(name: str) -> bool:
    return bool(_LABEL_NAME.fullmatch(" ".join(words(name))))


def is_image_name(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in SUFFIXES


def is_index_name(name: str) -> bool:
    said = " ".join(words(name)) or name.strip()
    return bool(_INDEX_NAME.fullmatch(said)) and not is_label_name(name)


def split_named(name: str) -> str | None:
    """The split that a name such as "training_set", "testset" or "X_valid" stands for."""
    found = {_SPLITS.get(re.sub("(set|data)$", "", word)) for word in words(name)} - {None}
    return found.pop() if len(found) == 1 else None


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
