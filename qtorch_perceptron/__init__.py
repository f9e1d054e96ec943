"""Binary-weight quantum perceptrons for PyTorch and Lightning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qtorch_perceptron.data import DigitsDataModule, SemeionDataModule
    from qtorch_perceptron.estimator import QuantumPerceptronClassifier
    from qtorch_perceptron.module import QuantumPerceptronModule, load
    from qtorch_perceptron.nn import QuantumConv2d, QuantumPerceptronLayer
    from qtorch_perceptron.training.trainer.stopping import AtomicCheckpointIO

__version__ = "0.2.0.dev0"

__all__ = [
    "AtomicCheckpointIO",
    "DigitsDataModule",
    "QuantumConv2d",
    "QuantumPerceptronClassifier",
    "QuantumPerceptronLayer",
    "QuantumPerceptronModule",
    "SemeionDataModule",
    "load",
]

# Imported on first use: Lightning and scikit-learn take twice as long to import as torch.
_HOMES = {
    "AtomicCheckpointIO": "training.trainer.stopping",
    "DigitsDataModule": "data",
    "QuantumConv2d": "nn",
    "QuantumPerceptronClassifier": "estimator",
    "QuantumPerceptronLayer": "nn",
    "QuantumPerceptronModule": "module",
    "SemeionDataModule": "data",
    "load": "module",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
