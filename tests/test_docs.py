import re
import shlex
import sys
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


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
