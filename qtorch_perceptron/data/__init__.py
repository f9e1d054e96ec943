"""Data modules and file readers. Values stay as the files have them: the model binarises."""

from qtorch_perceptron.data.arrays import as_samples, conform
from qtorch_perceptron.data.base import InMemoryDataModule
from qtorch_perceptron.data.digits import DigitsDataModule, SemeionDataModule
from qtorch_perceptron.data.files import FileDataModule, as_inputs, read_inputs
from qtorch_perceptron.data.predictions import write_predictions
from qtorch_perceptron.data.records import Label, Layout
from qtorch_perceptron.data.samples import Samples
from qtorch_perceptron.data.scale import Scale
from qtorch_perceptron.data.seen import Seen, sample_keys

__all__ = [
    "DigitsDataModule",
    "FileDataModule",
    "InMemoryDataModule",
    "Label",
    "Layout",
    "Samples",
    "Scale",
    "Seen",
    "SemeionDataModule",
    "as_inputs",
    "as_samples",
    "conform",
    "read_inputs",
    "sample_keys",
    "write_predictions",
]
