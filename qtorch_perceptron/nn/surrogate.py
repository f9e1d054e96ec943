"""Gradients through signs and measurements, neither of which has one of its own."""

from typing import Any

import torch
from torch import Tensor

from qtorch_perceptron.readout import Readout
from qtorch_perceptron.readout.exact import amplitudes, to_bits, to_sign_tensor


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
        if ctx.needs_input_grad[1]:
            to_counters = slope.T @ to_sign_tensor(inputs, slope.dtype, size)
        return to_inputs, to_counters, None


class Bits(torch.autograd.Function):
    """``(sign(x) + 1) / 2``, with the gradient passed straight through the sign."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, dtype: torch.dtype) -> Tensor:
        return to_bits(values, dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient / 2, None
