"""Classical classifiers to hold a run's figures against."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from qtorch_perceptron.data import InMemoryDataModule
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.nn.heads import Evaluation
from qtorch_perceptron.report.run import stored_test, tested_inputs, training_samples
from qtorch_perceptron.training.survey import sample_rows

# These keep the linear model's fit to a few seconds. Its work is samples x features x classes.
MAX_SAMPLES, MAX_PIXELS, MAX_WORK = 5000, 1024, 10**8
_ITERATIONS, _CHUNK_VALUES = 100, 2**22


@dataclass(frozen=True)
class Baseline:
    """A classifier's test metrics, and what it was fitted on."""

    name: str
    description: str
    metrics: dict[str, float]


def fit_baselines(module: QuantumPerceptronModule, data: InMemoryDataModule) -> list[Baseline]:
    """The majority class and a logistic regression, fitted on the training data alone.

    They are measured on the samples that the module was tested on. There are none if ``data``
    does not hold the module's training data.
    """
    if not (data.trained_on and module.seen.trained_on(data.train_set.inputs)):
        return []
    training, inputs = training_samples(module, data), tested_inputs(module, data)
    labels, classes = stored_test(module).labels, len(module.classes)

    def measure(probabilities: np.ndarray, fitted_classes: np.ndarray) -> dict[str, float]:
        full = np.zeros((len(labels), classes))
        full[:, fitted_classes] = probabilities
        return Evaluation(labels, full.argmax(1), full, full, np.empty(0)).metrics()

    majority = DummyClassifier().fit(training.labels.numpy(), training.labels.numpy())
    commonest = module.classes[majority.classes_[majority.class_prior_.argmax()]]
    metrics = measure(majority.predict_proba(labels), majority.classes_)
    baselines = [Baseline("Majority class", f"always says {commonest}", metrics)]
    if len(majority.classes_) < 2:
        return baselines

    shape = _reduced(inputs[:1]).shape[1:]
    rows = sample_rows(training.labels, min(MAX_SAMPLES, MAX_WORK // (prod(shape) * classes)))
    weights = module.model.head.class_weights.cpu()[training.labels[rows]]
    # More features get a stronger penalty, which costs no search.
    regression = LogisticRegression(C=min(1, 32 / prod(shape)), max_iter=_ITERATIONS)
    linear = make_pipeline(StandardScaler(), regression)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        linear.fit(
            np.concatenate(list(_in_chunks(training.inputs[rows]))),
            training.labels[rows].numpy(),
            logisticregression__sample_weight=weights.float().numpy(),
        )
    probabilities = [linear.predict_proba(chunk) for chunk in _in_chunks(inputs)]

    share = "all" if len(rows) == len(training) else f"{len(rows):,} of the"
    notes = [f"on the raw values of {share} {len(training):,} training samples"]
    if shape != inputs.shape[1:]:
        notes.append(f"reduced to {shape[1]}x{shape[2]} pixels")
    if weights.min() < weights.max():
        notes.append("with the model's class weights")
    if regression.n_iter_.max() >= _ITERATIONS:
        notes.append(f"stopped after {_ITERATIONS} iterations")
    metrics = measure(np.concatenate(probabilities), linear.classes_)
    return [*baselines, Baseline("Logistic regression", ", ".join(notes), metrics)]


def _in_chunks(inputs: Tensor) -> Iterator[np.ndarray]:
    """Rows of features, a few at a time: large images as floats could fill the memory."""
    for chunk in inputs.split(max(1, _CHUNK_VALUES // inputs[0].numel())):
        yield _reduced(chunk).flatten(1).numpy()


def _reduced(inputs: Tensor) -> Tensor:
    pixels = prod(inputs.shape[2:])
    if pixels <= MAX_PIXELS:
        return inputs.float()
    height, width = (max(1, int(side * (MAX_PIXELS / pixels) ** 0.5)) for side in inputs.shape[2:])
    return adaptive_avg_pool2d(inputs.float(), (height, width))
