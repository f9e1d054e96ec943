"""Our tables beside the published ones, as text and as a figure."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Literal

import numpy as np
from matplotlib.figure import Figure

from qtorch_perceptron.paper.tables import (
    DEFAULT_EPOCHS,
    DEFAULT_SHOTS,
    Tables,
    headline,
    train_tables,
)

TITLES = {"3": "Digits, resubstitution", "5": "Digits, hold-out", "7": "Semeion, resubstitution"}


def reproduce(
    output: Path = Path("runs/paper"),
    rule: Literal["paper", "counter"] = "paper",
    epochs: int | None = None,
    shots: int = DEFAULT_SHOTS,
    seed: int = 0,
) -> None:
    """Train the 300 classifiers of the paper's Tables 3 to 8, and compare them with it.

    Args:
        output: A folder for tables.json, tables.txt and tables.png.
        rule: The paper's rule, or the counter rule on the same single neuron.
        epochs: Passes over the data: 10 for the paper's rule and 80 for the counter rule.
        shots: Simulated shots per readout.
        seed: Fixes the weights, the order and the shot noise.
    """
    paths = {kind: output / f"tables.{kind}" for kind in ("json", "txt", "png")}
    for path in paths.values():
        if path.exists():
            raise FileExistsError(f"{path} exists: choose another --output")
    output.mkdir(parents=True, exist_ok=True)
    tables = train_tables(rule, epochs=epochs, shots=shots, seed=seed)
    method = (
        f"{rule} rule, {epochs or DEFAULT_EPOCHS[rule]} epochs, "
        f"{shots:,} simulated shots, seed {seed}"
    )
    text = f"{method}. The paper's figures are in brackets.\n\n{as_text(tables)}"
    paths["json"].write_text(json.dumps(tables, indent=1), encoding="utf-8")
    paths["txt"].write_text(f"{text}\n", encoding="utf-8")
    as_figure(tables, method).savefig(paths["png"], dpi=110)
    print(f"{text}\nSaved in {output}")


def published() -> Tables:
    """The paper's figures. What it calls AUC is the balanced accuracy."""
    return json.loads(files(__package__).joinpath("published.json").read_text(encoding="utf-8"))


def as_text(tables: Tables) -> str:
    lines, means, paper = [], [], published()
    for number, title in TITLES.items():
        rest = str(int(number) + 1)
        lines.append(f"Table {number}: {title}. Accuracy, positive (row) against negative class")
        lines.append("  " + "".join(f"{digit:>12}" for digit in range(10)))
        for digit, rows in enumerate(zip(tables[number], paper[number], strict=True)):
            cells = "".join(f"{a:.2f} ({b:.2f})".rjust(12) for a, b in zip(*rows, strict=True))
            lines.append(f"{digit} {cells}")
        lines += ["", f"Table {rest}: {title}. One class against all others"]
        lines.append("  " + "".join(f"{name:>19}" for name in tables[rest]))
        for digit in range(10):
            cells = "".join(
                f"{values[digit]:.3f} ({paper[rest][name][digit]:.3f})".rjust(19)
                if name in paper[rest]
                else f"{values[digit]:19.3f}"
                for name, values in tables[rest].items()
            )
            lines.append(f"{digit} {cells}")
        lines.append("")
        for key, what in ((number, "one-vs-one accuracy"), (rest, "one-vs-all F1")):
            ours, theirs = headline(tables[key]), headline(paper[key])
            means.append(f"Table {key}, mean {what:<19}  {ours:.3f} ({theirs:.3f})")
    return "\n".join(lines + means)


def as_figure(tables: Tables, method: str) -> Figure:
    paper, digits = published(), np.arange(10)
    figure = Figure(figsize=(13, 11), layout="constrained")
    figure.suptitle(method)
    for (left, middle, right), (number, title) in zip(
        figure.subplots(3, 3), TITLES.items(), strict=True
    ):
        rest = str(int(number) + 1)
        for axes, name, source in ((left, "paper", paper), (middle, "ours", tables)):
            cells = np.ma.array(source[number], mask=np.eye(10, dtype=bool))
            image = axes.imshow(cells, vmin=0.5, vmax=1)
            axes.set(xticks=digits, yticks=digits, xlabel="negative class", ylabel="positive class")
            axes.set_title(f"Table {number}, {name}: mean {headline(source[number]):.3f}\n{title}")
            label = f"{name}: mean {headline(source[rest]):.3f}"
            right.bar(
                digits + (0.2 if axes is middle else -0.2), source[rest]["f1"], 0.4, label=label
            )
        figure.colorbar(image, ax=middle, label="accuracy", extend="min")
        right.set(xticks=digits, ylim=(0, 1.2), xlabel="positive class", ylabel="F1")
        right.set_title(f"Table {rest}: one against all\n{title}")
        right.legend(loc="upper center", ncols=2)
    return figure
