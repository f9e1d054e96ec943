import json

import numpy as np
import pytest

from qtorch_perceptron import DigitsDataModule
from qtorch_perceptron.cli import main
from qtorch_perceptron.paper import tables
from qtorch_perceptron.paper.comparison import published


def test_published_means_are_the_papers():
    means = [tables.headline(table) for table in published().values()]
    assert means == pytest.approx([0.749, 0.219, 0.846, 0.191, 0.737, 0.181], abs=5e-4)


@pytest.mark.parametrize(
    ("rule", "accuracy", "f1"), [("paper", 0.749, 0.219), ("counter", 0.95, 0.6)]
)
def test_reproduce_writes_all_tables(rule, accuracy, f1, tmp_path, monkeypatch, capsys):
    data = DigitsDataModule(split="bundled", validation=0.6)
    monkeypatch.setattr(
        tables, "experiments", lambda: [(n, data, tables.DIGITS) for n in (3, 5, 7)]
    )
    command = ["reproduce", "--output", str(tmp_path), "--rule", rule, "--epochs=3"]
    main(command)
    ours = json.loads((tmp_path / "tables.json").read_text())
    assert list(ours) == list("345678")
    assert np.shape(ours["7"]) == (10, 10)
    assert {name: len(values) for name, values in ours["8"].items()} == dict.fromkeys(
        ("recall", "accuracy", "precision", "f1", "balanced_accuracy", "roc_auc"), 10
    )
    assert tables.headline(ours["3"]) > accuracy
    assert tables.headline(ours["4"]) > f1
    assert "simulated shots" in capsys.readouterr().out
    assert (tmp_path / "tables.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit, match="exists"):
        main(command)
