"""The conventions of ``signs.py`` in torch. Every private torch call lives here."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from math import isnan

import torch
from torch import Tensor, nn

from qtorch_perceptron.signs import NAN_MESSAGE, counted_amplitudes, walsh_functions

# With fewer rows on either side, converting to int8 costs more than it saves.
_INT8_FROM_ROWS = 32
# Up to this many bits, in words of 64, counting them in NumPy is quicker than a product.
_COUNTED_UP_TO = 2**18
# Up to this many values, a call into torch costs more than a pass over them.
_FEW_VALUES = 2**11
_BLOCK_VALUES = 2**20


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
    if values.dtype == dtype and not is_traced():
        return torch.threshold_(values.detach().sign(), 0, -1)
    return to_bits(values, dtype).sub_(0.5).sign_()


def padded(signs: Tensor, size: int) -> Tensor:
    """The signs with +1 added to their last axis, up to ``size``."""
    padding = size - signs.shape[-1]
    return torch.constant_pad_nd(signs, (0, padding), 1) if padding else signs


def full_precision(device: torch.device) -> AbstractContextManager:
    """Autocast would round an overlap of 1023 to 1024."""
    if torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


def refuse_nan(values: Tensor) -> None:
    """Raise a ``ValueError`` if any value is NaN."""
    if not values.is_floating_point():
        return
    if torch.compiler.is_compiling():
        torch._assert_async(~values.isnan().any(), NAN_MESSAGE)
    # Under vmap, only the whole batch has a value that Python can branch on.
    elif not torch.jit.is_tracing() and _has_nan(torch.func.debug_unwrap(values)):
        raise ValueError(NAN_MESSAGE)


def _has_nan(values: Tensor) -> bool:
    if values.is_cpu and values.numel() <= _FEW_VALUES:
        return not torch.equal(values, values)
    # A sum is the quickest pass, but opposite infinities make it NaN as well.
    return isnan(values.sum().item()) and bool(values.isnan().any())


def has_forward_hooks(module: nn.Module) -> bool:
    """Whether anything is hooked before or after the module's ``forward``."""
    return bool(module._forward_hooks or module._forward_pre_hooks)


def blank_overlaps(signs: Tensor, features: int) -> Tensor:
    """``w . x`` for the pattern whose features are all -1. Each set bit adds ``2 w`` to it."""
    return -_blank_deficits(signs, features)


def _blank_deficits(signs: Tensor, features: int) -> Tensor:
    totals = signs.sum(1)
    if features == signs.shape[1]:
        return totals
    return totals.sub(signs[:, features:].sum(1), alpha=2)


@cache
def _has_fast_int8() -> bool:
    """Without VNNI instructions, torch's int8 product is slower than its float32 one."""
    return torch.cpu._is_vnni_supported()


def _suits_int8(left: Tensor, right: Tensor) -> bool:
    rows, columns = right.shape
    is_large = rows >= _INT8_FROM_ROWS and columns > 1 and not is_traced()
    return is_large and len(left) >= _INT8_FROM_ROWS and left.is_cpu and _has_fast_int8()


def product(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right.T`` in ``right``'s float type, for values that are all -1, 0 or 1."""
    if _suits_int8(left, right):
        whole = torch._int_mm(left.to(torch.int8), right.to(torch.int8).T)
        if right.dtype == torch.float32:
            # In place: on a large batch, fresh memory costs more than the product.
            return whole.view(torch.float32).copy_(whole)
        return whole.to(right.dtype)
    with full_precision(left.device):
        return torch.nn.functional.linear(cast(left, right.dtype), right)


def signed_sums(values: Tensor, signs: Tensor) -> Tensor:
    """``values.T @ signs``, for signs that are all +1 or -1. It may overwrite ``values``.

    A large product is made in whole numbers: each value as a multiple of ``2**-30`` of the largest
    in its column, cut into four int8 digits. Their sums are exact, so less is lost than in float32.
    """
    if not _suits_digits(values, signs):
        return values.T @ signs
    largest = torch.maximum(values.amax(0), -values.amin(0))
    unit = largest.mul_(2.0**-30).clamp_(min=torch.finfo(torch.float32).tiny)
    whole = values.contiguous().div_(unit).round_()
    whole = whole.view(torch.int32).copy_(whole)
    # The three low bytes become digits from -128 to 127, and carry into the next.
    digits = whole.add_(0x808080).bitwise_xor_(0x808080).view(torch.int8)
    sums = torch._int_mm(digits.T, signs.to(torch.int8)).unflatten(0, (-1, 4))
    return (unit.new_tensor([1, 2**8, 2**16, 2**24]) @ sums.float()).mul_(unit[:, None])


def _suits_digits(values: Tensor, signs: Tensor) -> bool:
    """Few rows would not repay adding the digits up, and too many would overflow int32."""
    is_large = max(512, 8 * values.shape[1]) <= len(values) < 2**23 and signs.shape[1] >= 128
    if not (is_large and values.dtype == torch.float32 and _suits_int8(signs, values.T)):
        return False
    return not (values.requires_grad or torch._C._functorch.is_legacy_batchedtensor(values))


def exact_dtype(weights: Tensor) -> torch.dtype:
    """The weights' dtype, or float32 where theirs would round an overlap."""
    return torch.float64 if weights.dtype == torch.float64 else torch.float32


def amplitudes(inputs: Tensor, weights: Tensor) -> Tensor:
    """``w . x / m`` as ``(B, K)``, in at least float32, where it has no rounding error."""
    (neurons, size), (rows, features) = weights.shape, inputs.shape
    is_plain = inputs.dtype == weights.dtype == torch.float32 and inputs.is_cpu and not is_traced()
    if is_plain and 0 < rows * neurons * max(size, 64) <= _COUNTED_UP_TO:
        pair = inputs.numpy(force=True), weights.numpy(force=True)
        return torch.from_numpy(counted_amplitudes(*pair))
    dtype = exact_dtype(weights)
    signs = to_sign_tensor(weights, dtype)
    # Bits take one pass over the inputs where signs take two, and they need no padding.
    deficits = _blank_deficits(signs, features)
    if features < size:
        signs = signs[:, :features]
    if _suits_int8(inputs, signs):
        # NumPy makes booleans several times faster than torch does.
        bits = torch.from_numpy(inputs.numpy(force=True) > 0) if is_plain else inputs > 0
        raised = product(bits.view(torch.int8), signs)
        return torch.add(deficits.div_(-size), raised, alpha=2 / size, out=raised)
    with full_precision(inputs.device):
        parts = [
            torch.addmm(deficits, to_bits(block, dtype), signs.t(), beta=-1 / size, alpha=2 / size)
            for block in blocks(inputs)
        ]
    return torch.cat(parts) if len(parts) > 1 else parts[0]


def blocks(inputs: Tensor) -> Sequence[Tensor]:
    """A batch in pieces: on a CPU, fresh memory for many bits costs more than their product."""
    if is_traced() or not inputs.is_cpu or inputs.numel() <= 4 * _BLOCK_VALUES:
        return [inputs]
    return inputs.split(max(64, _BLOCK_VALUES // inputs.shape[1]))


def cast(values: Tensor, dtype: torch.dtype) -> Tensor:
    """``values.to(dtype)``, but ten times as quick when there is nothing to do."""
    return values if values.dtype == dtype else values.to(dtype)


def walsh_matrix(size: int, like: Tensor) -> Tensor:
    """``signs.walsh_functions``, with the dtype and device of ``like``."""
    return torch.as_tensor(walsh_functions(size), dtype=like.dtype).to(like.device)
