"""What all heads share: a quantum layer, its votes, class weights and calibrated probabilities."""

from abc import ABC, abstractmethod
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qtorch_perceptron.checks import require_choice
from qtorch_perceptron.metrics import Array, Labels
from qtorch_perceptron.nn.heads import decisions
from qtorch_perceptron.nn.heads.evaluation import Evaluation
from qtorch_perceptron.nn.heads.evidence import Evidence, NeuronEvidence
from qtorch_perceptron.nn.heads.voting import Correction, Votes, Voting
from qtorch_perceptron.nn.layer import QuantumPerceptronLayer
from qtorch_perceptron.nn.wired import WiredLayer
from qtorch_perceptron.ops import padded

ClassWeight = str | dict[Any, float] | None

# Class weights "auto" balance the classes once one is this many times as frequent as another.
_IMBALANCE = 3
# Most of a batch's mean vote is dropped: it would flip all constant pixels' weights at once.
_CENTRING = 0.8


class Head(nn.Module, ABC):
    """Turns readouts into scores, decisions and probabilities, and tells a rule what is wrong.

    A subclass needs ``make_codes`` and ``scores``. One that has another kind of layer, or more
    counters, overrides ``make_layer``, ``forward``, ``counters``, ``start`` and ``vote`` too. A
    checkpoint saves the constructor's arguments from the attributes of the same names.

    Args:
        metric: What thresholds are fitted for: "accuracy", "balanced_accuracy" or "f1".
        min_recall: The least recall of the rarer class that a threshold must reach.
        class_weight: "balanced", a weight for each label, ``None``, or "auto", which balances
            the classes when one is over three times as frequent as another.
    """

    # The width of wired neurons. Without it, each reads the whole pattern.
    qubits: int | None = None
    # Whether a model may choose ``qubits`` for it.
    may_be_wired = False
    reads_neighbourhoods = False
    # Whether its layer is called once, with the patterns as they are.
    reads_whole_patterns = True
    # The shots that it is made for, where a sampler or a noise model is given none.
    shots: int | None = None
    # The share of its input bits that the counter rule flips, unless it is told otherwise.
    flip_rate = 0.03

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

    def build(self, features: int, classes: int, seed: int, shape: tuple[int, ...] = ()) -> None:
        """Make the layer and the buffers, for training data or for a checkpoint to fill.

        ``shape`` is the patterns' before they were flattened and padded to ``features``.
        """
        self.features, self.shape = features, shape or (features,)
        codes = self.make_codes(classes)
        self.layer = self.make_layer(codes.shape[1], seed)
        self.register_buffer("codes", codes, persistent=False)
        self.register_buffer("unit", torch.tensor(2 ** (-self.layer.num_qubits / 2)))
        self.register_buffer("class_weights", torch.ones(classes))
        self.register_buffer("temperature", torch.tensor(1.0))
        self.register_buffer("biases", torch.zeros(classes))
        self.register_buffer("offsets", torch.zeros(classes))

    @property
    def circuits(self) -> int:
        """The circuits that one sample takes."""
        return self.layer.out_features

    @abstractmethod
    def make_codes(self, classes: int) -> Tensor:
        """The ``codes``, which also say how many neurons there are."""

    def make_layer(self, neurons: int, seed: int) -> QuantumPerceptronLayer:
        """The quantum layer: wired if the head has ``qubits``, else reading all ``features``."""
        if self.qubits is None:
            return QuantumPerceptronLayer(self.features, neurons, seed=seed)
        return WiredLayer(self.features, neurons, self.qubits, seed=seed)

    def adapt(self, signs: Tensor, seed: int) -> None:
        """Fit buffers to a sample of the training patterns, unless a front-end will change them."""
        layer, variances = self.layer, 1 - signs.mean(0).square()
        variance = variances.sum()
        if isinstance(layer, WiredLayer):
            bits = signs[:, : prod(self.shape)]
            layer.wire(bits.unflatten(1, self.shape) if self.reads_neighbourhoods else bits, seed)
            variance = nn.functional.pad(variances, (0, 1))[layer.wiring.cpu()].sum(1).mean()
        self.unit.copy_(variance.sqrt() / 2**layer.num_qubits)

    def remember(self) -> None:
        """A fit will show it the same patterns again, so until ``forget`` it may keep results."""

    def forget(self) -> None:
        """The fit has ended."""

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

    def forward(self, patterns: Tensor) -> Tensor:
        """The readouts of ``(B, features)`` patterns, a row for each, in one call of the layer."""
        return self.layer(patterns)

    @abstractmethod
    def scores(self, readouts: Tensor) -> Tensor:
        """``(B, classes)`` evidence for each class, in multiples of ``unit``."""

    def evidence(self, patterns: Tensor) -> Evidence:
        """What adaptive shots add up in."""
        return NeuronEvidence(self, patterns)

    @property
    def counters(self) -> list[nn.Parameter]:
        """The tables that a rule trains. The signs of their entries are the head's weights."""
        return [self.layer.counters]

    def start(self, signs: Tensor, labels: Tensor, rng: np.random.Generator) -> None:
        """Give the counters first values that already resemble the training patterns."""
        counters = self.layer.counters
        # Counters of different sizes keep weights from flipping in unison.
        sizes = torch.as_tensor(rng.random(counters.shape), dtype=counters.dtype)
        first = self.layer.by_weight(
            self.first_counters(padded(signs, self.layer.width), labels, rng)
        )
        counters.copy_(first * sizes.to(counters.device))

    def first_counters(self, signs: Tensor, labels: Tensor, rng: np.random.Generator) -> Tensor:
        """For each neuron, values between -1 and 1. By default, a sample that it stands for."""
        codes = self.codes[labels].numpy(force=True)
        return signs[(codes + rng.random(codes.shape)).argmax(0)]

    def vote(self, signs: Tensor, labels: Tensor, voting: Voting) -> Votes:
        """Read a batch out, and turn its errors into votes."""
        layer, patterns = self.layer, signs
        signs = padded(signs, layer.width)
        overlaps = layer.overlaps(signs)
        if layer.readout.is_exact and type(self).forward is Head.forward:
            amplitudes = overlaps.abs().div_(2**layer.num_qubits)
        else:
            amplitudes = self(patterns).sqrt_()
        errors = self.errors(amplitudes, labels, voting)
        # A readout loses the sign of w . x, so the direction of a vote is always classical.
        # An overlap of zero counts as positive.
        errors.mul_(overlaps.add_(0.5).sign_())
        samples = len(errors) * voting.processes.count
        centred = errors.sub(voting.total(errors), alpha=_CENTRING / samples)
        on_patterns = None
        if voting.on_patterns:
            on_patterns = errors @ layer.by_feature(layer.weight)[:, : self.features]
        return Votes([layer.by_weight(centred.T @ signs)], on_patterns)

    def errors(self, amplitudes: Tensor, labels: Tensor, voting: Voting) -> Tensor:
        """How much each sample wants each amplitude, ``sqrt(readout)``, to rise or to fall.

        By default this descends the cross-entropy of the ``scores``.
        """
        with torch.enable_grad():
            # A root has no slope at zero.
            amplitudes = amplitudes.clamp_min(1e-6).requires_grad_()
            scores = self.scores(amplitudes.square())
            leads = scores - voting.margin * nn.functional.one_hot(labels, scores.shape[1])
            loss = nn.functional.cross_entropy(
                voting.sharpness * leads, labels, self.class_weights, reduction="sum"
            )
            (slope,) = torch.autograd.grad(loss, amplitudes)
        return slope * (-self.unit / voting.sharpness)

    @property
    def finds_mistakes(self) -> bool:
        """Whether a single neuron's readout is right or wrong, as ``correct`` needs."""
        return False

    def correct(self, patterns: Tensor, labels: Tensor, correction: Correction) -> None:
        """Read the samples out one by one, and have each mistake corrected before the next."""
        raise NotImplementedError

    @property
    def fits_thresholds(self) -> bool:
        """Whether ``fit_thresholds`` has anything to do."""
        return self.metric is not None or self.min_recall is not None

    def fit_thresholds(self, readouts: Tensor, labels: Tensor) -> None:
        """Fit the thresholds to training samples. By default, one on the lead of two classes."""
        if self.fits_thresholds:
            self._refuse_thresholds_past_two(len(self.codes))
            scores, indices = self.scores(readouts).numpy(force=True), labels.numpy(force=True)
            lead = scores[:, 1] - scores[:, 0]
            self.offsets[0] = self._best_threshold(lead, indices == 1, indices)

    def calibrate(self, readouts: Tensor, labels: Tensor) -> None:
        """Fit the probabilities, best to samples that the weights were not trained on."""
        prior = -np.log(self.class_weights.numpy(force=True), dtype=np.float64)
        scores = self.scores(readouts).numpy(force=True).astype(np.float64)
        start = self.temperature.item(), self.biases.numpy(force=True).astype(np.float64)
        self.set_calibration(*decisions.calibrate(scores, labels.numpy(force=True), prior, start))

    def set_calibration(self, temperature: float, biases: Array) -> None:
        self.temperature.fill_(temperature)
        self.biases.copy_(torch.as_tensor(biases, dtype=self.biases.dtype))
        if not (self.fits_thresholds or self.finds_mistakes):
            # With no threshold, the highest probability times class weight decides.
            self.offsets.copy_((self.biases + self.class_weights.log()) * temperature)

    def decide(self, scores: Tensor) -> Labels:
        return (scores + self.offsets).numpy(force=True).argmax(1)

    def probabilities(self, scores: Tensor) -> Array:
        logits = (scores / self.temperature + self.biases).cpu().double()
        return logits.T.softmax(0).T.numpy()

    def evaluate(
        self, readouts: Tensor, labels: Tensor, scores: Tensor | None = None
    ) -> Evaluation:
        scores = self.scores(readouts) if scores is None else scores
        return Evaluation(
            labels.numpy(force=True),
            self.decide(scores),
            self.probabilities(scores),
            scores.numpy(force=True),
            readouts.numpy(force=True),
        )

    def _refuse_thresholds_past_two(self, classes: int) -> None:
        if self.fits_thresholds and classes > 2:
            raise ValueError(
                f"a {type(self).__name__} fits metric and min_recall for two classes, not "
                f"{classes}: use class_weight, or a one-vs-all head"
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
