import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import load_digits

from qtorch_perceptron.data import FileDataModule


@pytest.fixture(scope="session")
def digits():
    """200 real images `(N, 8, 8)` from 0 to 16, and their labels."""
    data = load_digits()
    return data.images[:200].astype(np.uint8), data.target[:200]


@pytest.fixture
def loaded():
    def load(source, **options):
        module = FileDataModule(source, **options)
        module.setup()
        return module

    return load


@pytest.fixture
def real_data():
    """Skip unless the data folder holds the named files."""

    def require(*names):
        folder = os.environ.get("QTORCH_PERCEPTRON_DATA")
        if not folder or not all(Path(folder, name).exists() for name in names):
            pytest.skip(f"QTORCH_PERCEPTRON_DATA does not hold {names}")
        return Path(folder)

    return require


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server for the files in `.served`, and an empty data folder `.cache`."""
    state = SimpleNamespace(served=tmp_path / "served", cache=tmp_path / "cache", requests=[])
    state.failures = []
    state.served.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            state.agent = self.headers["User-Agent"]
            if state.failures:
                return self.send_error(state.failures.pop())
            return super().do_GET()

        def log_request(self, *_):
            state.requests.append(self.path)

        def log_error(self, *_):
            pass

    monkeypatch.setenv("QTORCH_PERCEPTRON_DATA", str(state.cache))
    monkeypatch.setattr("time.sleep", lambda _: None)  # between two tries
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=state.served)) as http:
        state.url = f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        http.shutdown()
