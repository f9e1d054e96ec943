"""The report as one HTML file."""

import warnings
from base64 import b64encode
from io import BytesIO
from os import PathLike
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure

from qtorch_perceptron.circuits.synthesis import as_synthesis
from qtorch_perceptron.data import InMemoryDataModule
from qtorch_perceptron.module import QuantumPerceptronModule
from qtorch_perceptron.nn import ThresholdHead, VoteHead
from qtorch_perceptron.report import chip, circuit, forecast, measured, pictures, quality, readouts
from qtorch_perceptron.report.baselines import MAX_SVM_CLASSES, fit_baselines
from qtorch_perceptron.report.intervals import lead, with_intervals
from qtorch_perceptron.report.run import (
    exact_patterns,
    reads_neurons,
    stored_test,
    without_folders,
    worst_mistakes,
)
from qtorch_perceptron.report.verdict import origin, verdict


def write_report(
    path: str | PathLike[str], module: QuantumPerceptronModule, data: InMemoryDataModule
) -> None:
    """Write a new, self-contained HTML file about a module that was last tested on ``data``."""
    path = Path(path)
    if path.exists():
        raise FileExistsError(f"{path} exists already; choose another name")
    test, layer = stored_test(module), module.layer
    methods = layer.readout.methods()
    placed = {entry["qubits"]: len(entry["patches"]) for entry in methods.get("circuits", ())}
    patches = placed.get(layer.num_qubits, 0)
    ahead, placed_on = forecast.forecast(module, data), chip.placed_response(module)
    baselines, has_neurons = fit_baselines(module, data), reads_neurons(module)
    # Text stays text, so the browser's fonts show the scripts that matplotlib's lack.
    settings = rc_context({"svg.fonttype": "none", "svg.image_inline": True, "text.usetex": False})
    with settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figures = {
            "weights": pictures.plot_weights(module, data),
            "readouts": readouts.plot_readouts(module),
            "circuit": circuit.plot_circuit(module, data),
            "learning": quality.plot_learning(module),
            "confusion": quality.plot_confusion(module),
            "roc": quality.plot_roc(module),
            "mistakes": pictures.plot_mistakes(module, data),
        }
        if ahead.ideal:
            figures["shots"] = forecast.draw_forecast(ahead)
        if placed_on is not None:
            figures["chip"] = chip.plot_chip(module)
        if "simulated" in methods and measured.has_measured(module):
            figures["measured"] = measured.plot_measured(module)
        images = {name: _as_image(figure) for name, figure in figures.items()}
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html.jinja").render(
        module=module,
        data=data,
        images=images,
        verdict=verdict(module, ahead),
        origin=origin(module),
        ahead=ahead,
        placed_on=placed_on,
        data_summary=without_folders(data.summary, data),
        test=test,
        with_intervals=with_intervals,
        lead=lead,
        exact=module.exact_evaluations.get("test"),
        patches=patches,
        tested=len(test.labels),
        wrong=int((test.labels != test.predictions).sum()),
        absent=len(module.classes) - len(set(test.labels.tolist())),
        baselines=baselines,
        has_neurons=has_neurons,
        mistakes=worst_mistakes(module, data),
        has_votes=has_neurons and isinstance(module.model.head, VoteHead),
        has_thresholds=has_neurons and isinstance(module.model.head, ThresholdHead),
        costs=circuit.circuit_costs(module, data),
        compiled_gates=_compiled_gates(module, data) if patches and has_neurons else None,
        synthesis=as_synthesis(layer.readout.synthesis),
        most_classes=pictures.MAX_CLASSES,
        most_neurons=readouts.MAX_NEURONS,
        most_points=measured.MAX_POINTS,
        most_svm_classes=MAX_SVM_CLASSES,
        most_curves=quality.MAX_CURVES,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    # A file name that is not valid UTF-8 must not cost the run its report.
    with path.open("x", encoding="utf-8", errors="replace") as file:
        file.write(page)


def _compiled_gates(module: QuantumPerceptronModule, data: InMemoryDataModule) -> int:
    """Two-qubit gates in the first circuit as compiled for the sampler's device."""
    return module.layer.estimate(exact_patterns(module, data.test_set.inputs[:1])).two_qubit_gates


def _as_image(figure: Figure) -> dict[str, object]:
    content = BytesIO()
    figure.savefig(content, format="svg", dpi=150, metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{b64encode(content.getvalue()).decode()}"
    return {"source": source, "inches": figure.get_figwidth()}
