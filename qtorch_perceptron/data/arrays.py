"""Inputs in memory, as users hold them, to the tensors that a model takes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from qtorch_perceptron.data.columns import match_columns
from qtorch_perceptron.data.images import (
    LEVELS_PER_8_BIT_LEVEL,
    as_displayed,
    pixels,
    resize_batch,
)
from qtorch_perceptron.data.records import Layout, Source, compact


def as_samples(array: Any) -> Tensor:
    """Return `(N, F)` features as they are, and any batch of images as `(N, C, H, W)`.

    Of four axes, the shorter of the second and the last holds the channels.
    """
    return _tensor(channels_first(compact(_numbers(array))))


def channels_first(batch: np.ndarray) -> np.ndarray:
    if batch.ndim not in (2, 3, 4) or 0 in batch.shape[1:]:
        raise ValueError(
            "Expected samples of shape (N, F), (N, H, W), (N, H, W, C) or (N, C, H, W), "
            f"but got {batch.shape}."
        )
    if batch.ndim == 3:
        return batch[:, None]
    if batch.ndim == 4 and batch.shape[3] < batch.shape[1]:
        return batch.transpose(0, 3, 1, 2)
    return batch


def conform(images: Any, layout: Layout) -> Tensor:
    """Return raw inputs as `(N, *layout["shape"])`, treated as the training data were.

    Takes one sample or a batch: arrays, tensors, lists, DataFrames or PIL images, with channels
    first or last. Grey images may be flat, unless the model resizes image files.

    Args:
        images: The samples, with the raw values that the training data had.
        layout: The `layout` of a trained model or of its data module.
    """
    return _tensor(_conform(images, layout))


def conform_rows(samples: Any, layout: Layout, where: object) -> np.ndarray:
    """`conform` for what a file holds, where each row is one sample."""
    shape = layout.get("full_shape") or layout["shape"]
    if getattr(samples, "shape", ())[1:] == (math.prod(shape),) and shape[:-2] == [1]:
        samples = samples.reshape(-1, *shape)
    try:
        inputs = _conform(samples, layout)
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from error
    if len(inputs) != len(samples):
        raise ValueError(
            f"{where}: its {len(samples):,} rows are not samples of shape "
            f"{tuple(layout['shape'])}. Save a single sample as a batch of one."
        )
    return inputs


def conform_source(source: Source, layout: Layout) -> Source:
    return source.with_inputs(lambda inputs: conform_rows(inputs, layout, source.description))


def _conform(images: Any, layout: Layout) -> np.ndarray:
    if isinstance(images, Image.Image):
        return _from_picture(images, layout)
    if isinstance(images, list | tuple) and images and _is_picture(images[0]):
        # One by one, as their sizes may differ.
        return np.concatenate([_conform(image, layout) for image in images])
    if hasattr(images, "columns"):
        names = [str(name) for name in images.columns]
        if (columns := match_columns(names, layout, "The DataFrame")) is not None:
            images = images[[images.columns[column] for column in columns]]
    return _from_array(_numbers(images), layout)


def _is_picture(item: Any) -> bool:
    return isinstance(item, Image.Image) or getattr(item, "ndim", 0) >= 2


def _from_array(array: np.ndarray, layout: Layout) -> np.ndarray:
    shape = tuple(layout["shape"])
    if array.shape == (0,):
        return np.empty((0, *shape), np.uint8)
    if layout.get("image_files") and array.dtype == np.uint16:
        array = array.astype(np.float32) / LEVELS_PER_8_BIT_LEVEL
    elif layout.get("image_files") and array.dtype == np.bool_:
        array = array * np.uint8(255)
    if array.ndim == 2 and layout.get("image_files") and "full_shape" in layout:
        array = array[None]  # Where any size goes, this is one picture and not flat rows.
    array = compact(array)
    if (batch := _as_batch(array, shape)) is not None:
        return batch
    if "full_shape" in layout and (batch := _as_batch(array, layout["full_shape"])) is not None:
        return resize_batch(batch, *shape[1:])
    if layout.get("image_files") and (pictures := _as_pictures(array, layout)):
        return np.concatenate([_from_picture(picture, layout) for picture in pictures])
    full = f" or {tuple(layout['full_shape'])}" if "full_shape" in layout else ""
    raise ValueError(f"The model takes samples of shape {shape}{full}, but got {array.shape}.")


def _as_batch(array: np.ndarray, shape: Sequence[int]) -> np.ndarray | None:
    """Return `array` as `(N, *shape)` if it is a batch, or one sample, of just that size."""
    shape = tuple(shape)
    for batch in (array, array[None]):
        given = batch.shape[1:]
        if given == shape:
            return batch
        if len(shape) == 3 and given == (*shape[1:], shape[0]):
            return batch.transpose(0, 3, 1, 2)
        # Flat colour images are left out, since the order of their values is unknown.
        is_flat = len(given) == 1 and (len(shape) != 3 or shape[0] == 1)
        is_flattenable = len(shape) == 1 and len(given) > 1 and batch is array
        same_sides = [n for n in given if n > 1] == [n for n in shape if n > 1] and len(given) > 1
        if (is_flat or is_flattenable or same_sides) and math.prod(given) == math.prod(shape):
            return batch.reshape(len(batch), *shape)
    return None


def _as_pictures(array: np.ndarray, layout: Layout) -> list[Image.Image]:
    """Read an array as decoded image files, which may differ from the model in size or colour."""
    channels, *size = layout["shape"]
    if array.ndim == 2 or (array.ndim == 3 and (array.shape[2] <= 4 or len(array) == channels)):
        array = array[None]
    if array.ndim not in (3, 4) or not array.size:
        return []
    batch = channels_first(array).transpose(0, 2, 3, 1)
    if "full_shape" not in layout and list(batch.shape[1:3]) != size:
        return []
    if batch.shape[3] == 1:
        return [Image.fromarray(image[..., 0]) for image in batch]
    is_colour = batch.shape[3] <= 4 and batch.dtype == np.uint8
    return [Image.fromarray(image) for image in batch] if is_colour else []


def _from_picture(image: Image.Image, layout: Layout) -> np.ndarray:
    image = as_displayed(image)
    shape = layout["shape"]
    size = shape[1:] if layout.get("image_files") else (image.height, image.width)
    planes = pixels(image, *size)
    channels = shape[0] if len(shape) == 3 else 1
    if len(planes) == 3 and channels == 1:
        planes = pixels(image.convert("L"), *size)
    if len(planes) == 1 and channels == 3:
        planes = planes.repeat(3, axis=0)
    if layout.get("16_bit"):
        planes = planes * np.float32(LEVELS_PER_8_BIT_LEVEL)
    if layout.get("image_files"):
        return planes[None]
    return _from_array(planes[None], layout)


def _numbers(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        values = values.float() if values.dtype == torch.bfloat16 else values
        return values.numpy()
    try:
        array = np.asarray(values)
        array = array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise ValueError(f"Inputs must be numbers, in samples of one size: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"Inputs must be real numbers, not {array.dtype.name} values.")
    return array


def _tensor(array: np.ndarray) -> Tensor:
    # A copy, as the user's array may be read-only or have negative strides.
    return torch.from_numpy(np.array(array, order="C"))
