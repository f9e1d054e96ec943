"""The counter rule: samples vote on a counter behind each weight."""

import torch
from torch import Tensor

from qtorch_perceptron.nn.head import Head
from qtorch_perceptron.ops import (
    full_precision,
    padded,
    product,
    to_sign_tensor,
)
from qtorch_perceptron.optim.rule import Rule

# Most of a batch's mean vote is dropped: it would flip all constant pixels' weights at once.
_CENTRING = 0.8


class CounterRule(Rule):
    """Samples that are wrong, or right by too little, vote to move ``|w . x|``.

    How strongly a sample votes comes from its readouts, through the head. The votes are kept,
    negated, in ``counters.grad``, where backprop also leaves those of a quantum front-end.

    Args:
        lr: The root mean square of a step. Counters stay between -1 and 1.
        sharpness: How quickly a sample's vote fades as its lead grows.
        margin: The lead at which a sample still votes with half its strength.
        flip_rate: The share of input bits to flip at random, against overfitting.
    """

    sequential = False

    def __init__(
        self,
        head: Head,
        *,
        lr: float = 0.1,
        sharpness: float = 4.0,
        margin: float = 0.25,
        flip_rate: float = 0.03,
    ) -> None:
        if not (lr > 0 and sharpness > 0):
            raise ValueError(f"lr and sharpness must be positive, got {lr} and {sharpness}")
        if not 0 <= flip_rate < 0.5:
            raise ValueError(f"flip_rate must be at least 0 and below 0.5, got {flip_rate}")
        super().__init__(head, {"lr": lr})
        self.sharpness, self.margin, self.flip_rate = sharpness, margin, flip_rate

    @torch.no_grad()
    def start(self, patterns: Tensor, labels: Tensor) -> None:
        counters = self.head.layer.counters
        signs = padded(to_sign_tensor(patterns, counters.dtype), counters.shape[1])
        # Counters of different sizes keep weights from flipping in unison.
        sizes = torch.from_numpy(self.rng.random(counters.shape)).to(counters)
        counters.copy_(self.head.first_counters(signs, labels, self.rng) * sizes)
        self.head.fit_thresholds(self.head.layer(patterns), labels)

    def observe(self, patterns: Tensor, labels: Tensor) -> Tensor | None:
        head, layer = self.head, self.head.layer
        weights = layer.weight
        size, features = weights.shape[1], patterns.shape[1]
        with full_precision(patterns.device):
            signs = padded(self._flipped(to_sign_tensor(patterns, weights.dtype)), size)
            # A readout loses the sign of w . x, so the direction of a vote is always classical.
            overlaps = product(signs, weights)
            if layer.readout.is_exact:
                measured = overlaps.abs().div_(size)
            else:
                measured = layer.readout(signs, weights).sqrt_()
            errors = head.errors(measured, labels, self.sharpness, self.margin)
            # Negated, as gradients are. An overlap of zero counts as positive.
            errors.mul_(torch.rsub(overlaps, -0.5).sign_())
            centred = errors.sub(errors.sum(0), alpha=_CENTRING / len(errors))
            layer.counters.grad = centred.T @ signs
            if not patterns.requires_grad:
                return None
            slope = errors @ weights[:, :features]
            return (patterns * slope).sum() / (len(patterns) * features**0.5)

    def _flipped(self, signs: Tensor) -> Tensor:
        count = self.rng.binomial(signs.numel(), self.flip_rate)
        places = torch.as_tensor(self.rng.integers(signs.numel(), size=count), device=signs.device)
        return signs.reshape(-1).scatter_(0, places, -1, reduce="multiply").view(signs.shape)

    def _update(self) -> None:
        for group in self.param_groups:
            for counters in group["params"]:
                if counters.grad is None:
                    continue
                # No votes, or votes that overflowed under mixed precision, move nothing.
                norm = float(torch.linalg.vector_norm(counters.grad))
                if 1e-12 < norm < float("inf"):
                    step = group["lr"] * counters.numel() ** 0.5 / norm
                    counters.sub_(counters.grad, alpha=step).clamp_(-1, 1)
                counters.grad = None
