"""Grey, colour and real values to bits."""

from math import prod

import numpy as np
import torch
from torch import Tensor, nn

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.ops import refuse_nan
from qtorch_perceptron.signs import num_qubits

# What the automatic choice aims at: small tables get many levels, and large images are reduced.
_TABLE_BITS, _MAX_LEVELS, _MIN_LEVELS, _MAX_VALUES = 384, 48, 3, 1024
# For wired neurons: the pixels that may vary, in grey and in two-valued images, and the planes.
_GREY_PIXELS, _INK_PIXELS = 256, 144
_FEW_LEVELS, _MANY_LEVELS, _WIRED_EDGES = 4, 7, 2


class Binarizer(nn.Module):
    """A thermometer code: a bit for each value and threshold, set where the value reaches it.

    Tables ``(N, F)`` become ``(N, levels * F)``, and images ``(N, C, H, W)`` become
    ``(N, levels * C + 4 * edges, H, W)``. With neither ``threshold`` nor ``levels``, whatever
    else is left open is picked from the training data.

    Args:
        threshold: One fixed threshold. The paper uses 10 on Digits.
        levels: The number of thresholds to fit. Four cost two more qubits than one.
        size: Resize images to this side, or to this height and width, first.
        max_pixels: With no ``size``, reduce images until about this many pixels vary in the
            training data. A blank border thus costs no detail.
        per_pixel: Fit each pixel's thresholds to its own quantiles, as for a table's columns.
            By default an image channel's thresholds are evenly spaced over its range.
        outlines: Where images have a blank background, crowd the thresholds towards it, so that
            they trace outlines. Images of up to 16 pixels a side keep even steps.
        edges: The number of steps in brightness to fit. Each gives a pixel four more bits, set
            where its right or lower neighbour is brighter or darker by at least that step.
        min_qubits: Have the layer padded to at least this many qubits. Without padding, a
            pattern and its negative read the same.
    """

    edge_steps: Tensor
    thresholds: Tensor

    def __init__(
        self,
        *,
        threshold: float | None = None,
        levels: int | None = None,
        size: int | list[int] | None = None,
        max_pixels: int | None = None,
        per_pixel: bool = False,
        outlines: bool = False,
        edges: int | None = None,
        min_qubits: int | None = None,
    ) -> None:
        super().__init__()
        if threshold is not None and (levels is not None or per_pixel):
            raise ValueError(f"threshold={threshold} is fixed: drop it, or levels and per_pixel")
        if levels is not None:
            require_positive(levels=levels)
        if max_pixels is not None:
            require_positive(max_pixels=max_pixels)
        if edges:
            require_positive(edges=edges)
        if size is not None:
            require_positive(size=np.min(size))
        self.threshold, self.levels, self.per_pixel = threshold, levels, per_pixel
        self.size = [size, size] if isinstance(size, int) else size
        self.outlines, self.min_qubits = outlines, min_qubits
        self.max_pixels, self.edges = max_pixels, edges

    @property
    def is_open(self) -> bool:
        """Whether its levels have yet to be picked from data."""
        return self.threshold is None and self.levels is None

    def build(self, shape: tuple[int, ...]) -> None:
        """Make room for the thresholds of samples with this shape."""
        if len(shape) not in (1, 3):
            raise ValueError(
                f"a sample must be (features,) or (channels, height, width), got {tuple(shape)}"
            )
        if len(shape) == 3:
            shape = (shape[0], *(self.size or shape[1:])) if self.per_pixel else (shape[0], 1, 1)
        elif self.size:
            raise ValueError(f"size={self.size} resizes images, but the data is a table")
        elif self.edges:
            raise ValueError(f"edges={self.edges} needs images, but the data is a table")
        self.register_buffer("thresholds", torch.zeros(self.levels or 1, *shape))
        if self.edges:
            self.register_buffer("edge_steps", torch.zeros(self.edges, 1, 1, 1))

    def plan(self, inputs: Tensor) -> int:
        """Pick what was left open, and return the qubits that the bits will need."""
        if self.max_pixels and self.size is None and inputs.ndim == 4:
            self.size = _reduced_size(inputs, self.max_pixels)
        if self.is_open:
            self._pick_settings(inputs)
        return max(self.min_qubits or 1, num_qubits(self._bits(inputs)))

    def plan_for_wiring(self, inputs: Tensor) -> None:
        """Pick many planes of bits, since a wired neuron's width does not depend on them."""
        is_ink = _is_two_valued(inputs)
        if inputs.ndim == 4 and self.size is None:
            # Reducing gives two-valued images greys, so that strokes that nearly meet look alike.
            most = self.max_pixels or (_INK_PIXELS if is_ink else _GREY_PIXELS)
            self.size = _reduced_size(inputs, most)
        values = inputs.shape[1] * prod(self.size or inputs.shape[2:])
        if is_ink and not self.size:
            return
        if inputs.ndim == 4:
            self.levels = int(np.clip(_MAX_VALUES // values, _FEW_LEVELS, _MANY_LEVELS))
            if self.edges is None and not is_ink:
                self.edges = _WIRED_EDGES
            self.min_qubits = self._qubits_with_padding(inputs)
        elif _TABLE_BITS // _MIN_LEVELS < values <= _MAX_VALUES:
            self.levels = _MANY_LEVELS

    def fit(self, inputs: Tensor) -> None:
        """Pick what was left open, and fit the thresholds to training samples."""
        refuse_nan(inputs)
        if inputs.isinf().any():
            raise ValueError("the training data contains infinite values")
        self.plan(inputs)
        self.build(tuple(inputs.shape[1:]))
        resized = self._resized(inputs)
        if self.edges:
            self.edge_steps.copy_(_edge_steps(_slopes(resized), self.edges).view(-1, 1, 1, 1))
        values = resized.numpy(force=True)
        shares = np.arange(1, len(self.thresholds) + 1) / (len(self.thresholds) + 1)
        if self.threshold is not None:
            fitted = np.full(self.thresholds.shape, self.threshold)
        elif values.ndim == 2 or self.per_pixel:
            fitted = _between_quantiles(values.reshape(len(values), -1), shares)
        else:
            low, high = np.quantile(values, [0.01, 0.99], axis=(0, 2, 3))
            sparse = low == high
            low = np.where(sparse, values.min((0, 2, 3)), low)
            high = np.where(sparse, values.max((0, 2, 3)), high)
            if self.outlines and _has_background(values):
                shares = shares**3
            fitted = low + np.outer(shares, high - low)
        self.thresholds.copy_(torch.from_numpy(fitted).reshape(self.thresholds.shape))

    def forward(self, inputs: Tensor) -> Tensor:
        refuse_nan(inputs)
        values = self._resized(inputs)
        bits = (values[:, None] - self.thresholds).ge_(0).flatten(1, 2)
        if not self.edges:
            return bits
        edges = (_slopes(values)[:, None] - self.edge_steps).ge_(0).flatten(1, 2)
        return torch.cat([bits, edges], 1)

    def extra_repr(self) -> str:
        settings = ("threshold", "levels", "size", "per_pixel", "outlines", "edges", "min_qubits")
        return ", ".join(f"{name}={value}" for name in settings if (value := getattr(self, name)))

    def _resized(self, inputs: Tensor) -> Tensor:
        values = inputs.to(self.thresholds.dtype)
        if not self.size:
            return values
        from torchvision.transforms.v2.functional import resize  # slow to import

        return resize(values, self.size)

    def _bits(self, inputs: Tensor) -> int:
        planes = inputs.shape[1] * (self.levels or 1) + 4 * (self.edges or 0)
        return planes * prod(self.size or inputs.shape[2:])

    def _qubits_with_padding(self, inputs: Tensor) -> int:
        """A quarter or more of the amplitudes stay padding, so that x and -x read differently."""
        return num_qubits(-(-self._bits(inputs) * 4 // 3))

    def _pick_settings(self, inputs: Tensor) -> None:
        values = prod(inputs.shape[1:])
        if inputs.ndim == 4:
            if self.size is None and not self.max_pixels and values > _MAX_VALUES:
                self.size = _scaled_size(inputs, _MAX_VALUES / values)
            self.levels = _MIN_LEVELS
        else:
            self.levels = int(np.clip(_TABLE_BITS // values, _MIN_LEVELS, _MAX_LEVELS))
        if _is_two_valued(inputs) and not self.size:
            self.levels = 1
        self.min_qubits = self.min_qubits or self._qubits_with_padding(inputs)


def _is_two_valued(inputs: Tensor) -> bool:
    return bool(((inputs == inputs.min()) | (inputs == inputs.max())).all())


def _scaled_size(images: Tensor, share: float) -> list[int]:
    """The height and width that hold this share of the pixels."""
    return [max(1, int(side * share**0.5)) for side in images.shape[2:]]


def _reduced_size(images: Tensor, most: int) -> list[int] | None:
    """The size at which about ``most`` pixels vary, unless no more do as it is."""
    varying = int((images.amax(0) > images.amin(0)).any(0).sum())
    return None if varying <= most else _scaled_size(images, most / varying)


def _slopes(images: Tensor) -> Tensor:
    """How much brighter, and then how much darker, the right and the lower neighbour are."""
    grey = images.mean(1, keepdim=True)
    right, down = grey.diff(dim=3, append=grey[..., -1:]), grey.diff(dim=2, append=grey[:, :, -1:])
    return torch.cat([right, down, -right, -down], 1)


def _edge_steps(slopes: Tensor, count: int) -> Tensor:
    """Evenly spaced quantiles of the rises."""
    column = slopes[:: 1 + slopes.numel() // 2**21].clamp_min(0).reshape(-1, 1)
    shares = np.arange(1, count + 1) / (count + 1)
    return torch.from_numpy(_between_quantiles(column.numpy(force=True), shares))


def _has_background(images: np.ndarray) -> bool:
    """A small image's greys are shares of ink, whose middle says more than their edge."""
    return min(images.shape[2:]) > 16 and np.mean(images == images.min()) > 0.25


def _between_quantiles(columns: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each column, thresholds near its quantiles that fall between two of its values."""
    fitted = np.empty((len(shares), columns.shape[1]))
    for index, column in enumerate(np.sort(columns.T)):
        # Counting from above the lowest value spends no level on a sparse column's zeros.
        raised = column[np.searchsorted(column, column[0], side="right") :]
        if not len(raised):
            fitted[:, index] = np.finfo(np.float32).max
            continue
        upper = raised[(shares * len(raised)).astype(int)]
        fitted[:, index] = upper / 2 + column[np.searchsorted(column, upper) - 1] / 2
    return fitted
