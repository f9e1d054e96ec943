"""Samples, bits and weights as small pictures in a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt

import numpy as np
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from torch import Tensor

from qtorch_perceptron.report.style import GREY, InlineFigure

SIGNS = LinearSegmentedColormap.from_list("signs", ["#0b2545", "#3d8fc4", "#f4f8fb"])

# In inches.
_SIDE, _GAP, _LINE, _ROW_TITLES = 0.8, 0.1, 0.14, 1.0


@dataclass(frozen=True)
class Tile:
    """``(C, H, W)`` or ``(F,)`` values from 0 to 1."""

    values: np.ndarray
    colours: Colormap | str = "gray"
    caption: str = ""


def scaled(inputs: Tensor, reference: Tensor) -> np.ndarray:
    """Raw samples between 0 and 1: by the reference's range, column by column for a table."""
    values = reference.numpy()
    axis = 0 if values.ndim == 2 else None
    low, high = values.min(axis).astype(float), values.max(axis).astype(float)
    return ((inputs.numpy() - low) / np.where(high > low, high - low, 1)).clip(0, 1)


def draw_grid(
    tiles: dict[tuple[int, int], Tile],
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    *,
    gap: float = _GAP,
) -> Figure:
    """Tiles by (row, column), with titles. They share one Axes, as a hundred would be slow."""
    last_row, last_column = np.max(list(tiles), axis=0)
    lines = np.zeros(last_row + 1)
    for (row, _), tile in tiles.items():
        lines[row] = max(lines[row], len(tile.caption.splitlines()))
    tops = np.cumsum([0.3 if columns else _GAP, *(_SIDE + _GAP + lines * _LINE)])
    lefts = (_ROW_TITLES if rows else gap / 2) + np.arange(last_column + 2) * (_SIDE + gap)

    figure = InlineFigure((lefts[-1], tops[-1]))
    axes = figure.add_axes((0, 0, 1, 1))
    for (row, column), tile in tiles.items():
        picture = _picture(tile.values)
        height, width = _SIDE * np.array(picture.shape[:2]) / max(picture.shape[:2])
        left, top = lefts[column] + (_SIDE - width) / 2, tops[row] + (_SIDE - height) / 2
        extent = (left, left + width, top + height, top)
        axes.imshow(picture, tile.colours, vmin=0, vmax=1, extent=extent, interpolation="none")
        # Behind the picture, where its hatching marks the cells that a folded row leaves empty.
        hatch = "/////" if np.isnan(picture).any() else None
        axes.add_artist(
            Rectangle((left, top), width, height, fill=False, ec=GREY, hatch=hatch, zorder=-1)
        )
        if tile.caption:
            below = (left + width / 2, top + height + 0.04)
            axes.text(*below, tile.caption, ha="center", va="top", size=7)
    for top, title in zip(tops, rows, strict=False):
        axes.text(lefts[0] - _GAP, top + _SIDE / 2, title, ha="right", va="center", size=8)
    for left, title in zip(lefts, columns, strict=False):
        axes.text(left + _SIDE / 2, tops[0] - 0.07, title, ha="center", size=8)
    axes.set(xlim=(0, lefts[-1]), ylim=(tops[-1], 0))
    axes.set_axis_off()
    return figure


def _picture(values: np.ndarray) -> np.ndarray:
    if values.ndim == 3:
        return values.transpose(1, 2, 0) if len(values) == 3 else values.mean(0)
    side = isqrt(len(values) - 1) + 1
    filled = np.pad(values.astype(float), (0, -len(values) % side), constant_values=np.nan)
    return filled.reshape(-1, side)
