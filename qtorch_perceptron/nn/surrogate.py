"""Gradients through signs and measurements, neither of which has one of its own."""

from typing import Any

import torch
from torch import Tensor

from qtorch_perceptron.ops import amplitudes, padded, to_bits, to_sign_tensor
from qtorch_perceptron.readout import Readout

# Inputs further from zero get no gradient. Otherwise those that already have the right sign keep
# growing and drown the rest: a plain CNN then stalls at about half of its accuracy.
WINDOW = 4.0


class ReadOut(torch.autograd.Function):
    """Forward, the given readout. Backward, the closed form's derivative: no circuit is run."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, counters: Tensor, readout: Readout) -> Tensor:
        ctx.save_for_backward(inputs, counters)
        return readout(inputs, counters)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        inputs, counters = ctx.saved_tensors
        size = counters.shape[1]
        slope = gradient * amplitudes(inputs, counters) * (2 / size)
        to_inputs = to_counters = None
        if ctx.needs_input_grad[0]:
            to_inputs = slope @ to_sign_tensor(counters[:, : inputs.shape[1]], slope.dtype)
            to_inputs = _windowed(to_inputs, inputs)
        if ctx.needs_input_grad[1]:
            to_counters = slope.T @ padded(to_sign_tensor(inputs, slope.dtype), size)
        return to_inputs, to_counters, None


class Bits(torch.autograd.Function):
    """``(sign(x) + 1) / 2``, with the gradient passed straight through the sign."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, dtype: torch.dtype) -> Tensor:
        ctx.save_for_backward(values)
        return to_bits(values, dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _windowed(gradient / 2, *ctx.saved_tensors), None


def _windowed(gradient: Tensor, inputs: Tensor) -> Tensor:
    return gradient.mul_(inputs.abs().le_(WINDOW))
