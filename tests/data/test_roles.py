"""Which column is the label, and which are no features."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

from qtorch_perceptron.data import FileDataModule, read_inputs

ROWS = 90
RNG = np.random.default_rng(0)
NOISE = pd.DataFrame(RNG.normal(size=(ROWS, 3)).round(3), columns=list("abc"))
LABELS = np.arange(ROWS) // 30
FLAG = RNG.integers(2, size=ROWS)
SITE = RNG.choice(["north", "south"], ROWS)
SPECIES = np.array(["cat", "dog", "eel"])[LABELS]


@pytest.fixture
def read(tmp_path):
    def read(before, after, header=True, **options):
        frame = pd.concat([pd.DataFrame(before), NOISE, pd.DataFrame(after)], axis=1)
        frame.to_csv(tmp_path / "table.csv", index=False, header=header)
        return FileDataModule(tmp_path / "table.csv", **options).read()

    return read


def assert_only_noise(source, labels=LABELS):
    assert np.array_equal(source.train.inputs, NOISE.to_numpy(np.float32))
    assert source.train.labels.tolist() == list(labels)


@pytest.mark.parametrize(
    ("before", "after", "choices", "answer"),
    [
        ({"site": SITE}, {"y": LABELS}, "'site' or column 'y'", "y"),
        ({"site": SITE}, {"sick": LABELS}, "'site' or column 'sick'", "sick"),
        ({"kind": LABELS}, {"repeated": FLAG}, "'kind' or column 'repeated'", "kind"),
        ({"kind_id": LABELS}, {"repeated": FLAG}, "'kind_id' or column 'repeated'", "kind_id"),
        ({"y": LABELS}, {"class": FLAG}, "'class' or column 'y'", "y"),
        ({}, {"kind": LABELS, "repeated": FLAG}, "'kind' or column 'repeated'", "kind"),
        ({}, {"target": LABELS, "class": FLAG}, "'target' or column 'class'", "target"),
    ],
)
def test_two_possible_labels_get_a_question(read, before, after, choices, answer):
    before = {"record_id": 1000 + np.arange(ROWS)} | before
    with pytest.raises(ValueError, match=rf"could be column {choices}.*--data\.label"):
        read(before, after)
    assert read(before, after, label=answer).train.labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize("name", ["Class", "class_id", "Class Label", "targets", "y", "species"])
def test_a_lone_label_needs_no_question(read, name):
    assert_only_noise(read({}, {name: LABELS}))


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
@pytest.mark.parametrize("header", [True, False])
def test_real_tables_keep_every_feature(tmp_path, load, header):
    data = load(as_frame=True)
    data.frame.rename(columns={"target": "kind"}).to_csv(tmp_path / "t", index=False, header=header)
    records = FileDataModule(tmp_path / "t").read().train
    assert np.array_equal(records.inputs, data.data.to_numpy(np.float32))
    assert np.array_equal(records.labels, data.target)


@pytest.mark.parametrize(
    "index",
    [
        *({name: 7 * np.arange(ROWS)} for name in ("No.", "Sample ID", "PassengerId", "Sr. No")),
        {"sample_id": np.arange(ROWS)},
        {"patient_id": np.arange(ROWS) // 3},
        {"Zeile": np.arange(ROWS) + 500},
        {"k": np.arange(ROWS)[::-1]},
        {"k": RNG.permutation(ROWS)},
    ],
)
def test_row_counters_are_not_features(read, index):
    assert_only_noise(read(index, {"label": LABELS}))
    assert_only_noise(read({"label": LABELS}, index))


@pytest.mark.parametrize(
    "values",
    [
        np.cumsum(RNG.integers(1, 5, ROWS)),
        np.cumsum(RNG.random(ROWS)),
        np.arange(ROWS) % 30,
        RNG.permutation(2 * ROWS)[:ROWS],
        (LABELS == 1) * 1,
    ],
)
def test_a_column_that_may_give_the_class_away_gets_a_question(read, values):
    with pytest.raises(ValueError, match=r"column 't' .*--data\.ignore.*--data\.keep"):
        read({"t": values}, {"label": LABELS})
    assert_only_noise(read({"t": values}, {"label": LABELS}, ignore="t"))
    kept = read({"t": values}, {"label": LABELS}, keep=[0])
    assert np.array_equal(kept.train.inputs[:, 0], values.astype(np.float32))


@pytest.mark.parametrize("name", ["refractive index", "NO", "acid"])
def test_measurements_with_an_indexs_name_stay(read, name):
    assert read({name: RNG.random(ROWS)}, {"label": LABELS}).layout["features"][0] == name


@pytest.mark.parametrize(
    "copies",
    [
        {"code": 10 - 2.5 * LABELS},
        {"species": SPECIES},
        {"class_name": SPECIES, "y": LABELS},
        {f"is_{k}": (k == LABELS) * 1 for k in range(3)},
        {f"is_{k}": k == LABELS for k in (1, 2)},
    ],
)
def test_copies_of_the_label_are_not_features(read, copies):
    assert_only_noise(read({"label": LABELS}, copies))


def test_a_one_hot_block_before_the_label_is_left_out_of_new_tables_too(tmp_path, digits, loaded):
    pixels, labels = digits[0].reshape(-1, 64), digits[1]
    np.savetxt(path := tmp_path / "t.csv", np.c_[pixels, np.eye(10)[labels], labels], "%d", ",")
    data = loaded(path)
    assert np.array_equal(data.read().train.labels, labels)
    assert np.array_equal(read_inputs(path, data.layout, data.classes).inputs, pixels)


@pytest.mark.parametrize("rows", [3, 60])
@pytest.mark.parametrize("last", ["b", "count", "flag"])
def test_an_index_in_a_bare_table_is_never_a_feature(tmp_path, loaded, rows, last):
    frame = NOISE.assign(count=RNG.integers(5, 9, ROWS), flag=FLAG)[["a", last]]
    frame.assign(label=LABELS).to_csv(tmp_path / "train.csv", index=False)
    data, new = loaded(tmp_path / "train.csv"), frame.sample(rows, random_state=0)
    new.to_csv(path := tmp_path / "new.csv", header=False)
    with pytest.raises(ValueError, match=r"--data\.ignore 0"):
        read_inputs(path, data.layout, data.classes)
    inputs = FileDataModule(path, ignore=0).read_inputs(data.layout, data.classes).inputs
    assert np.array_equal(inputs, new.to_numpy(np.float32))


@pytest.mark.parametrize("names", [(400, 410, 420), (3999.6, 3997.7, 3995.8), (1, 2, 3)])
@pytest.mark.parametrize("labels", [SPECIES, LABELS])
def test_numbers_in_a_header_are_not_a_sample(tmp_path, names, labels):
    frame = pd.DataFrame(np.abs(NOISE.to_numpy()) + np.array([0, 9, 0]), columns=names)
    frame.assign(species=labels).to_csv(tmp_path / "t.csv", index=False)
    assert FileDataModule(tmp_path / "t.csv").read().train.labels.tolist() == list(labels)


def test_a_doubtful_or_short_header_is_blamed(read, tmp_path):
    with pytest.raises(ValueError, match="row 1 could be the header"):
        read({}, {"species": SPECIES}, header=[5, 9, 2, "species"])
    path = tmp_path / "table.csv"
    path.write_text("a,b,species\n" + path.read_text().split("\n", 1)[1])
    with pytest.raises(ValueError, match="row 1: the header has 3 names for 4 columns"):
        FileDataModule(path).read()


def test_a_column_of_splits_is_used(read):
    split = np.where(np.arange(ROWS) % 3, "Training", "test")
    source = read({"subset": split}, {"kind": LABELS})
    assert np.array_equal(source.test.inputs, NOISE.to_numpy(np.float32)[::3])
    assert len(source.train) == 60


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        (["cat", "cat", "Cat", "cat ", "cat.", "Big  dog", "Big dog"], ["Big dog", "cat"]),
        (["a", "A", "b ", "b"], ["A", "a", "b"]),
    ],
)
def test_spellings_of_a_class_are_one_class(tmp_path, loaded, spellings, classes):
    labels = np.resize(spellings, ROWS)
    np.savez(tmp_path / "set.npz", X=NOISE, y=labels)
    NOISE.assign(label=labels).to_csv(tmp_path / "set.csv", index=False)
    for name in ("set.npz", "set.csv"):
        data = loaded(tmp_path / name)
        assert data.classes == classes
        assert len(data.train_set) + len(data.val_set) + len(data.test_set) == ROWS
