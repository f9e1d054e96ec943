import matplotlib
import numpy as np
import pytest
import torch
from hypothesis import settings
from lightning.pytorch import Trainer
from sklearn.datasets import load_digits

matplotlib.use("agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
# The suite runs in several processes, which more threads would only slow down.
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def all_digits():
    """scikit-learn's 1,797 images as ``(N, 64)`` rows from 0 to 16, and their labels."""
    return load_digits(return_X_y=True)


@pytest.fixture(scope="session")
def make_trainer():
    def make(**options):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        saves = {"enable_checkpointing": "callbacks" in options}
        return Trainer(**{"accelerator": "cpu", **quiet, **saves, **options})

    return make


@pytest.fixture
def pairs():
    """Makes distinct patterns whose readouts span 1 to 0, a weight vector, and the readouts."""

    def make(count, size):
        rng = np.random.default_rng(count)
        weights = rng.choice([-1.0, 1.0], (1, size))
        flipped = np.arange(size) < np.linspace(0, size // 2, count).round()[:, None]
        patterns = np.where(rng.permuted(flipped, axis=1), -weights, weights)
        exact = (patterns @ weights.T / size) ** 2
        return torch.tensor(patterns).float(), torch.tensor(weights).float(), exact

    return make
