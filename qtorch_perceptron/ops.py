"""The conventions of ``signs.py`` in torch. Every private torch call lives here."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from math import isnan

import torch
from torch import Tensor, nn

from qtorch_perceptron.signs import NAN_MESSAGE, walsh_functions

# Below this many neurons, converting to int8 costs more than it saves.
_INT8_FROM_NEURONS = 32


def is_traced() -> bool:
    """Whether a compiler, an exporter or ``torch.func`` runs this, so that shortcuts would fail."""
    return (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch.jit.is_tracing()
    )


def to_bits(values: Tensor, dtype: torch.dtype) -> Tensor:
    """1 where a value counts as +1, and 0 where it counts as -1."""
    if values.dtype == dtype and not is_traced():
        # Several times faster than going through a boolean tensor.
        return torch.gt(values, 0, out=torch.empty_like(values))
    return (values > 0).to(dtype)


def to_sign_tensor(values: Tensor, dtype: torch.dtype) -> Tensor:
    """+1 where a value is above zero, else -1."""
    return to_bits(values, dtype).sub_(0.5).sign_()


def padded(signs: Tensor, size: int) -> Tensor:
    padding = size - signs.shape[-1]
    return torch.constant_pad_nd(signs, (0, padding), 1) if padding else signs


def full_precision(device: torch.device) -> AbstractContextManager:
    """Autocast would round an overlap of 1023 to 1024."""
    if torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


def refuse_nan(values: Tensor) -> None:
    if not values.is_floating_point():
        return
    if torch.compiler.is_compiling():
        torch._assert_async(~values.isnan().any(), NAN_MESSAGE)
    elif not torch.jit.is_tracing():
        # Under vmap, only the whole batch has a value that Python can branch on.
        whole = torch.func.debug_unwrap(values)
        if whole.numel() and isnan(whole.max().item()):
            raise ValueError(NAN_MESSAGE)


def has_forward_hooks(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def blank_overlaps(signs: Tensor, features: int) -> Tensor:
    """``w . x`` for the pattern whose features are all -1. Each set bit adds ``2 w`` to it."""
    return signs[:, features:].sum(1) - signs[:, :features].sum(1)


@cache
def _has_fast_int8() -> bool:
    """Without VNNI instructions, torch's int8 product is slower than its float32 one."""
    return torch.cpu._is_vnni_supported()


def product(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right.T`` for floats that are all -1, 0 or 1."""
    wide = len(right) >= _INT8_FROM_NEURONS and right.shape[1] > 1
    if wide and left.is_cpu and not is_traced() and _has_fast_int8():
        whole = torch._int_mm(left.to(torch.int8), right.to(torch.int8).T)
        if left.dtype == torch.float32:
            # In place: on a large batch, fresh memory costs more than the product.
            return whole.view(torch.float32).copy_(whole)
        return whole.to(left.dtype)
    with full_precision(left.device):
        return torch.nn.functional.linear(left, right)


def amplitudes(inputs: Tensor, weights: Tensor) -> Tensor:
    """``w . x / m`` as ``(B, K)``, in at least float32, where it has no rounding error."""
    size, features = weights.shape[1], inputs.shape[1]
    dtype = torch.promote_types(weights.dtype, torch.float32)
    signs = to_sign_tensor(weights, dtype)
    raised = product(to_bits(inputs, dtype), signs[:, :features])
    return torch.add(blank_overlaps(signs, features).div_(size), raised, alpha=2 / size, out=raised)


def walsh_matrix(size: int, like: Tensor) -> Tensor:
    """``signs.walsh_functions``, with the dtype and device of ``like``."""
    return torch.as_tensor(walsh_functions(size), dtype=like.dtype).to(like.device)
