"""Modules as plain values that load with ``weights_only``, and back."""

import inspect
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import nn

_OURS = "qtorch_perceptron.nn"
# Importing runs code, so a checkpoint may name no other package that is not imported yet.
_TRUSTED = ("torch.nn", "torchvision.models", "torchvision.ops", _OURS)

Recipe = dict[str, Any]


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
