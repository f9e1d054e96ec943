"""What a checkpoint says about its model, in plain values that load with ``weights_only``."""

import inspect
import pickle
import sys
from contextlib import suppress
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

KEY = "qtorch_perceptron"
FORMAT_VERSION = 1

_OURS = "qtorch_perceptron.nn"
# Importing runs code, so a checkpoint may name no other package that is not imported yet.
_TRUSTED = ("torch.nn", "torchvision.models", "torchvision.ops", _OURS)

Recipe = dict[str, Any]


def read(path: str | PathLike[str]) -> dict[str, Any]:
    with Path(path).open("rb") as file:
        try:
            checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, LookupError, pickle.UnpicklingError) as error:
            raise ValueError(f"{path} is cut off, damaged or not a checkpoint") from error
    record(checkpoint)
    return checkpoint


def record(checkpoint: Any) -> dict[str, Any]:
    """Our entry in a Lightning checkpoint."""
    if not isinstance(checkpoint, dict) or KEY not in checkpoint:
        raise ValueError("the checkpoint was not written by a QuantumPerceptronModule")
    version = checkpoint[KEY]["format_version"]
    if version > FORMAT_VERSION:
        raise ValueError(
            f"the checkpoint has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade qtorch-perceptron"
        )
    return checkpoint[KEY]


def describe(module: nn.Module) -> Recipe:
    """Our modules by their constructor's arguments; any other by its attributes and parts."""
    kind = type(module)
    if kind.__module__.startswith(_OURS):
        names = [name for name in inspect.signature(kind).parameters if hasattr(module, name)]
        # The public name outlasts a move to another file.
        return {
            "class": [_OURS, kind.__name__],
            "arguments": {name: _plain(getattr(module, name)) for name in names},
        }
    attributes = {}
    for name in vars(module).keys() - vars(nn.Module()).keys():
        # A forward pass that needs what is left out here fails when the model is loaded.
        with suppress(ValueError):
            attributes[name] = _plain(getattr(module, name))
    return {
        "class": [kind.__module__, kind.__qualname__],
        "attributes": attributes,
        "hooked": bool(module._forward_hooks or module._forward_pre_hooks),
        "parameters": dict(module._parameters),
        "buffers": dict(module._buffers),
        "unsaved": sorted(module._non_persistent_buffers_set),
        "children": {
            name: None if child is None else describe(child)
            for name, child in module._modules.items()
        },
    }


def rebuild(recipe: Recipe) -> Any:
    home, name = recipe["class"]
    trusted = f"{home}.".startswith(tuple(f"{package}." for package in _TRUSTED))
    kind = getattr(import_module(home) if trusted else sys.modules.get(home), name, None)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise ValueError(
            f"the checkpoint needs the class {home}.{name}: import it first, or pass frontend="
        )
    if home == _OURS:
        return kind(**recipe["arguments"])
    if recipe["hooked"]:
        raise ValueError(f"a checkpoint cannot hold the hooks on {name}: pass frontend=")
    module = kind.__new__(kind)
    state = vars(nn.Module()) | recipe["attributes"]
    state["_parameters"], state["_buffers"] = dict(recipe["parameters"]), dict(recipe["buffers"])
    state["_non_persistent_buffers_set"] = set(recipe["unsaved"])
    state["_modules"] = {key: child and rebuild(child) for key, child in recipe["children"].items()}
    module.__setstate__(state)
    return module


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if isinstance(value, np.generic):
        return value.item()
    if value is None or type(value) in (bool, int, float, str, torch.Tensor):
        return value
    raise ValueError(f"a checkpoint cannot hold the setting {value!r}")
