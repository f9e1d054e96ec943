"""Prints the whole-model table of docs/devices.md, and draws its figure.

All figures come from simulators: Aer, and Aer under the noise model of IBM's Fez.
"""

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.stats import binom
from shared import ROOT, build, print_header, print_row, spread

from qtorch_perceptron import samplers

SHOTS, SEEDS = 1024, range(3)
COUNTER = ("--model.rule=CounterRule", "--model.rule.lr=0.1", "--model.head.threshold=null")
# Name: config, overrides, test images, synthesis. The paper's circuit is slow to simulate.
CASES = {
    "3 against 0, the paper's circuit": ("paper_digits_holdout", COUNTER, 40, "paper"),
    "3 against 0, compact circuit": ("paper_digits_holdout", COUNTER, 361, "compact"),
    "3 against 0, compact circuit, the paper's rule": ("paper_digits_holdout", (), 361, "compact"),
    "Ten-class CNN hybrid, compact circuit": ("digits_cnn", (), 300, "compact"),
}


def trained(config, seed, overrides=()):
    trainer, model, data = build(config, seed, *overrides)
    trainer.fit(model, data)
    return model.set_readout(), data.test_set


def on_fez(config, overrides, images, synthesis, seed):
    """Exact, raw and mitigated readouts, each with the accuracy that it gives."""
    model, test = trained(config, seed, overrides)
    inputs, labels, head = test.inputs[:images], test.labels[:images], model.model.head
    readouts = {"exact": model.model.read(inputs)}
    options = {"shots": SHOTS, "synthesis": synthesis, "mitigate": synthesis == "compact"}
    model.set_readout(sampler=samplers.fake_device("fez"), seed=seed, **options)
    counts = model.layer.counts(model.model.patterns(inputs))
    readouts["raw"] = torch.tensor(counts.raw)
    if options["mitigate"]:
        readouts["mitigated"] = torch.tensor(counts.readouts)
    return {
        kind: (values, head.evaluate(values, labels).metrics()["accuracy"])
        for kind, values in readouts.items()
    }


def draw(runs):
    figure = Figure(figsize=(11, 4), layout="constrained")
    figure.suptitle(f"6-qubit neurons under the noise model of IBM's Fez, {SHOTS:,} shots, seed 0")
    for axes, name in zip(figure.subplots(1, 3), np.delete(list(runs), 2), strict=True):
        (_, (exact, accuracy)), *measured = runs[name][0].items()
        top = 1.05 * exact.max()
        axes.plot([0, top], [0, top], "k--", linewidth=1, label=f"exact: accuracy {accuracy:.3f}")
        for (kind, (values, accuracy)), colour in zip(measured, ("C1", "C0"), strict=False):
            axes.scatter(exact, values, 9, colour, alpha=0.5, label=f"{kind}: {accuracy:.3f}")
        axes.set(title=name.replace(", ", "\n"), xlabel="exact readout", ylabel="measured readout")
        axes.legend(loc="upper left")
    figure.savefig(ROOT / "docs/noise.png", dpi=100)


def on_aer():
    print_header("Model on Aer", "Readouts", "Inside the central 95% of exact shot noise")
    for config in ("digits", "digits_6q", "semeion"):
        model, test = trained(config, 0)
        exact = model.model.read(test.inputs[:4]).numpy().astype(float)
        model.set_readout(sampler=samplers.aer(), shots=SHOTS, seed=0)
        hits = model.layer.counts(model.model.patterns(test.inputs[:4])).hits
        low, high = binom.interval(0.95, SHOTS, exact)
        print_row(f"`{config}`", f"{hits.size:,}", f"{np.mean((low <= hits) & (hits <= high)):.1%}")


if __name__ == "__main__":
    runs = {}
    print_header("Model", "Test images", "Exact", "Fez, raw", "Fez, mitigated")
    for name, case in CASES.items():
        runs[name] = results = [on_fez(*case, seed) for seed in SEEDS]
        cells = [spread([result[kind][1] for result in results]) for kind in results[0]]
        print_row(name, case[2], *cells, *[""] * (3 - len(cells)))
    draw(runs)
    on_aer()
