"""What a checkpoint says about its model, in plain values that load with ``weights_only``."""

import pickle
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from qtorch_perceptron.data import Layout, Seen
from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.recipes import Recipe, describe, rebuild

KEY = "qtorch_perceptron"
FORMAT_VERSION = 2


def read(path: str | PathLike[str]) -> dict[str, Any]:
    with Path(path).open("rb") as file:
        try:
            checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, LookupError, pickle.UnpicklingError) as error:
            raise ValueError(f"{path} is cut off, damaged or not a checkpoint") from error
    record(checkpoint)
    return checkpoint


def record(checkpoint: Any) -> dict[str, Any]:
    """Our entry in a Lightning checkpoint, in today's format."""
    if not isinstance(checkpoint, dict) or KEY not in checkpoint:
        raise ValueError("the checkpoint was not written by a QuantumPerceptronModule")
    version = checkpoint[KEY]["format_version"]
    if version > FORMAT_VERSION:
        raise ValueError(
            f"the checkpoint has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade qtorch-perceptron"
        )
    return _from_format_1(checkpoint) if version == 1 else checkpoint[KEY]


def _from_format_1(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """It knew neither the patterns' shape nor the data. Its recipes are valid as they are."""
    old = checkpoint[KEY]
    training = old.get("training", {"seed": 0}) | {"epochs": checkpoint.get("epoch", 0)}
    return old | {"pattern_shape": [old["features"]], "training": training}


def describe_model(model: Model, layout: Layout, seen: Seen) -> dict[str, Any]:
    parts = {name: getattr(model, name) for name in ("binarizer", "frontend", "head")}
    return {
        "format_version": FORMAT_VERSION,
        "classes": model.classes,
        "layout": layout,
        "seen": seen.as_plain(),
        "features": model.head.features,
        "pattern_shape": list(model.head.shape),
        **{name: None if part is None else describe(part) for name, part in parts.items()},
    }


def rebuild_model(record: dict[str, Any], frontend: nn.Module | None) -> Model:
    """A model with room for the saved state. A given ``frontend`` stands for the saved one."""
    rebuilt = (
        None if frontend is not None or not record["frontend"] else rebuild(record["frontend"])
    )
    binarizer = record["binarizer"] and rebuild(record["binarizer"])
    model = Model(binarizer, frontend if rebuilt is None else rebuilt, rebuild(record["head"]))
    shape, pattern_shape = tuple(record["layout"]["shape"]), tuple(record["pattern_shape"])
    model.build(shape, record["classes"], record["features"], pattern_shape)
    if rebuilt is not None:
        try:
            model.patterns(torch.zeros(1, *model.shape))
        except AttributeError as error:
            raise ValueError(
                f"the front-end holds more than a checkpoint can ({error}): pass frontend="
            ) from error
    return model


def settings_of(**parts: nn.Module | None) -> dict[str, Recipe]:
    """The classes and arguments of the parts that were asked for, before data fills any in."""
    recipes = {name: describe(part) for name, part in parts.items() if part is not None}
    return {
        name: {"class": recipe["class"], "arguments": recipe.get("arguments", {})}
        for name, recipe in recipes.items()
    }


def refuse_other_settings(record: dict[str, Any], asked_for: dict[str, Recipe]) -> None:
    for part, asked in asked_for.items():
        saved = record[part]
        if saved is None or saved["class"][1] != asked["class"][1]:
            if part == "frontend" and saved is not None:
                continue  # any network that takes the saved weights will do
            raise ValueError(f"the checkpoint's {part} is not a {asked['class'][1]}")
        for name, value in asked["arguments"].items():
            before = saved.get("arguments", {}).get(name, value)
            if value is not None and _as_lists(before) != _as_lists(value):
                raise ValueError(
                    f"the checkpoint's {part} has {name}={before!r}, not {value!r}: "
                    "drop the setting, or train a new model"
                )


def _as_lists(value: Any) -> Any:
    return [_as_lists(item) for item in value] if isinstance(value, list | tuple) else value
