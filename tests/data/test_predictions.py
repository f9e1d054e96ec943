import numpy as np
import pandas as pd
import pytest
import torch

from qtorch_perceptron.data import write_predictions


def test_rows_come_back_in_order(tmp_path):
    path = tmp_path / "new" / "out.csv"
    probabilities = torch.tensor([[0.25, 0.75], [1.0, 1e-9]])
    write_predictions(path, ['é, "b"', "a\nz"], np.array([1, -1]), probabilities, [-1, 1])
    frame = pd.read_csv(path)
    assert list(frame) == ["name", "label", "probability_-1", "probability_1"]
    assert frame["name"].tolist() == ['é, "b"', "a\nz"]
    assert frame["label"].tolist() == [1, -1]
    np.testing.assert_allclose(frame.iloc[:, 2:], probabilities, rtol=1e-6)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", " =1", "\tx"])
def test_formulas_stay_text(tmp_path, text):
    write_predictions(tmp_path / "out.csv", [text], [text], np.ones((1, 2)), [text, "<b>x</b>"])
    frame = pd.read_csv(tmp_path / "out.csv")
    assert frame.iloc[0, :2].tolist() == [f"'{text}"] * 2
    assert list(frame)[2:] == [f"probability_{text}", "probability_<b>x</b>"]


def test_nothing_is_overwritten(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("mine")
    with pytest.raises(FileExistsError, match=r"out\.csv already exists"):
        write_predictions(path, ["a"], [0], np.ones((1, 1)), [0])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_failure_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="do not match"):
        write_predictions(tmp_path / "out.csv", ["a"], [0], np.ones((1, 2)), [0])
    with pytest.raises(TypeError):
        write_predictions(tmp_path / "out.csv", ["a", "b"], [0, 0], np.array([[1], [None]]), [0])
    assert not list(tmp_path.iterdir())
