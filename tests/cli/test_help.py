import re
import subprocess
import sys
from pathlib import Path

import pytest

import qtorch_perceptron
from qtorch_perceptron.cli import main

ROOT = Path(__file__).parents[2]
COMMANDS = ("fit", "test", "validate", "predict", "reproduce")


@pytest.fixture
def shown(capsys):
    def show(*args):
        try:
            main(list(args))
        except SystemExit as stop:
            assert stop.code == 0
        return capsys.readouterr().out

    return show


@pytest.mark.parametrize("command", [(), *zip(COMMANDS)], ids=str)
def test_help_fits_on_one_screen(command, shown):
    text = shown(*command, "--help")
    assert text == shown(*command, "--config", "missing.yaml", "-h")
    assert text.startswith(" ".join(["usage: qtorch-perceptron", *command]))
    assert len(text.splitlines()) < 24
    assert max(map(len, text.splitlines())) < 80


def test_the_programs_help_names_every_command(shown):
    assert tuple(re.findall(r"^  ([a-z]+)  ", shown("--help"), re.M)) == COMMANDS


@pytest.mark.parametrize("args", [["fit", "--help"], ["--version"]], ids=str)
def test_help_and_version_import_nothing_heavy(args):
    command = [sys.executable, "-X", "importtime", ROOT / "train.py", *args]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"\| +(\w+)", log))
    assert "qtorch_perceptron" in imported
    assert not imported & {"torch", "lightning", "numpy", "qiskit", "jsonargparse"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_in_the_short_help_parses(command, shown, monkeypatch):
    monkeypatch.setattr("qtorch_perceptron.checkpoint.read", lambda path: None)
    for name in ("FILE", "PATH"):
        Path(name).write_text("{}")
    text = shown(command, "--help")
    rows = dict(re.findall(r"^  (--\S+) ?(\S*)  ", text, re.M))
    assert set(re.findall(r"--[\w.-]+", text)) - rows.keys() <= {"--model.head.help"}
    del rows["--help-all"], rows["--print_config"]
    words = [word for row in rows.items() for word in row if word]
    settings = shown(command, *words, "--print_config")
    # The parser would also take a mere abbreviation of some other option.
    for option in rows.keys() - {"--config"}:
        assert re.search(rf"^ *{re.split('[.-]', option)[-1]}:", settings, re.M), option


@pytest.mark.parametrize(
    ("args", "option"),
    [
        (["--help-all"], "--trainer.num_nodes"),
        (["predict", "--help-all"], "--model.patch_gap"),
        (["reproduce", "--help-all"], "--rule {paper,counter}"),
        (["fit", "--model.head.help", "VoteHead"], "neurons"),
        (["fit", "--data.help", "FileDataModule"], "ignore"),
    ],
    ids=str,
)
def test_the_full_help_comes_on_request(args, option, shown):
    assert option in shown(*args)


def test_the_version_is_the_packages(shown):
    assert re.match(r"\d+\.\d+\.\d+", qtorch_perceptron.__version__)
    assert shown("--version") == f"qtorch-perceptron {qtorch_perceptron.__version__}\n"
