"""Readouts from the closed form, with or without shot noise. No circuit is run."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qtorch_perceptron.ops import amplitudes, cast
from qtorch_perceptron.readout.base import CountedReadout, Readout
from qtorch_perceptron.readout.binomial import draw_hits
from qtorch_perceptron.readout.counts import Counts
from qtorch_perceptron.signs import distributions

_BLOCK_PAIRS = 2**15


def _exact_one(pattern: NDArray[np.float32], weight: NDArray[np.float32]) -> float:
    return (float(pattern.dot(weight)) / len(weight)) ** 2


class ExactReadout(Readout):
    """The closed form: what infinitely many shots on an ideal device would give."""

    @property
    def description(self) -> str:
        return "exact"

    @property
    def is_exact(self) -> bool:
        # A subclass that reads in a way of its own must be asked for every readout.
        return type(self).__call__ is ExactReadout.__call__

    def __call__(self, inputs: Tensor, weights: Tensor) -> Tensor:
        return cast(amplitudes(inputs, weights).square_(), weights.dtype)

    def one(self, pattern: NDArray[np.float32], weight: NDArray[np.float32]) -> float:
        return _exact_one(pattern, weight)


class Listener(ExactReadout):
    """Reads exactly, and keeps the inputs and the weights of each call."""

    def __init__(self) -> None:
        self.calls: list[tuple[Tensor, Tensor]] = []

    def __call__(self, inputs: Tensor, weights: Tensor) -> Tensor:
        self.calls.append((inputs, weights))
        return super().__call__(inputs, weights)


class SimulatedReadout(CountedReadout):
    """Binomial draws from the closed form, which is how an ideal sampler's counts fall.

    Args:
        shots: Shots per circuit.
        seed: Repeats the whole sequence of shot noise. By default one is drawn from torch.
    """

    @property
    def description(self) -> str:
        return f"{self.shots} simulated shots"

    @property
    def is_ideal(self) -> bool:
        # A subclass may count or read in a way of its own.
        kind = type(self)
        return kind.count is SimulatedReadout.count and kind.__call__ is SimulatedReadout.__call__

    def __call__(self, inputs: Tensor, weights: Tensor) -> Tensor:
        if not self.is_ideal:
            return super().__call__(inputs, weights)
        (neurons, size), pairs = weights.shape, len(inputs) * len(weights)
        readouts = np.empty(
            (len(inputs), neurons), "f4" if weights.dtype == torch.float32 else "f8"
        )
        # A block at a time, so that only the result takes memory.
        for start in range(0, len(inputs), step := max(64, _BLOCK_PAIRS // neurons)):
            exact = amplitudes(inputs[start : start + step], weights).numpy(force=True)
            hits = draw_hits(self.rng, exact, size, self.shots, total=pairs)
            np.divide(hits, self.shots, out=readouts[start : start + step])
        self.shots_used += pairs * self.shots
        return cast(torch.from_numpy(readouts), weights.dtype).to(weights.device)

    def count(
        self,
        inputs: Tensor,
        weights: Tensor,
        *,
        shots: int | None = None,
        wanted: NDArray[np.bool_] | None = None,
    ) -> Counts:
        return self.draw(amplitudes(inputs, weights).square_(), shots=shots, wanted=wanted)

    def draw(
        self, exact: Tensor, *, shots: int | None = None, wanted: NDArray[np.bool_] | None = None
    ) -> Counts:
        return self._draw(exact.numpy(force=True).astype(np.float64), shots, wanted)

    def outcomes(self, signs: Tensor, *, shots: int | None = None) -> Tensor:
        shares = self._draw_outcomes(distributions(signs.numpy(force=True)), shots)
        return torch.from_numpy(shares).to(signs.dtype).to(signs.device)

    def noise_gain(self, qubits: int) -> float | None:
        return 1.0

    def one(self, pattern: NDArray[np.float32], weight: NDArray[np.float32]) -> float:
        self.shots_used += self.shots
        return self.rng.binomial(self.shots, _exact_one(pattern, weight)) / self.shots

    def _draw(
        self, chances: NDArray[np.float64], shots: int | None, wanted: NDArray[np.bool_] | None
    ) -> Counts:
        spent = np.full(chances.shape, shots or self.shots)
        if wanted is not None:
            spent *= wanted
        self.shots_used += int(spent.sum())
        return Counts(self.rng.binomial(spent, chances), spent)

    def _draw_outcomes(
        self, chances: NDArray[np.float64], shots: int | None
    ) -> NDArray[np.float64]:
        shots = shots or self.shots
        self.shots_used += len(chances) * shots
        return self.rng.multinomial(shots, chances) / shots
