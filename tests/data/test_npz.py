import struct
from pathlib import Path

import numpy as np
import pytest

from qtorch_perceptron.data import conform, read_inputs
from qtorch_perceptron.data.readers.arrays import read_npz

X = np.arange(6 * 5 * 7, dtype=np.uint8).reshape(6, 5, 7)
Y = np.array([0, 1, 2] * 2)


@pytest.fixture
def npz(tmp_path):
    def write(**arrays):
        np.savez_compressed(tmp_path / "set.npz", **arrays)
        return tmp_path / "set.npz"

    return write


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": X, "y": Y},
        {"x": X.astype(">f8")[..., None], "Y": Y[:, None]},
        {"images": X[:, None], "labels": np.eye(3)[Y]},
        {"train_images": np.asfortranarray(X), "train_labels": Y},
        {"x_train": X.astype(np.int64), "y_train": Y},
    ],
)
def test_keys_and_array_forms(npz, arrays):
    records = read_npz(npz(**arrays)).train
    assert records.inputs.dtype == np.uint8
    assert np.array_equal(records.inputs, X[:, None])
    assert np.array_equal(records.labels, Y)
    assert np.array_equal(read_inputs(npz(**arrays), {"shape": [1, 5, 7]}).inputs[:, 0], X)


def test_byte_labels_become_text(npz, loaded):
    assert loaded(npz(X=X, y=np.array([b"a", "é".encode()] * 3))).classes == ["a", "é"]


def test_all_splits_are_predicted_in_order(npz):
    samples = read_inputs(npz(test_images=X[2:3], train_images=X[:2]), {"shape": [35]})
    assert samples.names == ["train/0", "train/1", "test/0"]
    assert np.array_equal(samples.inputs, X[:3].reshape(3, 35))
    assert len(read_inputs(npz(anything=X), {"shape": [35]})) == 6
    with pytest.raises(ValueError, match="batch of one"):
        read_inputs(npz(X=X[0]), {"shape": [1, 5, 7]})


def test_large_images_are_reduced_and_new_ones_follow(npz, loaded):
    images = np.random.default_rng(0).integers(0, 60_000, (6, 64, 64), dtype=np.uint16)
    data = loaded(npz(X=images, y=Y))
    rows = [int(name) for name in data.test_set.names]
    means = images.reshape(6, 1, 32, 2, 32, 2).mean(axis=(3, 5))
    np.testing.assert_allclose(data.test_set.inputs, means[rows], rtol=1e-6)
    assert np.array_equal(conform(images[rows], data.layout), data.test_set.inputs)
    assert "reduced from 64x64 to 32x32" in data.summary


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": X, "arr_1": Y}, "'arr_0', 'arr_1'. Expected X and y"),
        ({"X": X}, "Expected X and y"),
        ({"X": X, "y": Y[:5]}, r"6 samples.*\(5,\)"),
        ({"X": X, "y": np.ones((6, 14))}, "one label"),
        ({"X": X, "y": np.where(Y == 2, np.nan, Y)}, r"y\[2\] is nan"),
        ({"X": np.where(X == 36, np.nan, X), "y": Y}, r"\(1, 0, 1\) is nan"),
        ({"X": X.astype(str), "y": Y}, "must hold numbers"),
        ({"x_train": X, "y_train": Y, "x_test": X[:, 1:], "y_test": Y}, "differ in shape"),
        ({"X": np.zeros((6, 70_000), np.uint8), "y": Y}, "limit of 65,536"),
    ],
)
def test_bad_archives_are_named(npz, loaded, arrays, message):
    with pytest.raises(ValueError, match=rf"set\.npz.*{message}"):
        loaded(npz(**arrays))


def test_options_for_other_kinds_of_data_are_refused(npz, loaded):
    with pytest.raises(ValueError, match="size=4 is for images"):
        loaded(npz(X=X[:, 0], y=Y), size=4)
    with pytest.raises(ValueError, match="label='y' is for tables"):
        loaded(npz(X=X, y=Y), label="y")


def test_a_cut_off_archive_is_named(npz):
    path = npz(X=X, y=Y)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ValueError, match=r"set\.npz: cut off"):
        read_npz(path)


def test_the_unpacked_size_is_checked_before_unpacking(npz):
    path = npz(X=X, y=Y)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"PK\x01\x02") + 24, 3 * 1024**3)
    path.write_bytes(content)
    with pytest.raises(ValueError, match="limit of 2 GiB"):
        read_npz(path)


def test_nothing_is_unpickled(npz, tmp_path):
    class LeavesAMark:
        def __reduce__(self):
            return Path.touch, (tmp_path / "mark",)

    with pytest.raises(ValueError, match="never loaded"):
        read_npz(npz(X=X, y=np.array([LeavesAMark()] * 6)))
    assert not (tmp_path / "mark").exists()
