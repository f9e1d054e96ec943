import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
# What each notebook must show to have made its point: an accuracy, and the least it may be.
CLAIMS = {
    "1_paper": (r"'accuracy': ([\d.]+)", 0.85),
    "2_cnn_hybrid": (r"256 shots a neuron: accuracy ([\d.]+)", 0.95),
    "3_noisy_device": (r"accuracy ([\d.]+) with", 0.95),
}


def outputs(cells):
    return [output for cell in cells for output in cell.get("outputs", [])]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_its_figures(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    assert not outputs(notebook.cells), "notebooks are stored without outputs"
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    shown = [output.get("data", output) for output in outputs(notebook.cells)]
    figures = sum("report.plot_" in cell.source for cell in notebook.cells)
    assert sum("image/png" in item for item in shown) == figures
    text = "".join(item.get("text") or item.get("text/plain", "") for item in shown)
    pattern, least = CLAIMS[path.stem]
    assert float(re.search(pattern, text)[1]) >= least
