"""Data modules and file readers. Values stay as the files have them: the model binarises."""

from qtorch_perceptron.data.arrays import as_samples, conform
from qtorch_perceptron.data.base import InMemoryDataModule
from qtorch_perceptron.data.digits import DigitsDataModule, SemeionDataModule
from qtorch_perceptron.data.files import FileDataModule, read_inputs
from qtorch_perceptron.data.predictions import write_predictions
from qtorch_perceptron.data.records import Label, Layout
from qtorch_perceptron.data.samples import Samples

__all__ = [
    "DigitsDataModule",
    "FileDataModule",
    "InMemoryDataModule",
    "Label",
    "Layout",
    "Samples",
    "SemeionDataModule",
    "as_samples",
    "conform",
    "read_inputs",
    "write_predictions",
]
