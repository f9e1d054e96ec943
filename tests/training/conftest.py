import pytest
import torch
from sklearn.datasets import make_blobs


@pytest.fixture(scope="session")
def blobs():
    """120 rows of 6 features in 3 classes that overlap a little, so that no two epochs tie."""
    inputs, labels = make_blobs(120, 6, centers=3, cluster_std=6, random_state=0)
    return torch.tensor(inputs).float(), torch.tensor(labels)
