"""Quantum layers in a row, and the activation that goes between them."""

from collections.abc import Sequence
from itertools import pairwise, zip_longest

import torch
from torch import Tensor, nn

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.nn.layer import QuantumPerceptronLayer
from qtorch_perceptron.nn.neurons import QuantumNeurons
from qtorch_perceptron.ops import exact_dtype, to_sign_tensor

# The share of a batch's statistics that goes into the running ones.
_PACE = 0.1
# How far the outermost thresholds lie from their means, in standard deviations. With all at the
# mean, two classes would give opposite patterns, which a neuron with no padding cannot tell apart.
_STAGGER = 1.5
# Keeps a root's slope finite, and a constant neuron's spread above zero.
_TINY = 1e-8


class ReadoutSign(nn.Module):
    """Turns readouts into the signs that the next quantum layer reads.

    A readout is never negative, so without this it would always count as +1. As in a batch norm,
    a neuron's threshold follows the mean and spread of its amplitude ``sqrt(readout)``: the
    batch's in training, and running ones otherwise. The neurons' thresholds are spaced evenly
    around their means. Within a standard deviation of a threshold, the gradient passes the sign.

    Args:
        features: The neurons of the layer before it, or the channels of a convolution.
        threshold: A fixed threshold on the readouts, in place of those that follow the data.
    """

    means: Tensor
    spreads: Tensor
    batches: Tensor

    def __init__(self, features: int, *, threshold: float | None = None) -> None:
        super().__init__()
        require_positive(features=features)
        if threshold is not None and not 0 <= threshold < 1:
            raise ValueError(f"threshold must be at least 0 and below 1, got {threshold}")
        self.features, self.threshold = features, threshold
        self.register_buffer("means", torch.zeros(features))
        self.register_buffer("spreads", torch.ones(features))
        self.register_buffer("batches", torch.tensor(0))

    def forward(self, readouts: Tensor) -> Tensor:
        """+1 above the threshold, else -1, for ``(B, features)`` or ``(B, features, H, W)``."""
        if readouts.ndim < 2 or readouts.shape[1] != self.features:
            raise ValueError(
                f"expected shape (batch, {self.features}, ...), got {tuple(readouts.shape)}"
            )
        # A mitigated readout may fall below zero.
        amplitudes = (readouts.to(exact_dtype(readouts)).clamp_min(0) + _TINY).sqrt().movedim(1, -1)
        means, spreads = self._statistics(amplitudes.flatten(0, -2))
        if self.threshold is None:
            places = (torch.arange(self.features).to(means) + 0.5) / self.features
            cuts = means + _STAGGER * (2 * places - 1) * spreads
        else:
            cuts = torch.full_like(means, self.threshold**0.5)
        leads = ((amplitudes - cuts) / spreads).movedim(-1, 1)
        near = nn.functional.hardtanh(leads)
        above = leads if self.threshold is None else readouts - self.threshold
        return (to_sign_tensor(above.detach(), near.dtype) + (near - near.detach())).to(readouts)

    def extra_repr(self) -> str:
        return f"{self.features}" + f", threshold={self.threshold}" * (self.threshold is not None)

    def _statistics(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        if not self.training or len(rows) < 2:
            return self.means.to(rows), self.spreads.to(rows)
        means = rows.mean(0)
        spreads = ((rows - means).square().mean(0) + _TINY).sqrt()
        with torch.no_grad():
            # The first batches count alike, since the first values say nothing.
            pace = (1 / self.batches.add_(1)).clamp_min(_PACE).to(self.means)
            self.means.lerp_(means.to(self.means), pace)
            self.spreads.lerp_(spreads.to(self.spreads), pace)
        return means, spreads


class QuantumStack(nn.Module):
    """A front-end of quantum layers, each followed by a ``ReadoutSign``. It flattens its input.

    Args:
        in_features: The bits of a sample.
        widths: The neurons of each layer.
    """

    def __init__(self, in_features: int, widths: Sequence[int] = (256,)) -> None:
        super().__init__()
        self.in_features, self.widths = in_features, widths
        self.layers = nn.Sequential(nn.Flatten())
        for features, neurons in pairwise([in_features, *widths]):
            self.layers.extend([QuantumPerceptronLayer(features, neurons), ReadoutSign(neurons)])

    def forward(self, bits: Tensor) -> Tensor:
        return self.layers(bits)


def refuse_unsigned_readouts(frontend: nn.Module | None) -> None:
    """Readouts that go straight to the next quantum layer, or to the head, would all read +1."""
    steps = [step for step in _steps(frontend) if not isinstance(step, nn.Flatten)]
    for step, following in zip_longest(steps, steps[1:]):
        if isinstance(step, QuantumNeurons) and isinstance(following, QuantumNeurons | None):
            raise ValueError(
                f"the readouts of {step} are never negative, so the next quantum layer would read "
                f"them all as +1: put a ReadoutSign({len(step.counters)}) after it"
            )


def _steps(network: nn.Module | None) -> list[nn.Module | None]:
    if isinstance(network, nn.Sequential):
        return [step for part in network for step in _steps(part)]
    return [network]
