import os

import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())  # Lightning leaves its seed there


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("qtorch_perceptron.report.write_report", lambda *_: None)
