import ast
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
# What each notebook must show to have made its point: an accuracy, and the least it may be.
CLAIMS = {
    "1_paper": (r"neuron: accuracy ([\d.]+)", 0.85),
    "2_cnn_hybrid": (r"256 shots a neuron: accuracy ([\d.]+)", 0.95),
    "3_noisy_device": (r"accuracy ([\d.]+) with", 0.95),
}
# The variables in which the notebooks keep our objects and modules.
OURS = "data|model|neuron|report|samplers"

pytestmark = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def text_of(notebook):
    return "\n".join(o.get("text") or o.data["text/plain"] for o in outputs(notebook))


def assert_makes_its_point(notebook, name):
    figures = sum("report.plot_" in cell.source for cell in code_cells(notebook))
    assert sum("image/png" in output.get("data", ()) for output in outputs(notebook)) == figures
    pattern, least = CLAIMS[name]
    assert float(re.search(pattern, text_of(notebook))[1]) >= least


def test_a_notebook_runs_and_shows_its_figures(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert_makes_its_point(notebook, path.stem)


def test_a_notebook_is_stored_with_clean_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1)), "run notebooks/refresh.py"
    assert_makes_its_point(notebook, path.stem)
    assert all(output.get("name") != "stderr" for output in outputs(notebook))
    paths, noise = r"(?<!\w)/\w+/|[A-Z]:\\", r"Warning|\r|\x1b|it/s"
    assert not re.search(f"{paths}|{noise}", text_of(notebook))
    assert path.stat().st_size < 400_000


def test_a_notebook_uses_only_public_names(path):
    api = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    public = set(re.findall(r"\w+", " ".join(re.findall(r"`(.+?)`", api)))) - {"model"}
    source = "\n".join(cell.source for cell in code_cells(nbformat.read(path, as_version=4)))
    used = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("qtorch_perceptron"):
            assert f"| `{node.module}` |" in api
            used |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute):
            is_ours = re.fullmatch(rf"({OURS})(\.\w+)?", ast.unparse(node.value))
            if is_ours or node.attr.startswith("_"):
                used.add(node.attr)
    assert used and used <= public
