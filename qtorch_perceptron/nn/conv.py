"""The quantum perceptron over image patches."""

from collections.abc import Iterable, Iterator
from math import prod
from typing import Any, Unpack

import torch
from torch import Tensor
from torch.nn import functional

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.nn import surrogate
from qtorch_perceptron.nn.neurons import QuantumNeurons
from qtorch_perceptron.ops import (
    blank_overlaps,
    exact_dtype,
    full_precision,
    is_traced,
    product,
    refuse_nan,
    to_sign_tensor,
)
from qtorch_perceptron.readout import ReadoutOptions

Size = int | tuple[int, int]

_SCANNED_VALUES = 2**21


class QuantumConv2d(QuantumNeurons):
    """A ``QuantumPerceptronLayer`` applied to every patch, with ``nn.Conv2d``'s arguments.

    A patch is ordered as by ``torch.nn.functional.unfold``. The border is padded with zeros,
    which count as -1.

    Args:
        in_channels: The planes of an image. Times the kernel's pixels, they decide the qubits.
        out_channels: The number of filters, each one neuron.
        kernel_size: The side of a patch, or its height and width.
        stride: The step from one patch to the next.
        padding: The width of the border, or "valid" or "same".
        dilation: The step between the pixels of a patch.
        **options: How to read out, as for ``QuantumPerceptronLayer``.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        **options: Unpack[ReadoutOptions],
    ) -> None:
        kernel, strides, dilations = _pair(kernel_size), _pair(stride), _pair(dilation)
        require_positive(
            in_channels=in_channels,
            out_channels=out_channels,
            kernel_size=min(kernel),
            stride=min(strides),
            dilation=min(dilations),
        )
        super().__init__(in_channels * prod(kernel), out_channels, **options)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride, self.dilation = kernel, strides, dilations
        self.padding = padding
        self._span = tuple(
            gap * (size - 1) + 1 for gap, size in zip(dilations, kernel, strict=True)
        )
        self._border = self._border_widths()

    def forward(self, x: Tensor) -> Tensor:
        """The readouts of ``(B, C, H, W)`` images, as ``(B, out_channels, rows, columns)``."""
        if x.ndim == 3:
            return self.forward(x[None])[0]
        self._check(x)
        counters = self._counters_for(x)
        if self.readout.is_exact:
            return self._convolve(x, counters)
        return self._read_patches(x, counters).movedim(3, 1).contiguous()

    def patches(self, x: Tensor) -> Tensor:
        """What the filters read of ``(B, C, H, W)`` images, as ``(B, rows, columns, features)``."""
        return self._windows(functional.pad(x, self._border)).flatten(3)

    @torch.no_grad()
    def scan(self, x: Tensor) -> Iterator[Tensor]:
        """The amplitudes ``sqrt(readout)``, as ``(images, rows, columns, out_channels)``.

        They come for a few images at a time, so that a caller can pool them while they are in the
        processor's cache. They have no gradient, and are several times quicker than ``forward``.
        """
        self._check(x)
        counters = self._counters_for(x)
        images = max(1, _SCANNED_VALUES // (x.shape[2] * x.shape[3] * self.out_channels))
        if not self.readout.is_exact:
            yield from (self._read_patches(part, counters).sqrt_() for part in x.split(images))
            return
        size, features = counters.shape[1], self.in_channels * prod(self.kernel_size)
        signs = to_sign_tensor(counters, exact_dtype(counters))
        blank = blank_overlaps(signs, features).div_(size)
        # With the channels last, a patch is copied in a few long runs.
        filters = signs[:, :features].unflatten(1, (self.in_channels, -1)).mT.flatten(1)
        bits = functional.pad((x > 0).char(), self._border)
        for part in self._windows(bits.contiguous(memory_format=torch.channels_last)).split(images):
            raised = product(part.movedim(3, 5).reshape(-1, features), filters)
            amplitudes = torch.add(blank, raised, alpha=2 / size, out=raised).abs_()
            yield amplitudes.unflatten(0, part.shape[:3])

    def _check(self, x: Tensor) -> None:
        if x.ndim != 4 or x.shape[1] != self.in_channels:
            raise ValueError(
                f"expected shape (batch, {self.in_channels}, height, width), got {tuple(x.shape)}"
            )
        refuse_nan(x)
        left, right, top, bottom = self._border
        size = x.shape[2] + top + bottom, x.shape[3] + left + right
        if size[0] < self._span[0] or size[1] < self._span[1]:
            raise ValueError(f"the kernel spans {self._span}, more than the padded image's {size}")

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}, padding={self.padding!r}, dilation={self.dilation}"
        )

    def _convolve(self, x: Tensor, counters: Tensor) -> Tensor:
        size, features = counters.shape[1], self.in_channels * prod(self.kernel_size)
        dtype = exact_dtype(counters)
        scaled = surrogate.weights(counters, dtype).div_(size)
        filters = 2 * scaled[:, :features].reshape(-1, self.in_channels, *self.kernel_size)
        bias = blank_overlaps(scaled, features)
        with full_precision(x.device):
            bits = surrogate.bits(x, dtype)
            amplitudes = functional.conv2d(
                bits, filters, bias, self.stride, self.padding, self.dilation
            )
        squared = (
            amplitudes.square() if amplitudes.requires_grad or is_traced() else amplitudes.square_()
        )
        return squared.to(counters.dtype)

    def _read_patches(self, x: Tensor, counters: Tensor) -> Tensor:
        patches = self.patches(x)
        readouts = surrogate.read(patches.flatten(0, 2), counters, self.readout)
        return readouts.reshape(*patches.shape[:3], self.out_channels)

    def _windows(self, bordered: Tensor) -> Tensor:
        """A view of shape ``(B, rows, columns, C, *kernel_size)``."""
        for axis in (0, 1):
            bordered = bordered.unfold(2 + axis, self._span[axis], self.stride[axis])
        return bordered[..., :: self.dilation[0], :: self.dilation[1]].movedim(1, 3)

    def _border_widths(self) -> tuple[int, int, int, int]:
        """Left, right, top and bottom."""
        if self.padding == "same" and self.stride == (1, 1):
            height, width = self._span
            return (width - 1) // 2, width // 2, (height - 1) // 2, height // 2
        if self.padding == "valid":
            return 0, 0, 0, 0
        if isinstance(self.padding, str) or min(_pair(self.padding)) < 0:
            raise ValueError(
                f"padding={self.padding!r} is not supported; "
                "give sizes of zero or more, 'valid', or 'same' with a stride of 1"
            )
        rows, columns = _pair(self.padding)
        return columns, columns, rows, rows


def _pair(size: Any) -> tuple[int, ...]:
    return tuple(size) if isinstance(size, Iterable) else (size, size)
