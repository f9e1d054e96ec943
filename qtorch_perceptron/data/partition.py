"""Which samples of a source to train on and which to score, so that none is both."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import torch

from qtorch_perceptron.data.classes import (
    REST,
    choose_task,
    class_places,
    classes_of,
    distinct_labels,
)
from qtorch_perceptron.data.records import Label, Layout, Records, Source, joined
from qtorch_perceptron.data.samples import Samples
from qtorch_perceptron.data.seen import Seen, among, sample_keys
from qtorch_perceptron.data.splits import hold_out, listed

TEST_FRACTION = 0.2
_INDEPENDENT = "If equal samples are separate observations, set independent (--data.independent)."
_ALL_NEW = "If all of the source is new to the model, set independent (--data.independent)."


class Trained(Protocol):
    """What a data module needs to know of a model to score it."""

    layout: Layout
    seen: Seen

    @property
    def classes(self) -> list[Any]: ...


@dataclass(frozen=True)
class Options:
    """`InMemoryDataModule` explains each."""

    seed: int
    validation: float
    independent: bool
    positive: Label | None
    negative: Label | None


@dataclass(frozen=True)
class Partition:
    """What a data module shows. Where it is not `trained_on`, `train_set` only has examples."""

    classes: list[Label]
    train_set: Samples
    val_set: Samples | None
    test_set: Samples
    summary: str
    layout: Layout
    trained_on: bool = True


def to_train(source: Source, options: Options) -> Partition:
    return _to_train(source, _keys(source), options)


def _keys(source: Source) -> dict[str, np.ndarray]:
    return {split: sample_keys(records.inputs) for split, records in source.parts.items()}


def _to_train(source: Source, keys: dict[str, np.ndarray], options: Options) -> Partition:
    known = classes_of(source.train.labels)
    if len(known) < 2:
        raise ValueError(
            f"Training needs at least two classes, but found only {listed(known) or 'none'} "
            f"in the training split of {source.description}."
        )
    classes, indices = choose_task(known, options.positive, options.negative)
    places = {split: _places(source, split, known) for split in keys}
    # Split before choosing the task, so that all tasks on a data set share one split.
    rows, note = _draw(source, keys, places["train"], options)
    sets = {
        split: _samples(source.parts[part], indices[places[part]], chosen, classes)
        for split, (part, chosen) in rows.items()
    }
    if not sets["test"]:
        raise ValueError(
            f"Nothing is left to test on for the classes {listed(classes)} in "
            f"{source.description}. A class needs at least two samples that differ. {_INDEPENDENT}"
        )
    layout: Layout = {"shape": list(source.train.inputs.shape[1:])}
    layout |= source.layout | {"split": _split_record(keys, options)}
    if options.positive is not None:
        layout["task"] = [classes[1], None if options.negative is None else classes[0]]
    train, val, test = sets["train"], sets.get("val") or None, sets["test"]
    summary = (
        f"Read {source.description}. {len(train):,} training, {len(val or ()):,} validation and "
        f"{len(test):,} test samples of {'x'.join(map(str, layout['shape']))} values, in the "
        f"classes {listed(classes)}.{note}"
    )
    return Partition(classes, train, val, test, summary, layout)


def to_score(source: Source, options: Options, model: Trained, split: str) -> Partition:
    """The samples on which to measure a model, for the `split` "val" or "test"."""
    if options.positive is None and "task" in model.layout:
        positive, negative = model.layout["task"]
        options = replace(options, positive=positive, negative=negative)
    keys = _keys(source)
    saved, seen = dict(model.layout.get("split", {})), model.seen
    if saved.pop("checksum", None) == _checksum(keys):
        own = _to_train(source, keys, replace(options, **saved))
        if saved["independent"] or source.published or is_unseen(own, seen, split):
            return replace(own, layout=model.layout)
    if seen.training is None and split not in keys and not options.independent:
        return _as_format_1_split(source, keys, options, model, split)
    return _unseen(source, keys, options, model, split)


def is_unseen(partition: Any, seen: Seen, split: str) -> bool:
    """Whether an earlier fit on other data has left a partition's held-out samples alone."""
    samples = partition.test_set if split == "test" else partition.val_set
    return not samples or not _is_seen(sample_keys(samples.inputs.numpy()), seen, split).any()


def _is_seen(keys: np.ndarray, seen: Seen, split: str) -> np.ndarray:
    return among(keys, seen.training) | among(keys, seen.validation if split == "test" else None)


def _unseen(
    source: Source, keys: dict[str, np.ndarray], options: Options, model: Trained, split: str
) -> Partition:
    """The source's own split, or else all of it, without what the model was fitted on."""
    parts = [split] if split in keys else list(keys)
    records, found = (
        joined([source.parts[p] for p in parts]),
        np.concatenate([keys[p] for p in parts]),
    )
    labels = _model_places(records.labels, options, model.classes, source.description)
    wanted = labels >= 0
    if split == "val" and "val" not in keys:
        validated = model.seen.validation
        if (
            validated is not None
            and len(validated)
            and among(validated.numpy(force=True), found).all()
        ):
            wanted &= among(found, validated)
        elif "test" in keys:
            raise ValueError(f"There is no validation split in {source.description}. Use test.")
    is_seen = _is_seen(found, model.seen, split) & wanted & (not options.independent)
    scored = _samples(records, labels, np.flatnonzero(wanted & ~is_seen), model.classes)
    if not scored:
        raise ValueError(
            f"Nothing is left to score in {source.description}: the model was fitted on "
            f"{is_seen.sum():,} of its {len(records):,} samples, and any others are of classes "
            f"outside its task. {_INDEPENDENT}"
        )
    summary = f"Read {source.description}. {len(scored):,} samples to score."
    if is_seen.any():
        summary += f" Left out: {is_seen.sum():,} that the model was fitted on."
    val_set = scored if split == "val" else None
    return Partition(model.classes, scored, val_set, scored, summary, model.layout, False)


def _as_format_1_split(
    source: Source, keys: dict[str, np.ndarray], options: Options, model: Trained, split: str
) -> Partition:
    """Such a model may have been trained on this source, so only its drawn split is safe."""
    drawn = _to_train(source, keys, replace(options, independent=True))
    scored = drawn.test_set if split == "test" else drawn.val_set
    if scored:
        held, trained = (sample_keys(part.inputs.numpy()) for part in (scored, drawn.train_set))
        scored = scored.take(np.flatnonzero(~among(held, trained)))
    if not scored:
        raise ValueError(f"No {split} samples are held out of {source.description}. {_ALL_NEW}")
    summary = (
        f"Read {source.description}. {len(scored):,} samples to score, held out with seed "
        f"{options.seed}, as the checkpoint does not record its training samples. {_ALL_NEW}"
    )
    return Partition(drawn.classes, scored, scored, scored, summary, model.layout, False)


def _draw(
    source: Source, keys: dict[str, np.ndarray], classes: np.ndarray, options: Options
) -> tuple[dict[str, tuple[str, np.ndarray]], str]:
    """Each split as rows of one of the source's parts, and a note on how they were picked."""
    rows = {split: (split, np.arange(len(found))) for split, found in keys.items()}
    note, drawn = "", []
    for split, name in (("val", "validation"), ("test", "test")):
        if split in keys and not options.independent:
            earlier = [keys[part] for part in ("train", "val") if part in keys and part != split]
            if (repeats := among(keys[split], np.concatenate(earlier))).any():
                rows[split] = split, np.flatnonzero(~repeats | source.published)
                fate = "Kept, as published" if source.published else "Left out"
                note += f" {fate}: {repeats.sum():,} {name} samples that an earlier split has too."
    for split, name, share in (
        ("test", "test", TEST_FRACTION),
        ("val", "validation", options.validation),
    ):
        if split not in keys and share:
            pool = rows["train"][1]
            groups = None if options.independent else keys["train"][pool]
            held = hold_out(classes[pool], share, options.seed, groups)
            rows["train"], rows[split] = ("train", pool[~held]), ("train", pool[held])
            drawn.append(name)
    if drawn:
        note = f" Held out for {' and '.join(drawn)}: stratified, seed {options.seed}.{note}"
    return rows, note


def _places(source: Source, split: str, known: list[Label]) -> np.ndarray:
    labels = source.parts[split].labels
    if ((places := class_places(labels, known)) < 0).any():
        raise ValueError(
            f"The {split} split of {source.description} has classes with no training sample: "
            f"{listed(distinct_labels(labels[places < 0]))}. The training classes are "
            f"{listed(known)}."
        )
    return places


def _model_places(
    labels: np.ndarray, options: Options, classes: list[Label], where: str
) -> np.ndarray:
    """Each label's index among a model's classes, or -1 if the task leaves it out."""
    places, wanted = class_places(labels, classes), np.ones(len(labels), bool)
    if options.positive is not None and options.negative is not None:
        wanted = class_places(labels, [options.positive, options.negative]) >= 0
    elif options.positive is not None and classes[0] == REST:
        places = places.clip(min=0)
    if (unknown := wanted & (places < 0)).any():
        raise ValueError(
            f"{where} has classes that the model does not know: "
            f"{listed(distinct_labels(labels[unknown]))}. It knows {listed(classes)}."
        )
    return np.where(wanted, places, -1)


def _samples(
    records: Records, labels: np.ndarray, rows: np.ndarray, classes: list[Label]
) -> Samples:
    kept = records.take(rows := rows[labels[rows] >= 0])
    inputs = torch.from_numpy(np.ascontiguousarray(kept.inputs))
    return Samples(inputs, torch.from_numpy(labels[rows]), kept.names, classes)


def _checksum(keys: dict[str, np.ndarray]) -> str:
    parts = (split.encode() + found.astype("<i8").tobytes() for split, found in keys.items())
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _split_record(keys: dict[str, np.ndarray], options: Options) -> dict[str, Any]:
    return {
        "checksum": _checksum(keys),
        "seed": int(options.seed),
        "validation": float(options.validation),
        "independent": bool(options.independent),
    }
