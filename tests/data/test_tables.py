import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qtorch_perceptron.data import limits, read_inputs
from qtorch_perceptron.data.readers.tables import read_table
from qtorch_perceptron.data.records import Request

CLEAN = "width,height,kind\n1.5,2,café\n-2.25,30,big dog\n4,5,café\n"


@pytest.fixture
def table(tmp_path):
    def write(text):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(
    form=st.fixed_dictionaries(
        {
            "sep": st.sampled_from(",;\t "),
            "header": st.booleans(),
            "index": st.booleans(),
            "float_format": st.sampled_from(["%d", "%.4f", "%.18e"]),
            "quoting": st.sampled_from([0, 1]),
        }
    ),
    names=st.sampled_from(["pixel{}", "{}"]),
    label_name=st.sampled_from(["label", "Digit", "y"]),
    label_first=st.booleans(),
    top=st.sampled_from(["", "\ufeff", "Digits with class labels, 2024\n\n", "\n"]),
    trailing=st.booleans(),
    line_end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
)
def test_every_form_of_digits_reads_like_the_clean_one(
    tmp_path_factory, digits, form, names, label_name, label_first, top, trailing, line_end
):
    pixels, labels = digits[0][:60].reshape(60, 64), digits[1][:60]
    frame = pd.DataFrame(pixels.astype(float), columns=[names.format(n) for n in range(64)])
    frame.insert(0 if label_first else 64, label_name, labels.astype(float))
    end = form["sep"] * trailing + line_end
    path = tmp_path_factory.getbasetemp() / "digits.txt"
    path.write_bytes((top + end.join(frame.to_csv(**form).splitlines()) + end).encode())
    source = read_table(path)
    assert source.train.inputs.dtype == np.uint8
    assert np.array_equal(source.train.inputs, pixels)
    assert source.train.labels.tolist() == labels.tolist()
    assert source.train.labels.dtype == np.int64
    assert np.array_equal(read_inputs(path, {"shape": [64], **source.layout}).inputs, pixels)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.split("\n", 1)[1],
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("é", "e\u0301", 1).replace("-", "\N{MINUS SIGN}"),
        "sep=,\nExported:,2024\n,,\n" + CLEAN + ",,\n  \n",
        "size,size,animal\n" + CLEAN,
        "# " + CLEAN,
        CLEAN.replace("width", '"width\nin cm"'),
        "400,410,label\n" + CLEAN.split("\n", 1)[1],
        'w   h  kind\n 1.5   2  café\n-2.25 30  "big dog"\n 4     5  café\n',
        '# w h kind\n1.5 2 café\n-2.25 30 "big dog"\n4 5 café\n',
        "x,y,label\na,1.5,2,café\nb,-2.25,30,big dog\nc,4,5,café\n",
        "file,kind,x,y\na.png,café,1.5,2\nb.png,big dog,-2.25,30\nc.png,café,4,5\n",
        ",Unnamed: 0,x,y,kind\n0,7,1.5,2,café\n0,3,-2.25,30,big dog\n1,5,4,5,café\n",
    ],
)
def test_forms_of_a_small_table(table, text):
    records = read_table(table(text)).train
    assert records.inputs.tolist() == [[1.5, 2], [-2.25, 30], [4, 5]]
    assert records.labels.tolist() == ["café", "big dog", "café"]


def test_pandas_default_column_names_are_not_a_sample(table, digits):
    rows = np.c_[digits[0].reshape(-1, 64), digits[1]]
    source = read_table(table(pd.DataFrame(rows).to_csv(index=False)))
    assert np.array_equal(np.c_[source.train.inputs, source.train.labels], rows)
    assert "data from row 2" in source.description


@pytest.mark.parametrize("one_hot", [False, True])
def test_a_label_is_found_among_binary_pixels(table, one_hot):
    pixels, labels = np.random.default_rng(0).integers(0, 2, (50, 32)), np.arange(50) % 10
    rows = np.c_[pixels, np.eye(10)[labels]] if one_hot else np.c_[labels, pixels]
    records = read_table(table(pd.DataFrame(rows).to_csv(index=False, header=False))).train
    assert np.array_equal(records.inputs, pixels)
    assert np.array_equal(records.labels, labels)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (("-1.0", "1"), [-1, 1]),
        (("0.1", "2"), [0.1, 2.0]),
        (("True", "FALSE"), [True, False]),
        (("007", "7"), ["007", "7"]),
        (("NA", "EU"), ["NA", "EU"]),
        (("1_0", "=1+1"), ["1_0", "=1+1"]),
    ],
)
def test_labels_keep_their_type(table, cells, labels):
    found = read_table(table("a,label\n0.5,{}\n0.7,{}\n".format(*cells))).train.labels.tolist()
    assert repr(found) == repr(labels)


@pytest.mark.parametrize("label", ["A", 0, -3])
def test_an_unclear_label_can_be_chosen(table, label):
    path = table("a,b,c\n" + "0,0.5,1\n1,0.7,2\n" * 3)
    with pytest.raises(ValueError, match=r"unclear.*'a' or column 'c'.*--data\.label"):
        read_table(path)
    assert read_table(path, Request(label=label)).train.labels.tolist() == [0, 1] * 3
    with pytest.raises(ValueError, match=r"label='d'.*'a', 'b', 'c'"):
        read_table(path, Request(label="d"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("30", ""), "row 3, column 'height': the cell is empty"),
        ("Title\n\n" + CLEAN.replace("30", "n/a"), "row 5, column 'height': 'n/a' is not a"),
        (CLEAN.replace("30", "inf"), "row 3, column 'height'"),
        (CLEAN.replace("30", "1e99"), "row 3, column 'height'"),
        (CLEAN.replace("30", "3_0"), "row 3, column 'height'"),
        (CLEAN.replace("big dog", ""), "row 3, column 'kind': the cell is empty"),
        (CLEAN.replace("30,", ""), "row 3: .*ragged"),
        (CLEAN.replace("30,", "30,1,"), "row 3: .*ragged"),
        ("1,2\n3,4,a\n5,6,b\n7,8,a\n", "row 1: .*ragged"),
        ("oops,2,a\n3,4,a\n5,6,b\n", "row 1, column 1: 'oops'"),
        ("a,label\n1,0\n2,NA\n3,1\n", "row 3, column 'label': 'NA' is not a class"),
        ("a;label\n1,234;x\n5;y\n", "row 2, .*'1,234' .*thousands"),
        ("a;label\n1,5;x\n1.234;y\n", "row 3, .*thousands"),
        ("id,a,label\n0,5,1\n1,7,1\nTotal,12,2\n", "row 4: a total is no sample"),
        ("a,b,label\n", "no rows below the column names"),
        ("", "no rows"),
        ("1\n2\n", "at least one column of features"),
        (b"\0\1\2" * 9, "neither a text table"),
    ],
)
def test_bad_tables_name_the_file_and_the_row(table, text, message):
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        read_table(table(text))


def test_a_bad_corner_pixel_is_reported_rather_than_taken_for_a_label(table, digits):
    frame = pd.DataFrame(np.c_[digits[0].reshape(-1, 64), digits[1]].astype(float))
    frame.iloc[70, 0] = np.nan
    with pytest.raises(ValueError, match="row 71, column 1: the cell is empty"):
        read_table(table(frame.to_csv(index=False, header=False)))


@pytest.mark.parametrize("width", [limits.MAX_FEATURES + 2, 3_000_000])
def test_too_many_features_are_refused(table, width):
    with pytest.raises(ValueError, match="limit of 65,536"):
        read_table(table("0," * width))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("HEIGHT,notes,width\n2,hello,1\n4,,3\n", ["0", "1"]),
        ("id,width,height,kind\n007,1,2,\nb,3,4,\n", ["007", "b"]),
        ("1,2\n3,4\n", ["0", "1"]),
        ("1,2,9\n3,4,9\n", ["0", "1"]),
        ("dog,1,2\ndog,3,4\n", ["0", "1"]),
        ("0,1,2,label\n", None),
        ("width,depth\n1,2\n", None),
        ("width,width,height\n1,2,3\n", None),
        ("1,2,3,4,5\n", None),
    ],
)
def test_new_rows_are_read_like_the_training_table(table, text, names):
    layout = {"shape": [2], **read_table(table(CLEAN)).layout}
    if names is None:
        with pytest.raises(ValueError, match=r"table\.csv"):
            read_inputs(table(text), layout)
        return
    samples = read_inputs(table(text), layout)
    assert samples.inputs.tolist() == [[1, 2], [3, 4]]
    assert samples.names == names


def test_a_label_that_moved_is_not_read_as_a_feature(table, digits):
    pixels = digits[0].reshape(-1, 64)
    path = table(pd.DataFrame(np.c_[digits[1], pixels]).to_csv(index=False, header=False))
    with pytest.raises(ValueError, match="label was column 65 in training"):
        read_inputs(path, {"shape": [64], "label_columns": [64]})
    assert np.array_equal(read_inputs(path, {"shape": [1, 8, 8]}).inputs[:, 0], digits[0])


@pytest.mark.parametrize("row", ["{},25 {}", "{1} {0},25"])
def test_a_comma_that_may_be_a_decimal_mark_gets_a_question(table, row):
    rows = "".join(row.format(n % 3, "ab"[n % 2]) + "\n" for n in range(30))
    with pytest.raises(ValueError, match="part two columns or be a decimal mark"):
        read_table(table(rows))
    records = read_table(table(("x label\n" if row[1] == "}" else "label x\n") + rows)).train
    assert records.inputs[:3, 0].tolist() == [0.25, 1.25, 2.25]
    assert records.labels[:3].tolist() == ["a", "b", "a"]


@pytest.mark.parametrize("width", [3, 32])
def test_a_short_table_with_many_classes_does_not_take_its_other_end_for_the_label(table, width):
    labels, features = np.arange(12) % 8, np.random.default_rng(0).integers(0, 17, (12, width))
    features[:, -1] = np.arange(12) == 3
    path = table(pd.DataFrame(np.c_[labels, features]).to_csv(index=False, header=False))
    with pytest.raises(ValueError, match="the label column is unclear"):
        read_table(path)
    assert np.array_equal(read_table(path, Request(label=0)).train.labels, labels)


def test_a_named_counter_in_a_short_table_gets_a_question(table):
    rows = "".join(f"{n},{n * 7 % 5}.5,{'ab'[n // 6]}\n" for n in range(12))
    with pytest.raises(ValueError, match="'step' could name, count or time the rows"):
        read_table(table("step,x,label\n" + rows))
