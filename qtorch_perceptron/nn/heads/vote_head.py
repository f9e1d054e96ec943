"""Every outcome of a few wired circuits votes on every class."""

import numpy as np
import torch
from torch import Tensor, nn

from qtorch_perceptron.checks import require_positive
from qtorch_perceptron.metrics import Array, Labels
from qtorch_perceptron.nn.heads.base import ClassWeight
from qtorch_perceptron.nn.heads.evidence import Evidence, Mask
from qtorch_perceptron.nn.heads.table import TableHead
from qtorch_perceptron.nn.heads.voting import Votes, Voting
from qtorch_perceptron.nn.wired import WiredLayer
from qtorch_perceptron.ops import full_precision, walsh_matrix

# How much Fez's noise, once undone, multiplies the variance of a shot. It serves where the
# readout says nothing else.
DEVICE_GAIN = 2.5
# Puts the scores on the scale for which the counter rule's defaults are made.
_SCALE = 2.5
# The running means reach back about this many samples.
_MEMORY = 256


class VoteHead(TableHead):
    """Each shot's outcome votes +1 or -1 for each class, and a class's score is its mean vote.

    The table of votes is binary, and learns by counters as the circuits' weights do.

    Args:
        neurons: The wired circuits for each sample. Fez runs 25 of 6 qubits side by side.
        qubits: The width of each.
        shots: What a sampler or a noise model runs unless it is told otherwise. With exact
            readouts, training allows for the noise of this many shots on a device like Fez.
        train_weights: Without it the circuits' weights stay +1, and only the votes learn.
    """

    reads_neighbourhoods = True

    layer: WiredLayer
    qubits: int
    shots: int
    # Running means over the training samples. A class's errors and scores count from these.
    mean_scores: Tensor
    mean_errors: Tensor

    def __init__(
        self,
        neurons: int = 25,
        *,
        qubits: int = 6,
        shots: int = 256,
        train_weights: bool = True,
        metric: str | None = None,
        min_recall: float | None = None,
        class_weight: ClassWeight = "auto",
    ) -> None:
        super().__init__(metric=metric, min_recall=min_recall, class_weight=class_weight)
        require_positive(neurons=neurons, qubits=qubits, shots=shots)
        self.neurons, self.qubits, self.shots = neurons, qubits, shots
        self.train_weights = train_weights

    @property
    def counters(self) -> list[nn.Parameter]:
        return [self.layer.counters, self.table_counters]

    def make_codes(self, classes: int) -> Tensor:
        return super().make_codes(classes).repeat(1, self.neurons)

    def build(self, features: int, classes: int, seed: int, shape: tuple[int, ...] = ()) -> None:
        super().build(features, classes, seed, shape)
        # With all weights +1, a blank neighbourhood gives one outcome, and no shot noise.
        with torch.no_grad():
            self.layer.counters.abs_().mul_(2 ** (self.qubits / 2))
        self.make_table(classes, self.neurons << self.qubits, seed, spread=0.1)
        self.register_buffer("mean_scores", torch.zeros(classes))
        self.register_buffer("mean_errors", torch.zeros(classes))

    def forward(self, patterns: Tensor) -> Tensor:
        return self.layer.outcomes(patterns).flatten(1)

    def scores(self, readouts: Tensor) -> Tensor:
        return self._sums(readouts) - self.mean_scores

    def evidence(self, patterns: Tensor) -> Evidence:
        return _OutcomeEvidence(self, patterns)

    def vote(self, signs: Tensor, labels: Tensor, voting: Voting) -> Votes:
        layer, weights = self.layer, self.layer.weight
        wired = layer.inputs_of_neurons(signs)
        walsh = walsh_matrix(weights.shape[1], weights)
        amplitudes = (wired * weights) @ (walsh / len(walsh))
        readouts, sums = self._read_for_training(signs, amplitudes, voting)
        errors = self._errors(sums, labels, voting)
        on_weights = on_patterns = None
        if self.train_weights or voting.on_patterns:
            # A readout loses its amplitude's sign, so the direction of a vote is always classical.
            on_products = (errors @ self.table).view_as(amplitudes).mul_(amplitudes) @ walsh
            if voting.on_patterns:
                on_patterns = signs.new_zeros(len(signs), layer.width).index_add_(
                    1, layer.wiring.flatten(), (on_products * weights).flatten(1)
                )[:, : self.features]
            if self.train_weights:
                on_weights = on_products.mul_(wired).sum(0)
        return Votes([on_weights, errors.T @ readouts], on_patterns)

    def gap_variances(self, shots: int) -> Array:
        """The variance that ``shots`` give the gap between the scores of each two classes."""
        table = self.table.numpy(force=True)
        unlike = 2 * (table.shape[1] - table @ table.T) / table.shape[1]
        return (
            unlike * _SCALE**2 * (self.layer.readout.noise_gain(self.qubits) or DEVICE_GAIN) / shots
        )

    def _sums(self, readouts: Tensor) -> Tensor:
        """Over the root of the neurons, so that shot noise does not depend on how many they are."""
        with full_precision(readouts.device):
            return readouts @ self.table.T * (_SCALE / self.neurons**0.5)

    def _read_for_training(
        self, signs: Tensor, amplitudes: Tensor, voting: Voting
    ) -> tuple[Tensor, Tensor]:
        """The readouts and their votes' sums. Noise of a known size is added to the sums alone."""
        readout = self.layer.readout
        gain = DEVICE_GAIN if readout.is_exact else readout.noise_gain(self.qubits)
        if gain is None:
            readouts = self(signs)
            return readouts, self._sums(readouts)
        readouts = amplitudes.square().flatten(1)
        sums = self._sums(readouts)
        spread = _SCALE * (gain / (readout.shots or self.shots)) ** 0.5
        return readouts, sums.add_(voting.noise_like(sums), alpha=spread)

    def _errors(self, sums: Tensor, labels: Tensor, voting: Voting) -> Tensor:
        samples = len(labels) * voting.processes.count
        pace = min(1, samples / _MEMORY)
        self.mean_scores.lerp_(voting.total(sums) / samples, pace)
        errors = self.class_errors(sums - self.mean_scores, labels, voting)
        # Errors that add up to zero cancel each weight's own term in its outcomes, which a flip
        # leaves as it is.
        self.mean_errors.lerp_(voting.total(errors) / samples, pace)
        return errors - self.mean_errors

    def fit_thresholds(self, readouts: Tensor, labels: Tensor) -> None:
        self.mean_scores.copy_(self._sums(readouts).mean(0))
        super().fit_thresholds(readouts, labels)


class _OutcomeEvidence:
    """Every circuit speaks for every class, so an undecided sample runs them all again."""

    def __init__(self, head: VoteHead, patterns: Tensor) -> None:
        self._head, self._patterns, self._shots = head, patterns, 0
        self._mean = head.table_counters.new_zeros(len(patterns), head.table_counters.shape[1])

    def add(self, shots: int, running: Mask) -> Tensor:
        fresh = self._head.layer.outcomes(self._patterns, shots=shots).flatten(1)
        self._shots += shots
        self._mean = self._mean.lerp(fresh, shots / self._shots)
        return self._mean

    def errors(self, leader: Labels) -> Array:
        return np.sqrt(self._head.gap_variances(self._shots))[leader]

    def keep(self, rows: Mask) -> None:
        kept = torch.from_numpy(rows)
        self._patterns, self._mean = self._patterns[kept], self._mean[kept]
