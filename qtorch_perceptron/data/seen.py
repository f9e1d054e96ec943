"""What a model remembers of the data that it was fitted on."""

import hashlib
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.data.scale import Scale

_CHUNK_VALUES = 2**17


def sample_keys(inputs: np.ndarray) -> np.ndarray:
    """A 64-bit checksum of each sample's values, whatever their type. Checkpoints hold these."""
    rows = inputs.reshape(len(inputs), prod(inputs.shape[1:]))
    factors = np.frombuffer(hashlib.shake_128().digest(8 * rows.shape[1]), "<i8") | 1
    keys, step = np.empty(len(rows), np.int64), max(1, _CHUNK_VALUES // rows.shape[1])
    for start in range(0, len(rows), step):
        # Adding zero makes -0.0 into 0.0. The shift fills the low bits, which round numbers lack.
        bits = np.add(rows[start : start + step], 0, dtype=np.float32, order="C").view(np.uint32)
        keys[start : start + step] = (bits ^ bits >> 16).astype(np.int64) @ factors
    return keys


@dataclass(frozen=True)
class Seen:
    """The scale of the training data, and the keys of the training and validation samples.

    A checkpoint of format 1 knows none of them.
    """

    scale: Scale | None = None
    training: Tensor | None = None
    validation: Tensor | None = None

    def plus(self, scale: Scale, training: np.ndarray, validation: np.ndarray) -> "Seen":
        """After one more fit. The first one's scale stays, as the binarizer's thresholds do."""
        return Seen(
            self.scale or scale,
            _union(self.training, training),
            _union(self.validation, validation),
        )

    def trained_on(self, inputs: Tensor) -> bool:
        """Whether every one of these samples is known to be a training sample."""
        return bool(among(sample_keys(inputs.numpy()), self.training).all())

    def as_plain(self) -> dict[str, Any]:
        return vars(self) | {"scale": self.scale and dict(vars(self.scale))}

    @staticmethod
    def from_plain(plain: dict[str, Any]) -> "Seen":
        scale = Scale(**plain["scale"]) if plain.get("scale") else None
        return Seen(scale, plain.get("training"), plain.get("validation"))


def among(keys: np.ndarray, known: Tensor | np.ndarray | None) -> np.ndarray:
    """`numpy.isin`, which is several times slower on large arrays."""
    if known is None or not len(known):
        return np.zeros(len(keys), bool)
    ordered = np.sort(known.numpy(force=True) if isinstance(known, Tensor) else known)
    return ordered[np.searchsorted(ordered, keys).clip(max=len(ordered) - 1)] == keys


def _union(known: Tensor | None, keys: np.ndarray) -> Tensor:
    more = torch.from_numpy(keys)
    return (more if known is None else torch.cat([known.cpu(), more])).unique()
