"""What all heads share: a quantum layer, class weights and calibrated probabilities."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qtorch_perceptron import metrics
from qtorch_perceptron.checks import require_choice
from qtorch_perceptron.metrics import Array, Labels
from qtorch_perceptron.nn import decisions
from qtorch_perceptron.nn.layer import QuantumPerceptronLayer

ClassWeight = str | dict[Any, float] | None

# Class weights "auto" balance the classes once one is this many times as frequent as another.
_IMBALANCE = 3


@dataclass(frozen=True)
class Evaluation:
    """A head's verdicts on labelled samples. Labels and predictions are class indices."""

    labels: Labels
    predictions: Labels
    probabilities: Array
    scores: Array
    readouts: np.ndarray

    @property
    def confusion(self) -> Labels:
        return metrics.confusion_matrix(self.labels, self.predictions, self.scores.shape[1])

    def metrics(self, *, roc_auc: bool = True) -> dict[str, float]:
        values = {name: float(v) for name, v in metrics.from_confusion(self.confusion).items()}
        if roc_auc:
            values["roc_auc"] = metrics.roc_auc(self.labels, self.probabilities)
        return values


class Head(nn.Module, ABC):
    """Turns readouts into scores, decisions and probabilities, and tells a rule what is wrong.

    Args:
        metric: What thresholds are fitted for: "accuracy", "balanced_accuracy" or "f1".
        min_recall: The least recall of the rarer class that a threshold must reach.
        class_weight: "balanced", a weight for each label, ``None``, or "auto", which balances
            the classes when one is over three times as frequent as another.
    """

    layer: QuantumPerceptronLayer
    # (classes, neurons): +1 where a neuron stands for a class, -1 against it, else 0.
    codes: Tensor
    # The spread of amplitudes that random weights give on the training data: the scores' unit.
    unit: Tensor
    class_weights: Tensor
    temperature: Tensor
    biases: Tensor
    offsets: Tensor

    def __init__(
        self,
        *,
        metric: str | None = None,
        min_recall: float | None = None,
        class_weight: ClassWeight = "auto",
    ) -> None:
        super().__init__()
        require_choice("metric", metric, ("accuracy", "balanced_accuracy", "f1", None))
        if min_recall is not None and not 0 < min_recall <= 1:
            raise ValueError(f"min_recall must be above 0 and at most 1, got {min_recall}")
        if not isinstance(class_weight, dict):
            require_choice("class_weight", class_weight, ("auto", "balanced", None))
        self.metric, self.min_recall, self.class_weight = metric, min_recall, class_weight

    def build(self, features: int, classes: int, seed: int) -> None:
        """Make the layer and the buffers, once the data's sizes are known."""
        codes = self._make_codes(classes)
        self.layer = QuantumPerceptronLayer(features, codes.shape[1], seed=seed)
        self.register_buffer("codes", codes, persistent=False)
        self.register_buffer("unit", torch.tensor(2 ** (-self.layer.num_qubits / 2)))
        self.register_buffer("class_weights", torch.ones(classes))
        self.register_buffer("temperature", torch.tensor(1.0))
        self.register_buffer("biases", torch.zeros(classes))
        self.register_buffer("offsets", torch.zeros(classes))

    def weigh_classes(self, classes: list[Any], counts: Labels) -> None:
        weights = np.ones(len(classes))
        if isinstance(self.class_weight, dict):
            for label, weight in self.class_weight.items():
                require_choice("class_weight's class", str(label), tuple(map(str, classes)))
                if not weight > 0:
                    raise ValueError(f"class_weight must be positive, got {weight} for {label!r}")
                weights[list(map(str, classes)).index(str(label))] = weight
        elif self.class_weight == "balanced" or (
            self.class_weight == "auto" and counts.max() > _IMBALANCE * counts.min()
        ):
            weights = 1 / counts
        self.class_weights.copy_(torch.from_numpy(weights / np.average(weights, weights=counts)))

    @property
    @abstractmethod
    def fits_thresholds(self) -> bool:
        """Whether ``fit_thresholds`` has anything to do."""

    @abstractmethod
    def _make_codes(self, classes: int) -> Tensor: ...

    @abstractmethod
    def first_counters(self, signs: Tensor, labels: Tensor, rng: np.random.Generator) -> Tensor:
        """Counters between -1 and 1 that already resemble the padded training patterns."""

    @abstractmethod
    def scores(self, readouts: Tensor) -> Tensor:
        """``(B, classes)`` evidence for each class, in multiples of ``unit``."""

    @abstractmethod
    def errors(self, amplitudes: Tensor, labels: Tensor, sharpness: float, margin: float) -> Tensor:
        """How much each sample wants each amplitude, ``sqrt(readout)``, to rise or to fall."""

    @abstractmethod
    def fit_thresholds(self, readouts: Tensor, labels: Tensor) -> None:
        """Fit the thresholds to training samples."""

    def calibrate(self, readouts: Tensor, labels: Tensor) -> None:
        """Fit the probabilities, best to samples that the weights were not trained on."""
        prior = -np.log(self.class_weights.numpy(force=True), dtype=np.float64)
        scores = self.scores(readouts).numpy(force=True).astype(np.float64)
        start = self.temperature.item(), self.biases.numpy(force=True).astype(np.float64)
        self.set_calibration(*decisions.calibrate(scores, labels.numpy(force=True), prior, start))

    def set_calibration(self, temperature: float, biases: Array) -> None:
        self.temperature.fill_(temperature)
        self.biases.copy_(torch.from_numpy(biases))

    def decide(self, scores: Tensor) -> Labels:
        return (scores + self.offsets).numpy(force=True).argmax(1)

    def probabilities(self, scores: Tensor) -> Array:
        logits = (scores / self.temperature + self.biases).cpu().double()
        return logits.T.softmax(0).T.numpy()

    def evaluate(self, readouts: Tensor, labels: Tensor) -> Evaluation:
        scores = self.scores(readouts)
        return Evaluation(
            labels.numpy(force=True),
            self.decide(scores),
            self.probabilities(scores),
            scores.numpy(force=True),
            readouts.numpy(force=True),
        )

    def _best_threshold(self, values: Array, positive: np.ndarray, labels: Labels) -> float:
        # A metric that the user named is taken as it is; "auto" weights would change it.
        plain = self.metric is not None and self.class_weight == "auto"
        weights = np.ones(len(labels)) if plain else self.class_weights.numpy(force=True)[labels]
        return decisions.best_threshold(
            values.astype(np.float64),
            positive,
            weights,
            metric=self.metric or "accuracy",
            min_recall=self.min_recall,
        )
