import gzip
import hashlib
import io
import struct
import tarfile

import numpy as np
import pytest
from sklearn.datasets import load_digits

from qtorch_perceptron.data import DigitsDataModule, SemeionDataModule, digits, named


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


def ready(module):
    module.setup()
    return module


@pytest.fixture
def uci(server, monkeypatch):
    """Serve files with the size and class counts of the real ones."""
    monkeypatch.setattr(digits, "UCI_URL", server.url)

    def serve(file):
        rng = np.random.default_rng(0)
        labels = rng.permutation(np.repeat(range(10), file.class_counts))
        pixels = rng.integers(0, file.darkest + 1, (len(labels), file.side**2))
        path = server.served / file.folder / file.name
        path.parent.mkdir(exist_ok=True)
        if file is digits.SEMEION:
            np.savetxt(path, np.c_[pixels, np.eye(10)[labels]], "%.4f", newline=" \r\n")
        else:
            pixels[:, 0] = 0
            np.savetxt(path, np.c_[pixels, labels], "%d", ",")
        return path, pixels, labels

    return serve


def test_digits_download_once(server, uci):
    _, pixels, labels = uci(digits.DIGITS_TRAIN)
    uci(digits.DIGITS_TEST)
    ready(DigitsDataModule())
    data = ready(DigitsDataModule())
    assert len(server.requests) == 2
    assert sorted(path.name for path in server.cache.iterdir()) == [
        "optdigits.tes",
        "optdigits.tra",
    ]
    assert np.array_equal(data.train_set.inputs, pixels.reshape(3823, 1, 8, 8))
    assert np.array_equal(data.train_set.labels, labels)
    assert len(data.test_set) == 1797


def test_semeion_folds_cover_every_image_once(uci):
    _, pixels, labels = uci(digits.SEMEION)
    folds = [ready(SemeionDataModule(folds=2, fold=fold)) for fold in range(2)]
    assert folds[0].train_set.names == folds[1].test_set.names
    rows = [int(name) for fold in folds for name in fold.test_set.names]
    assert sorted(rows) == list(range(1593))
    assert np.array_equal(np.concatenate([f.test_set.labels for f in folds]), labels[rows])
    inputs = np.concatenate([fold.test_set.inputs for fold in folds])
    assert np.array_equal(inputs, pixels[rows].reshape(-1, 1, 16, 16))


DAMAGE = {
    "cut mid-row": lambda text: text[: len(text) // 2 + 1].rstrip()[:-5],
    "cut at a row": lambda text: text[: text.index("\n", 9000) + 1],
    "a web page": lambda text: "<html>Sign in</html>",
    "a wrong pixel": lambda text: text.replace(",16,", ",17,", 1),
    "a wrong label": lambda text: text.replace(",3\n", ",4\n", 1),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_download_is_not_kept(server, uci, damage):
    path, _, _ = uci(digits.DIGITS_TRAIN)
    path.write_text(DAMAGE[damage](path.read_text()))
    with pytest.raises(OSError, match=r"Could not download optdigits\.tra"):
        ready(DigitsDataModule())
    assert not list(server.cache.iterdir())


def test_a_download_is_tried_again_and_says_who_asks(server, uci):
    uci(digits.SEMEION)
    server.failures = [503, 503]
    assert len(ready(SemeionDataModule("resubstitution")).train_set) == 1593
    assert server.agent == "qtorch-perceptron"


def test_a_failed_download_says_where_to_put_the_file(server, uci):
    with pytest.raises(OSError, match="404") as error:
        ready(SemeionDataModule())
    assert f"{server.url}/semeion/semeion.data" in str(error.value)
    assert str(server.cache / "semeion.data") in str(error.value)


def test_a_cut_off_copy_is_named_and_left_alone(server, uci):
    path, _, _ = uci(digits.DIGITS_TRAIN)
    server.cache.mkdir()
    copy = server.cache / path.name
    copy.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"optdigits\.tra.*cut off"):
        ready(DigitsDataModule())
    assert copy.stat().st_size == 5000
    assert not server.requests


def test_bad_splits_are_refused():
    with pytest.raises(ValueError, match=r"'kfold'\. Choose from holdout"):
        DigitsDataModule("kfold")
    with pytest.raises(ValueError, match="fold=5"):
        SemeionDataModule(fold=5)


def test_medmnist_is_checked_by_its_sum(server, monkeypatch, loaded):
    path = server.served / "breastmnist.npz"
    images = np.arange(20)[:, None, None] * np.ones((28, 28))
    np.savez(path, train_images=images, train_labels=np.arange(20)[:, None] % 2)
    monkeypatch.setattr(named, "MEDMNIST_URL", server.url + "/{name}.npz")
    with pytest.raises(OSError, match="MD5"):
        loaded("BreastMNIST")
    monkeypatch.setitem(named.MEDMNIST_MD5, "breastmnist", md5(path))
    assert loaded("BreastMNIST").layout["shape"] == [1, 28, 28]


@pytest.mark.parametrize(("name", "kind"), [("mnist", "MNIST"), ("Fashion-MNIST", "FashionMNIST")])
def test_mnist_matches_torchvisions_reader(server, monkeypatch, loaded, tmp_path, name, kind):
    from torchvision import datasets

    listing, rng = getattr(datasets, kind), np.random.default_rng(0)
    resources = []
    for file, _ in listing.resources:
        if "images" in file:
            content = struct.pack(">4I", 2051, 30, 28, 28) + rng.bytes(30 * 784)
        else:
            content = struct.pack(">2I", 2049, 30) + bytes(rng.permutation(30).astype("B") % 3)
        (server.served / file).write_bytes(gzip.compress(content))
        resources.append((file, md5(server.served / file)))
    monkeypatch.setattr(listing, "resources", resources)
    monkeypatch.setattr(listing, "mirrors", [server.url + "/"])
    data = loaded(name, validation=0)
    for samples, train in ((data.train_set, True), (data.test_set, False)):
        expected = listing(tmp_path / "torchvision", train=train, download=True)
        assert np.array_equal(samples.inputs[:, 0], expected.data)
        assert np.array_equal(samples.labels, expected.targets)


def test_cifar10_comes_from_the_binary_edition(server, monkeypatch, loaded):
    images = np.random.default_rng(0).integers(0, 256, (12, 3, 32, 32), dtype=np.uint8)
    path = server.served / "cifar.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for name, start in (("data_batch_2", 4), ("test_batch", 8), ("data_batch_1", 0)):
            content = b"".join(
                bytes([n % 3]) + images[n].tobytes() for n in range(start, start + 4)
            )
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    monkeypatch.setattr(named, "CIFAR10_URL", f"{server.url}/{path.name}")
    monkeypatch.setattr(named, "CIFAR10_MD5", md5(path))
    data = loaded("CIFAR-10", validation=0)
    assert np.array_equal(data.train_set.inputs, images[:8])
    assert np.array_equal(data.test_set.inputs, images[8:])
    assert data.test_set.labels.tolist() == [2, 0, 1, 2]


def test_an_unknown_source_lists_the_names(loaded):
    with pytest.raises(FileNotFoundError, match=r"brestmnist: no such file.*breastmnist"):
        loaded("brestmnist")


def test_real_digits(real_data):
    folder = real_data("optdigits.tra", "optdigits.tes")
    data = ready(DigitsDataModule())
    rows = np.loadtxt(folder / "optdigits.tra", delimiter=",")
    assert np.array_equal(np.c_[data.train_set.inputs.flatten(1), data.train_set.labels], rows)
    assert np.array_equal(data.test_set.inputs[:, 0], load_digits().images)


def test_real_semeion(real_data):
    rows = np.loadtxt(real_data("semeion.data") / "semeion.data")
    data = ready(SemeionDataModule("resubstitution"))
    assert np.array_equal(data.test_set.inputs.flatten(1), rows[:, :256])
    assert np.array_equal(data.test_set.labels, rows[:, 256:].argmax(axis=1))


def test_real_retinamnist(real_data, loaded):
    with np.load(real_data("retinamnist.npz") / "retinamnist.npz") as arrays:
        data = loaded("retinamnist")
        assert np.array_equal(data.val_set.inputs.permute(0, 2, 3, 1), arrays["val_images"])
        assert np.array_equal(data.test_set.labels, arrays["test_labels"][:, 0])
