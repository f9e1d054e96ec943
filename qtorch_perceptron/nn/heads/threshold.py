"""Single neurons that each compare their readout with a threshold, as in the paper."""

import numpy as np
import torch
from torch import Tensor

from qtorch_perceptron.checks import require_choice, require_positive
from qtorch_perceptron.nn.heads.base import ClassWeight, Head
from qtorch_perceptron.nn.heads.voting import Correction, Voting
from qtorch_perceptron.ops import padded, to_sign_tensor

# The share that is dropped of a batch's wish to move all readouts one way. A refit grants it.
_LEFT_TO_THRESHOLD = 0.9


class ThresholdHead(Head):
    """One neuron for two classes; for more, one for each class or each pair of classes.

    Args:
        scheme: "one-vs-all" takes the class furthest on its neuron's positive side.
            "one-vs-one" takes the class that wins the most pairs.
        threshold: The paper's decision: positive when the readout is below this. By default
            each neuron's threshold and positive side are fitted.
        qubits: Wire each neuron to ``2**qubits`` of the bits. It needs a fitted threshold.
    """

    # The thresholds on the amplitudes, sqrt(readout).
    cuts: Tensor
    # +1 where readouts above the threshold are positive, -1 where those below it are.
    sides: Tensor

    def __init__(
        self,
        scheme: str = "one-vs-all",
        *,
        threshold: float | None = None,
        qubits: int | None = None,
        metric: str | None = None,
        min_recall: float | None = None,
        class_weight: ClassWeight = "auto",
    ) -> None:
        super().__init__(metric=metric, min_recall=min_recall, class_weight=class_weight)
        require_choice("scheme", scheme, ("one-vs-all", "one-vs-one"))
        if threshold is not None and not 0 < threshold < 1:
            raise ValueError(f"threshold must lie between 0 and 1, got {threshold}")
        if threshold is not None and (metric or min_recall):
            raise ValueError(f"threshold={threshold} is fixed: drop it, or metric and min_recall")
        if qubits is not None:
            require_positive(qubits=qubits)
            if threshold is not None:
                raise ValueError(
                    f"threshold={threshold} is for neurons that read all bits: drop it, or qubits"
                )
        self.scheme, self.threshold, self.qubits = scheme, threshold, qubits
        self.may_be_wired = threshold is None

    @property
    def fits_thresholds(self) -> bool:
        return self.threshold is None

    @property
    def finds_mistakes(self) -> bool:
        return self.threshold is not None

    @property
    def thresholds(self) -> Tensor:
        """Each neuron's threshold on its readout; negative where every readout is above it."""
        return self.cuts * self.cuts.abs()

    def build(self, features: int, classes: int, seed: int, shape: tuple[int, ...] = ()) -> None:
        super().build(features, classes, seed, shape)
        ones = torch.ones(self.layer.out_features)
        self.register_buffer("cuts", (ones * (self.threshold or 0.25)).sqrt())
        self.register_buffer("sides", ones if self.threshold is None else -ones)

    def make_codes(self, classes: int) -> Tensor:
        identity = torch.eye(classes)
        if self.scheme == "one-vs-all" and classes > 2:
            return 2 * identity - 1
        negative, positive = torch.triu_indices(classes, classes, 1)
        return identity[:, positive] - identity[:, negative]

    def first_counters(self, signs: Tensor, labels: Tensor, rng: np.random.Generator) -> Tensor:
        wanted = self.codes[labels] * self.sides
        high, low = (
            members.T.to(signs) @ signs / members.sum(0)[:, None]
            for members in (wanted > 0, wanted < 0)
        )
        return (high - 0.8 * low).clamp(-1, 1)

    def scores(self, readouts: Tensor) -> Tensor:
        margins = self._margins(readouts.sqrt())
        if len(self.codes) == 2:
            return margins * self.codes.T / 2
        if self.scheme == "one-vs-all":
            return margins
        # The summed margins, squeezed to under half a vote, only break ties.
        wins = torch.where(margins > 0, 0.5, -0.5).to(margins) @ self.codes.T
        return wins + torch.nn.functional.softsign(margins @ self.codes.T / len(self.codes)) / 2

    def errors(self, amplitudes: Tensor, labels: Tensor, voting: Voting) -> Tensor:
        targets = self.codes.index_select(0, labels)
        leads = self._margins(amplitudes).mul_(targets)
        doubt = torch.rsub(
            leads, voting.sharpness * voting.margin, alpha=voting.sharpness
        ).sigmoid_()
        errors = doubt.mul_(targets).mul_(self.class_weights[labels[:, None]])
        if self.fits_thresholds:
            strengths = errors.abs()
            lean = voting.total(errors).div_(voting.total(strengths).clamp_min_(1e-12))
            errors.addcmul_(strengths, lean, value=-_LEFT_TO_THRESHOLD)
        return errors.mul_(self.sides)

    def correct(self, patterns: Tensor, labels: Tensor, correction: Correction) -> None:
        counters, read, threshold = self.layer.counters, self.layer.readout.one, self.threshold
        assert threshold is not None
        signs = padded(to_sign_tensor(patterns, torch.float32), counters.shape[1])
        weights = to_sign_tensor(counters, torch.float32).numpy(force=True)
        neurons, targets = list(weights), self.codes[labels].tolist()
        try:
            for pattern, wanted in zip(signs.numpy(force=True), targets, strict=True):
                for weight, target in zip(neurons, wanted, strict=False):
                    if target and (read(pattern, weight) < threshold) != (target > 0):
                        correction(weight, pattern, target > 0)
        finally:  # an interrupted batch keeps what its readouts taught
            counters.copy_(torch.from_numpy(weights))

    def fit_thresholds(self, readouts: Tensor, labels: Tensor) -> None:
        if not self.fits_thresholds:
            return
        amplitudes, indices = np.sqrt(readouts.numpy(force=True)), labels.numpy(force=True)
        for neuron, code in enumerate(self.codes.numpy(force=True).T):
            rows = code[indices] != 0
            values, positive = amplitudes[rows, neuron], code[indices[rows]] > 0
            # By the means, since a metric that is best at "always no" favours neither side.
            self.sides[neuron] = side = 1 if values[positive].mean() >= values.mean() else -1
            cut = side * self._best_threshold(side * values, positive, indices[rows])
            self.cuts[neuron] = cut

    def _margins(self, amplitudes: Tensor) -> Tensor:
        return (amplitudes - self.cuts).mul_(self.sides).div_(self.unit)
