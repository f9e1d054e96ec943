"""Public data sets by name."""

import re
import tarfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from qtorch_perceptron.data.digits import read_digits, read_semeion
from qtorch_perceptron.data.download import fetch_exact
from qtorch_perceptron.data.readers.arrays import read_array_files, read_npz
from qtorch_perceptron.data.records import Records, Source, row_names

MEDMNIST_URL = "https://zenodo.org/records/10519652/files/{name}.npz?download=1"
# ChestMNIST is left out: its images have several labels each.
MEDMNIST_MD5 = {
    "bloodmnist": "7053d0359d879ad8a5505303e11de1dc",
    "breastmnist": "750601b1f35ba3300ea97c75c52ff8f6",
    "dermamnist": "0744692d530f8e62ec473284d019b0c7",
    "octmnist": "c68d92d5b585d8d81f7112f81e2d0842",
    "organamnist": "68e3f8846a6bd62f0c9bf841c0d9eacc",
    "organcmnist": "b9ceb9546e10131b32923c5bbeaea2b1",
    "organsmnist": "9ab87b696fb54e2a387ebe992d6ed5f1",
    "pathmnist": "a8b06965200029087d5bd730944a56c1",
    "pneumoniamnist": "28209eda62fecd6e6a2d98b1501bb15f",
    "retinamnist": "bd4c0672f1bba3e3a89f0e4e876791e4",
    "tissuemnist": "ebe78ee8b05294063de985d821c1c34b",
}
# The binary edition, because the one that torchvision reads is pickled.
CIFAR10_URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
CIFAR10_MD5 = "c32a1d4ab5d03f1284b67883e8d87530"


def find_reader(name: str) -> Callable[[], Source] | None:
    """Look a data set up, whatever its letter case and hyphens."""
    wanted = re.sub("[-_ ]", "", name.lower())
    return {key.replace("-", ""): read for key, read in READERS.items()}.get(wanted)


def _read_medmnist(name: str) -> Source:
    path = fetch_exact(f"{name}.npz", MEDMNIST_URL.format(name=name), MEDMNIST_MD5[name])
    return replace(read_npz(path), description=f"MedMNIST's {name}")


def _read_mnist(name: str) -> Source:
    """Read torchvision's files, in its folders. Its own download is not atomic."""
    from torchvision import datasets

    listing = getattr(datasets, name)
    for file, md5 in listing.resources:
        path = fetch_exact(f"{name}/raw/{file}", listing.mirrors[0] + file, md5)
    return replace(read_array_files(path.parent), description=name)


def _read_cifar10() -> Source:
    path = fetch_exact("cifar-10-binary.tar.gz", CIFAR10_URL, CIFAR10_MD5)
    with tarfile.open(path) as archive:
        batches = {
            member.name: file.read()
            for member in archive
            if member.name.endswith(".bin") and (file := archive.extractfile(member))
        }

    def records(stem: str, split: str) -> Records:
        content = b"".join(batches[name] for name in sorted(batches) if stem in name)
        rows = np.frombuffer(content, np.uint8).reshape(-1, 1 + 3 * 32 * 32)
        names = row_names(len(rows), f"{split}/")
        return Records(rows[:, 1:].reshape(-1, 3, 32, 32), rows[:, 0], names)

    return Source("CIFAR-10", records("data_batch", "train"), test=records("test_batch", "test"))


READERS: dict[str, Callable[[], Source]] = {
    "digits": read_digits,
    "semeion": read_semeion,
    "mnist": partial(_read_mnist, "MNIST"),
    "fashion-mnist": partial(_read_mnist, "FashionMNIST"),
    "cifar10": _read_cifar10,
    **{name: partial(_read_medmnist, name) for name in MEDMNIST_MD5},
}
