"""One fit, which Lightning, the estimator and ``reproduce`` all drive."""

from qtorch_perceptron.training.fit import Fit, Settings
from qtorch_perceptron.training.loop import Loop, default_epochs
from qtorch_perceptron.training.plan import Plan
from qtorch_perceptron.training.reading import Reading
from qtorch_perceptron.training.state import FitState

__all__ = ["Fit", "FitState", "Loop", "Plan", "Reading", "Settings", "default_epochs"]
