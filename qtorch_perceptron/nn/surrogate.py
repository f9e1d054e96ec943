"""Gradients through signs and measurements, neither of which has one of its own.

Eagerly, custom autograd functions save time and memory. Where torch traces or transforms the
code, the same values and gradients come from ordinary operations, which every tool understands.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from qtorch_perceptron.ops import (
    amplitudes,
    cast,
    exact_dtype,
    full_precision,
    is_traced,
    padded,
    signed_sums,
    to_bits,
    to_sign_tensor,
    walsh_matrix,
)
from qtorch_perceptron.readout import Readout

# Inputs further from zero get no gradient. Otherwise those that already have the right sign keep
# growing and drown the rest: a plain CNN then stalls at about half of its accuracy.
WINDOW = 4.0
# The backward pass makes any more than these afresh, so that they take no memory in between.
_KEPT_AMPLITUDES = 2**22


def read(inputs: Tensor, counters: Tensor, readout: Readout) -> Tensor:
    """The readout's values, with the closed form's derivative: for that, no circuit is run."""
    if not is_traced():
        if torch.is_grad_enabled():
            return _Read.apply(inputs, counters, readout)
        return readout(inputs, counters)
    size, dtype = counters.shape[1], exact_dtype(counters)
    signs = padded(2 * bits(inputs, dtype) - 1, size)
    with full_precision(inputs.device):
        exact = (signs @ weights(counters, dtype).T / size).square().to(counters.dtype)
    if readout.is_exact:
        return exact
    measured = _uncompiled(_Measure.apply)(inputs.detach(), counters.detach(), readout)
    return measured + (exact - exact.detach())


def read_outcomes(products: Tensor, readout: Readout, shots: int | None) -> Tensor:
    """The same for all outcomes of ``(N, m)`` signs."""
    size = products.shape[1]
    if not readout.is_exact:
        measured = _uncompiled(readout.outcomes)(products.detach(), shots=shots)
        if not products.requires_grad:
            return measured
    with full_precision(products.device):
        exact = (products @ walsh_matrix(size, products) / size).square()
    return exact if readout.is_exact else measured + (exact - exact.detach())


def bits(values: Tensor, dtype: torch.dtype) -> Tensor:
    """``(sign(x) + 1) / 2``, with the gradient passed straight through the sign."""
    if not is_traced():
        return _Bits.apply(values, dtype) if values.requires_grad else to_bits(values, dtype)
    near = values.to(dtype)
    # Not ``clamp``, whose slope at the window's edges depends on the version of torch.
    near = torch.where(near.abs() > WINDOW, 0, near)
    return to_bits(values, dtype) + (near - near.detach()) / 2


def weights(counters: Tensor, dtype: torch.dtype) -> Tensor:
    """The counters' signs, with the gradient passed straight through."""
    signs = to_sign_tensor(counters.detach(), dtype)
    return (
        signs + (counters - counters.detach()) if torch.is_grad_enabled() or is_traced() else signs
    )


class _Read(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, counters: Tensor, readout: Readout) -> Tensor:
        if not readout.is_exact or inputs.shape[0] * counters.shape[0] > _KEPT_AMPLITUDES:
            ctx.save_for_backward(inputs, counters, None)
            return readout(inputs, counters)
        exact = amplitudes(inputs, counters)
        ctx.save_for_backward(inputs, counters, exact)
        return cast(exact.square(), counters.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        inputs, counters, exact = ctx.saved_tensors
        size, features = counters.shape[1], inputs.shape[1]
        slope = gradient * (amplitudes(inputs, counters) if exact is None else exact)
        to_inputs = to_counters = None
        # The factor of 2 / m goes on the weights' side, which is usually the smaller.
        if ctx.needs_input_grad[0]:
            scaled = to_sign_tensor(counters[:, :features], slope.dtype).mul_(2 / size)
            to_inputs = _windowed(slope @ scaled, inputs)
        if ctx.needs_input_grad[1]:
            signs = padded(to_sign_tensor(inputs, slope.dtype), size)
            to_counters = signed_sums(slope, signs).mul_(2 / size)
        return to_inputs, to_counters, None


class _Bits(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, dtype: torch.dtype) -> Tensor:
        ctx.save_for_backward(values)
        return to_bits(values, dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _windowed(gradient / 2, *ctx.saved_tensors), None


class _Measure(torch.autograd.Function):
    """Hands a readout plain tensors from inside ``torch.func``, a whole ``vmap`` in one call."""

    @staticmethod
    def forward(inputs: Tensor, counters: Tensor, readout: Readout) -> Tensor:
        return readout(inputs, counters)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.mark_non_differentiable(output)

    @staticmethod
    def jvp(ctx: Any, *_: Any) -> None:
        return None

    @staticmethod
    def vmap(
        info: Any, axes: Any, inputs: Tensor, counters: Tensor, readout: Readout
    ) -> tuple[Tensor, int]:
        count = info.batch_size
        inputs = inputs.expand(count, -1, -1) if axes[0] is None else inputs.movedim(axes[0], 0)
        if axes[1] is None:
            readouts = _Measure.apply(inputs.flatten(0, 1), counters, readout)
            return readouts.unflatten(0, inputs.shape[:2]), 0
        pairs = zip(inputs, counters.movedim(axes[1], 0), strict=True)
        return torch.stack([_Measure.apply(*pair, readout) for pair in pairs]), 0


def _uncompiled(call: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """``torch.compile`` would rewrite a readout's NumPy code in torch, and not all of it works."""
    return torch.compiler.disable(call) if torch.compiler.is_compiling() else call


def _windowed(gradient: Tensor, inputs: Tensor) -> Tensor:
    return gradient.mul_(inputs.abs().le_(WINDOW))
