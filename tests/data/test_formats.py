"""The same samples in each kind of file."""

import gzip
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_iris

from qtorch_perceptron.data import FileDataModule, limits, read_inputs

IRIS = load_iris()
NAMES = ["a", "b", "c", "größe"]
FRAME = pd.DataFrame(IRIS.data, columns=NAMES).assign(
    kind=np.array(["crème", "niño", "µ€"])[IRIS.target]
)
FASHION = Path("/usr/share/datasets/fashion-mnist")


def read(path, **options):
    return FileDataModule(path, **options).read()


def sheet_with_a_title(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Notes"]]).to_excel(book, sheet_name="About", header=False, index=False)
        FRAME.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
        book.sheets["Data"]["A1"] = "Irises, 2024"


TABLES = {
    "windows.csv": lambda p: FRAME.to_csv(p, index=False, sep=";", decimal=",", encoding="cp1252"),
    "unicode.txt": lambda p: FRAME.to_csv(p, index=False, sep="\t", encoding="utf-16"),
    "quoted.csv": lambda p: FRAME.to_csv(p, index=False, decimal=","),
    "bars.txt": lambda p: FRAME.to_csv(p, sep="|"),
    **dict.fromkeys(("t.csv.gz", "t.csv.bz2", "t.csv.xz", "t.csv.zip", "t.csv.tar"), FRAME.to_csv),
    "plain.xlsx": FRAME.to_excel,
    "titled.xlsx": sheet_with_a_title,
    "plain.parquet": FRAME.to_parquet,
    "typed.parquet": FRAME.astype({"kind": "category"}).set_index(FRAME.index * 3 + 0.5).to_parquet,
}


@pytest.mark.parametrize("name", TABLES)
def test_every_kind_of_table_reads_like_the_clean_one(tmp_path, name):
    TABLES[name](tmp_path / name)
    source = read(tmp_path / name)
    assert np.array_equal(source.train.inputs, IRIS.data.astype(np.float32))
    assert source.train.labels.tolist() == FRAME["kind"].tolist()
    assert source.layout["features"] == NAMES


@pytest.mark.parametrize(
    "name", ["t.csv.gz", "t.csv.xz", "t.csv.zip", "t.csv.tar", *list(TABLES)[-3::2]]
)
def test_a_packed_file_over_the_limit_or_cut_off_is_named(tmp_path, monkeypatch, name):
    TABLES[name](path := tmp_path / name)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_BYTES", 2500)
        patch.setattr(zipfile.ZipFile, "open", None)
        with pytest.raises(ValueError, match=rf"{name}.*over the limit"):
            read(path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ValueError, match=name):
        read(path)


def test_two_sheets_of_data_get_a_question(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name in ("2023", "2024"):
            FRAME.to_excel(book, sheet_name=name)
    with pytest.raises(ValueError, match="could be on '2023', '2024'"):
        read(tmp_path / "t.xlsx")


def test_a_large_table_is_parsed_without_a_step_for_each_cell(tmp_path, monkeypatch):
    from qtorch_perceptron.data.readers import grid

    calls, to_number = [], grid.to_number
    monkeypatch.setattr(grid, "to_number", lambda cell: calls.append(cell) or to_number(cell))
    values = np.random.default_rng(0).normal(size=(5000, 4))
    frame = pd.DataFrame(values, columns=NAMES).assign(kind=np.resize(["x", "y"], 5000))
    frame.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    assert np.array_equal(read(tmp_path / "t.csv").train.inputs, values.astype(np.float32))
    assert len(calls) < 10


def test_a_folder_of_tables_brings_its_splits(tmp_path):
    FRAME[::2].to_csv(tmp_path / "iris_train.csv", index=False)
    FRAME[1::2].iloc[:, ::-1].to_csv(tmp_path / "iris_valid.csv", index=False)
    FRAME[NAMES].to_csv(tmp_path / "iris_test.csv", index=False)
    source = read(tmp_path)
    assert np.array_equal(source.val.inputs, IRIS.data[1::2].astype(np.float32))
    assert source.test is None
    assert "iris_test.csv, which has no labels" in source.description


def idx(array):
    return struct.pack(f">2x2B{array.ndim}I", 8, array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}-{role}-idx{n}-ubyte.gz",
        "MNIST/raw/{split}-{role}-idx{n}-ubyte",
        "{split}-{role}.idx{n}-ubyte",
        "emnist-digits-{split}-{role}-idx{n}-ubyte",
        "{letter}_{split}.npy",
        "{split}{letter}.npy",
        "kmnist-{split}-{role}.npy",
    ],
)
def test_idx_and_npy_files_are_paired(tmp_path, digits, pattern):
    images, labels = digits[0], digits[1].astype(np.uint8)
    for split, rows in (
        ("t10k" if "ubyte" in pattern else "test", slice(50)),
        ("train", slice(50, None)),
    ):
        for role, letter, array in (("labels", "Y", labels[rows]), ("images", "X", images[rows])):
            path = tmp_path / pattern.format(split=split, role=role, letter=letter, n=array.ndim)
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".npy":
                np.save(path, array)
            else:
                path.write_bytes(gzip.compress(idx(array)) if path.suffix == ".gz" else idx(array))
    source, alone = read(tmp_path), read(path)
    assert np.array_equal(source.test.inputs[:, 0], images[:50])
    assert np.array_equal(source.test.labels, labels[:50])
    assert np.array_equal(source.train.inputs, alone.train.inputs)
    assert np.array_equal(alone.train.labels, labels[50:])
    assert np.array_equal(read_inputs(path, {"shape": [1, 8, 8]}).inputs[:, 0], images[50:])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=rf"{path.name}.*cut off"):
        read(tmp_path)


@pytest.mark.skipif(not FASHION.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_debians_fashion_mnist_is_taken_as_it_is():
    source = read(FASHION)
    assert source.train.inputs.shape == (60_000, 1, 28, 28)
    assert source.train.labels[:5].tolist() == [9, 0, 0, 3, 0]
    assert np.bincount(source.test.labels).tolist() == [1000] * 10


@pytest.mark.parametrize(
    "keys", ["X_valid y_valid", "validation_data validation_labels", "Xval yval", "dev dev_labels"]
)
def test_other_names_for_a_validation_split_are_read(tmp_path, digits, keys):
    arrays = dict(zip(keys.split(), (digits[0][:30], digits[1][:30]), strict=True))
    np.savez(tmp_path / "s.npz", data=digits[0], target=digits[1], target_names=[0], **arrays)
    source = read(tmp_path / "s.npz")
    assert np.array_equal(source.val.labels, digits[1][:30])
    assert "left out: 'target_names'" in source.description


@pytest.fixture
def pets(tmp_path, digits):
    """Saves twelve images under a pattern, and returns what reading them should give."""

    def save(pattern):
        expected = set()
        for n, image in enumerate(digits[0][:12]):
            kind, split = ("cat", "dog")[n % 2], "train" if n < 8 else "test"
            name = pattern.format(n=n, kind=kind, split=split, Split=split.title())
            (path := tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
            expected.add((split if "plit}" in pattern else "train", kind, image.tobytes()))
        return tmp_path / "pets", expected

    return save


def content(source):
    return {
        (split, label, image.tobytes())
        for split, part in source.parts.items()
        for image, label in zip(part.inputs, part.labels, strict=True)
    }


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}ing_set/{kind}/{n}.png",
        "seg_{split}/seg_{split}/{kind}/{n}.png",
        "{Split}Data/images/{kind}/{n}.png",
        "archive/data/{split}set/{kind}/more/{n}.png",
        "{kind}/{split}/{n}.png",
        "{kind}/images/{n}.png",
        "all/{kind}/{n}.png",
    ],
)
def test_split_folders_are_not_classes(pets, pattern):
    root, expected = pets(pattern)
    assert content(read(root)) == expected


@pytest.mark.parametrize(
    ("pattern", "answer"),
    [
        ("{split}/{kind}.{n}.png", "name"),
        ("{kind}_{n}.png", "name"),
        ("batch{n}/{kind}/1.png", 1),
    ],
)
def test_folders_that_read_two_ways_get_a_question(pets, pattern, answer):
    root, expected = pets(pattern)
    with pytest.raises(ValueError, match=rf"--data\.label {answer}"):
        read(root)
    assert content(read(root, label=answer)) == expected


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_of_class_folders_reads_like_the_folder(pets, tmp_path, kind):
    root, expected = pets("{split}/{kind}/{n}.png")
    (root / "test" / "cat" / "._8.png").write_text("macOS")
    path = shutil.make_archive(tmp_path / "packed", kind, tmp_path, "pets")
    assert content(source := read(path)) == expected
    assert path in source.description


def test_an_archive_writes_nothing_outside_its_scratch_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(f"../../../../..{tmp_path}/escaped.csv", FRAME.to_csv())
    assert len(read(tmp_path / "a.zip").train) == 150
    assert not (tmp_path / "escaped.csv").exists()


@pytest.mark.parametrize(
    ("pattern", "header", "row"),
    [
        ("images/{n}.png", "filename,label\n", "{n}.png,{kind}"),
        ("images/{n}.png", "filename,width,height,class\n", "{n}.png,{n},8,{kind}"),
        ("images/a {n}.png", "breed;path\n", "{kind};images\\a {n}.png"),
        ("{n}.png", "", "{n}.png,{kind}"),
        ("train/x{n}.png", "id,breed\n", "x{n},{kind}"),
        ("train/{n}.png", "id,label\n", "{n},{kind}"),
    ],
)
def test_a_table_of_file_names_labels_its_images(pets, pattern, header, row):
    root, expected = pets(pattern)
    rows = (row.format(n=n, kind=("cat", "dog")[n % 2]) for n in range(12))
    (root / "labels.csv").write_text(header + "\n".join(rows))
    assert content(read(root / "labels.csv")) == content(read(root)) == expected
    (root / pattern.format(n=3)).unlink()
    with pytest.raises(ValueError, match=r"not in or below its folder: '.*3"):
        read(root)


def test_a_competitions_folder_trains_on_the_table_that_has_labels(pets):
    root, expected = pets("{split}/{n}.png")
    rows = "".join(f"{n},{('cat', 'dog')[n % 2]}\n" for n in range(8))
    (root / "train.csv").write_text("id,kind\n" + rows)
    (root / "test.csv").write_text("id\n11\n8\n")
    assert content(read(root)) == {item for item in expected if item[0] == "train"}
    names = read_inputs(root / "test.csv", {"shape": [1, 8, 8], "image_files": True}).names
    assert names == ["test/11.png", "test/8.png"]


def test_sizes_of_missing_images_are_not_features(tmp_path):
    (tmp_path / "t.csv").write_text("filename,width,height,label\na.jpg,5,6,x\nb.jpg,7,9,y\n")
    with pytest.raises(ValueError, match=r"'a\.jpg', 'b\.jpg'"):
        read(tmp_path / "t.csv")


def test_features_beside_their_images_get_a_question(pets):
    root, expected = pets("{n}.png")
    frame = FRAME[:12].assign(file=[f"{n}.png" for n in range(12)], kind=["cat", "dog"] * 6)
    frame.to_csv(root / "t.csv", index=False)
    with pytest.raises(ValueError, match=r"--data\.keep 5.*--data\.ignore 5"):
        read(root)
    assert content(read(root, keep="file", label="kind")) == expected
    assert read(root, ignore="file").layout["features"] == NAMES
