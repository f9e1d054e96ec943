"""The classifier as a scikit-learn estimator."""

from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from qtorch_perceptron.checks import require_choice, require_positive
from qtorch_perceptron.data.arrays import as_samples
from qtorch_perceptron.metrics import Array
from qtorch_perceptron.nn import Binarizer, Head, PooledHead, ThresholdHead
from qtorch_perceptron.nn.head import ClassWeight
from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.optim import CounterRule
from qtorch_perceptron.optim.loop import default_epochs, fit, sample_rows, sample_size

# Every fourth sample of each class is hidden from the model that sets the temperature.
_HIDDEN_EVERY = 4


class QuantumPerceptronClassifier(ClassifierMixin, BaseEstimator):
    """Quantum perceptrons trained by the counter rule, for tables and image arrays.

    Args:
        head: "pooled", "one-vs-all" or "one-vs-one".
        neurons_per_class: The pooled head's neurons for each class.
        levels: Thermometer bits for each value. Picked from the data by default.
        threshold: One fixed binarisation threshold, in place of ``levels``.
        epochs: Passes over the data. Picked from its size by default.
        batch_size: Samples that vote in one step.
        learning_rate: The first step's size.
        flip_rate: The share of input bits that training flips at random.
        class_weight: "auto", "balanced", a weight for each label, or ``None``.
        metric: What thresholds are fitted for: "accuracy", "balanced_accuracy" or "f1".
        min_recall: The least recall of the rarer class that a threshold must reach.
        sampler: A Qiskit SamplerV2 that gives every readout.
        shots: Shots per readout. Without a sampler they are simulated, and ``None`` is exact.
        random_state: Fixes the weights and the shot noise.
    """

    def __init__(
        self,
        *,
        head: str = "pooled",
        neurons_per_class: int = 32,
        levels: int | None = None,
        threshold: float | None = None,
        epochs: int | None = None,
        batch_size: int = 128,
        learning_rate: float = 0.1,
        flip_rate: float = 0.03,
        class_weight: ClassWeight = "auto",
        metric: str | None = None,
        min_recall: float | None = None,
        sampler: Any = None,
        shots: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.head = head
        self.neurons_per_class = neurons_per_class
        self.levels = levels
        self.threshold = threshold
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.flip_rate = flip_rate
        self.class_weight = class_weight
        self.metric = metric
        self.min_recall = min_recall
        self.sampler = sampler
        self.shots = shots
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on ``(N, F)`` rows, or on ``(N, H, W)`` or ``(N, H, W, C)`` images."""
        require_positive(
            batch_size=self.batch_size, epochs=1 if self.epochs is None else self.epochs
        )
        array, y = validate_data(self, X, y, allow_nd=True, dtype=np.float32)
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        inputs, labels = as_samples(array), torch.from_numpy(indices)
        seed = check_random_state(self.random_state).randint(2**31)
        epochs = self.epochs or default_epochs(len(labels))
        self.model_ = self._train(inputs, labels, epochs, seed)
        self._calibrate(inputs, labels, epochs, seed + 1)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        scores = self._scores(X)
        return self.classes_[self.model_.head.decide(scores)]

    def predict_proba(self, X: ArrayLike) -> Array:
        scores = self._scores(X)
        return self.model_.head.probabilities(scores)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.non_deterministic = self.shots is not None or self.sampler is not None
        return tags

    def _scores(self, X: ArrayLike) -> Tensor:
        check_is_fitted(self)
        array = validate_data(self, X, reset=False, allow_nd=True, dtype=np.float32)
        return self.model_.scores(as_samples(array))

    def _make_head(self) -> Head:
        require_choice("head", self.head, ("pooled", "one-vs-all", "one-vs-one"))
        decisions: dict[str, Any] = {
            name: getattr(self, name) for name in ("metric", "min_recall", "class_weight")
        }
        if self.head == "pooled":
            return PooledHead(self.neurons_per_class, **decisions)
        return ThresholdHead(self.head, **decisions)

    def _train(self, inputs: Tensor, labels: Tensor, epochs: int, seed: int) -> Model:
        model = Model(
            Binarizer(threshold=self.threshold, levels=self.levels), None, self._make_head()
        )
        fit(
            model,
            partial(CounterRule, lr=self.learning_rate, flip_rate=self.flip_rate),
            inputs,
            labels,
            self.classes_.tolist(),
            epochs=epochs,
            batch_size=self.batch_size,
            # A single neuron keeps wandering to the last epoch, while a pool settles.
            monitor=None if self.head == "pooled" else self.metric or "balanced_accuracy",
            sampler=self.sampler,
            shots=self.shots,
            seed=seed,
        )
        return model

    def _calibrate(self, inputs: Tensor, labels: Tensor, epochs: int, seed: int) -> None:
        """A model is too sure of its own training data, so a twin is tried on unseen samples."""
        rows = sample_rows(labels, sample_size(inputs[0]))
        rows = rows[labels[rows].argsort(stable=True)]
        hidden = torch.arange(len(rows)) % _HIDDEN_EVERY == 0
        shown = inputs[rows[~hidden]]
        if labels.bincount().min() < 2 * _HIDDEN_EVERY or not self._varies(shown):
            return
        twin = self._train(shown, labels[rows[~hidden]], -(-epochs // 2), seed)
        twin.head.calibrate(twin.read(inputs[rows[hidden]]), labels[rows[hidden]])
        self.model_.head.set_calibration(twin.head.temperature.item(), twin.head.biases.numpy())

    def _varies(self, inputs: Tensor) -> bool:
        patterns = self.model_.patterns(inputs)
        return bool((patterns != patterns[0]).any())
