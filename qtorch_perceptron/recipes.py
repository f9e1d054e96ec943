"""Modules as plain values that load with ``weights_only``, and back."""

import inspect
import sys
from contextlib import suppress
from importlib import import_module
from itertools import takewhile
from typing import Any

import numpy as np
from torch import Tensor, nn

from qtorch_perceptron.nn import Binarizer, Head
from qtorch_perceptron.ops import has_forward_hooks

_OURS = "qtorch_perceptron.nn"
# Importing runs code, so a checkpoint may name no other package that is not imported yet.
_TRUSTED = ("torch.nn", "torchvision.models", "torchvision.ops", _OURS)

Recipe = dict[str, Any]


def describe(module: nn.Module) -> Recipe:
    """A module by its constructor's arguments where those can be told, else by its attributes."""
    kind, names = type(module), _argument_names(type(module))
    # The public name outlasts a move to another file.
    home = _OURS if getattr(import_module(_OURS), kind.__name__, None) is kind else kind.__module__
    recipe: Recipe = {"class": [home, kind.__qualname__]}
    if home == _OURS or isinstance(module, Head | Binarizer):
        if home != _OURS and (lost := [name for name in names if not hasattr(module, name)]):
            raise ValueError(
                f"{kind.__name__} must keep its argument in self.{lost[0]}, to save it"
            )
        arguments = {name: getattr(module, name) for name in names if hasattr(module, name)}
        return recipe | {"arguments": _plain(arguments)}
    recipe |= _contents(module)
    is_layer = kind.__module__.startswith("torch.nn.") and not recipe["children"]
    if is_layer and names and all(hasattr(module, name) for name in names):
        arguments = {name: getattr(module, name) for name in names}
        if "bias" in arguments:
            arguments["bias"] = isinstance(module.bias, Tensor) or module.bias is True
        with suppress(ValueError):
            return recipe | {"arguments": _plain(arguments)}
    return recipe | {"attributes": _attributes(module)}


def rebuild(recipe: Recipe) -> Any:
    home, name = recipe["class"]
    trusted = f"{home}.".startswith(tuple(f"{package}." for package in _TRUSTED))
    kind = getattr(import_module(home) if trusted else sys.modules.get(home), name, None)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise ValueError(
            f"the checkpoint needs the class {home}.{name}: import it first, or, for a front-end, "
            "pass frontend="
        )
    if recipe.get("hooked"):
        raise ValueError(f"a checkpoint cannot hold the hooks on {name}: pass frontend=")
    if "arguments" in recipe:
        if not (trusted or issubclass(kind, Head | Binarizer)):
            raise ValueError(f"a checkpoint may not call {home}.{name}: pass frontend=")
        module = kind(**recipe["arguments"])
    else:
        module = kind.__new__(kind)
        nn.Module.__init__(module)
        vars(module).update(recipe["attributes"])
    for key, parameter in recipe.get("parameters", {}).items():
        module.register_parameter(key, parameter)
    for key, buffer in recipe.get("buffers", {}).items():
        module.register_buffer(key, buffer, persistent=key not in recipe["unsaved"])
    for key, child in recipe.get("children", {}).items():
        module.add_module(key, child and rebuild(child))
    if "attributes" in recipe:  # as after unpickling, a class may fill in what is missing
        module.__setstate__(dict(vars(module)))
    return module


def _argument_names(kind: type) -> list[str]:
    """The constructor's, and those of the base classes that it hands its ``**options`` to."""
    names: list[str] = []
    for base in takewhile(lambda base: base is not nn.Module, kind.__mro__):
        _, *parameters = inspect.signature(base.__init__).parameters.values()  # type: ignore[misc]
        names += [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        if not issubclass(kind, Head | Binarizer) or all(
            p.kind != p.VAR_KEYWORD for p in parameters
        ):
            break
    return [name for name in names if name not in ("device", "dtype")]


def _contents(module: nn.Module) -> Recipe:
    own: dict[str, Any] = {"recurse": False, "remove_duplicate": False}
    buffers, parts = dict(module.named_buffers(**own)), module.named_modules(remove_duplicate=False)
    return {
        "hooked": has_forward_hooks(module),
        "parameters": dict(module.named_parameters(**own)),
        "buffers": buffers,
        "unsaved": sorted(buffers.keys() - module.state_dict().keys()) if buffers else [],
        "children": {name: describe(part) for name, part in parts if name and "." not in name},
    }


def _attributes(module: nn.Module) -> dict[str, Any]:
    # ``dir`` also lists the parameters, buffers and parts that were registered as None.
    registered = set(dir(module)) - set(dir(type(module))) - vars(module).keys()
    attributes = dict.fromkeys(name for name in registered if getattr(module, name) is None)
    for name in vars(module).keys() - vars(nn.Module()).keys():
        # A forward pass that needs what is left out here fails when the model is loaded.
        with suppress(ValueError):
            attributes[name] = _plain(getattr(module, name))
    return attributes


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if isinstance(value, np.generic):
        return value.item()
    if value is None or type(value) in (bool, int, float, str, Tensor):
        return value
    raise ValueError(f"a checkpoint cannot hold the setting {value!r}")
