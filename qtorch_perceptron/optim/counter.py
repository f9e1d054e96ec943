"""The counter rule: samples vote on a counter behind each weight."""

import torch
from torch import Tensor

from qtorch_perceptron.nn.head import Head
from qtorch_perceptron.optim.rule import Rule
from qtorch_perceptron.readout.exact import ExactReadout, amplitudes, refuse_nan, to_sign_tensor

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
        signs = to_sign_tensor(patterns, counters.dtype, counters.shape[1])
        # Counters of different sizes keep weights from flipping in unison.
        sizes = torch.from_numpy(self.rng.random(counters.shape)).to(counters)
        counters.copy_(self.head.first_counters(signs, labels, self.rng) * sizes)
        self.head.fit_thresholds(self.head.layer(patterns), labels)

    def observe(self, patterns: Tensor, labels: Tensor) -> Tensor | None:
        layer, features = self.head.layer, patterns.shape[1]
        counters = layer.counters.detach()
        refuse_nan(patterns)
        with torch.autocast(patterns.device.type, enabled=False):
            signs = self._flipped(to_sign_tensor(patterns, counters.dtype), counters.shape[1])
            # A readout loses the sign of w . x, so the direction of a vote is always classical.
            directions = amplitudes(signs, counters)
            exact = isinstance(layer.readout, ExactReadout)
            readouts = directions.square() if exact else layer.readout(signs, counters)
            errors = self.head.errors(readouts, labels, self.sharpness, self.margin)
            errors = torch.where(directions < 0, errors, -errors)
            layer.counters.grad = errors.sub(errors.mean(0), alpha=_CENTRING).T @ signs
            if not patterns.requires_grad:
                return None
            slope = errors @ to_sign_tensor(counters[:, :features], counters.dtype)
            return (patterns * slope).sum() / (len(patterns) * features**0.5)

    def _flipped(self, signs: Tensor, size: int) -> Tensor:
        count = self.rng.binomial(signs.numel(), self.flip_rate)
        flat = signs.reshape(-1)
        flat[torch.from_numpy(self.rng.integers(signs.numel(), size=count))] *= -1
        padding = (0, size - signs.shape[1])
        return torch.nn.functional.pad(flat.view(signs.shape), padding, value=1.0)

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
