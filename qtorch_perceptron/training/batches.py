"""Inputs and labels out of whatever a loader yields."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

INPUT_KEYS = ("inputs", "input", "pixel_values", "images", "image", "img", "features", "x")
LABEL_KEYS = ("labels", "label", "targets", "target", "y")


def unpack(batch: Any, names: Sequence[Any] = ()) -> tuple[Tensor, list[Any]]:
    """A batch's inputs and labels. With ``names``, the labels are indices into those."""
    if isinstance(batch, Mapping):
        labels = batch[_key(batch, LABEL_KEYS, "labels")]
    elif isinstance(batch, list | tuple) and len(batch) > 1:
        labels = batch[1]
    else:
        raise ValueError(
            f"a batch must hold inputs and labels, as a tuple or a dict, got {type(batch).__name__}"
        )
    inputs = inputs_of(batch)
    array = labels if isinstance(labels, Tensor) else np.asarray(labels)
    if not array.ndim:  # one sample, as with batch_size=None
        inputs = inputs[None]
    labels = array.reshape(-1).tolist()
    if len(labels) != len(inputs):
        raise ValueError(
            f"expected one label for each of {len(inputs)} samples, got shape {tuple(array.shape)}"
        )
    return inputs, [names[label] for label in labels] if names else labels


def inputs_of(batch: Any) -> Tensor:
    """A batch's inputs, whether or not it has labels."""
    if isinstance(batch, Mapping):
        others = [key for key in batch if str(key).lower() not in LABEL_KEYS]
        batch = _stacked(
            batch[others[0] if len(others) == 1 else _key(batch, INPUT_KEYS, "inputs")]
        )
    elif isinstance(batch, list | tuple):
        batch = batch[0]
    if not isinstance(batch, Tensor | np.ndarray):
        raise ValueError(f"a batch's inputs must be one tensor, got {type(batch).__name__}")
    return torch.as_tensor(batch)


def class_indices(labels: list[Any], classes: list[Any], device: torch.device) -> Tensor:
    places = {label: index for index, label in enumerate(classes)}
    try:
        return torch.from_numpy(np.array([places[label] for label in labels], np.int64)).to(device)
    except KeyError as error:
        raise ValueError(f"unknown class {error}: the model knows {classes}") from None


def _key(batch: Mapping[Any, Any], known: tuple[str, ...], role: str) -> Any:
    found = [key for key in batch if str(key).lower() in known]
    if len(found) != 1:
        raise ValueError(
            f"cannot tell which of the batch's keys {list(batch)} holds the {role}: "
            f"give exactly one of them a name out of {', '.join(known)}"
        )
    return found[0]


def _stacked(values: Any) -> Any:
    """torch collates a column of lists into a list of tensors, one for each place in the list."""
    if isinstance(values, list) and values and isinstance(values[0], list | Tensor):
        return torch.stack([_stacked(value) for value in values], 1)
    return values
