import pickle
import random
import re
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from matplotlib import pyplot
from qiskit.primitives import BackendSamplerV2
from qiskit.providers.fake_provider import GenericBackendV2

from qtorch_perceptron import DigitsDataModule, QuantumPerceptronModule
from qtorch_perceptron.circuits import two_qubit_gates
from qtorch_perceptron.data import FileDataModule, Samples
from qtorch_perceptron.nn import Binarizer, PooledHead, SmallCNN, ThresholdHead
from qtorch_perceptron.report import write_report


class Page(HTMLParser):
    """A written report as a reader sees it: its words, its table rows and its figures' texts."""

    def __init__(self, folder, module, data):
        super().__init__()
        self.tags, self.rows, self.figures, self.text = set(), [[]], [], ""
        write_report(folder / "report.html", module, data)
        self.feed((folder / "report.html").read_text(encoding="utf-8"))
        self.text = re.sub(r"\s+", " ", self.text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        if tag == "img":
            svg = b64decode(dict(attrs)["src"].removeprefix("data:image/svg+xml;base64,"))
            assert not re.search(rb'href="(?!#|data:)', svg)
            self.figures.append([e.text for e in ElementTree.fromstring(svg).findall(".//{*}text")])

    def handle_data(self, data):
        self.text += data
        if data.strip():
            self.rows[-1].append(data.strip())

    def row(self, title):
        return next(row for row in self.rows if row[0] == title)


@pytest.mark.parametrize(
    ("name", "words", "figures"),
    [
        ("paper", "positive when its readout is below the threshold", 8),
        ("votes", "mean vote of all shots", 8),
        ("wired", "wired to 8 of the signs", 8),
        ("hybrid", "not image masks", 8),
        ("wide", "No test sample was classified wrongly", 7),
        ("many", "The 10 classes with the lowest recall", 8),
        ("edges", "first neurons", 8),
        ("convolution", "Each class gets a score", 8),
        ("stack", "not image masks", 8),
        ("unknown", "Each class gets a score", 8),
    ],
)
def test_the_page_is_complete_and_needs_nothing_else(runs, tmp_path, name, words, figures):
    module, data = runs(name)
    open_figures = pyplot.get_fignums()
    page = Page(tmp_path, module, data)
    accuracy = (
        module.predict(data.test_set.inputs) == module.labels_of(data.test_set.labels)
    ).mean()
    readout, figure, interval = page.row("This model")[1:4]
    assert (readout, figure) == ("readout: exact", f"{accuracy:.{len(figure) - 2}f}")
    low, high = map(float, interval.split(" to "))
    assert low < accuracy <= high
    assert "Can I run this on a device" in page.text.split("Results on")[0]
    assert words in page.text
    assert len(page.figures) == figures
    assert not page.tags & {"script", "link"}
    assert pyplot.get_fignums() == open_figures


def test_names_stay_text(runs, tmp_path, recwarn):
    module, data = runs("one-vs-all")
    recwarn.clear()
    page = Page(tmp_path, module, data)
    _, weights, readouts, _, _, confusion, roc, mistakes = page.figures
    assert not page.tags & {"b", "i"}
    assert set(module.classes) <= set(weights) & set(confusion)
    for name in set(module.classes) - {"=1+1"}:
        assert f"class {name}" in readouts
        assert any(text.startswith(f"class {name}: AUC ") for text in roc)
    assert mistakes[0] in data.test_set.names
    assert f"true: {page.row(mistakes[0])[1]}" == mistakes[1]
    assert "lack 1 of the model" in page.text
    assert not recwarn.list


def test_no_shot_is_spent_and_no_state_changes_even_with_a_quantum_front_end(
    train, blobs, tmp_path
):
    frontend = SmallCNN(1, 4, stages=[[2]], quantum=True)
    parts = {"binarizer": Binarizer(levels=1), "frontend": frontend, "head": PooledHead(1)}
    module, data = train(blobs([0, 1], (1, 4, 4)), shots=8, **parts)

    def state():
        tensors = [torch.get_rng_state(), *module.state_dict().values()]
        modes = [part.training for part in module.modules()]
        generators = module.model.readouts, np.random.get_state(), random.getstate()
        return pickle.dumps([[tensor.tolist() for tensor in tensors], modes, generators])

    before = state()
    page = Page(tmp_path, module, data)
    assert page.row("This model")[1] == "readout: 8 simulated shots"
    assert "under the noise of IBM's Fez" in page.figures[0]
    assert state() == before


def test_a_devices_cost_is_quoted_and_nothing_is_sent(train, blobs, make_trainer, tmp_path):
    module, data = train(blobs([0, 1], (8,)), binarizer=Binarizer(levels=1), head=ThresholdHead())
    sampler = BackendSamplerV2(backend=GenericBackendV2(3, coupling_map=[[0, 1], [1, 0], [1, 2]]))
    make_trainer().test(module.set_readout(sampler=sampler, shots=16), data, verbose=False)
    sampler.run = None
    gates = two_qubit_gates(module.layer.circuit(module.model.patterns(data.test_set.inputs[:1])))
    page = Page(tmp_path, module, data)
    assert f"a circuit has {gates} two-qubit gates" in page.text
    assert "The device was simulated" in page.text
    assert "On a simulated device" in page.figures[1]


def test_no_absolute_path_is_printed(train, tmp_path):
    folder = tmp_path / "a private" / "place"
    folder.mkdir(parents=True)
    rows = [f"{row % 7},{row % 11},{'ab'[row % 2]}" for row in range(60)]
    (folder / "rows.csv").write_text("\n".join(["x,y,label", *rows]))
    module, data = train(FileDataModule(folder / "rows.csv"), head=PooledHead(1, qubits=3))
    data.summary += f" Also {tmp_path}/more/extra.npz, split 70/30."
    names = [str(folder / f"{row}.png") for row in range(len(data.test_set))]
    data.test_set = Samples(data.test_set.inputs, data.test_set.labels, names)
    page = Page(tmp_path, module, data)
    assert "Read rows.csv" in page.text
    assert "Also extra.npz, split 70/30." in page.text
    assert re.search(r" place/\d+\.png", page.text)
    assert not [
        part for part in ("private", tmp_path.name) if part in page.text + str(page.figures)
    ]


def test_part_of_a_test_on_classes_in_another_order(train, make_trainer, tmp_path):
    parts = {"binarizer": Binarizer(levels=1), "head": PooledHead(1)}
    module, _ = train(DigitsDataModule("bundled", batch_size=512), **parts)
    data = DigitsDataModule("bundled", positive=1, negative=8, batch_size=30)
    make_trainer(limit_test_batches=2).test(module, data, verbose=False)
    page = Page(tmp_path, module, data)
    assert f"Results on 60 of the {len(data.test_set)} test samples" in page.text
    ones = data.test_set.labels[:60].float().mean()
    assert page.row("Majority class")[1:3] == ["always says 1", f"{ones:.2f}"]
    assert float(page.row("Logistic regression")[2]) > 0.9


def test_a_test_set_of_one_class_has_no_roc(train, blobs, tmp_path):
    page = Page(tmp_path, *train(blobs([0, 1], (3,), untested=[1]), head=ThresholdHead()))
    assert page.row("This model")[-1] == "undefined"
    assert "all of one class" in page.figures[6][0]


def test_nothing_is_overwritten(runs, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("mine")
    with pytest.raises(FileExistsError, match="exists already"):
        write_report(path, *runs("paper"))
    assert path.read_text() == "mine"


def test_an_untested_module_is_refused(runs, tmp_path):
    with pytest.raises(ValueError, match=r"call trainer\.test"):
        write_report(tmp_path / "report.html", QuantumPerceptronModule(), runs("paper")[1])
    assert not list(tmp_path.iterdir())
