"""Which labels are one class, and which classes a task has."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from qtorch_perceptron.data.columns import name_key
from qtorch_perceptron.data.records import Label
from qtorch_perceptron.data.splits import listed, natural_order

REST = "rest"


def distinct_labels(labels: np.ndarray) -> list[Label]:
    found = np.unique(labels).tolist()
    if labels.dtype.kind == "U":
        found.sort(key=natural_order)
    return found


def classes_of(labels: np.ndarray) -> list[Label]:
    """The distinct labels. Of "cat", "Cat" and "cat ", the commonest stands for all."""
    if labels.dtype.kind != "U":
        return distinct_labels(labels)
    counts: Counter[str] = Counter()
    for label, count in zip(*np.unique(labels, return_counts=True), strict=True):
        counts[_tidy(str(label))] += count
    key = _key_for(list(counts))
    commonest = {key(label): label for label, _ in reversed(counts.most_common())}
    return [*sorted(commonest.values(), key=natural_order)]


def class_places(labels: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
    """Each label's index in `classes`, however it is spelt, or -1."""
    distinct, _ = np.unique(labels, return_counts=True)  # with counts, it is twice as fast
    key = _key_for(classes)
    exact = {label: place for place, label in enumerate(classes)}
    # A file or a command line cannot always tell the folder "3" from the number 3.
    loose = {_as_number(key(str(label))): place for label, place in exact.items()}
    loose |= {key(str(label)): place for label, place in exact.items()}
    places = [
        exact.get(label, loose.get(text := key(str(label)), loose.get(_as_number(text), -1)))
        for label in distinct.tolist()
    ]
    return np.array(places, np.int64)[np.searchsorted(distinct, labels)]


def choose_task(
    known: list[Label], positive: Label | None, negative: Label | None
) -> tuple[list[Label], np.ndarray]:
    """Return the task's classes, and the index among them of each known class, or -1."""
    if positive is None:
        return known, np.arange(len(known))
    positive = _find(positive, known)
    if negative is None:
        if positive == REST:
            raise ValueError(f"One-vs-all calls the other classes {REST!r}; rename that class.")
        return [REST, positive], np.array([int(label == positive) for label in known])
    negative = _find(negative, known)
    if negative == positive:
        raise ValueError(f"positive and negative are both {positive!r}; name two classes.")
    return [negative, positive], np.array([{negative: 0, positive: 1}.get(k, -1) for k in known])


def _find(wanted: Label, known: list[Label]) -> Label:
    if (place := class_places(np.array([wanted]), known)[0]) < 0:
        raise ValueError(f"Unknown class {wanted!r}. The classes are {listed(known)}.")
    return known[place]


def _tidy(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).split())


def _key_for(classes: Sequence[Label]) -> Callable[[str], str]:
    """Letter case counts only among short codes, such as letters or the genotypes Aa and AA."""
    if all(len(str(label)) <= 2 for label in classes):
        return _tidy
    return lambda label: name_key(_tidy(unicodedata.normalize("NFKC", label))).removesuffix(".")


def _as_number(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text
