"""Classical classifiers to hold a run's figures against."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from qtorch_perceptron.data import InMemoryDataModule, Samples
from qtorch_perceptron.metrics import Labels
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.nn.heads import Evaluation
from qtorch_perceptron.report.run import stored_test, tested_inputs, training_samples
from qtorch_perceptron.training.survey import sample_rows

# These keep the linear model's fit to a few seconds. Its work is samples x features x classes.
MAX_SAMPLES, MAX_PIXELS, MAX_WORK = 5000, 1024, 10**8
# The SVM's memory grows with the square of its samples, and it has a fit for each two classes.
# Its work is samples x features x the samples that it is fitted and tested on.
MAX_SVM_SAMPLES, MIN_SVM_SAMPLES, MAX_SVM_WORK, MAX_SVM_CLASSES = 4000, 500, 5 * 10**10, 150
_ITERATIONS, _PENALTY, _CHUNK_VALUES = 100, 3, 2**22


@dataclass(frozen=True)
class Baseline:
    """A classifier's verdicts on the test samples, and what it was fitted on."""

    name: str
    description: str
    evaluation: Evaluation
    # Whether it was denied some of the training samples.
    is_capped: bool = False

    @property
    def metrics(self) -> dict[str, float]:
        return self.evaluation.metrics()


def fit_baselines(module: QuantumPerceptronModule, data: InMemoryDataModule) -> list[Baseline]:
    """The majority class, a logistic regression and an RBF SVM, fitted on the training data alone.

    They are measured on the samples that the module was tested on. There are none if ``data``
    does not hold the module's training data.
    """
    if not (data.trained_on and module.seen.trained_on(data.train_set.inputs)):
        return []
    task = _Task(
        training_samples(module, data),
        module.model.head.class_weights.float().cpu(),
        tested_inputs(module, data),
        stored_test(module).labels,
    )
    known = task.training.labels.numpy()
    majority = DummyClassifier().fit(known, known)
    commonest = module.classes[majority.classes_[majority.class_prior_.argmax()]]
    evaluation = task.evaluate(majority.predict_proba(task.labels), majority.classes_)
    baselines = [Baseline("Majority class", f"always says {commonest}", evaluation)]
    if len(majority.classes_) >= 2:
        baselines.append(_regression(task))
    if 2 <= len(majority.classes_) <= MAX_SVM_CLASSES:
        baselines.append(_svm(task))
    return baselines


@dataclass(frozen=True)
class _Task:
    training: Samples
    class_weights: Tensor
    inputs: Tensor
    labels: Labels

    @property
    def shape(self) -> tuple[int, ...]:
        return _reduced(self.inputs[:1]).shape[1:]

    def sample(self, limit: int) -> tuple[np.ndarray, Labels, np.ndarray]:
        """The features, labels and weights of about so many training samples."""
        rows = sample_rows(self.training.labels, limit)
        labels = self.training.labels[rows]
        features = np.concatenate(list(_in_chunks(self.training.inputs[rows])))
        return features, labels.numpy(), self.class_weights[labels].numpy()

    def evaluate(self, shares: np.ndarray, fitted_classes: np.ndarray) -> Evaluation:
        full = np.zeros((len(self.labels), len(self.class_weights)))
        full[:, fitted_classes] = shares
        return Evaluation(self.labels, full.argmax(1), full, full, np.empty(0))

    def baseline(
        self, name: str, evaluation: Evaluation, weights: np.ndarray, remarks: Sequence[str] = ()
    ) -> Baseline:
        is_capped = len(weights) < len(self.training)
        share = f"{len(weights):,} of the" if is_capped else "all"
        notes = [f"on the raw values of {share} {len(self.training):,} training samples"]
        if self.shape != self.inputs.shape[1:]:
            notes.append(f"reduced to {self.shape[1]}x{self.shape[2]} pixels")
        if weights.min() < weights.max():
            notes.append("with the model's class weights")
        return Baseline(name, ", ".join([*notes, *remarks]), evaluation, is_capped)


def _regression(task: _Task) -> Baseline:
    size = prod(task.shape)
    limit = min(MAX_SAMPLES, MAX_WORK // (size * len(task.class_weights)))
    features, labels, weights = task.sample(limit)
    # More features get a stronger penalty, which costs no search.
    regression = LogisticRegression(C=min(1, 32 / size), max_iter=_ITERATIONS)
    linear = make_pipeline(StandardScaler(), regression)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        linear.fit(features, labels, logisticregression__sample_weight=weights)
    shares = np.concatenate([linear.predict_proba(chunk) for chunk in _in_chunks(task.inputs)])
    remarks = [f"stopped after {_ITERATIONS} iterations"] * int(
        regression.n_iter_.max() >= _ITERATIONS
    )
    evaluation = task.evaluate(shares, linear.classes_)
    return task.baseline("Logistic regression", evaluation, weights, remarks)


def _svm(task: _Task) -> Baseline:
    """Its kernel comes from matrix products, which are many times faster than libsvm's own."""
    size = prod(task.shape)
    affordable = MAX_SVM_WORK // (size * (MAX_SVM_SAMPLES + len(task.inputs)))
    features, labels, weights = task.sample(min(max(affordable, MIN_SVM_SAMPLES), MAX_SVM_SAMPLES))
    # A table's columns have units of their own, and an image's pixels share one.
    is_table = len(task.shape) == 1
    scaler = StandardScaler(with_std=is_table).fit(features)
    centred = scaler.transform(features)
    gamma = 1 / (size * (float((centred if is_table else features).var()) or 1))

    def kernel(rows: np.ndarray) -> np.ndarray:
        distances = torch.cdist(torch.from_numpy(scaler.transform(rows)), torch.from_numpy(centred))
        return distances.square_().mul_(-gamma).exp_().numpy()

    # Without a seed it would draw one from NumPy's global generator.
    svm = SVC(C=_PENALTY, kernel="precomputed", random_state=0)
    svm.fit(kernel(features), labels, sample_weight=weights)
    chunks = _in_chunks(task.inputs, max(len(features), len(svm.classes_) ** 2))
    margins = np.concatenate([svm.decision_function(kernel(chunk)) for chunk in chunks])
    if margins.ndim == 1:
        margins = np.c_[-margins, margins]
    # Any scale that keeps their order will do for a ROC curve.
    shares = 0.5 + margins / (2 * np.abs(margins).max() + 1)
    return task.baseline("RBF SVM", task.evaluate(shares, svm.classes_), weights)


def _in_chunks(inputs: Tensor, values_a_row: int = 1) -> Iterator[np.ndarray]:
    """Rows of features, a few at a time: large images as floats could fill the memory."""
    for chunk in inputs.split(max(1, _CHUNK_VALUES // max(inputs[0].numel(), values_a_row))):
        yield _reduced(chunk).flatten(1).numpy()


def _reduced(inputs: Tensor) -> Tensor:
    pixels = prod(inputs.shape[2:])
    if pixels <= MAX_PIXELS:
        return inputs.float()
    height, width = (max(1, int(side * (MAX_PIXELS / pixels) ** 0.5)) for side in inputs.shape[2:])
    return adaptive_avg_pool2d(inputs.float(), (height, width))
