"""The counter rule: samples vote on a counter behind each weight."""

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.nn.heads import Head, Voting
from qtorch_perceptron.ops import full_precision, to_sign_tensor
from qtorch_perceptron.optim.rule import Rule

_LARGEST_STEP = 0.1
# Votes that are mere noise move a counter by the step times the root of the steps. The default
# step holds that at this distance. A fit with no end counts as one of ``_MOST_STEPS``.
_WANDER, _MOST_STEPS = 1.5, 20_000


class CounterRule(Rule):
    """Samples that are wrong, or right by too little, vote to move ``|w . x|``.

    The head reads the samples out and says how they vote. The votes are kept, negated, in
    ``counters.grad``, where backprop also leaves those of a quantum front-end.

    Args:
        lr: The root mean square of a step. Counters stay between -1 and 1. By default a fit
            picks it: 0.1 at the most, and less the more steps it will take.
        sharpness: How quickly a sample's vote fades as its lead grows.
        margin: The lead at which a sample still votes with half its strength.
        flip_rate: The share of input bits to flip at random, against overfitting. By default it
            is 0.03, and 0 for a ``ConvHead``.
    """

    def __init__(
        self,
        head: Head,
        *,
        lr: float | None = None,
        sharpness: float = 4.0,
        margin: float = 0.25,
        flip_rate: float | None = None,
    ) -> None:
        if not ((lr is None or lr > 0) and sharpness > 0):
            raise ValueError(f"lr and sharpness must be positive, got {lr} and {sharpness}")
        flip_rate = head.flip_rate if flip_rate is None else flip_rate
        if not 0 <= flip_rate < 0.5:
            raise ValueError(f"flip_rate must be at least 0 and below 0.5, got {flip_rate}")
        super().__init__(head, {"lr": lr or _LARGEST_STEP})
        self.lr, self.sharpness, self.margin, self.flip_rate = lr, sharpness, margin, flip_rate

    def plan(self, steps: float) -> None:
        if self.lr is not None:
            return
        lr = _WANDER / max(1, min(steps, _MOST_STEPS)) ** 0.5
        head, *in_front = self.param_groups
        head["lr"] = min(_LARGEST_STEP, lr)
        for group in in_front:
            # A quantum front-end's counters start within 1 / sqrt(m) of zero, and not within 1.
            widest = max(counters.shape[1] for counters in group["params"])
            group["lr"] = min(_LARGEST_STEP, lr / widest**0.5)

    @torch.no_grad()
    def start(self, patterns: Tensor, labels: Tensor) -> None:
        self.head.start(self._signs(patterns), labels, self.rng)

    def observe(self, patterns: Tensor, labels: Tensor) -> Tensor | None:
        voting = Voting(
            self.sharpness, self.margin, patterns.requires_grad, self.processes, self.rng
        )
        with full_precision(patterns.device):
            with torch.no_grad():
                votes = self.head.vote(self._flipped(self._signs(patterns)), labels, voting)
            for counters, summed in zip(self.head.counters, votes.counters, strict=True):
                counters.grad = None if summed is None else summed.neg_()
            if votes.patterns is None:
                return None
            return (patterns * -votes.patterns).sum() / (len(patterns) * patterns.shape[1] ** 0.5)

    def _signs(self, patterns: Tensor) -> Tensor:
        return to_sign_tensor(patterns, self.head.counters[0].dtype)

    def _flipped(self, signs: Tensor) -> Tensor:
        # Drawn for the whole batch, so that the number of processes changes nothing.
        count, size = self.processes.count, signs.numel() * self.processes.count
        places = self.rng.integers(size, size=self.rng.binomial(size, self.flip_rate))
        if count > 1:
            rows, columns = np.divmod(places, signs.shape[1])
            places = (rows // count * signs.shape[1] + columns)[rows % count == self.processes.rank]
        chosen = torch.as_tensor(places, device=signs.device)
        return signs.reshape(-1).scatter_(0, chosen, -1, reduce="multiply").view(signs.shape)

    def update(self) -> None:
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
