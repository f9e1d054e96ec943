import re
import shlex
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest

from qtorch_perceptron.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A module of its own, where a checkpoint can find the classes that the page defines.
    monkeypatch.setitem(sys.modules, "example", example := ModuleType("example"))
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), vars(example))


@pytest.mark.parametrize("package", ["", ".nn", ".optim", ".circuits", ".report"])
def test_the_api_page_lists_what_a_package_exports(package):
    table = (ROOT / "docs/api.md").read_text(encoding="utf-8").split("## Public names")[1]
    listed = set(re.findall(r"`(\w+)`", table))
    assert set(import_module(f"qtorch_perceptron{package}").__all__) <= listed


def test_shell_examples_parse(monkeypatch, capsys):
    """They need downloads, accounts or minutes, so their options are checked and not run."""
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr("qtorch_perceptron.checkpoint.read", lambda path: None)
    text = "\n".join(block for page in PAGES for block in blocks(page, "(?:bash|sh)"))
    commands = re.findall(r"python train\.py (.+)", text.replace("\\\n", ""))
    assert commands
    for command in commands:
        with pytest.raises(SystemExit) as stop:
            main([*shlex.split(command, comments=True), "--print_config"])
        assert stop.value.code == 0, command
