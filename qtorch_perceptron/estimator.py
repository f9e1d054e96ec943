"""The classifier as a scikit-learn estimator."""

from collections.abc import Callable
from copy import deepcopy
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor, nn

from qtorch_perceptron.checks import require_choice, require_positive
from qtorch_perceptron.data import Scale, as_samples
from qtorch_perceptron.metrics import Array
from qtorch_perceptron.nn import Binarizer, Head, PooledHead, ThresholdHead, VoteHead
from qtorch_perceptron.nn.costs import Pass, approve
from qtorch_perceptron.nn.heads import ClassWeight
from qtorch_perceptron.nn.model import Model
from qtorch_perceptron.optim import CounterRule, PaperRule, Rule
from qtorch_perceptron.readout import Readout, ReadoutOptions, make_readout
from qtorch_perceptron.training import Loop, Settings, default_epochs
from qtorch_perceptron.training.loop import Labelled
from qtorch_perceptron.training.survey import sample_rows, sample_size

# This share of each class is hidden from the model that sets the temperature, if that hides enough.
_HIDDEN_SHARE, _LEAST_HIDDEN = 0.25, 4
_BINARIZER = (
    "threshold",
    "levels",
    "size",
    "max_pixels",
    "per_pixel",
    "outlines",
    "edges",
    "min_qubits",
)
_READOUT = tuple(name for name in ReadoutOptions.__annotations__ if name != "seed")


class QuantumPerceptronClassifier(ClassifierMixin, BaseEstimator):
    """Quantum perceptrons for tables and image arrays, with every setting of a config.

    A setting that is not explained here is that of ``Binarizer`` (``levels`` to ``min_qubits``),
    a head, a rule or ``QuantumPerceptronModule``. Those of other heads and rules are ignored.

    Args:
        head: "pooled", "votes", "one-vs-all", "one-vs-one", or a ``Head`` with its own settings.
        readout_threshold: The fixed ``threshold`` of a one-vs-all or one-vs-one head.
        class_weight: "auto" leans towards rare classes, in ``predict`` and ``predict_proba``
            alike. "balanced", or a weight for each label, moves only ``predict``.
        rule: "counter", "paper", or what makes a rule from a head.
        learning_rate: The counter rule's ``lr``.
        frontend: A network in front of the head. A copy of it is trained.
        epochs: Passes over the data. Picked from its size by default.
        batch_size: Samples that vote in one step.
        validation_fraction: The share of each class to hold out for ``monitor`` and calibration.
        monitor: The metric whose best weights are kept, or ``None`` for the last. "auto" keeps
            a pooled head's last, and another's best by ``metric`` or balanced accuracy.
        review_every: The epochs between two reviews, which fit thresholds and measure ``monitor``.
        random_state: Fixes the weights, the batches and the shot noise.
    """

    def __init__(
        self,
        *,
        head: str | Head = "pooled",
        neurons_per_class: int = 32,
        pooling: float = 0.5,
        neurons: int = 25,
        qubits: int | None = None,
        readout_threshold: float | None = None,
        class_weight: ClassWeight = "auto",
        metric: str | None = None,
        min_recall: float | None = None,
        levels: int | None = None,
        threshold: float | None = None,
        size: int | list[int] | None = None,
        max_pixels: int | None = None,
        per_pixel: bool = False,
        outlines: bool = False,
        edges: int | None = None,
        min_qubits: int | None = None,
        rule: str | Callable[[Head], Rule] = "counter",
        learning_rate: float | None = None,
        sharpness: float = 4.0,
        margin: float = 0.25,
        flip_rate: float | None = None,
        lr_positive: float = 0.1,
        lr_negative: float = 0.1,
        augment: nn.Module | None = None,
        frontend: nn.Module | None = None,
        frontend_lr: float = 3e-3,
        weight_decay: float = 0.05,
        epochs: int | None = None,
        batch_size: int = 128,
        validation_fraction: float = 0.0,
        monitor: str | None = "auto",
        stop_at: float | None = None,
        review_every: int = 1,
        readout: Readout | None = None,
        sampler: Any = None,
        noise: Any = None,
        shots: int | None = None,
        synthesis: Any = None,
        pass_manager: Any = None,
        mitigate: bool = False,
        pack: bool = False,
        max_patches: int | None = None,
        patch_gap: int | None = None,
        shot_budget: float | None = None,
        time_budget: float | None = None,
        journal: str | None = None,
        max_circuits: int | None = None,
        adaptive: bool = False,
        check_range: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.head = head
        self.neurons_per_class = neurons_per_class
        self.pooling = pooling
        self.neurons = neurons
        self.qubits = qubits
        self.readout_threshold = readout_threshold
        self.class_weight = class_weight
        self.metric = metric
        self.min_recall = min_recall
        self.levels = levels
        self.threshold = threshold
        self.size = size
        self.max_pixels = max_pixels
        self.per_pixel = per_pixel
        self.outlines = outlines
        self.edges = edges
        self.min_qubits = min_qubits
        self.rule = rule
        self.learning_rate = learning_rate
        self.sharpness = sharpness
        self.margin = margin
        self.flip_rate = flip_rate
        self.lr_positive = lr_positive
        self.lr_negative = lr_negative
        self.augment = augment
        self.frontend = frontend
        self.frontend_lr = frontend_lr
        self.weight_decay = weight_decay
        self.epochs = epochs
        self.batch_size = batch_size
        self.validation_fraction = validation_fraction
        self.monitor = monitor
        self.stop_at = stop_at
        self.review_every = review_every
        self.readout = readout
        self.sampler = sampler
        self.noise = noise
        self.shots = shots
        self.synthesis = synthesis
        self.pass_manager = pass_manager
        self.mitigate = mitigate
        self.pack = pack
        self.max_patches = max_patches
        self.patch_gap = patch_gap
        self.shot_budget = shot_budget
        self.time_budget = time_budget
        self.journal = journal
        self.max_circuits = max_circuits
        self.adaptive = adaptive
        self.check_range = check_range
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on ``(N, F)`` rows, or on ``(N, H, W)`` or ``(N, H, W, C)`` images."""
        epochs = 1 if self.epochs is None else self.epochs
        require_positive(batch_size=self.batch_size, epochs=epochs, review_every=self.review_every)
        array, y = validate_data(self, X, y, allow_nd=True, dtype=np.float32)
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        training, validation = self._split((as_samples(array), torch.from_numpy(indices)))
        seed, epochs = self._seed(), self.epochs or default_epochs(len(training[1]))
        loop = self._loop(training, validation, epochs, seed)
        model = loop.fit.model
        twin = None if validation else self._twin(model, training, epochs, seed + 1)
        self._set_readout(model, seed)
        passes = loop.fit.passes(loop.plan)
        if twin is not None:
            passes += [*twin[0].fit.passes(twin[0].plan), Pass(len(twin[1][1]))]
        approve(model, passes, "this fit")
        loop.run()
        if twin is not None:
            _calibrate(model, *twin)
        self.model_, self.scale_ = model, Scale.of(loop.fit.survey.inputs)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The largest ``predict_proba``, unless a class weight or a threshold was asked for."""
        scores, head = self._scores(X), self.model_.head
        if _is_shifted(head):
            return self.classes_[head.decide(scores)]
        return self.classes_[_leaning_to_the_rare(head, scores).argmax(1)]

    def predict_proba(self, X: ArrayLike) -> Array:
        """Calibrated probabilities, with a column for each of ``classes_``."""
        scores, head = self._scores(X), self.model_.head
        if _is_shifted(head):
            return head.probabilities(scores)
        return _leaning_to_the_rare(head, scores)

    def set_params(self, **params: Any) -> Self:
        """A fitted model takes new readout settings at once, with no new fit."""
        super().set_params(**params)
        if hasattr(self, "model_") and params.keys() & _READOUT:
            self._set_readout(self.model_, self._seed())
        return self

    def __sklearn_clone__(self) -> Self:
        """All folds of a search share the sampler or readout, and with it one budget."""
        return super().__sklearn_clone__().set_params(sampler=self.sampler, readout=self.readout)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self.sampler is not None:
            from qtorch_perceptron.devices.lookup import without_credentials  # imports Qiskit

            state["sampler"] = without_credentials(self.sampler)
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.non_deterministic = any(
            option is not None for option in (self.readout, self.sampler, self.noise, self.shots)
        )
        return tags

    def _scores(self, X: ArrayLike) -> Tensor:
        check_is_fitted(self, "model_")
        array = validate_data(self, X, reset=False, allow_nd=True, dtype=np.float32)
        inputs = as_samples(array)
        if self.check_range:
            self.scale_.check(inputs, {})
        return self.model_.scores(inputs, adaptive=self.adaptive)

    def _set_readout(self, model: Model, seed: int) -> None:
        options = {name: getattr(self, name) for name in _READOUT}
        model.set_readout(readout=make_readout(**options, seed=seed))

    def _seed(self) -> int:
        rng = check_random_state(self.random_state)
        return int(
            self.random_state if isinstance(self.random_state, Integral) else rng.randint(2**31)
        )

    def _split(self, data: Labelled) -> tuple[Labelled, Labelled | None]:
        share = self.validation_fraction
        if not 0 <= share < 1:
            raise ValueError(f"validation_fraction must be at least 0 and below 1, got {share}")
        if not share:
            return data, None
        training, validation = _hold_out(data, share)
        if not len(validation[1]):
            raise ValueError(f"validation_fraction={share} holds no sample out: raise it")
        return training, validation

    def _make_model(self) -> Model:
        settings = {name: getattr(self, name) for name in _BINARIZER}
        unasked = self.threshold is None and not any(settings.values())
        binarizer = None if unasked and self.frontend is not None else Binarizer(**settings)
        return Model(binarizer, deepcopy(self.frontend), self._make_head())

    def _make_head(self) -> Head:
        if isinstance(self.head, Head):
            return deepcopy(self.head)
        require_choice("head", self.head, ("pooled", "votes", "one-vs-all", "one-vs-one"))
        decisions = {name: getattr(self, name) for name in ("metric", "min_recall", "class_weight")}
        if self.head == "pooled":
            return PooledHead(
                self.neurons_per_class, pooling=self.pooling, qubits=self.qubits, **decisions
            )
        if self.head == "votes":
            return VoteHead(self.neurons, qubits=self.qubits or 6, **decisions)
        return ThresholdHead(
            self.head, threshold=self.readout_threshold, qubits=self.qubits, **decisions
        )

    def _make_rule(self, head: Head) -> Rule:
        if callable(self.rule):
            return self.rule(head)
        require_choice("rule", self.rule, ("counter", "paper"))
        if self.rule == "paper":
            return PaperRule(head, lr_positive=self.lr_positive, lr_negative=self.lr_negative)
        settings = {name: getattr(self, name) for name in ("sharpness", "margin", "flip_rate")}
        return CounterRule(head, lr=self.learning_rate, **settings)

    def _loop(
        self, training: Labelled, validation: Labelled | None, epochs: int, seed: int
    ) -> Loop:
        model, monitor = self._make_model(), self.monitor
        if monitor == "auto":
            # A single neuron keeps wandering to the last epoch, while a pool settles.
            settles = not isinstance(model.head, ThresholdHead) and self.stop_at is None
            monitor = None if settles else model.head.metric or "balanced_accuracy"
        augment, rates = deepcopy(self.augment), (self.frontend_lr, self.weight_decay)
        return Loop(
            model,
            Settings(self._make_rule, augment, *rates, monitor, self.stop_at),
            training,
            self.classes_.tolist(),
            epochs=epochs,
            batch_size=self.batch_size,
            seed=seed,
            review_every=self.review_every if monitor or model.head.fits_thresholds else epochs,
            validation=validation,
        )

    def _twin(
        self, model: Model, data: Labelled, epochs: int, seed: int
    ) -> tuple[Loop, Labelled] | None:
        """A model is too sure of its own training data, so a twin is tried on unseen samples."""
        rows = sample_rows(data[1], sample_size(data[0][0]))
        shown, hidden = _hold_out((data[0][rows], data[1][rows]), _HIDDEN_SHARE)
        values = shown[0] if model.binarizer is None else model.binarizer(shown[0])
        if len(hidden[1]) < _LEAST_HIDDEN or (values == values[0]).all():
            return None
        return self._loop(shown, None, -(-epochs // 2), seed), hidden


def _is_shifted(head: Head) -> bool:
    asked = head.class_weight not in ("auto", None) or head.metric or head.min_recall
    return bool(asked) or head.finds_mistakes


def _leaning_to_the_rare(head: Head, scores: Tensor) -> Array:
    """Calibrated probabilities, but a rare class that comes close is raised until it just leads.

    The most probable class alone misses most of a rare one, and whole class weights cost more
    accuracy than always naming the commonest. Their roots do neither.
    """
    probabilities = head.probabilities(scores)
    rows = np.arange(len(probabilities))
    chosen = (probabilities * head.class_weights.sqrt().numpy(force=True)).argmax(1)
    own, highest = probabilities[rows, chosen], probabilities.max(1)
    # The lead grows with the probability, which keeps the samples' ranking.
    probabilities[rows, chosen] = np.where(own < highest, highest + 1e-6 * own, own)
    return probabilities / probabilities.sum(1, keepdims=True)


def _calibrate(model: Model, loop: Loop, hidden: Labelled) -> None:
    twin = loop.fit.model
    for layer in twin.quantum_layers:  # one budget, and one calibration of a device
        layer.readout = model.head.layer.readout
    loop.run()
    twin.head.calibrate(twin.read(hidden[0]), hidden[1])
    model.head.set_calibration(twin.head.temperature.item(), twin.head.biases.numpy())


def _hold_out(data: Labelled, share: float) -> tuple[Labelled, Labelled]:
    """The rest, and evenly spaced samples of each class. A class always keeps one."""
    inputs, labels = data
    held = torch.zeros(len(labels), dtype=torch.bool)
    for label in labels.unique():
        members = (labels == label).nonzero().flatten()
        count = min(round(share * len(members)), len(members) - 1)
        held[members[torch.arange(count) * len(members) // max(count, 1)]] = True
    return (inputs[~held], labels[~held]), (inputs[held], labels[held])
