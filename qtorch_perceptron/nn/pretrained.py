"""Networks from torchvision and timm, without their last layer."""

import pickle
from pathlib import Path
from typing import Any

import torch
from torch import nn

_HUB = "hf-hub:"


def pretrained_network(name: str, weights: str | None) -> tuple[nn.Module, int]:
    """The network, and how many values it gives. ``Backbone`` explains the arguments."""
    name = name.removeprefix(_HUB)
    file = Path(weights).expanduser() if weights else None
    is_file = file is not None and file.is_file()
    make = _from_timm if name.startswith("timm/") else _from_torchvision
    network, width, last = make(name, None if is_file else weights)
    if file is not None and is_file:
        _load(network, file, last, name)
    return network, width


def _from_torchvision(name: str, weights: str | None) -> tuple[nn.Module, int, list[str]]:
    from torchvision import models  # slow to import

    try:
        network = models.get_model(name, weights=None if weights == "auto" else weights)
    except KeyError:
        offered = ", ".join(models.get_model_weights(name).__members__)
        raise ValueError(
            f"weights={weights!r} is no file, nor one of torchvision's for {name}: {offered}. "
            "A model on the hub goes by its name, as in Backbone('timm/resnet18.a1_in1k')"
        ) from None
    path, last = list(network.named_modules())[-1]
    if not isinstance(last, nn.Linear) or hasattr(network, "aux_logits"):
        raise ValueError(f"name={name!r} does not end in a single linear layer; try resnet18")
    network.set_submodule(path, nn.Identity())
    return network, last.in_features, [path]


def _from_timm(name: str, weights: str | None) -> tuple[nn.Module, int, list[str]]:
    try:
        import timm
    except ImportError as error:
        raise ImportError(f"{name} needs an extra: pip install timm") from error
    # Only timm's own list is asked, so that rebuilding a checkpoint needs no network.
    if not timm.is_model(model := name.removeprefix("timm/")) or ":" in model:
        raise ValueError(f"name={name!r} is not in timm.list_models()")
    options: dict[str, Any] = {
        "pretrained": weights == "DEFAULT" or (weights == "auto" and "." in model)
    }
    if weights and weights.startswith(_HUB):
        source = {"hf_hub_id": weights.removeprefix(_HUB), "source": "hf-hub"}
        options = {"pretrained": True, "pretrained_cfg_overlay": source}
    elif weights not in (None, "auto", "DEFAULT"):
        raise ValueError(f"weights={weights!r} is no file, nor DEFAULT or {_HUB}OWNER/MODEL")
    network: Any = timm.create_model(model, num_classes=0, **options)
    last = network.pretrained_cfg["classifier"]
    return network, network.head_hidden_size, [last] if isinstance(last, str) else list(last)


def _load(network: nn.Module, path: Path, last: list[str], name: str) -> None:
    """The file's ``last`` layer may have any number of classes, or be missing."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        if path.suffix == ".safetensors":
            state: Any = load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
        state = state.get("state_dict", state.get("model", state))
        state = {key.removeprefix("module."): value for key, value in state.items()}
    except (
        RuntimeError,
        EOFError,
        LookupError,
        AttributeError,
        pickle.UnpicklingError,
        SafetensorError,
    ) as error:
        raise ValueError(f"{path} is cut off, or holds no state_dict of plain tensors") from error
    try:
        network.load_state_dict(
            {k: v for k, v in state.items() if k.rpartition(".")[0] not in last}
        )
    except RuntimeError as error:
        raise ValueError(
            f"{path} does not hold the weights of {name}: {str(error)[:200]}"
        ) from error
